"""Confidence intervals from resampling speakers, since the trials of one speaker are far from independent."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from bbfdask.evaluation.costs import OperatingPoint
from bbfdask.evaluation.metrics import Roc

N_DRAWS = 500
MIN_SPEAKERS = 5
LEVEL = 0.05  # the chance that any pair of equal systems is said to differ
_MOST = 100_000  # of a class's hardest trials are kept whole, and this many stand for the rest


def _thin(rows: np.ndarray, hardness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows that stand for `rows`, and the weight of each."""
    if len(rows) <= 2 * _MOST:
        return rows, np.ones(len(rows))
    rows = rows[np.argsort(-hardness[rows])]
    rest = np.linspace(_MOST, len(rows) - 1, _MOST).astype(np.int64)
    return np.concatenate([rows[:_MOST], rows[rest]]), np.repeat([1, (len(rows) - _MOST) / _MOST], _MOST)


def _draws(n_speakers: int, seed: int) -> Iterator[np.ndarray]:
    """How often each speaker is drawn, and last a 1 for speaker -1."""
    rng = np.random.default_rng(seed)
    for _ in range(N_DRAWS):
        yield np.append(np.bincount(rng.integers(n_speakers, size=n_speakers), minlength=n_speakers), 1.0)


def resample(
    scores: np.ndarray,
    is_target: np.ndarray,
    model_speaker: np.ndarray,
    test_speaker: np.ndarray,
    points: Mapping[str, OperatingPoint],
    seed: int = 0,
) -> dict[str, np.ndarray]:
    """The EER and each point's minimum cost, in `N_DRAWS` draws of the speakers with replacement.

    Speakers are numbered from 0, and -1 is a test of an unknown one. A trial counts as often as its model's speaker
    was drawn, times its test's if that is someone else. Equal speakers and seed give equal draws, so that the results
    of two systems pair up.
    """
    n_speakers = int(max(model_speaker.max(), test_speaker.max())) + 1
    kept = [_thin(np.flatnonzero(is_target), -scores), _thin(np.flatnonzero(~is_target), scores)]
    rows = np.concatenate([rows for rows, _ in kept])
    thresholds = Roc.of(scores[rows], is_target[rows]).thresholds
    classes = [
        (
            np.searchsorted(thresholds, scores[rows], "right") - 1,
            model_speaker[rows].astype(np.intp),
            np.where(test_speaker[rows] == model_speaker[rows], -1, test_speaker[rows]).astype(np.intp),
            weight,
        )
        for rows, weight in kept
    ]
    draws = np.full((N_DRAWS, 1 + len(points)), np.nan)
    for draw, times in zip(draws, _draws(n_speakers, seed), strict=True):
        counts = [np.bincount(at, times[a] * times[b] * weight, len(thresholds)) for at, a, b, weight in classes]
        if counts[0].any() and counts[1].any():
            roc = Roc(thresholds, *counts)
            draw[:] = [roc.eer(), *(roc.min_dcf(point) for point in points.values())]
    return dict(zip(["eer", *points], draws.T, strict=True))


def false_alarm_rates(
    scores: np.ndarray, thresholds: np.ndarray, model_speaker: np.ndarray, test_speaker: np.ndarray, seed: int = 0
) -> np.ndarray:
    """The share (N_DRAWS, n_thresholds) of impostor `scores` that reach each of the falling `thresholds`."""
    n_speakers = int(max(model_speaker.max(), test_speaker.max())) + 1
    rows, weight = _thin(np.arange(len(scores)), scores)
    first_reached, a, b = np.searchsorted(-thresholds, -scores[rows]), model_speaker[rows], test_speaker[rows]
    counts = [
        np.bincount(first_reached, times[a] * times[b] * weight, len(thresholds) + 1)
        for times in _draws(n_speakers, seed)
    ]
    reached = np.cumsum(counts, axis=1)
    with np.errstate(invalid="ignore"):
        return reached[:, :-1] / reached[:, -1:]


def interval(draws: np.ndarray) -> list[float]:
    """The middle 95% of the draws."""
    return np.nanpercentile(draws, [2.5, 97.5]).tolist()


def compare(difference: float, paired_draws: np.ndarray, *, n_speakers: int, n_pairs: int = 1) -> dict[str, Any]:
    """Test whether a `difference` between two systems may be chance, given its value in each draw of the speakers.

    This is a t-test with the draws' standard error. The `interval`, the `p_value` and whether they `differ` all come
    from it, and allow for `n_pairs` comparisons being made at once (Bonferroni), so they never disagree.
    """
    error, freedom = float(np.nanstd(paired_draws, ddof=1)), n_speakers - 1
    reach = error * float(stdtrit(freedom, 1 - LEVEL / (2 * n_pairs)))
    # Draws that all agree have no error: any difference is then sure.
    t = abs(difference) / max(error, 1e-12)
    p_value = min(2 * n_pairs * float(stdtr(freedom, -t)), 1.0)
    return {"interval": [difference - reach, difference + reach], "p_value": p_value, "differ": p_value < LEVEL}
