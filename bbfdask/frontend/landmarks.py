"""The peaks of a spectrogram, which outlast cutting, resampling and codecs (Wang, 2003)."""

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter, maximum_filter

from bbfdask.frontend.waveform import Waveform
from bbfdask.levels import decibels, power_of

RATE, SHIFT_MS, _WINDOW_MS = 8000, 16, 64
_BINS = slice(12, 230)  # 190 to 3,600 Hz, which a telephone keeps
_NEIGHBOURHOOD = (7, 25)  # frames and bins, in which a peak is the highest
_RANGE_DB, _OVER_FLOOR_DB = 40, 15


def landmarks(waveform: Waveform) -> np.ndarray:
    """Return the frame and the bin (n_peaks, 2) of each peak of a recording at `RATE`, in the order of time.

    A peak must stand well above what its frequency usually holds, so a hum, which strangers may share, has none.
    """
    window, powers = waveform.n_samples(_WINDOW_MS), []
    taper = np.hanning(window).astype(np.float32)
    for frames in waveform.frames(window, waveform.n_samples(SHIFT_MS)):
        powers.append(power_of(fft.rfft(frames * taper)[:, _BINS]))
    if not powers:
        return np.empty((0, 2), np.int32)
    level = decibels(gaussian_filter(np.concatenate(powers), 1))  # smoothed, since a codec keeps no fine detail
    least = np.maximum(np.quantile(level, 0.25, axis=0) + _OVER_FLOOR_DB, level.max() - _RANGE_DB)
    return np.argwhere((level == maximum_filter(level, _NEIGHBOURHOOD)) & (level > least)).astype(np.int32)
