"""Confidence intervals from resampling speakers, since the trials of one speaker are far from independent.

A draw picks as many speakers as the list has, with replacement. A trial then counts as often as its model's speaker
was picked, times as often as its test's speaker was, if that is someone else. Speakers are numbered from 0, and -1
stands for the unknown speaker of a test. Equal speakers and seeds give equal draws, so two systems' results pair up.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array
from scipy.special import stdtr, stdtrit

from bbfdask.evaluation.costs import OperatingPoint
from bbfdask.evaluation.metrics import Roc

N_DRAWS = 500
MIN_SPEAKERS = 5
LEVEL = 0.05  # the chance that any pair of equal systems is said to differ
_N_KEPT = 100_000  # a long list keeps this many of each class's hardest trials, and as many stand for the rest
_MOST_PICKS = 2**25  # speakers times draws in memory at once
_CHUNK_TRIALS = 512  # with all draws, so many fit in the processor's cache
_NOBODY = -1


def _thin(rows: np.ndarray, hardness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that stand for all of `rows`, and the number of trials that each stands for."""
    if len(rows) <= 2 * _N_KEPT:
        return rows, np.ones(len(rows))
    rows = rows[np.argsort(-hardness[rows])]
    sample = np.linspace(_N_KEPT, len(rows) - 1, _N_KEPT).astype(np.int64)
    weights = np.repeat([1, (len(rows) - _N_KEPT) / _N_KEPT], _N_KEPT)
    return np.concatenate([rows[:_N_KEPT], rows[sample]]), weights


