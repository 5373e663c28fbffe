"""Frames that overlap by half, so that a sound can be changed frame by frame and put together again."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def sine_taper(shift: int) -> np.ndarray:
    """Return a window for frames `shift` apart. Applied before a change and again after it, it adds up to one."""
    return np.sin(np.pi * (np.arange(2 * shift) + 0.5) / (2 * shift))


def split(samples: np.ndarray, shift: int) -> np.ndarray:
    """Return frames (n_frames, 2 * shift) of `samples`, which are padded so that each lies in two frames."""
    to_whole_shifts = -len(samples) % shift
    return sliding_window_view(np.pad(samples, (shift, to_whole_shifts + shift)), 2 * shift)[::shift]


def added(frames: np.ndarray) -> np.ndarray:
    """Return the samples that tapered `frames` add up to.

    >>> added(split(np.arange(4.0), 2) * sine_taper(2) ** 2).round(6).tolist()
    [0.0, 1.0, 2.0, 3.0]
    """
    shift = frames.shape[1] // 2
    return (frames[1:, :shift] + frames[:-1, shift:]).ravel()
