"""Counting where binary features fire, and scoring utterances by those counts."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np

from bbfdask.bbf.layout import LANES, ROW_PADDING, aligned
from bbfdask.bbf.model import BoostedModel, FeatureTable, RefittedModel
from bbfdask.errors import InputError
from bbfdask.matrices import offsets_of, ranges
from bbfdask.usage import IS_BRIEF

_TILE_VALUES = 2**16  # so few that a tile of frames stays in the cache
_FEW_COMPARISONS = 2**23


def _kernels() -> ModuleType:
    from bbfdask.bbf import scoring_kernels  # Numba is slow to import

    return scoring_kernels


def _empty_tile(n_bins: int) -> tuple[np.ndarray, int]:
    """Return the kernels' scratch space, and the number of frames that it holds."""
    tile_frames = max(_TILE_VALUES // n_bins // LANES, 1) * LANES
    return aligned((tile_frames + ROW_PADDING) * n_bins, np.float32), tile_frames


def _sorting_pays(n_frames: int, n_features: int, n_bins: int) -> bool:
    """Say whether it is quicker to sort the differences of each pair of bins. The costs are in direct comparisons."""
    return n_bins**2 / 2 * (22 * n_frames + 10_000) + 400 * n_features < n_frames * n_features


class Features:
    """Binary features that are ready to be counted. None fires on a NaN.

    Parameters
    ----------
    rows : ndarray (n_features, 3 or more)
        The rows of a `FeatureTable`.

    Examples
    --------
    >>> Features(np.array([[0, 1, 0.5], [1, 0, -1.0]])).count(np.array([[1, 0], [0, 1]]))
    array([1., 2.])
    """

    def __init__(self, rows: np.ndarray) -> None:
        table = FeatureTable(rows)
        self.pairs = np.stack([table.k1, table.k2], axis=1, dtype=np.int32)
        self.thresholds = table.thresholds
        if self.pairs.min(initial=0) < 0:
            raise InputError("A model has a feature of a negative bin, so it is damaged.")
        self._n_bins = int(self.pairs.max(initial=0)) + 1

    def checked(self, frames: np.ndarray) -> np.ndarray:
        """Return `frames` as the kernels take them. Those check no bounds, so narrow frames are refused here."""
        if frames.ndim < 2 or frames.shape[1] < self._n_bins:
            raise InputError(f"These models need frames of at least {self._n_bins} bins; got shape {frames.shape}.")
        return np.ascontiguousarray(frames, np.float32)

    def count(self, frames: np.ndarray) -> np.ndarray:
        """Return on how many of `frames` (n_frames, n_bins) each feature fires."""
        return self.count_runs(frames, np.zeros(1, np.int64), np.array([len(self.pairs)]))

    def count_runs(self, frames: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Return the counts of only the ``lengths[i]`` features from each ``starts[i]``, one run after another."""
        frames, n_features = self.checked(frames), int(lengths.sum())
        if IS_BRIEF.get() and len(frames) * n_features <= _FEW_COMPARISONS:
            bins, chosen = np.ascontiguousarray(frames.T), ranges(starts, lengths)
            differences = bins[self.pairs[chosen, 0]] - bins[self.pairs[chosen, 1]]
            return (differences >= self.thresholds[chosen, None]).sum(axis=1, dtype=np.float64)
        if _sorting_pays(len(frames), n_features, self._n_bins):
            bins = np.ascontiguousarray(frames[:, : self._n_bins].T)
            peaks = np.fmax.reduce(np.abs(bins), axis=1)
            return _kernels().count_by_sorting(bins, peaks, self.pairs, self.thresholds, ranges(starts, lengths))
        tile = _empty_tile(frames.shape[1])
        return _kernels().count_directly(frames, self.pairs, self.thresholds, starts, lengths, *tile)

    def count_tiles(self, tiles: np.ndarray) -> np.ndarray:
        """Return the counts (n_tiles, n_features) on `tiles` (n_tiles, n_bins, a multiple of LANES frames)."""
        if tiles.shape[2] % LANES:
            raise InputError(f"A tile must hold a multiple of {LANES} frames, not {tiles.shape[2]}.")
        return _kernels().count_tiles(self.checked(tiles), self.pairs, self.thresholds)


def _require_a_frame(frames: np.ndarray) -> None:
    if frames.ndim != 2 or not len(frames):
        raise InputError(f"A score needs a matrix of at least one frame; got shape {frames.shape}.")


class BoostedModelSet:
    """Speaker models that score a test by the weight of the features that fire, averaged over its frames.

    Parameters
    ----------
    models : sequence of ndarray (n_features, 4)
        The rows of each `BoostedModel`. They may differ in length.

    Examples
    --------
    >>> BoostedModelSet([np.array([[0, 1, 0.5, 3.0], [1, 0, 0.0, 1.0]])]).score(np.array([[1, 0], [0, 1]]))
    array([2.])
    """

    def __init__(self, models: Sequence[np.ndarray]) -> None:
        # In the order of their first bin, neighbouring features find that row of the tile in the nearest cache.
        rows = np.concatenate([BoostedModel(model).sorted_by_k1().rows for model in models])
        self._features = Features(rows)
        self._weights = BoostedModel(rows).weights.astype(np.float64)
        self._lengths = np.array([len(model) for model in models])
        self._starts = offsets_of(self._lengths)[:-1]

    def score(self, frames: np.ndarray, chosen: np.ndarray | None = None) -> np.ndarray:
        """Score `frames` (n_frames, n_bins) against the models at the positions `chosen`, or against all."""
        _require_a_frame(frames)
        runs = [each if chosen is None else each[chosen] for each in (self._starts, self._lengths)]
        return _kernels().weighted_sums(self._features.count_runs(frames, *runs), self._weights, *runs) / len(frames)


def scaled_rms(deviations: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return the root mean square of each row of ``deviations * gains``, kept above zero so that it can divide."""
    scaled = deviations * gains
    return np.maximum(np.sqrt(np.vecdot(scaled, scaled) / scaled.shape[-1]), 1e-9)


class RefittedModelSet:
    """Speaker models that score a test by the direction in which its firing rates differ from the background's.

    A score is the weighted sum of the differences, over their length. So a recording that is unlike the whole
    background cannot score high for that alone.

    Parameters
    ----------
    models : sequence of ndarray (n_features, 7)
        The rows of each `RefittedModel`. All have one length.
    """

    def __init__(self, models: Sequence[np.ndarray]) -> None:
        refitted = [RefittedModel(model).sorted_by_k1() for model in models]
        self._features = Features(np.concatenate([model.rows for model in refitted]))
        self._weights = np.array([model.weights for model in refitted])
        self._mean_rates = np.array([model.mean_rates for model in refitted])
        self._gains = np.array([model.gains for model in refitted])
        self._offsets = np.array([model.offset for model in refitted])

    def score(self, frames: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Score `frames` (n_frames, n_bins) against the models at the positions `chosen`."""
        _require_a_frame(frames)
        n_features = self._weights.shape[1]
        counts = self._features.count_runs(
            frames, n_features * chosen.astype(np.int64), np.full(len(chosen), n_features)
        )
        deviations = counts.reshape(-1, n_features) / len(frames) - self._mean_rates[chosen]
        sums = np.vecdot(deviations, self._weights[chosen])
        return sums / scaled_rms(deviations, self._gains[chosen]) + self._offsets[chosen]
