"""Counting where binary features fire, and scoring utterances by those counts."""

from collections.abc import Sequence

import numpy as np

from bbfdask.bbf.lanes import LANES, aligned, count_fired
from bbfdask.errors import InputError
from bbfdask.jit import kernel

_TILE_VALUES = 2**16  # of a tile of frames, which then stays in the cache while all features pass over it


@kernel
def _fill(tile: np.ndarray, stride: int, frames: np.ndarray) -> int:
    """Lay `frames` out bin by bin, padded to whole vectors. Returns the padded length."""
    n = len(frames)
    padded = n + -n % LANES
    for k in range(frames.shape[1]):
        for i in range(n):
            tile[k * stride + i] = frames[i, k]
        tile[k * stride + n : k * stride + padded] = np.nan  # fires no feature
    return padded


@kernel
def _score(
    frames: np.ndarray,
    starts: np.ndarray,
    bins: np.ndarray,
    thresholds: np.ndarray,
    weights: np.ndarray,
    chosen: np.ndarray,
    tile: np.ndarray,
    size: int,
) -> np.ndarray:
    stride, scores = size + 16, np.zeros(len(chosen))
    for start in range(0, len(frames), size):
        n = _fill(tile, stride, frames[start : start + size])
        for c, model in enumerate(chosen):
            total = 0.0
            for f in range(np.uint64(starts[model]), np.uint64(starts[model + 1])):
                total += weights[f] * count_fired(tile, bins[f, 0] * stride, bins[f, 1] * stride, n, thresholds[f])
            scores[c] += total
    return scores / len(frames)


@kernel
def _count(
    frames: np.ndarray,
    bins: np.ndarray,
    thresholds: np.ndarray,
    starts: np.ndarray,
    n_each: int,
    tile: np.ndarray,
    size: int,
) -> np.ndarray:
    """For the `n_each` features from each of `starts`."""
    stride, counts = size + 16, np.zeros((len(starts), n_each))
    for start in range(0, len(frames), size):
        n = _fill(tile, stride, frames[start : start + size])
        for c, first in enumerate(starts):
            for i in range(n_each):
                f = np.uint64(first + i)
                counts[c, i] += count_fired(tile, bins[f, 0] * stride, bins[f, 1] * stride, n, thresholds[f])
    return counts