def _draw_speakers(model_speaker: np.ndarray, test_speaker: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Yield how often each speaker is picked, as (n_speakers + 1, n_draws) for one batch of draws after another.

    The last row, which `_NOBODY` indexes, is all ones.
    """
    n_speakers = int(max(model_speaker.max(), test_speaker.max())) + 1
    rng, batch_size = np.random.default_rng(seed), max(_MOST_PICKS // n_speakers, 1)
    for first in range(0, N_DRAWS, batch_size):
        # A byte is enough: the chance of being picked 256 times is below 1e-500.
        picks = np.ones((min(batch_size, N_DRAWS - first), n_speakers + 1), np.uint8)
        for draw in picks:
            draw[:n_speakers] = np.bincount(rng.integers(n_speakers, size=n_speakers), minlength=n_speakers)
        yield np.ascontiguousarray(picks.T)


class _BinnedTrials(NamedTuple):
    """Trials of one class, sorted by the `bin` of scores that each falls in."""

    bin: np.ndarray
    weight: np.ndarray
    speaker: np.ndarray
    other_speaker: np.ndarray

    @classmethod
    def of(
        cls, bins: np.ndarray, weight: np.ndarray, model_speaker: np.ndarray, test_speaker: np.ndarray
    ) -> "_BinnedTrials":
        order = np.argsort(bins)
        other_speaker = np.where(test_speaker == model_speaker, _NOBODY, test_speaker)
        return cls(bins[order], weight[order], model_speaker[order], other_speaker[order])

    def running_counts(self, edges: np.ndarray, picks: np.ndarray, draws: np.ndarray | None = None) -> np.ndarray:
        """Count the trials from the first of the rising bins `edges` up to each, as (n_edges, n_draws).

        `draws` chooses among the columns of `picks`.
        """
        counts = np.zeros((len(edges), picks.shape[1] if draws is None else len(draws)))
        first, last = np.searchsorted(self.bin, edges[[0, -1]])
        for start in range(first, last, _CHUNK_TRIALS):
            rows = slice(start, min(start + _CHUNK_TRIALS, last))
            repeats = np.multiply(picks[self.speaker[rows]], picks[self.other_speaker[rows]], dtype=np.uint16)
            if draws is not None:
                repeats = repeats.take(draws, axis=1)
            next_edge = np.searchsorted(edges, self.bin[rows], "right")
            low, high = next_edge[0], next_edge[-1] + 1
            # A column for each trial, which holds its weight in the row of its next edge.
            summing = csc_array((self.weight[rows], next_edge - low, np.arange(len(next_edge) + 1)))
            counts[low:high] += summing @ repeats
        return counts.cumsum(axis=0)


def _eers(miss: np.ndarray, false_alarm: np.ndarray) -> np.ndarray:
    """Return the EER of each column's curve, along which the misses must overtake the false alarms."""
    gap, columns = miss - false_alarm, np.arange(miss.shape[1])
    after = (gap > 0).argmax(axis=0)
    before = after - 1
    share = gap[before, columns] / (gap[before, columns] - gap[after, columns])
    return miss[before, columns] + share * (miss[after, columns] - miss[before, columns])


def _block_edges(bins: np.ndarray, n_bins: int) -> np.ndarray:
    """Cut the bins into blocks of about the root of the number of trials. A larger bin is a block by itself."""
    size = max(math.isqrt(len(bins)), 128)
    large = np.flatnonzero(np.bincount(bins) > size)
    return np.unique(np.concatenate([[0, n_bins], np.sort(bins)[::size], large, large + 1]))


def _measure_draws(
    targets: _BinnedTrials,
    nontargets: _BinnedTrials,
    edges: np.ndarray,
    picks: np.ndarray,
    points: Mapping[str, OperatingPoint],
) -> dict[str, np.ndarray]:
    """Return the exact EER and minimum costs of each draw, without building the draw's whole curve.

    The error rates are first found only at the `edges` of blocks of bins. Inside a block, the miss rate is at least
    that of its lower edge and the false-alarm rate at least that of its upper edge. That bounds the cost there, so a
    draw has to look inside only the few blocks that could beat its best cost, and the one where the two rates cross.
    """
    missed, rejected = targets.running_counts(edges, picks), nontargets.running_counts(edges, picks)
    n_targets, n_nontargets = missed[-1], rejected[-1]
    with np.errstate(invalid="ignore"):  # a draw that lacks one class is NaN throughout
        miss, false_alarm = missed / n_targets, 1 - rejected / n_nontargets
    found = {"eer": _eers(miss, false_alarm)}
    crosses = (miss[:-1] <= false_alarm[:-1]) & (miss[1:] > false_alarm[1:])
    matters = crosses.copy()
    for name, point in points.items():
        found[name] = point.cost(miss, false_alarm).min(axis=0)
        matters |= point.cost(miss[:-1], false_alarm[1:]) < found[name]

    for block, (low, high) in enumerate(pairwise(edges)):
        draws = np.flatnonzero(matters[block])
        if not len(draws) or high - low == 1:
            continue
        bins = np.arange(low, high + 1)
        inner_miss = miss[block, draws] + targets.running_counts(bins, picks, draws) / n_targets[draws]
        inner_alarm = false_alarm[block, draws] - nontargets.running_counts(bins, picks, draws) / n_nontargets[draws]
        # Rounding must not take a rate under zero, or move the crossing out of its block.
        inner_alarm = np.maximum(inner_alarm, 0)
        inner_miss[-1], inner_alarm[-1] = miss[block + 1, draws], false_alarm[block + 1, draws]
        crossing = crosses[block, draws]
        found["eer"][draws[crossing]] = _eers(inner_miss[:, crossing], inner_alarm[:, crossing])
        for name, point in points.items():
            found[name][draws] = np.minimum(found[name][draws], point.cost(inner_miss, inner_alarm).min(axis=0))
    return found


def resample(
    scores: np.ndarray,
    is_target: np.ndarray,
    model_speaker: np.ndarray,
    test_speaker: np.ndarray,
    points: Mapping[str, OperatingPoint],
    seed: int = 0,
) -> dict[str, np.ndarray]:
    """Measure a list in `N_DRAWS` draws of its speakers.

    Parameters
    ----------
    scores, is_target, model_speaker, test_speaker : (n_trials,) arrays
    points : mapping
        The operating points, by name.
    seed : int

    Returns
    -------
    dict of (N_DRAWS,) arrays
        The EER under "eer", and the minimum cost under each point's name. A draw that lacks targets or nontargets
        gives NaN.
    """
    classes = [_thin(np.flatnonzero(is_target), -scores), _thin(np.flatnonzero(~is_target), scores)]
    kept = np.concatenate([rows for rows, _ in classes])
    thresholds = Roc.of(scores[kept], is_target[kept]).corners().thresholds
    targets, nontargets = (
        _BinnedTrials.of(
            np.searchsorted(thresholds, scores[rows], "right") - 1, weight, model_speaker[rows], test_speaker[rows]
        )
        for rows, weight in classes
    )
    edges = _block_edges(np.concatenate([targets.bin, nontargets.bin]), len(thresholds))
    batches = [
        _measure_draws(targets, nontargets, edges, picks, points)
        for picks in _draw_speakers(model_speaker, test_speaker, seed)
    ]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in ["eer", *points]}


