"""The size of NIST SRE 2010's female core list, beside release 0.1.0.

Scoring is on GENERATED data, and training on resampled LibriSpeech.
"""

import tempfile
from pathlib import Path

import numpy as np
from common import ROOT, frames_of, libri, machine, python, released, target, timed
from generated import N_FEATURES, N_FRAMES, random_model

from bbfdask.bbf.model import normalized
from bbfdask.bbf.scoring import BoostedModelSet

N_MODELS, N_SPEAKERS = 2361, 4


def numpy_scores(models, frames):
    bins = np.ascontiguousarray(frames.T)
    fired = (bins[m[:, 0].astype(int)] - bins[m[:, 1].astype(int)] >= m[:, [2]].astype(np.float32) for m in models)
    return [
        np.count_nonzero(each, axis=1) @ m[:, 3] / m[:, 3].sum() / len(frames)
        for each, m in zip(fired, models, strict=True)
    ]


def kernel():
    rng = np.random.default_rng(0)
    models, frames = [random_model(rng) for _ in range(620)], rng.random((N_FRAMES, 64), np.float32)
    models = [normalized(model) for model in models]
    np.testing.assert_allclose(BoostedModelSet(models).score(frames), numpy_scores(models, frames))
    ours = min(timed(lambda: BoostedModelSet(models).score(frames)) for _ in range(3))
    theirs = min(timed(numpy_scores, models, frames) for _ in range(3))
    print(f"620 generated models on {N_FRAMES:,} frames: {ours:.3f} s; NumPy {theirs:.2f} s")
    target("NumPy / kernel", theirs / ours, at_least=20)


def on_both(folder, code):
    """Return the `found` that `code` sets: with the release's package and benchmarks, and with today's."""
    script = f"import sys; sys.path.insert(0, 'benchmarks')\n{code}\nnp.save(folder / 'found', found)"
    for name, source in (("release", released(folder)), ("now", ROOT)):
        (own := folder / f"of-{name}").mkdir(exist_ok=True)
        python(source, "-c", f"import pathlib, numpy as np; folder = pathlib.Path({str(own)!r})\n{script}")
        yield np.load(own / "found.npy")


def scoring(folder):
    code = f"""
from generated import experiment
run = experiment(folder, {N_MODELS}, 380, 236_781, norm="z")
run()
metrics, peak = run(scores_only=True)
found = metrics["seconds"], peak"""
    (before, _), (seconds, peak) = on_both(folder, code)
    print(f"cluster, scoring, Z-norm, metrics and report, on stored features and models: {seconds:.0f} s")
    target(f"the release's {before:.0f} s over that", before / seconds, at_least=2)
    target("peak GB of a worker", peak, at_most=2)


def training(folder):
    utterances, listed, enrolment = libri()
    rng = np.random.default_rng(0)
    background = rng.permutation(frames_of(utterances.loc[listed, "path"], 8000, shift_ms=8))[:400_000]
    # A short shift makes 10,000 frames out of the minute or two that each speaker has.
    speakers = (
        utterances.loc[utterances["speaker"] == name, "path"] for name in enrolment["model"].unique()[:N_SPEAKERS]
    )
    enrolled = [rng.permutation(frames_of(paths, 8000, shift_ms=3))[:10_000] for paths in speakers]
    assert (len(background), {len(speaker) for speaker in enrolled}) == (400_000, {10_000})
    np.savez(folder / "frames", background=background, enrolled=enrolled)
    code = f"""
import common, bbfdask.bbf.boost
boost = getattr(common, "boost", None) or bbfdask.bbf.boost.boost  # the release has it in its package
background, enrolled = np.load(folder.parent / "frames.npz").values()
boost(enrolled[0], background, n_rounds=1)  # compile
found = np.mean([common.timed(boost, speaker, background, n_rounds={N_FEATURES}) for speaker in enrolled])"""
    before, seconds = on_both(folder, code)
    target(f"the release's {before:.1f} s a speaker over today's {seconds:.1f}", before / seconds, at_least=2)
    print(f"projection, not measured: {N_MODELS:,} speakers take {seconds * N_MODELS / 3600:.1f} core-hours")


if __name__ == "__main__":
    machine()
    kernel()
    with tempfile.TemporaryDirectory() as scratch:
        scoring(Path(scratch))
        training(Path(scratch))
