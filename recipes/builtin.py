"""Make the model `builtin` from the shipped networks, in about a quarter of an hour on two cores.

    python ../shared/tools/telephone.py ../shared/speech/libri PHONE
    python recipes/builtin.py PHONE WORK [--to FILE]

The bank, its damping and the cohort learn from `voices` and libri's background. The calibration learns from the
development lists of libri and crowd and, at 8 kHz, also from that of PHONE, which is simulated.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from data import SPEECH, write_background

import bbfdask
from bbfdask.evaluation.calibrated import Calibrated
from bbfdask.evaluation.conditional import Margins
from bbfdask.evaluation.false_alarms import FalseAlarms
from bbfdask.experiment.trained.portable import Portable, write_portable
from bbfdask.experiment.trained.stored_system import StoredSystem
from bbfdask.matrices import Matrices
from bbfdask.stages.data import Learnt
from bbfdask.store.workspace import Workspace
from bbfdask.systems import BUILTIN, SHIPPED

SETTINGS = {"network": "shipped", "bank_nuisance_rank": 400, "cohort_size": 750, "cohort_top": 150}
SETTINGS |= {"round_bands": False}  # that saves only disk, and a trained model stores no bands
ORIGIN = "on Common Voice, LibriSpeech and Speech Commands"
N_CONDITIONS = 800
# Chosen on the development lists, on their speakers in the conditions of benchmarks/places.py, and by how many of AN4's
# impostors pass, who all share one room.
MARGINS = {
    16000: Margins(wariness=0.7, ordinary=2, slack=2, same_room=3, modesty=0.3),
    8000: Margins(wariness=0.5, ordinary=2, slack=0, same_room=3, modesty=0.75),
}
N_CROWD_MODELS = 250  # about as many as the read books give, so that neither kind of speech outweighs the other


def coarse(values):
    """Round to about a third of the values' deviation. That adds a hundredth to their variance, and packs well."""
    step = 2.0 ** np.round(np.log2(values.std() / 3))
    return (np.round(values / step) * step + 0.0).astype(np.float16)  # adding zero leaves no negative zeros


def read_books(folder, prefix):
    """Return the utterances, enrolments and trials of cross-dev. Each enrolled utterance is also a model of its own."""
    rows = pd.read_csv(folder / "manifest.csv", dtype=str)
    rows = rows.assign(utterance=prefix + rows["utterance"], path=f"{folder}/" + rows["path"])
    trials = pd.read_csv(folder / "cross-dev.trials", sep=" ", names=["model", "test", "label"], dtype=str)
    trials[["model", "test"]] = prefix + trials[["model", "test"]]
    lines = [[prefix + word for word in line.split()] for line in (folder / "enroll.txt").read_text().splitlines()]
    whole = pd.DataFrame([(model, each) for model, *names in lines for each in names], columns=["model", "utterance"])
    singles = trials.merge(whole).drop(columns="model").rename(columns={"utterance": "model"})
    return rows, pd.concat([whole, whole.assign(model=whole["utterance"])]), pd.concat([trials, singles])


def read_crowd():
    """Return the same of crowd's development list, for some of its models."""
    rows = pd.read_csv(SPEECH / "crowd/manifest.csv", dtype=str)
    trials = pd.read_csv(SPEECH / "crowd/dev.trials", sep=" ", names=["label", "model", "test"], dtype=str)
    trials["label"] = trials["label"].map({"1": "target", "0": "nontarget"})
    models = trials["model"].drop_duplicates().sample(N_CROWD_MODELS, random_state=0)
    enrolment = pd.DataFrame({"model": models, "utterance": models})
    return rows.assign(path=f"{SPEECH}/crowd/" + rows["path"]), enrolment, trials[trials["model"].isin(models)]


