"""Score normalization against a cohort, whose speakers each give one model and one test segment."""

from typing import NamedTuple

import numpy as np


class CohortNeeds(NamedTuple):
    """Which cohort scores a kind of normalization reads."""

    models: bool  # each model against the cohort's segments
    tests: bool  # the cohort's models against each test
    cohort: bool  # the cohort against itself


NEEDS = {
    "none": CohortNeeds(False, False, False),
    "z": CohortNeeds(True, False, False),
    "t": CohortNeeds(False, True, False),
    "zt": CohortNeeds(True, True, True),
    "s": CohortNeeds(True, True, False),
    "as": CohortNeeds(True, True, False),
}


def _moments(cohort_scores: np.ndarray, top: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation of each row's highest `top` scores. NaN marks a score to leave out."""
    highest = -np.sort(-cohort_scores, axis=1)[:, :top]
    spread = np.nanstd(highest, axis=1)
    return np.nanmean(highest, axis=1), np.where(spread > 1e-12, spread, 1.0)


def _standardize(scores: np.ndarray, rows: np.ndarray, cohort_scores: np.ndarray, top: int | None = None) -> np.ndarray:
    mean, spread = _moments(cohort_scores, top)
    return (scores - mean[rows]) / spread[rows]


def normalize(
    kind: str,
    scores: np.ndarray,
    model: np.ndarray,
    test: np.ndarray,
    *,
    by_model: np.ndarray,
    by_test: np.ndarray,
    within: np.ndarray,
    top: int,
) -> np.ndarray:
    """Normalize the trials of `model` against `test`, which are rows of `by_model` and `by_test` (n, n_cohort).

    `within[i, j]` is cohort model i against cohort segment j; its diagonal is not read. Arrays that `NEEDS` does not
    ask for may be empty.
    """
    if kind == "none":
        return scores
    if kind == "t":
        return _standardize(scores, test, by_test)
    adaptive = top if kind == "as" else None
    z = _standardize(scores, model, by_model, adaptive)
    if kind == "z":
        return z
    if kind == "zt":
        mean, spread = _moments(np.where(np.eye(len(within), dtype=bool), np.nan, within))
        return _standardize(z, test, (by_test - mean) / spread)
    return (z + _standardize(scores, test, by_test, adaptive)) / 2
