"""The size of NIST SRE 2010's female core list: scoring on GENERATED data, and training on resampled LibriSpeech."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import boost, frames_of, libri, machine, target, timed
from generated import N_FEATURES, N_FRAMES, experiment, random_model

from bbfdask.bbf.model import normalized
from bbfdask.bbf.scoring import BoostedModelSet

N_MODELS, N_SPEAKERS = 2361, 32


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


def scoring(folder):
    run = experiment(folder, N_MODELS, 380, 236_781, norm="z")
    run()
    metrics, peak = run(scores_only=True)
    print(
        "generated data, with features and models stored:",
        {name: s["seconds"] for name, s in metrics["stages"].items()},
    )
    target("seconds for the whole run: cluster, scoring, Z-norm, metrics, report", metrics["seconds"], at_most=90)
    target("peak GB of a worker", peak, at_most=2)


def training():
    utterances, listed, enrolment = libri()
    rng = np.random.default_rng(0)
    background = rng.permutation(frames_of(utterances.loc[listed, "path"], 8000, shift_ms=8))[:400_000]
    # A short shift makes 10,000 frames out of the minute or two that each speaker has.
    speakers = (
        utterances.loc[utterances["speaker"] == name, "path"] for name in enrolment["model"].unique()[:N_SPEAKERS]
    )
    enrolled = [rng.permutation(frames_of(paths, 8000, shift_ms=3))[:10_000] for paths in speakers]
    assert (len(background), {len(speaker) for speaker in enrolled}) == (400_000, {10_000})
    boost(enrolled[0], background, n_rounds=1)  # compile
    seconds = [timed(boost, speaker, background, n_rounds=N_FEATURES) for speaker in enrolled]
    target(f"mean seconds a speaker, of {N_SPEAKERS} (slowest {max(seconds):.1f})", np.mean(seconds), at_most=15)
    print(f"projection, not measured: {N_MODELS:,} speakers take {np.mean(seconds) * N_MODELS / 3600:.1f} core-hours")


if __name__ == "__main__":
    machine()
    if "--training-only" not in sys.argv:
        kernel()
        with tempfile.TemporaryDirectory() as scratch:
            scoring(Path(scratch))
    training()