@kernel
def _count_tiles(tiles: np.ndarray, bins: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    counts, n = np.empty((len(tiles), len(bins))), tiles.shape[2]
    for t in range(len(tiles)):
        tile = tiles[t].ravel()
        for f in range(len(bins)):
            counts[t, f] = count_fired(tile, bins[f, 0] * n, bins[f, 1] * n, n, thresholds[f])
    return counts


def _tile(frames: np.ndarray) -> tuple[np.ndarray, int]:
    size = max(_TILE_VALUES // frames.shape[1] // LANES, 1) * LANES
    return aligned((size + 16) * frames.shape[1], np.float32), size


class Features:
    """The binary features in `rows` of k1, k2 and threshold. None fires on a NaN."""

    def __init__(self, rows: np.ndarray) -> None:
        self.bins, self.thresholds = rows[:, :2].astype(np.int32, order="C"), rows[:, 2].astype(np.float32)
        self._n_bins = int(self.bins.max(initial=0)) + 1

    def checked(self, frames: np.ndarray) -> np.ndarray:
        if frames.ndim < 2 or frames.shape[1] < self._n_bins:
            raise InputError(f"These models need frames of at least {self._n_bins} bins; got shape {frames.shape}.")
        return np.ascontiguousarray(frames, np.float32)

    def scorable(self, frames: np.ndarray) -> np.ndarray:
        """`checked`, for a mean over the frames."""
        if frames.ndim != 2 or not len(frames):
            raise InputError(f"A score needs a matrix of at least one frame; got shape {frames.shape}.")
        return self.checked(frames)

    def count(self, frames: np.ndarray) -> np.ndarray:
        """On how many of `frames` (n, n_bins) each feature fires.

        >>> Features(np.array([[0, 1, 0.5], [1, 0, -1.0]])).count(np.array([[1, 0], [0, 1]]))
        array([1., 2.])
        """
        return self.count_runs(frames, np.zeros(1, np.int64), len(self.bins))[0]

    def count_runs(self, frames: np.ndarray, starts: np.ndarray, length: int) -> np.ndarray:
        """The same, in a row for each run of `length` features from `starts`."""
        return _count(self.checked(frames), self.bins, self.thresholds, starts, length, *_tile(frames))

    def count_tiles(self, tiles: np.ndarray) -> np.ndarray:
        """The same for each of `tiles` (n, n_bins, a multiple of LANES frames), which are counted where they lie."""
        if tiles.shape[2] % LANES:
            raise InputError(f"A tile must hold a multiple of {LANES} frames, not {tiles.shape[2]}.")
        return _count_tiles(self.checked(tiles), self.bins, self.thresholds)


def normalized(model: np.ndarray, n_classes: int = 1) -> np.ndarray:
    """A boosted `model` whose alphas sum to one, so that its score is the strong classifier F(x), in [0, 1].

    With several sound classes, which take the rounds in turn, those of each class do.
    """
    totals = np.bincount(turn := np.arange(len(model)) % n_classes, model[:, 3])
    if not totals.any():
        raise InputError("A model has no feature that beats chance. Its speech cannot be told from the background's.")
    return np.column_stack([model[:, :3], model[:, 3] / np.where(totals, totals, 1)[turn]])


class ModelSet:
    """Models with rows of k1, k2, threshold and weight, laid out for scoring."""

    def __init__(self, models: Sequence[np.ndarray]) -> None:
        # In the order of their first bin, neighbouring features find that row in the nearest cache.
        rows = np.concatenate([model[np.argsort(model[:, 0], kind="stable")] for model in models])
        self._features, self._weights = Features(rows), rows[:, 3].astype(np.float64)
        self._starts = np.cumsum([0, *map(len, models)])

    def score(self, frames: np.ndarray, chosen: np.ndarray | None = None) -> np.ndarray:
        """The mean over `frames` (n, n_bins) of the weight of the features that fire, for all or the `chosen` models.

        >>> ModelSet([np.array([[0, 1, 0.5, 3.0], [1, 0, 0.0, 1.0]])]).score(np.array([[1, 0], [0, 1]]))
        array([2.])
        """
        everyone, features = np.arange(len(self._starts) - 1), self._features
        return _score(
            features.scorable(frames), self._starts, features.bins, features.thresholds, self._weights,
            everyone if chosen is None else everyone[chosen], *_tile(frames),
        )  # fmt: skip


def lengths(deviations: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The root mean square of each row of ``deviations * gains``."""
    scaled = deviations * gains
    return np.maximum(np.sqrt(np.vecdot(scaled, scaled) / scaled.shape[-1]), 1e-9)


class CosineSet:
    """Models of one length, whose rows go on with the feature's mean rate, its inverse deviation, and the offset.

    A score is the weighted sum of how the rates differ from their means, over the length of that difference. So a
    recording that is unlike the whole background cannot score high for that alone.
    """

    def __init__(self, models: Sequence[np.ndarray]) -> None:
        rows = np.array([model[np.argsort(model[:, 0], kind="stable")] for model in models])
        self._features = Features(np.concatenate(rows))
        self._weights, self._means, self._gains = np.moveaxis(rows[..., 3:6], 2, 0).copy()
        self._offsets = rows[:, 0, 6]

    def score(self, frames: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        n, frames = self._weights.shape[1], self._features.scorable(frames)
        deviations = (
            self._features.count_runs(frames, n * chosen.astype(np.int64), n) / len(frames) - self._means[chosen]
        )
        sums = np.vecdot(deviations, self._weights[chosen])
        return sums / lengths(deviations, self._gains[chosen]) + self._offsets[chosen]
