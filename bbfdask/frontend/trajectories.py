"""What is done to features (n_frames, n_features) along time: deltas, RASTA, and normalization."""

import numpy as np
from scipy import ndimage
from scipy.special import ndtri

_SLOPE = np.array([-2, -1, 0, 1, 2]) / 10


def with_deltas(features: np.ndarray, order: int) -> np.ndarray:
    """`features` followed by their first `order` derivatives, as regressions over five frames.

    >>> with_deltas(np.arange(9.0)[:, None] ** 2, 2)[4].round(6)
    array([16.,  8.,  2.])
    """
    filters = [_SLOPE, np.convolve(_SLOPE, _SLOPE)][:order]
    return np.hstack([features, *(ndimage.correlate1d(features, each, axis=0, mode="nearest") for each in filters)])


def spans(speech: np.ndarray, n_context: int, step: int) -> np.ndarray:
    """The number of each frame in the mask `speech`, and of the `n_context` - 1 that follow it at intervals of `step`.

    >>> spans(np.array([True, False, True, False]), 2, 2).tolist()
    [[0, 2], [2, 3]]
    """
    return np.minimum(np.flatnonzero(speech)[:, None] + step * np.arange(n_context), len(speech) - 1)


def rasta(features: np.ndarray) -> np.ndarray:
    """Band-pass each log trajectory (Hermansky and Morgan, 1994), which removes a steady channel."""
    from scipy.signal import lfilter  # slow to import

    return lfilter([1], [1, -0.98], with_deltas(features, 1)[:, features.shape[1] :], axis=0).astype(features.dtype)


def _windows(n_frames: int, size: int) -> tuple[np.ndarray, int]:
    """Where each frame's window starts, and its length. Near an end it slides no further, so it stays whole."""
    size = min(size, n_frames)
    return np.clip(np.arange(n_frames) - size // 2, 0, n_frames - size), size


def normalize(features: np.ndarray, *, variance: bool, window: int | None = None) -> np.ndarray:
    """Subtract the mean, and perhaps divide by the deviation: of all frames, or of `window` frames around each."""
    if window is None or window >= len(features):
        centred = features - features.mean(axis=0, dtype=np.float64).astype(features.dtype)
        if variance:
            centred /= np.maximum(np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(centred)), 1e-4)
        return centred
    (starts, size), result = _windows(len(features), window), np.empty_like(features)
    for k, column in enumerate(features.T):
        sums = np.pad(np.cumsum([column, np.square(column, dtype=np.float64)], axis=1), ((0, 0), (1, 0)))
        mean, square = (sums[:, starts + size] - sums[:, starts]) / size
        result[:, k] = (column - mean) / (np.sqrt(np.maximum(square - mean**2, 1e-8)) if variance else 1)
    return result


def warp(features: np.ndarray, window: int) -> np.ndarray:
    """Replace each value by the normal quantile of its rank in its window (Pelecanos and Sridharan, 2001)."""
    (starts, size), result = _windows(len(features), window), np.empty_like(features)
    quantiles = ndtri(np.arange(2 * size + 1) / (2 * size))
    for first in range(0, len(features), 4096):
        here, at = features[first : first + 4096], starts[first : first + 4096]
        halves = np.full(here.shape, size, np.int32)  # twice the rank, with ties shared
        for offset in range(size):
            halves += np.sign(here - features[at + offset]).astype(np.int32)
        result[first : first + 4096] = quantiles[halves]
    return result
