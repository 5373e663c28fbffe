"""What is done to features (n_frames, n_features) along time: deltas, RASTA, and normalization."""

import numpy as np
from scipy import ndimage
from scipy.special import ndtri

_SLOPE = np.array([-2, -1, 0, 1, 2]) / 10  # the least-squares slope of five frames
_FRAMES_AT_ONCE = 4096


def with_deltas(features: np.ndarray, order: int) -> np.ndarray:
    """Append the first `order` derivatives, at most two, to `features`. They are regressions over five frames.

    >>> with_deltas(np.arange(9.0)[:, None] ** 2, 2)[4].round(6)
    array([16.,  8.,  2.])
    """
    filters = [_SLOPE, np.convolve(_SLOPE, _SLOPE)][:order]
    deltas = [ndimage.correlate1d(features, each, axis=0, mode="nearest") for each in filters]
    return np.hstack([features, *deltas])


def context_frames(speech: np.ndarray, n_context: int, step: int) -> np.ndarray:
    """Return the numbers (n_speech_frames, n_context) of each frame in the mask `speech` and of later ones.

    They lie `step` frames apart. The last frame stands in for any beyond it.

    >>> context_frames(np.array([True, False, True, False]), 2, 2).tolist()
    [[0, 2], [2, 3]]
    """
    return np.minimum(np.flatnonzero(speech)[:, None] + step * np.arange(n_context), len(speech) - 1)


def rasta(features: np.ndarray) -> np.ndarray:
    """Band-pass each log trajectory (Hermansky and Morgan, 1994), which removes a steady channel."""
    from scipy.signal import lfilter  # slow to import

    slopes = ndimage.correlate1d(features, _SLOPE, axis=0, mode="nearest")
    return lfilter([1], [1, -0.98], slopes, axis=0).astype(features.dtype)


def _windows(n_frames: int, size: int) -> tuple[np.ndarray, int]:
    """Return where each frame's window starts, and its length. Near an end it stops sliding, and so stays whole."""
    size = min(size, n_frames)
    return np.clip(np.arange(n_frames) - size // 2, 0, n_frames - size), size


def _window_means(values: np.ndarray, starts: np.ndarray, size: int) -> np.ndarray:
    sums_before = np.append(0, np.cumsum(values, dtype=np.float64))
    return (sums_before[starts + size] - sums_before[starts]) / size


def normalize(features: np.ndarray, *, variance: bool, window: int | None = None) -> np.ndarray:
    """Subtract each feature's mean.

    Parameters
    ----------
    features : ndarray (n_frames, n_features)
    variance : bool
        Also divide by the standard deviation.
    window : int, optional
        Take the mean and deviation of this many frames around each frame. By default they are those of all frames.

    Returns
    -------
    ndarray (n_frames, n_features)

    Examples
    --------
    >>> normalize(np.array([[1.0], [5.0]]), variance=True).tolist()
    [[-1.0], [1.0]]
    """
    if window is None or window >= len(features):
        centred = features - features.mean(axis=0, dtype=np.float64).astype(features.dtype)
        if variance:
            centred /= np.maximum(np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(centred)), 1e-4)
        return centred
    starts, size = _windows(len(features), window)
    result = np.empty_like(features)
    for k, column in enumerate(features.T):
        mean = _window_means(column, starts, size)
        deviation = 1.0
        if variance:
            mean_square = _window_means(np.square(column, dtype=np.float64), starts, size)
            deviation = np.sqrt(np.maximum(mean_square - mean**2, 1e-8))
        result[:, k] = (column - mean) / deviation
    return result


def warp(features: np.ndarray, window: int) -> np.ndarray:
    """Replace each value by the normal quantile of its rank among `window` frames (Pelecanos and Sridharan, 2001)."""
    starts, size = _windows(len(features), window)
    result = np.empty_like(features)
    quantiles = ndtri(np.arange(2 * size + 1) / (2 * size))
    for first in range(0, len(features), _FRAMES_AT_ONCE):
        batch = slice(first, first + _FRAMES_AT_ONCE)
        values, window_starts = features[batch], starts[batch]
        doubled_ranks = np.full(values.shape, size, np.int32)  # doubled, so that a tie can count as half
        for offset in range(size):
            doubled_ranks += np.sign(values - features[window_starts + offset]).astype(np.int32)
        result[batch] = quantiles[doubled_ranks]
    return result
