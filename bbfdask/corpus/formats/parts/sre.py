"""NIST SRE 2008 and 2010: .trn and .ndx lists, keys and SPHERE files. An utterance is one side of a call."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bbfdask.corpus.ids import sided
from bbfdask.corpus.lists.id_lists import read_training_list
from bbfdask.corpus.lists.trial_files import read_trials
from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.model import Corpus, Protocol, utterance_table
from bbfdask.corpus.tables import lines
from bbfdask.errors import InputError

_USUAL_TASKS = ("core-core", "short2-short3")


def _named(root: Path, files: list[str], pattern: str) -> list[Path]:
    return [root / name for name in files if re.search(rf"(?i)(^|/|_){pattern}$", name)]


def _speakers(keys: list[Path]) -> dict[str, str]:
    """From SRE10's `model,speaker,...` or SRE08's `model,sex,segment:side,speaker,...`."""
    rows = [line.split(",") for key in keys for _, line in lines(key)]
    found = {row[0]: row[3] if len(row) > 3 and row[1] in ("m", "f") else row[1] for row in rows if len(row) > 1}
    return {model: speaker.strip() for model, speaker in found.items() if speaker != "NOT_SCORED"}


def _training(path: Path) -> pd.DataFrame:
    """A training list's rows. SRE10 gives each model's sex in a column, and SRE08 by the list's folder."""
    folder = {"male": "m", "female": "f"}.get(path.absolute().parent.name.lower(), "")
    return read_training_list(path).replace({"sex": {"": folder}})


def _speakers_by_targets(models: pd.Index, trials: Trials) -> list[str]:
    """A name for each model's speaker where no key gives one. Models with a target in common are one person."""
    links = pd.DataFrame({"model": np.asarray(trials.model), "test": np.asarray(trials.test)})[trials.label]
    first = pd.Series(models, models)
    links = links[links["model"].isin(models)]
    while len(links):
        least = links["model"].map(first).groupby(links["test"]).transform("min").groupby(links["model"]).min()
        if (least == first[least.index]).all():
            break
        first[least.index] = least
    return [f"model-{model}" for model in first]


def _trials(root: Path, paths: list[Path], condition: int | None) -> Trials:
    lists = [read_trials(path).in_condition(condition) for path in paths]
    model = np.concatenate([np.asarray(each.model) for each in lists])
    test = np.concatenate([sided(each.test.categories).to_numpy()[each.test.codes] for each in lists])
    labels = [each.label for each in lists if each.label is not None]
    trials = Trials.of(root, model, test, np.concatenate(labels) if len(labels) == len(lists) else None)
    return replace(trials, path=paths[0], line=np.concatenate([each.line for each in lists]))


def read_sre(
    root: Path, files: list[str], *, task: str | None = None, sex: str | None = None, condition: int | None = None
) -> Corpus:
    """The trials come from the task's key or, without one, from its index. A tree of training lists alone has none."""
    for candidate in [task] if task else _USUAL_TASKS:
        training, task = re.escape(candidate.partition("-")[0]), candidate
        if lists := _named(root, files, rf"{training}\.trn"):
            break
    else:
        have = ", ".join(sorted({Path(name).name for name in files if name.lower().endswith(".trn")}))
        raise InputError(f"{root} has no training list for the task {task}; it has {have}. Use --set task=TRAIN-TEST.")
    enrolment = pd.concat(map(_training, lists))
    if sex and (enrolment["sex"] == "").any():
        raise InputError(f"Cannot keep only sex {sex!r}: {lists[0]} has no sex column, nor a folder male or female.")
    enrolment["utterance"] = sided(pd.Index(enrolment["utterance"]))
    models = enrolment.drop_duplicates("model").set_index("model")[["sex"]]
    speakers = _speakers(_named(root, files, rf"{training}\.model\.?key(\.csv)?"))
    models["speaker"] = [speakers.get(model, f"model-{model}") for model in models.index]
    notes = [
        f"Read {root} as NIST SRE, task {task}."
        + ("" if speakers else " With no model key, models stand for speakers.")
    ]
    rows = []
    keys = _named(root, files, rf"{re.escape(task)}\.trial\.?key(\.csv)?")
    trials: tuple[Trials, ...] = ()
    if paths := keys or _named(root, files, rf"{re.escape(task)}\.ndx"):
        listed = _trials(root, paths, condition if keys else None)  # else a key from elsewhere has to select
        if sex:
            listed = listed[~np.asarray(listed.model.isin(models.index[models["sex"] != sex]))]
        trials = (listed,)
        if not speakers and listed.label is not None:
            models["speaker"] = _speakers_by_targets(models.index, listed)
        notes[0] += f" Kept {len(listed):,} trials (condition {(keys and condition) or 'any'}, sex {sex or 'any'})."
        tests = pd.DataFrame({"utterance": np.asarray(listed.test), "model": np.asarray(listed.model)}).join(
            models, on="model"
        )
        tests["speaker"] = tests["speaker"].where(np.zeros(len(tests), bool) if listed.label is None else listed.label)
        rows.append(tests.sort_values("speaker", na_position="last").fillna(""))
    enrolled = enrolment[["utterance", "model"]].join(models, on="model")
    table = pd.concat([enrolled, *rows]).drop_duplicates("utterance").drop(columns="model")
    if sex:
        table, enrolment = table[table["sex"].isin([sex, ""])], enrolment[enrolment["sex"] == sex]
    if not (valid := table["utterance"].str.fullmatch(".+-[ab]")).all():
        raise InputError(
            f"{root}: {table['utterance'][~valid].iloc[0]!r} names no side of a call. Summed tasks are not read."
        )
    audio = {Path(name).stem: name for name in files if name.lower().endswith(".sph")}
    table["session"], table["channel"] = table["utterance"].str[:-2], table["utterance"].str[-1].str.upper()
    table["path"] = [str(root.absolute() / audio.get(stem, f"{stem}.sph")) for stem in table["session"]]
    protocol = Protocol(enrolment=enrolment[["model", "utterance"]].drop_duplicates(), trials=trials)
    return Corpus(utterance_table(table), protocol, tuple(notes))
