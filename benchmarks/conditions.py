"""Strangers who are recorded like the enrolled speaker, in *simulated* conditions: how many pass?

    apt-get install asterisk-moh-opsound-wav
    python conditions.py OUT SYSTEM... [KEY=VALUE...]

The systems train on libri's background and calibrate on cross-dev. Each condition of places.py is drawn three times,
and each draw is put on a third of cross-eval's speakers. For CAM++, add `onnx model=FILE preset=3d-speaker`.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import places
import soundfile as sf
from common import LIBRI, row, target

import bbfdask
from bbfdask.evaluation.metrics import Roc
from bbfdask.experiment.trained.stored_system import StoredSystem
from bbfdask.store.workspace import Workspace

N_DRAWS = 3
CONDITIONS = [*places.SHARED, places.sounds_in_pauses]


def read_trials(path):
    return pd.read_csv(path, sep=" ", names=["model", "test", "value"], dtype={"model": str, "test": str})


def write_corpus(folder, list_name):
    """libri's manifest and enrolment with copies in each condition, and lists of their trials. Returns the lists."""
    manifest = pd.read_csv(LIBRI / "manifest.csv", dtype=str, index_col="utterance")
    manifest["path"] = [str(LIBRI / path) for path in manifest["path"]]
    enrolment = {model: names for model, *names in map(str.split, (LIBRI / "enroll.txt").read_text().splitlines())}
    trials, copies, lists = read_trials(LIBRI / f"{list_name}.trials"), [], defaultdict(list)
    lists["clean"].append(trials)
    for number, condition in enumerate(CONDITIONS):
        name, models = condition.__name__, np.random.default_rng(number).permutation(trials["model"].unique())
        for draw, group in enumerate(np.array_split(models, N_DRAWS)):
            rng = np.random.default_rng([number, draw])
            record, heard = condition(rng), trials[manifest.loc[trials["test"], "speaker"].isin(group).to_numpy()]
            for utterance in [*heard["test"].unique(), *(each for model in group for each in enrolment[model])]:
                original, path = manifest.loc[utterance], folder / "audio" / f"{name}-{utterance}.flac"
                copies.append(original.replace(original["path"], str(path)).rename(path.stem))
                sound = record(places.read(original["path"]), rng)
                if not path.exists():
                    sf.write(path, sound * 0.5 / np.abs(sound).max(), places.RATE)
            enrolment |= {f"{name}-{model}": [f"{name}-{each}" for each in enrolment[model]] for model in group}
            heard = heard.assign(test=name + "-" + heard["test"])
            shared = heard[heard["model"].isin(group)]
            lists[f"shared-{name}"].append(shared.assign(model=name + "-" + shared["model"]))
            lists[f"test-{name}"].append(shared)
    pd.concat([manifest, pd.DataFrame(copies)]).rename_axis("utterance").to_csv(folder / "manifest.csv")
    (folder / "enroll.txt").write_text("".join(f"{model} {' '.join(names)}\n" for model, names in enrolment.items()))
    for name, parts in lists.items():
        pd.concat(parts).to_csv(folder / f"{name}.trials", sep=" ", header=False, index=False)
    return [folder / f"{name}.trials" for name in lists]


def outcome(folder, list_name, system):
    """A list's labels, scores and ratios. A trial that was skipped for a refused file has no row."""
    key = read_trials(folder / f"{list_name}.trials")
    scores, llr = (read_trials(folder / "work/scores" / list_name / f"{system}{end}.txt") for end in ("", ".llr"))
    is_target = (scores.merge(key, on=["model", "test"])["value_y"] == "target").to_numpy()
    return is_target, scores["value"].to_numpy(), llr["value"].to_numpy()


def rates(is_target, scores, llr):
    """In %: impostors over 0 and over 4.6, targets over 0, trials without a decision, and the EER."""
    shares = (llr[~is_target] > 0, llr[~is_target] > 4.6, llr[is_target] > 0, llr == 0)
    return [*(100 * each.mean() for each in shares), 100 * Roc.of(scores, is_target).eer()]


def report(folder, system, calibration):
    columns = ("Impostors over 0", "over 4.6", "Targets over 0", "No decision", "EER")
    row(f"`{system}`", *columns, *(f"Clean enrolment: {each}" for each in columns))
    clean = rates(*outcome(folder, "clean", system))
    row("clean", *(f"{value:.1f}" for value in clean))
    shared = {}
    for name in (each.__name__ for each in CONDITIONS):
        shared[name], unshared = (rates(*outcome(folder, f"{way}-{name}", system)) for way in ("shared", "test"))
        row(name, *(f"{value:.1f}" for value in (*shared[name], *unshared)))
    paused = shared.pop("sounds_in_pauses")
    target(f"{system}: most impostors over 0, %", max(each[0] for each in shared.values()), at_most=15)
    target(f"{system}: most impostors over 4.6, %", max(each[1] for each in shared.values()), at_most=1.5)
    if system in ("bbf-vector", "builtin"):
        target("clean targets accepted, %", clean[2], at_least=90)
        target("targets accepted over the conditions, %", np.mean([each[2] for each in shared.values()]), at_least=60)
    # The clean EER of the very trials that the pauses were put into.
    pairs = read_trials(folder / "shared-sounds_in_pauses.trials").replace("^sounds_in_pauses-", "", regex=True)
    plain = pairs.merge(read_trials(folder / f"work/scores/clean/{system}.txt"), on=["model", "test"])
    plain_eer = 100 * Roc.of(plain["value_y"].to_numpy(), (plain["value_x"] == "target").to_numpy()).eer()
    target(
        f"{system}: EER with sounds in the pauses over the clean {plain_eer:.1f}", paused[4] / plain_eer, at_most=1.3
    )
    is_target, _, llr = outcome(folder, "clean", system)
    passed = 100 * np.mean((llr[~is_target] >= calibration.false_alarms.at(0.02)["threshold"]) & (llr[~is_target] != 0))
    target(f"{system}: impostors accepted at --far 0.02, %", passed, at_least=0.5)
    target(f"{system}: the same", passed, at_most=4)


def main(folder, systems, settings, list_name="cross-eval", **options):
    (folder / "audio").mkdir(parents=True, exist_ok=True)
    lists = sorted(folder.glob("*.trials")) or write_corpus(folder, list_name)
    if "model" not in options:
        options |= {
            "systems": systems,
            "background": LIBRI / "background.txt",
            "dev_trials": LIBRI / "cross-dev.trials",
        }
    metrics = bbfdask.run(
        folder / "manifest.csv", folder / "work", settings=settings, trials=lists, skip_bad=True,
        enroll=folder / "enroll.txt", **options,
    )  # fmt: skip
    print(f"{len(metrics['skipped']['files'])} file(s) were refused.")
    for system in systems:
        report(folder, system, StoredSystem.open(Workspace.open(folder / "work"), system).trained.calibrated)


if __name__ == "__main__":
    out, *words = sys.argv[1:]
    main(Path(out).absolute(), [w for w in words if "=" not in w], dict(w.split("=") for w in words if "=" in w))
