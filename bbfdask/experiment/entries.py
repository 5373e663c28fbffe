"""What each system of a run scores: the trials that it can use, and those that are made to calibrate it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bbfdask.experiment.calibrating import Development
from bbfdask.experiment.experiment import Experiment
from bbfdask.experiment.pairing import Lessons, Pairing
from bbfdask.experiment.several_voices import Folding
from bbfdask.experiment.trial_lists import TrackLists, TrialList
from bbfdask.stages.system import System


class Entry(NamedTuple):
    """`systems` that share an `experiment`, and so their `lists`.

    `pairing` has the trials of those lists, one list after another; then, with a `folding`, those of their tests' other
    voices; and then any in random conditions. `lessons` are the ones that calibration learns from; like `dev`, they are
    None without a development list.
    """

    systems: dict[str, System]
    experiment: Experiment
    lists: list[TrialList]
    pairing: Pairing
    dev: Development | None
    lessons: Lessons | None
    folding: Folding | None = None

    @property
    def reads_audio(self) -> bool:
        return not self.experiment.vectors

    @property
    def n_listed(self) -> int:
        return sum(len(each.trials) for each in self.lists)

    @property
    def has_conditions(self) -> bool:
        n_other_voices = len(self.folding.trials) if self.folding else 0
        return self.dev is not None and len(self.pairing.model) > self.n_listed + n_other_voices

    def places_in(self, lists: Sequence[TrialList]) -> np.ndarray:
        """Where its listed trials stand among those of `lists`, which are the same lists with fewer skipped."""
        return np.flatnonzero(
            np.concatenate([own.kept[all_.kept] for own, all_ in zip(self.lists, lists, strict=True)])
        )


def entries_of(lists: TrackLists) -> list[Entry]:
    """An entry for each distinct experiment of a track, so far without trials in random conditions."""
    groups: dict[int, dict[str, System]] = {}
    for name, experiment in lists.track.experiments.items():
        groups.setdefault(id(experiment), {})[name] = lists.track.systems[name]
    entries = []
    for systems in groups.values():
        experiment = lists.track.experiments[next(iter(systems))]
        own = lists.keeping(lists.usable(experiment), experiment, ", ".join(systems))
        pairing = Pairing.of([each.trials for each in own], experiment)
        dev = Development.of(own, pairing)
        entries.append(Entry(systems, experiment, own, pairing, dev, dev.lessons if dev else None))
    return entries


def scored_by_any(lists: TrackLists, entries: Sequence[Entry]) -> list[TrialList]:
    """A track's lists, with the trials that at least one of its `entries` scores."""
    kept = [np.any([each.kept for each in same], axis=0) for same in zip(*(e.lists for e in entries), strict=True)]
    for entry in entries:
        if entry.n_listed == sum(map(np.count_nonzero, kept)):
            return entry.lists
    return lists.keeping(kept, lists.track.shared, "any system")


def skipped(entries: Sequence[Entry]) -> Mapping[str, dict]:
    """For each system: a line for each of its bad files, and how many trials it lost with them."""
    return {
        name: {
            "files": sorted(set(entry.experiment.problems.values())),
            "trials": sum(len(each.whole) for each in entry.lists) - entry.n_listed,
        }
        for entry in entries
        for name in entry.systems
    }
