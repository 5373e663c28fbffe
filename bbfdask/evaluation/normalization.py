"""Score normalization against a cohort, whose speakers each give one model and one test segment."""

from typing import NamedTuple

import numpy as np


class CohortNeeds(NamedTuple):
    """Which cohort scores a kind of normalization reads."""

    models: bool  # each model against the cohort's segments
    tests: bool  # the cohort's models against each test
    cohort: bool  # the cohort against itself


NEEDS = {
    "none": CohortNeeds(models=False, tests=False, cohort=False),
    "z": CohortNeeds(models=True, tests=False, cohort=False),
    "t": CohortNeeds(models=False, tests=True, cohort=False),
    "zt": CohortNeeds(models=True, tests=True, cohort=True),
    "s": CohortNeeds(models=True, tests=True, cohort=False),
    "as": CohortNeeds(models=True, tests=True, cohort=False),
}


class Moments(NamedTuple):
    """For each of some models or tests, the mean and the deviation of its scores against the cohort."""

    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, cohort_scores: np.ndarray, top: int | None = None) -> "Moments":
        """Return the moments of each row of `cohort_scores`, or of its `top` highest. NaN marks a score to leave out.

        >>> Moments.of(np.array([[1.0, np.nan, 5.0, 3.0]]), top=2)
        Moments(mean=array([4.]), spread=array([1.]))
        """
        negated = np.negative(cohort_scores, order="C")  # so that a row is summed alike beside any others
        negated.sort(axis=1)
        highest = -negated[:, :top]
        spread = np.nanstd(highest, axis=1)
        return cls(np.nanmean(highest, axis=1), np.where(spread > 1e-12, spread, 1.0))

    def part(self, rows: np.ndarray) -> "Moments":
        return Moments(self.mean[rows], self.spread[rows])

    def standardize(self, scores: np.ndarray) -> np.ndarray:
        return (scores - self.mean) / self.spread


def normalize(kind: str, scores: np.ndarray, of_model: Moments | None, of_test: Moments | None) -> np.ndarray:
    """Normalize the scores of some trials.

    Parameters
    ----------
    kind
        A key of `NEEDS`.
    scores
        The raw score of each trial.
    of_model, of_test
        The moments of each trial's model and of its test, or None where `kind` does not need them. For ZT-norm, those
        of the test are taken of scores that are Z-normalized already.

    Returns
    -------
    The normalized score of each trial.

    Examples
    --------
    >>> normalize("s", np.array([5.0]), Moments(np.ones(1), np.full(1, 2.0)), Moments(np.zeros(1), np.ones(1)))
    array([3.5])
    """
    z_scores = scores if of_model is None else of_model.standardize(scores)
    if of_test is None:
        return z_scores
    if kind in ("t", "zt"):
        return of_test.standardize(z_scores)
    return (z_scores + of_test.standardize(scores)) / 2
