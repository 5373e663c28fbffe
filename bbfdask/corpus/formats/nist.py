"""NIST SRE 2008 and 2010: .trn and .ndx lists, keys and SPHERE files. An utterance is one side of a call.

In a summed task, a test has both sides on its one channel, which NIST calls a.
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from bbfdask.corpus.formats.parts.format import Format
from bbfdask.corpus.formats.parts.request import Request
from bbfdask.corpus.ids import sided
from bbfdask.corpus.lists.id_lists import read_training_list
from bbfdask.corpus.lists.trial_files import read_trials
from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.model import Corpus, Protocol, utterance_table
from bbfdask.corpus.tables import lines
from bbfdask.errors import InputError

_USUAL_TASKS = ("core-core", "short2-short3")


def _files_named(request: Request, pattern: str) -> list[Path]:
    """Return the files whose names end in `pattern`, with or without a prefix such as `sre10_`."""
    return [request.path / name for name in request.files if re.search(rf"(?i)(^|/|_){pattern}$", name)]


def _speakers_by_key(keys: list[Path]) -> dict[str, str]:
    """Return each model's speaker from SRE10's `model,speaker,...` or SRE08's `model,sex,segment:side,speaker,...`."""
    found = {}
    for model, *fields in (line.split(",") for key in keys for _, line in lines(key)):
        match fields:
            case ["m" | "f", _, speaker, *_] | [speaker, *_]:
                found[model] = speaker
    return {model: speaker.strip() for model, speaker in found.items() if speaker != "NOT_SCORED"}


def _training(path: Path) -> pd.DataFrame:
    """Read a training list. SRE10 gives each model's sex in a column, and SRE08 by the list's folder."""
    sex_of_folder = {"male": "m", "female": "f"}.get(path.absolute().parent.name.lower(), "")
    return read_training_list(path).replace({"sex": {"": sex_of_folder}})


def _speakers_by_targets(models: pd.Index, trials: Trials) -> list[str]:
    """Name each model's speaker where no key does. Models with a target in common are one person."""
    model, test = models.get_indexer(trials.model[trials.label]), trials.test.codes[trials.label]
    is_known, shape = model >= 0, (len(models), len(trials.test.categories))
    targets = csr_array((np.ones(is_known.sum()), (model[is_known], test[is_known])), shape)
    _, person = connected_components(targets @ targets.T, directed=False)
    names = pd.Series(models).groupby(person).transform("min")
    return [f"model-{name}" for name in names]


def _test_ids(names: pd.Index, *, summed: bool) -> pd.Index:
    ids = sided(names)
    return ids.where(ids.str.fullmatch(".+-[ab]"), sided(ids + ":a")) if summed else ids


def _trials(root: Path, paths: list[Path], condition: int | None, *, summed: bool) -> Trials:
    """Read the lists at `paths` as one, with each test named by its call and side."""
    lists = [read_trials(path).in_condition(condition) for path in paths]
    model = np.concatenate([np.asarray(each.model) for each in lists])
    test = np.concatenate(
        [_test_ids(each.test.categories, summed=summed).to_numpy()[each.test.codes] for each in lists]
    )
    labels = [each.label for each in lists if each.label is not None]
    trials = Trials.of(root, model, test, np.concatenate(labels) if len(labels) == len(lists) else None)
    return replace(trials, path=paths[0], line=np.concatenate([each.line for each in lists]))


def _training_pattern(task: str) -> str:
    """Return a pattern for the training condition of a task such as `short2-short3`."""
    return re.escape(task.partition("-")[0])


def _task(request: Request) -> tuple[str, list[Path]]:
    """Return the task that was asked for, or else the first usual one that is there, and its training lists."""
    for task in [request.task] if request.task else _USUAL_TASKS:
        if lists := _files_named(request, rf"{_training_pattern(task)}\.trn"):
            return task, lists
    have = ", ".join(sorted({Path(name).name for name in request.files if name.lower().endswith(".trn")}))
    raise InputError(
        f"{request.path} has no training list for the task {task}; it has {have}. Use --set task=TRAIN-TEST."
    )