def false_alarm_rates(
    scores: np.ndarray, thresholds: np.ndarray, model_speaker: np.ndarray, test_speaker: np.ndarray, seed: int = 0
) -> np.ndarray:
    """Return the share of impostor `scores` that reach each of the falling `thresholds`, as (N_DRAWS, n_thresholds)."""
    rows, weight = _thin(np.arange(len(scores)), scores)
    first_reached = np.searchsorted(-thresholds, -scores[rows])
    impostors = _BinnedTrials.of(first_reached, weight, model_speaker[rows], test_speaker[rows])
    edges = np.arange(len(thresholds) + 2)  # the last bin has the scores that reach no threshold
    counts = np.hstack(
        [impostors.running_counts(edges, picks) for picks in _draw_speakers(model_speaker, test_speaker, seed)]
    )
    reached, n_impostors = counts[1:-1], counts[-1]
    with np.errstate(invalid="ignore"):
        return (reached / n_impostors).T


def interval(draws: np.ndarray) -> list[float]:
    """Return the two ends of the middle 95% of a figure's draws.

    >>> interval(np.arange(201.0))
    [5.0, 195.0]
    """
    return np.nanpercentile(draws, [2.5, 97.5]).tolist()


def compare(
    difference: float, paired_draws: np.ndarray, *, n_speakers: int, n_pairs: int = 1, by_seed: Sequence[float] = ()
) -> dict[str, Any]:
    """Test whether a difference between two systems may be chance, by a t-test with the draws' standard error.

    Parameters
    ----------
    difference : float
        One system's figure less the other's, on the list as it is.
    paired_draws : (n_draws,) array
        The same difference in each draw of the speakers.
    n_speakers : int
        The number of enrolled speakers, which sets the degrees of freedom.
    n_pairs : int
        The number of comparisons that are made at once, for Bonferroni's correction.
    by_seed : sequence of float
        The difference under each seed of the training, if the others are means over several. The variance of their
        mean is then added, with degrees of freedom after Satterthwaite (1946).

    Returns
    -------
    dict
        The difference's `interval`, its `p_value`, and whether the systems `differ`. All three come from the one
        test, so they never disagree.
    """
    variance, degrees = float(np.nanvar(paired_draws, ddof=1)), n_speakers - 1.0
    if len(by_seed) > 1 and (of_seeds := float(np.var(by_seed, ddof=1)) / len(by_seed)):
        degrees = (variance + of_seeds) ** 2 / (variance**2 / degrees + of_seeds**2 / (len(by_seed) - 1))
        variance += of_seeds
    standard_error = math.sqrt(variance)
    margin = standard_error * float(stdtrit(degrees, 1 - LEVEL / (2 * n_pairs)))
    # Draws that all agree have no error: any difference is then sure.
    t = abs(difference) / max(standard_error, 1e-12)
    p_value = min(2 * n_pairs * float(stdtr(degrees, -t)), 1.0)
    return {"interval": [difference - margin, difference + margin], "p_value": p_value, "differ": p_value < LEVEL}
