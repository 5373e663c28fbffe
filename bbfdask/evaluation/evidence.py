"""What is known of a trial besides its score, and the reasons for which it may get no decision."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from bbfdask.frontend.description import Descriptions


class Evidence(NamedTuple):
    """For each trial: its `score`; that before normalization; the same for its test's `decoy`; and the rows of its
    `model` and `test` in the descriptions `models` and `tests`.
    """

    score: np.ndarray
    raw: np.ndarray
    decoy: np.ndarray
    model: np.ndarray
    test: np.ndarray
    models: Descriptions
    tests: Descriptions

    def part(self, rows: np.ndarray | slice) -> "Evidence":
        per_trial = {name: getattr(self, name)[rows] for name in ("score", "raw", "decoy", "model", "test")}
        return self._replace(**per_trial)


class Doubt(IntEnum):
    """Why a trial gets no decision. Of several reasons, the highest is given."""

    NONE = 0
    HEARS_CONDITIONS = 1
    SHARED_CONDITIONS = 2
    STRANGE_ENROLMENT = 3
    STRANGE_TEST = 4
    SHORT_ENROLMENT = 5
    SHORT_TEST = 6


class Ratios(NamedTuple):
    """Each trial's natural-log likelihood ratio, and its `Doubt`."""

    llr: np.ndarray
    doubt: np.ndarray

    @property
    def trusted(self) -> np.ndarray:
        """The ratios, with 0 for a trial that gets no decision: it says nothing either way."""
        return np.where(self.doubt == Doubt.NONE, self.llr, 0.0)

    def part(self, rows: np.ndarray | slice) -> "Ratios":
        return Ratios(self.llr[rows], self.doubt[rows])

    def doubting(self, rows: np.ndarray, doubt: Doubt) -> "Ratios":
        """With `doubt` on the trials of the mask `rows`."""
        return Ratios(self.llr, np.where(rows, np.maximum(self.doubt, doubt), self.doubt).astype(np.int8))

    @classmethod
    def sure(cls, llr: np.ndarray) -> "Ratios":
        return cls(llr, np.zeros(len(llr), np.int8))