def write_development(folder, sets):
    """Write the manifest and the lists of several `sets` as one, and return them as the arguments of a run."""
    rows, enrolment, trials = map(pd.concat, zip(*sets, strict=True))
    folder.mkdir(parents=True, exist_ok=True)
    rows.to_csv(folder / "manifest.csv", index=False)
    enrolment.to_csv(folder / "enroll.txt", sep=" ", header=False, index=False)
    trials[["model", "test", "label"]].to_csv(folder / "dev.trials", sep=" ", header=False, index=False)
    return {"corpus": folder / "manifest.csv", "enroll": folder / "enroll.txt", "trials": folder / "dev.trials"}


def trained_in(workspace):
    return StoredSystem.open(Workspace.open(workspace), None).trained


def learn(work, rate, lists):
    """Return bbf-net at `rate` Hz without a calibration, with its large arrays made coarse."""
    settings = SETTINGS | {"sample_rate": rate}
    bbfdask.run(out=work, systems=["bbf-net"], settings=settings, background=write_background(work.parent), **lists)
    trained = trained_in(work)
    fitted, damping = dict(trained.fitted), trained.scorer.source.damping
    fitted[damping] = Learnt(fitted[damping], nuisance=coarse(fitted[damping]["nuisance"]))
    halves = np.hsplit(trained.cohort.segments.rows, [trained.system.n_features])
    segments = Matrices.of_rows(np.hstack([coarse(half) for half in halves]))
    cohort = trained.cohort._replace(segments=segments, models=trained.scorer.models_of(segments, fitted))
    return replace(trained, fitted=fitted, read_cohort=lambda: cohort, wideband=rate >= 16000, origin=ORIGIN)


def false_alarms(ratios, lists):
    """Return the thresholds that the development list's impostors give, from the file of their `ratios`."""
    key, llr = (pd.read_csv(path, sep=" ", names=["model", "test", "value"]) for path in (lists["trials"], ratios))
    impostors = llr.merge(key.loc[key["value"] == "nontarget", ["model", "test"]])
    speaker = pd.read_csv(lists["corpus"], dtype=str, index_col="utterance")["speaker"]
    enrolled = pd.read_csv(lists["enroll"], sep=" ", names=["model", "utterance"]).groupby("model")["utterance"].first()
    numbers, _ = pd.factorize(speaker[[*enrolled[impostors["model"]], *impostors["test"]]])
    values = impostors["value"].mask(
        impostors["value"] == 0, impostors["value"].min()
    )  # no decision passes no threshold
    return FalseAlarms.of(values.to_numpy(), *np.split(numbers, 2), seed=0)


def calibrate(work, trained, lists):
    """Return `trained` with the calibration that a run gives it, its margins, and thresholds to match."""
    write_portable(model := work.with_suffix(".bbf"), Portable(BUILTIN, [[trained]]))
    taught = {"dev_trials": lists["trials"], "background": write_background(work.parent)}
    bbfdask.run(
        out=work, model=model, settings={"calibration_conditions": N_CONDITIONS}, skip_bad=True, **lists, **taught
    )
    judge = trained_in(work).calibrated.judge
    judge = judge._replace(conditional=judge.conditional.with_margins(MARGINS[trained.rate]))

    write_portable(model, Portable(BUILTIN, [[replace(trained, calibrated=Calibrated(judge, None))]]))
    bbfdask.run(out=work, model=model, skip_bad=True, **lists)
    return replace(trained, calibrated=Calibrated(judge, false_alarms(work / f"scores/dev/{work.name}.llr.txt", lists)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("phone", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--to", type=Path, default=SHIPPED / f"{BUILTIN}.bbf")
    given = parser.parse_args()
    wideband, versions = [read_books(SPEECH / "libri", "libri-"), read_crowd()], []
    for rate, sets in {16000: wideband, 8000: [*wideband, read_books(given.phone.absolute(), "phone-")]}.items():
        lists = write_development(given.work / f"lists-{rate}", sets)
        trained = learn(given.work / str(rate), rate, lists)
        versions.append(calibrate(given.work / f"calibrated-{rate}", trained, lists))
    write_portable(given.to, Portable(BUILTIN, [versions]))
    given.to.chmod(0o644)
