"""Pitch and voicing, from the autocorrelation of each frame (Boersma, 1993)."""

import numpy as np
from scipy import fft

from bbfdask.frontend.waveform import Waveform

WINDOW_MS = 50
VOICED = 0.55  # the least strength of a voiced frame
_LOWEST_HZ, _HIGHEST_HZ = 65, 450
_OCTAVE_COST = 0.06  # every multiple of a period is a period too, so shorter lags are favoured a little


def _autocorrelation(frames: np.ndarray, n_lags: int) -> np.ndarray:
    """Return the first `n_lags` of the autocorrelation along the last axis, as shares of that at lag 0."""
    n_fft = fft.next_fast_len(frames.shape[-1] + n_lags, real=True)
    sums = fft.irfft(np.abs(fft.rfft(frames, n_fft)) ** 2, n_fft)[..., :n_lags]
    return sums / np.maximum(sums[..., :1], 1e-30)


def _track(frames: np.ndarray, rate: int) -> np.ndarray:
    """Return each frame's pitch in hertz and its strength: (n_frames, 2)."""
    lags = np.arange(int(rate / _HIGHEST_HZ), int(rate / _LOWEST_HZ) + 1)
    taper, n_lags = np.hanning(frames.shape[1]).astype(np.float32), lags[-1] + 2
    tapered = (frames - frames.mean(axis=1, keepdims=True)) * taper
    correlation = _autocorrelation(tapered, n_lags) / _autocorrelation(taper, n_lags)
    # A parabola through each lag and its two neighbours finds the place and height of a peak between samples.
    before, at, after = correlation[:, lags - 1], correlation[:, lags], correlation[:, lags + 1]
    offsets = np.clip((after - before) / np.maximum(2 * (2 * at - before - after), 1e-9), -0.5, 0.5)
    is_peak = (at > before) & (at >= after)
    heights = np.where(is_peak, at + offsets * (after - before) / 4, -1)
    rows, best = np.arange(len(frames)), (heights - _OCTAVE_COST * np.log2(lags)).argmax(axis=1)
    periods = lags[best] + offsets[rows, best]
    return np.column_stack([rate / periods, heights[rows, best]])


def pitch(waveform: Waveform, window: int, shift: int, n_frames: int) -> tuple[np.ndarray, np.ndarray]:
    """Measure the pitch at the centres of a front end's frames.

    Parameters
    ----------
    waveform : Waveform
    window, shift : int
        The front end's framing, in samples. Pitch itself is measured on windows of `WINDOW_MS`.
    n_frames : int
        How many frames the front end has.

    Returns
    -------
    hertz, strength : ndarray (n_frames,)
        The strength goes up to about 1, and is over `VOICED` where the pitch can be trusted.

    Examples
    --------
    >>> tone = np.sign(np.sin(2 * np.pi * 125 * np.arange(8000) / 8000 + 0.1))
    >>> hertz, strength = pitch(Waveform.of(tone, 8000), 200, 80, 98)
    >>> round(float(np.median(hertz))), bool((strength > VOICED).all())
    (125, True)
    """
    own_window = waveform.n_samples(WINDOW_MS)
    batches = [_track(frames, waveform.rate) for frames in waveform.frames(own_window, shift)]
    track = np.concatenate(batches) if batches else np.array([[_LOWEST_HZ, 0]])  # too short, and so unvoiced
    same_centre = np.arange(n_frames) + round((window - own_window) / 2 / shift)
    hertz, strength = track[np.clip(same_centre, 0, len(track) - 1)].T
    return hertz, strength
