"""Scoring utterances against boosted models."""

from collections.abc import Sequence

import numpy as np

from bbfdask.bbf.lanes import LANES, aligned, count_fired
from bbfdask.errors import InputError
from bbfdask.jit import kernel

_TILE_VALUES = 2**16  # of a tile of frames, which then stays in the cache while all models pass over it


@kernel
def _score(
    frames: np.ndarray,
    starts: np.ndarray,
    bins: np.ndarray,
    thresholds: np.ndarray,
    alphas: np.ndarray,
    chosen: np.ndarray,
    tile: np.ndarray,
    size: int,
) -> np.ndarray:
    stride = size + 16
    scores = np.zeros(len(chosen))
    for start in range(0, len(frames), size):
        n = min(size, len(frames) - start)
        padded = n + -n % LANES
        for k in range(frames.shape[1]):
            for i in range(n):
                tile[k * stride + i] = frames[start + i, k]
            tile[k * stride + n : k * stride + padded] = np.nan  # fires no feature
        for c, model in enumerate(chosen):
            total = 0.0
            for f in range(np.uint64(starts[model]), np.uint64(starts[model + 1])):
                total += alphas[f] * count_fired(tile, bins[f, 0] * stride, bins[f, 1] * stride, padded, thresholds[f])
            scores[c] += total
    return scores / len(frames)


class ModelSet:
    """Boosted models, laid out for scoring. Each model's alphas are scaled to sum to one."""

    def __init__(self, models: Sequence[np.ndarray]) -> None:
        if any(not model[:, 3].sum() > 0 for model in models):
            raise InputError(
                "A model has no feature that beats chance. Its speech cannot be told from the background's."
            )
        # In the order of their first bin, neighbouring features find that row in the nearest cache.
        rows = np.concatenate([model[np.argsort(model[:, 0], kind="stable")] for model in models])
        lengths = [len(model) for model in models]
        self._starts = np.cumsum([0, *lengths])
        self._bins, self._thresholds = rows[:, :2].astype(np.int32), rows[:, 2].astype(np.float32)
        self._alphas = rows[:, 3] / np.repeat([model[:, 3].sum() for model in models], lengths)
        self._n_bins = int(self._bins.max()) + 1

    def score(self, frames: np.ndarray, chosen: np.ndarray | None = None) -> np.ndarray:
        """The mean over `frames` (n, n_bins) of the strong classifier F(x), in [0, 1], for all or the `chosen` models.

        >>> ModelSet([np.array([[0, 1, 0.5, 3.0], [1, 0, 0.0, 1.0]])]).score(np.array([[1, 0], [0, 1]]))
        array([0.5])
        """
        if frames.ndim != 2 or not len(frames) or frames.shape[1] < self._n_bins:
            raise InputError(f"These models need frames of at least {self._n_bins} bins; got shape {frames.shape}.")
        everyone = np.arange(len(self._starts) - 1)
        size = max(_TILE_VALUES // frames.shape[1] // LANES, 1) * LANES
        tile = aligned((size + 16) * frames.shape[1], np.float32)
        frames = np.ascontiguousarray(frames, np.float32)
        chosen = everyone if chosen is None else everyone[chosen]
        return _score(frames, self._starts, self._bins, self._thresholds, self._alphas, chosen, tile, size)
