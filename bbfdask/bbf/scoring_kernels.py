"""The kernels that count where binary features fire.

Frames are copied, `tile_frames` at a time, into a `tile` that holds them bin by bin and stays in the cache while all
features pass over it. `pairs` (n_features, 2) holds each feature's k1 and k2. A *run* is the ``lengths[i]`` features
from ``starts[i]`` on, such as one model's.
"""

from typing import Any

import numpy as np

from bbfdask.bbf.lanes import count_fired
from bbfdask.bbf.layout import LANES, ROW_PADDING
from bbfdask.jit import kernel

# A bucket is a 32nd of an octave, and those of each sign span the 16 octaves under a pair's largest value.
_BUCKET_SHIFT, _SIDE_BUCKETS = 23 - 5, 16 * 32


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
def count_directly(
    frames: np.ndarray,
    pairs: np.ndarray,
    thresholds: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    tile: np.ndarray,
    tile_frames: int,
) -> np.ndarray:
    """Return the counts of the runs' features, one run after another."""
    stride, counts = tile_frames + ROW_PADDING, np.zeros(lengths.sum())
    for start in range(0, len(frames), tile_frames):
        n, place = _fill(tile, stride, frames[start : start + tile_frames]), np.uint64(0)
        for run in range(len(starts)):
            for f in range(np.uint64(starts[run]), np.uint64(starts[run] + lengths[run])):
                counts[place] += count_fired(tile, pairs[f, 0] * stride, pairs[f, 1] * stride, n, thresholds[f])
                place += np.uint64(1)
    return counts


@kernel
def _size(value: Any) -> Any:
    """Return a float32's exponent and the top of its mantissa: about its logarithm."""
    return np.int32((np.float32(value).view(np.int32) & 0x7FFFFFFF) >> _BUCKET_SHIFT)


@kernel
def _bucket(value: Any, floor: Any) -> Any:
    """Return a number from 1 up that never falls as `value` rises, or 0 for NaN. Sizes under `floor` share one."""
    size = min(max(np.int32(_size(value) - floor), np.int32(0)), np.int32(_SIDE_BUCKETS))
    return np.uint16(0 if np.isnan(value) else 1 + _SIDE_BUCKETS + (-size if value < 0 else size))


@kernel
def _sort_roughly(
    first: np.ndarray, second: np.ndarray, floor: int, ordered: np.ndarray, edges: np.ndarray, buckets: np.ndarray
) -> None:
    """Leave ``first - second`` in `ordered`, with bucket b from ``edges[b]`` to ``edges[b + 1]``."""
    for i in range(len(first)):
        buckets[i] = _bucket(first[i] - second[i], floor)
    edges[:] = 0
    for bucket in buckets:
        edges[bucket] += 1
    for b in range(1, len(edges)):
        edges[b] += edges[b - 1]
    for i in range(len(first)):  # each bucket fills from its end, which leaves its edge at its start
        edges[buckets[i]] = place = np.uint32(edges[buckets[i]] - 1)
        ordered[place] = first[i] - second[i]


@kernel
def _by_pair(pairs: np.ndarray, features: np.ndarray, n_bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of `features` in the order of their two bins, and where each pair of bins starts."""
    edges, order = np.zeros(n_bins**2 + 1, np.int64), np.empty(len(features), np.int32)
    numbers = np.empty(len(features), np.uint32)
    for i, f in enumerate(features):
        numbers[i] = min(pairs[f, 0], pairs[f, 1]) * n_bins + max(pairs[f, 0], pairs[f, 1])
        edges[numbers[i]] += 1
    edges = np.cumsum(edges)
    for i, number in enumerate(numbers):
        edges[number] -= 1
        order[edges[number]] = i
    return order, edges


@kernel
def count_by_sorting(
    bins: np.ndarray, peaks: np.ndarray, pairs: np.ndarray, thresholds: np.ndarray, features: np.ndarray
) -> np.ndarray:
    """Return the counts of the numbered `features` on the frames `bins` (n_bins, n_frames), which reach `peaks`.

    Each pair's differences are sorted into buckets once. A threshold is then compared only with its own bucket.
    """
    (n_bins, n), counts = bins.shape, np.empty(len(features))
    ordered, buckets, edges = (
        np.empty(n, np.float32),
        np.empty(n, np.uint16),
        np.empty(2 * _SIDE_BUCKETS + 3, np.uint32),
    )
    order, pair_edges = _by_pair(pairs, features, n_bins)
    own_thresholds, are_reversed = thresholds[features][order], (pairs[:, 0] > pairs[:, 1])[features][order]
    for pair in np.flatnonzero(np.diff(pair_edges)):
        low, high = divmod(pair, n_bins)
        floor = _size(max(peaks[low], peaks[high])) - _SIDE_BUCKETS
        _sort_roughly(bins[low], bins[high], floor, ordered, edges, buckets)
        for j in range(pair_edges[pair], pair_edges[pair + 1]):
            threshold, is_reversed = own_thresholds[j], are_reversed[j]
            sign = np.float32(-1 if is_reversed else 1)
            bucket = _bucket(sign * threshold, floor)
            start, stop = np.int64(edges[bucket]), np.int64(edges[bucket + 1])
            count = start - edges[1] if is_reversed else n - stop
            for i in range(np.uint64(start), np.uint64(stop)):
                count += sign * ordered[i] >= threshold
            counts[order[j]] = count if bucket else 0
    return counts


@kernel
def weighted_sums(counts: np.ndarray, weights: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return for each run the sum of its features' `counts` times their `weights`."""
    sums, place = np.zeros(len(starts)), 0
    for run in range(len(starts)):
        own_counts, own_weights, total = counts[place : place + lengths[run]], weights[starts[run] :], 0.0
        for i in range(len(own_counts)):
            total += own_weights[i] * own_counts[i]
        sums[run], place = total, place + lengths[run]
    return sums


@kernel
def count_tiles(tiles: np.ndarray, pairs: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return the counts (n_tiles, n_features) on `tiles` (n_tiles, n_bins, n_frames) that are laid out already."""
    counts, n = np.empty((len(tiles), len(pairs))), tiles.shape[2]
    for t in range(len(tiles)):
        tile = tiles[t].ravel()
        for f in range(len(pairs)):
            counts[t, f] = count_fired(tile, pairs[f, 0] * n, pairs[f, 1] * n, n, thresholds[f])
    return counts