def _tests(trials: Trials, models: pd.DataFrame) -> pd.DataFrame:
    """Return each trial's test with its model's sex and, for a target, speaker. Rows with a speaker come first."""
    tests = pd.DataFrame({"utterance": np.asarray(trials.test), "model": np.asarray(trials.model)})
    tests = tests.join(models, on="model")
    is_target = np.zeros(len(tests), bool) if trials.label is None else trials.label
    tests["speaker"] = tests["speaker"].where(is_target)
    return tests.sort_values("speaker", na_position="last").fillna("")


def _with_audio(table: pd.DataFrame, request: Request) -> pd.DataFrame:
    """Return `table` with the session, channel and file that each id of the form CALL-SIDE stands for."""
    ids = table["utterance"]
    if not (valid := ids.str.fullmatch(".+-[ab]")).all():
        raise InputError(f"{request.path}: {ids[~valid].iloc[0]!r} names no side of a call, as :A or :B would.")
    calls, sides = ids.str[:-2], ids.str[-1]
    files = {Path(name).stem: name for name in request.files if name.lower().endswith(".sph")}
    paths = [str(request.path.absolute() / files.get(call, f"{call}.sph")) for call in calls]
    return table.assign(session=calls, channel=sides.str.upper(), path=paths)


def recognises(request: Request) -> bool:
    return request.is_bare_folder and {".trn", ".sph"} <= {name[-4:].lower() for name in request.files}


def read(request: Request) -> Corpus:
    """Read a tree. The trials come from the task's key or else its index; with neither, there are none."""
    root, sex = request.path, request.sex
    task, lists = _task(request)
    if "summed" in task.lower().partition("-")[0]:
        raise InputError(
            f"The task {task} enrols on calls with two voices, which is not supported. Only tests may be summed."
        )
    enrolment, summed = pd.concat(map(_training, lists)), task.lower().endswith("summed")
    if sex and (enrolment["sex"] == "").any():
        raise InputError(f"Cannot keep only sex {sex!r}: {lists[0]} has no sex column, nor a folder male or female.")
    enrolment["utterance"] = sided(pd.Index(enrolment["utterance"]))
    models = enrolment.drop_duplicates("model").set_index("model")[["sex"]]
    speakers = _speakers_by_key(_files_named(request, rf"{_training_pattern(task)}\.model\.?key(\.csv)?"))
    models["speaker"] = [speakers.get(model, f"model-{model}") for model in models.index]
    note = f"Read {root} as NIST SRE, task {task}."
    if not speakers:
        note += " With no model key, models stand for speakers."

    trial_lists = []
    keys = _files_named(request, rf"{re.escape(task)}\.trial\.?key(\.csv)?")
    if paths := keys or _files_named(request, rf"{re.escape(task)}\.ndx"):
        condition = request.condition if keys else None  # an index marks none, so a key from elsewhere has to select
        trials = _trials(root, paths, condition, summed=summed)
        if sex:
            trials = trials[~np.asarray(trials.model.isin(models.index[models["sex"] != sex]))]
        if not speakers and not summed and trials.label is not None:  # a summed test may be two people's target
            models["speaker"] = _speakers_by_targets(models.index, trials)
        note += f" Kept {len(trials):,} trials (condition {condition or 'any'}, sex {sex or 'any'})."
        trial_lists.append(trials)

    enrolled = enrolment[["utterance", "model"]].join(models, on="model")
    table = pd.concat([enrolled, *(_tests(trials, models) for trials in trial_lists)])
    table = table.drop_duplicates("utterance").drop(columns="model")
    if sex:
        table, enrolment = table[table["sex"].isin([sex, ""])], enrolment[enrolment["sex"] == sex]
    protocol = Protocol(enrolment=enrolment[["model", "utterance"]].drop_duplicates(), trials=tuple(trial_lists))
    table = _with_audio(table, request)
    if summed:
        table.loc[~table["utterance"].isin(enrolment["utterance"]), ["speaker", "sex", "channel"]] = "", "", "mix"
    return Corpus(utterance_table(table), protocol, (note,))


FORMAT = Format(
    name="NIST SRE",
    recognises=recognises,
    read=read,
    options={"task": "{path} is {name}. The setting task is for NIST SRE."},
    selects_sex=True,
    may_have_copies=False,
)
