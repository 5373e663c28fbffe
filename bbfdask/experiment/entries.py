"""What each system of a run scores: the trials that it can use, and those that are made to calibrate it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bbfdask.experiment import describing
from bbfdask.experiment.calibrating import Development
from bbfdask.experiment.experiment import Experiment
from bbfdask.experiment.job import Job
from bbfdask.experiment.pairing import Lessons, Pairing, count_conditions, with_conditions, without_silence
from bbfdask.experiment.trial_lists import TrackLists, TrialList
from bbfdask.stages.system import System

_LEAST_SECONDS = 0.09  # of speech in a cut: more than a frame


class Entry(NamedTuple):
    """`systems` that share an `experiment`, and so their `lists`.

    `pairing` has the trials of those lists, one list after another, and then any in random conditions. `lessons` are
    the ones that calibration learns from; like `dev`, they are None without a development list.
    """

    systems: dict[str, System]
    experiment: Experiment
    lists: list[TrialList]
    pairing: Pairing
    dev: Development | None
    lessons: Lessons | None

    @property
    def reads_audio(self) -> bool:
        return not self.experiment.vectors

    @property
    def n_listed(self) -> int:
        return sum(len(each.trials) for each in self.lists)

    @property
    def has_conditions(self) -> bool:
        return self.dev is not None and len(self.pairing.model) > self.n_listed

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


def _with_conditions(entry: Entry) -> Entry:
    if not entry.dev or not entry.reads_audio:
        return entry
    options = entry.experiment.options
    how_many = count_conditions(options, entry.dev.n_speakers)
    pairing, lessons = with_conditions(entry.pairing, entry.dev.lessons, how_many, options.seed)
    return entry._replace(pairing=pairing, lessons=lessons)


def in_conditions(job: Job, entries: Sequence[Entry]) -> list[Entry]:
    """Return `entries` with their development trials also in random conditions, where they have such and read audio.

    A random cut may hold no speech, so this is the last of the survey: it listens to the new clips.
    """
    planner, entries = job.planner(), [_with_conditions(entry) for entry in entries]
    heard = {}
    for position, entry in enumerate(entries):
        if entry.has_conditions:
            made = [clip for clip in entry.pairing.clips if clip.alterations]
            fronts = entry.experiment.front_ends(entry.systems.values())
            heard[position] = made, describing.plan_recordings(planner, entry.experiment.rate, made, fronts)
    job.executor.run(planner.plan)
    if job.executor.is_dry:
        return entries
    for position, (made, planned) in heard.items():
        seconds, entry = describing.read_descriptions(planned).seconds, entries[position]
        silent = {clip.content for clip, speech in zip(made, seconds, strict=True) if speech < _LEAST_SECONDS}
        assert entry.lessons
        pairing, lessons = without_silence(entry.pairing, entry.lessons, silent)
        entries[position] = entry._replace(pairing=pairing, lessons=lessons)
    return entries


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
