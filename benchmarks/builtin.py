"""What `builtin` gives on speakers whom no part of it has heard, and what a small corpus adds to it.

    python builtin.py PHONE OUT [PART...]

PHONE is libri's simulated-telephone copy. The parts are lists, pairs, conditions and small; by default, all.
`conditions` needs what conditions.py needs.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile as sf
from common import LIBRI, machine, row, target

import bbfdask
from bbfdask.evaluation.metrics import Roc, cllr
from bbfdask.report.summary import eer

AN4, CROWD = LIBRI.parent / "an4", LIBRI.parent / "crowd"
N_NONTARGETS, N_SEEDS, N_SPEAKERS = 1500, 5, 20


def sets(phone):
    """Yield each set's name, folder, list, and the most by which Cllr may exceed minCllr."""
    yield "crowd eval", CROWD, "eval", 0.05
    yield "libri cross-eval", LIBRI, "cross-eval", 0.08
    yield "phone cross-eval", phone, "cross-eval", 0.08


def lists(phone, out):
    """All trials, by `run --model builtin`."""
    row("List", "EER %", "minCllr", "Cllr", "No decision, %")
    for name, folder, stem, _ in sets(phone):
        enroll = folder / "enroll.txt" if folder != CROWD else None
        given = {"trials": folder / f"{stem}.trials", "enroll": enroll, "quiet": True}
        found = bbfdask.run(folder / "manifest.csv", out / name, model="builtin", **given)["lists"][stem]
        own, undecided = found["systems"]["builtin"], 100 * found["undecided"]["builtin"] / found["trials"]
        row(name, eer(own), f"{own['min_cllr']:.3f}", f"{own['cllr']:.3f}", f"{undecided:.1f}")


def compared(sides):
    """Each side is a list of spans, which are joined to one recording."""
    recordings = []
    for spans in sides:
        rate = sf.info(spans[0][0]).samplerate
        parts = [
            sf.read(path, start=round(start * rate), stop=end and round(end * rate))[0] for path, start, end in spans
        ]
        recordings.append((np.concatenate(parts), rate))
    found = bbfdask.compare(*recordings)
    return found["score"], found["llr"] or 0.0


def pairs(phone, out):
    """All targets and a sample of the nontargets, by `compare`. No decision counts as an LLR of 0."""
    for name, folder, stem, most in sets(phone):
        rows = pd.read_csv(folder / "manifest.csv").itertuples()
        spans = {r.utterance: [(folder / r.path, getattr(r, "start", 0), getattr(r, "end", None))] for r in rows}
        columns = ["label", "model", "test"] if folder == CROWD else ["model", "test", "label"]
        trials = pd.read_csv(folder / f"{stem}.trials", sep=" ", names=columns, dtype=str)
        enrolment = [] if folder == CROWD else (folder / "enroll.txt").read_text().splitlines()
        for model, *names in map(str.split, enrolment):
            spans[model] = [span for each in names for span in spans[each]]
        trials["label"] = trials["label"].isin(["1", "target"])
        trials = pd.concat([trials[trials["label"]], trials[~trials["label"]].sample(N_NONTARGETS, random_state=0)])
        with ProcessPoolExecutor() as pool:
            sides = ([spans[each.model], spans[each.test]] for each in trials.itertuples())
            scores, llr = np.array(list(pool.map(compared, sides, chunksize=20))).T
        is_target = trials["label"].to_numpy()
        actual = cllr(llr, is_target)
        of_scores, of_ratios = (Roc.of(each, is_target).min_cllr() for each in (scores, llr))
        print(f"{name}: Cllr {actual:.3f}; minCllr {of_scores:.3f} of the scores, {of_ratios:.3f} of the ratios")
        target(f"{name}: Cllr over minCllr", actual - min(of_scores, of_ratios), at_most=most)


def conditions(phone, out):
    import conditions

    conditions.main(out / "conditions", ["builtin"], {}, model="builtin")


def small(phone, out):
    """The default run on a few of AN4's speakers, who are drawn anew for each seed."""
    speakers, found = sorted(path for path in AN4.iterdir() if path.is_dir()), []
    for seed in range(N_SEEDS):
        (corpus := out / f"an4-{seed}").mkdir(parents=True, exist_ok=True)
        for speaker in np.random.default_rng(seed).choice(speakers, N_SPEAKERS, replace=False):
            if not (corpus / speaker.name).exists():
                (corpus / speaker.name).symlink_to(speaker)
        metrics = bbfdask.run(corpus, out / f"an4-work-{seed}", settings={"seed": seed}, quiet=True)
        systems = metrics["lists"]["trials"]["systems"]
        found.append([100 * each["eer"] for each in systems.values()])
        row(seed, *(f"{name} {100 * each['eer']:.2f}%, Cllr {each['cllr']:.2f}" for name, each in systems.items()))
    builtin, bbf_vector, fusion = np.mean(found, axis=0)
    row("Mean EER %", f"{builtin:.2f}", f"{bbf_vector:.2f}", f"{fusion:.2f}")
    target("builtin's EER over bbf-vector's", builtin / bbf_vector, at_most=0.5)


if __name__ == "__main__":
    machine()
    for part in (lists, pairs, conditions, small):
        if part.__name__ in (sys.argv[3:] or [part.__name__]):
            part(*(Path(each).absolute() for each in sys.argv[1:3]))
