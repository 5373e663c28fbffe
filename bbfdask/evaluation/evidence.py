"""What is known of a trial besides its score, and the reasons for which it may get no decision."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from bbfdask.frontend.description import Descriptions


class Evidence(NamedTuple):
    """All that a calibration may look at.

    Attributes
    ----------
    score, raw : (n_trials,) arrays
        Each trial's score, after and before score normalization.
    decoy : (n_trials,) array
        The score that the model gives the test's decoy, which has the test's recording conditions but not its voice.
    model, test : (n_trials,) arrays of int
        Each trial's row in `models` and in `tests`.
    models, tests : Descriptions
        The recording conditions and durations of the enrolments and of the tests.
    """

    score: np.ndarray
    raw: np.ndarray
    decoy: np.ndarray
    model: np.ndarray
    test: np.ndarray
    models: Descriptions
    tests: Descriptions

    def part(self, rows: np.ndarray | slice) -> "Evidence":
        """Keep only the trials in `rows`."""
        per_trial = {name: getattr(self, name)[rows] for name in ("score", "raw", "decoy", "model", "test")}
        return self._replace(**per_trial)


class Doubt(IntEnum):
    """Why a trial gets no decision. Of several reasons, the highest is given."""

    NONE = 0
    HEARS_CONDITIONS = 1  # the match may come from the recording conditions, and not from the voice
    SHARED_CONDITIONS = 2  # both sides share conditions too strong to allow for
    STRANGE_ENROLMENT = 3  # unlike any recording that the calibration learnt from
    STRANGE_TEST = 4
    SHORT_ENROLMENT = 5  # too little speech
    SHORT_TEST = 6
    MIXED_ENROLMENT = 7  # more than one voice
    MIXED_TEST = 8


class Ratios(NamedTuple):
    """Each trial's natural-log likelihood ratio, and its `Doubt`."""

    llr: np.ndarray
    doubt: np.ndarray

    @property
    def trusted(self) -> np.ndarray:
        """The ratios, with 0 for a trial that gets no decision: it says nothing either way."""
        return np.where(self.doubt == Doubt.NONE, self.llr, 0.0)

    def part(self, rows: np.ndarray | slice) -> "Ratios":
        """Keep only the trials in `rows`."""
        return Ratios(self.llr[rows], self.doubt[rows])

    def doubting(self, rows: np.ndarray, doubt: Doubt) -> "Ratios":
        """Add a `doubt` to the trials where the mask `rows` is true."""
        return Ratios(self.llr, np.where(rows, np.maximum(self.doubt, doubt), self.doubt).astype(np.int8))

    @classmethod
    def sure(cls, llr: np.ndarray) -> "Ratios":
        """Return ratios of which none is in doubt."""
        return cls(llr, np.zeros(len(llr), np.int8))
