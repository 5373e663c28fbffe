"""A run's trial lists as they are scored: named, joined to their key, and without the trials that are skipped."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from bbfdask.corpus.ids import is_among
from bbfdask.corpus.lists.leaks import resolve
from bbfdask.corpus.lists.sides import Sides
from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.streams import shown_name
from bbfdask.errors import InputError
from bbfdask.experiment.experiment import Experiment
from bbfdask.experiment.job import Track
from bbfdask.store.records import LIST_NAMES
from bbfdask.store.workspace import Workspace


@dataclass(frozen=True)
class TrialList:
    """A list under its name in scores/. Its `trials` are those of the `whole` list that are `kept`.

    `measured` are the labelled rows of `trials`, which `sides` describes.
    """

    name: str
    whole: Trials
    kept: np.ndarray
    trials: Trials
    measured: np.ndarray | slice
    sides: Sides
    is_dev: bool

    @property
    def facts(self) -> dict[str, Any]:
        """For metrics.json."""
        return {
            "path": str(self.whole.path),
            "development": self.is_dev,
            "skipped_trials": len(self.whole) - len(self.trials),
            "trials_not_in_key": len(self.trials) - len(self.sides.trials),
            "unscored_in_key": len(self.whole.unscored or ()),
        }


def spans(lists: Sequence[TrialList]) -> list[slice]:
    """Where each list's trials lie, when those of all stand one after another."""
    return [slice(*ends) for ends in pairwise(accumulate((len(each.trials) for each in lists), initial=0))]


class ListNames:
    """The workspace's names for trial lists. A list keeps its name if it is edited or moved, or the workspace is."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._owners, self._taken = workspace, workspace.recall(LIST_NAMES) or {}, set[str]()

    def _may_have(self, name: str, facts: dict[str, str]) -> bool:
        """Say whether no list has `name` yet, or the one that has it shares a path or the hash with these `facts`."""
        owner = self._owners.get(name.casefold())
        return owner is None or not facts.items().isdisjoint(owner.items())

    def give(self, trials: Trials) -> str:
        """The list's stem, unless that belongs to another list, of this run or an earlier one."""
        path, stem = trials.path.resolve(), shown_name(trials.path).stem
        from_workspace = Path(os.path.relpath(path, self._workspace.root.resolve())).as_posix()
        me = {"path": str(path), "from_workspace": from_workspace, "hash": trials.fingerprint()}
        candidates = (stem, f"{path.parent.name}-{stem}", *(f"{stem}-{n}" for n in range(2, len(self._owners) + 3)))
        # Some file systems do not tell upper from lower case.
        free = [name for name in candidates if name.casefold() not in self._taken and name.strip(".")]
        name = next(name for name in free if self._may_have(name, me))
        self._owners[name.casefold()] = me
        self._taken.add(name.casefold())
        return name

    def save(self) -> None:
        self._workspace.record(LIST_NAMES, self._owners)


def _labelled(trials: Trials, key: Trials | None, key_selects: bool) -> tuple[Trials, np.ndarray | slice]:
    if key is None:
        return trials, slice(None)
    assert key.label is not None
    found = trials.find(key)
    rows = np.flatnonzero(found >= 0)
    if trials.label is not None:
        if len(clash := rows[trials.label[rows] != key.label[found[rows]]]):
            raise InputError(f"{trials.path} and the key {key.path} disagree on these labels:{trials.describe(clash)}")
        if not key_selects:
            return trials, slice(None)
    return (replace(trials[rows], label=key.label[found[rows]]), rows) if len(rows) else (trials, slice(None))


@dataclass(frozen=True)
class TrackLists:
    """The `whole` lists of one `track`, by name, and the name of its development list, if it has one."""

    track: Track
    whole: Mapping[str, Trials]
    dev_name: str | None

    @classmethod
    def of(cls, track: Track, names: ListNames) -> "TrackLists":
        """A list that is given both for evaluation and for development counts once."""
        protocol, whole, dev_name = track.shared.protocol, {}, None
        for trials in protocol.lists:
            is_dev = protocol.dev_trials and trials.path.resolve() == protocol.dev_trials.path.resolve()
            if not (is_dev and dev_name):
                whole[name := names.give(trials)] = trials
                dev_name = name if is_dev else dev_name
        return cls(track, whole, dev_name)

    def keeping(self, kept: Sequence[np.ndarray], experiment: Experiment, whose: str) -> list[TrialList]:
        """Each list with its `kept` trials, which are those `whose` files are usable.

        Under a NIST condition, even a labelled list is measured only where the key is.
        """
        lists, key = [], self.track.key
        for (name, whole), rows in zip(self.whole.items(), kept, strict=True):
            if not rows.any():
                raise InputError(f"No trial of {whole.path} is left for {whose} once the bad files are skipped.")
            trials = whole if rows.all() else whole[rows]
            measured, measured_rows = _labelled(trials, key, bool(experiment.options.condition))
            if name == self.dev_name and not measured.measurable:
                after = "" if rows.all() else f", also for {whose} once the bad files are skipped"
                raise InputError(f"{whole.path}: a development list needs labelled target and nontarget trials{after}.")
            sides = Sides.of(measured, experiment.utterances, experiment.protocol.enrolment)
            lists.append(TrialList(name, whole, rows, trials, measured_rows, sides, name == self.dev_name))
        if key and all(each.sides.trials.label is None for each in lists):
            raise InputError(f"The key {key.path} has none of the listed trials. Do both name models and tests alike?")
        return lists

    def usable(self, experiment: Experiment) -> list[np.ndarray]:
        """For each list, the trials that have both a model and a test in `experiment`."""
        return [experiment.usable(trials) for trials in self.whole.values()]

    def hours(self, name: str) -> float | None:
        """Return how much audio the list `name` enrols and tests, or None if it has only vectors."""
        if (experiment := self.track.shared).vectors:
            return None
        models, tests = resolve(self.whole[name], experiment.enrolment, experiment.utterances.index)
        enrolled = experiment.enrolment.loc[is_among(experiment.enrolment["model"], models), "utterance"]
        used = {*enrolled.tolist(), *tests.tolist()} & experiment.clips.keys()
        return math.fsum(experiment.clips[each].seconds for each in used) / 3600

    @property
    def key_facts(self) -> dict[str, int]:
        """For metrics.json."""
        if (key := self.track.key) is None:
            return {}
        unlisted = np.all([key.find(each) < 0 for each in self.whole.values()], axis=0)
        return {"key_trials_not_listed": int(unlisted.sum())}
