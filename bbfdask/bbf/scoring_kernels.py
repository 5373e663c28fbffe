"""The kernels that count where binary features fire.

Frames are copied, `tile_frames` at a time, into a `tile` that holds them bin by bin and stays in the cache while all
features pass over it. `pairs` (n_features, 2) holds each feature's k1 and k2.
"""

import numpy as np

from bbfdask.bbf.lanes import count_fired
from bbfdask.bbf.layout import LANES, ROW_PADDING
from bbfdask.jit import kernel


@kernel
def _fill(tile: np.ndarray, stride: int, frames: np.ndarray) -> int:
    """Lay `frames` out in rows `stride` apart, padded to whole vectors. Return the padded length."""
    n = len(frames)
    padded = n + -n % LANES
    for k in range(frames.shape[1]):
        for i in range(n):
            tile[k * stride + i] = frames[i, k]
        tile[k * stride + n : k * stride + padded] = np.nan  # fires no feature
    return padded


@kernel
def mean_votes(
    frames: np.ndarray,
    starts: np.ndarray,
    pairs: np.ndarray,
    thresholds: np.ndarray,
    weights: np.ndarray,
    chosen: np.ndarray,
    tile: np.ndarray,
    tile_frames: int,
) -> np.ndarray:
    """Return each `chosen` model's mean vote. Model m has the features from ``starts[m]`` to ``starts[m + 1]``."""
    stride, scores = tile_frames + ROW_PADDING, np.zeros(len(chosen))
    for start in range(0, len(frames), tile_frames):
        n = _fill(tile, stride, frames[start : start + tile_frames])
        for c, model in enumerate(chosen):
            total = 0.0
            for f in range(np.uint64(starts[model]), np.uint64(starts[model + 1])):
                total += weights[f] * count_fired(tile, pairs[f, 0] * stride, pairs[f, 1] * stride, n, thresholds[f])
            scores[c] += total
    return scores / len(frames)


@kernel
def count_runs(
    frames: np.ndarray,
    pairs: np.ndarray,
    thresholds: np.ndarray,
    starts: np.ndarray,
    length: int,
    tile: np.ndarray,
    tile_frames: int,
) -> np.ndarray:
    """Return the counts (len(starts), length) of the `length` features from each of `starts`."""
    stride, counts = tile_frames + ROW_PADDING, np.zeros((len(starts), length))
    for start in range(0, len(frames), tile_frames):
        n = _fill(tile, stride, frames[start : start + tile_frames])
        for c, first in enumerate(starts):
            for i in range(length):
                f = np.uint64(first + i)
                counts[c, i] += count_fired(tile, pairs[f, 0] * stride, pairs[f, 1] * stride, n, thresholds[f])
    return counts


@kernel
def count_tiles(tiles: np.ndarray, pairs: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return the counts (n_tiles, n_features) on `tiles` (n_tiles, n_bins, n_frames) that are laid out already."""
    counts, n = np.empty((len(tiles), len(pairs))), tiles.shape[2]
    for t in range(len(tiles)):
        tile = tiles[t].ravel()
        for f in range(len(pairs)):
            counts[t, f] = count_fired(tile, pairs[f, 0] * n, pairs[f, 1] * n, n, thresholds[f])
    return counts
