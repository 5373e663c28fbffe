"""The work of a pretrained system's version for the bandwidth that a run does not have."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bbfdask.experiment.entries import Entry
from bbfdask.experiment.pretrained import Pretrained


class Detour(NamedTuple):
    """A system's `version` for the other bandwidth, under a `name` of its own, and the `rows` of its trials.

    It scores the rows `scored`, which also hold those that it learns its calibration from. `entry` has just them.
    """

    name: str
    version: Pretrained
    rows: np.ndarray
    scored: np.ndarray
    entry: Entry

    @property
    def has_work(self) -> bool:
        return bool(len(self.scored) or (self.version.adapts and self.entry.experiment.background))


def _detour(whole: Entry, name: str, version: Pretrained) -> Detour:
    rate, pairing = whole.experiment.rate, whole.pairing
    is_narrowband = np.array([spec.narrowband for spec in pairing.specs])[pairing.model]
    is_narrowband |= np.array([clip.narrowband for clip in pairing.tests])[pairing.test]
    rows = scored = np.flatnonzero(is_narrowband == (rate >= 16000))
    dev = lessons = None
    if rate >= 16000 and whole.dev and whole.lessons:  # any trial can be heard as telephone speech
        scored = np.union1d(rows, whole.lessons.rows)
        dev, lessons = whole.dev._replace(lessons=whole.dev.lessons.among(scored)), whole.lessons.among(scored)
    name, experiment = f"{name} at {version.rate_in(rate)} Hz", whole.experiment.at(version.rate_in(rate))
    entry = Entry({name: version}, experiment, [], pairing.part(scored), dev, lessons)
    return Detour(name, version, rows, scored, entry)


def detours(entries: Sequence[Entry]) -> Iterator[tuple[str, Detour]]:
    """Yield those systems that have a version for each bandwidth."""
    for entry in entries:
        rate, asked_rate = entry.experiment.rate, entry.experiment.options.sample_rate
        for name, system in entry.systems.items():
            if isinstance(system, Pretrained) and (other := system.other_band(rate, asked_rate)):
                yield name, _detour(entry, name, other)
