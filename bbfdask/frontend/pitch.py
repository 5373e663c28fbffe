"""Pitch and voicing, from the autocorrelation of each frame (Boersma, 1993)."""

import numpy as np
from scipy import fft

from bbfdask.frontend.waveform import Waveform

WINDOW_MS = 50
VOICED = 0.55  # the least strength of a voiced frame
_LOWEST_HZ, _HIGHEST_HZ = 65, 450
_OCTAVE_COST = 0.06  # every multiple of a period is a period too, so shorter lags are favoured a little


def _track(frames: np.ndarray, rate: int) -> np.ndarray:
    lags = np.arange(int(rate / _HIGHEST_HZ), int(rate / _LOWEST_HZ) + 1)
    taper, n_fft = (
        np.hanning(frames.shape[1]).astype(np.float32),
        fft.next_fast_len(frames.shape[1] + lags[-1] + 2, True),
    )

    def correlation(rows: np.ndarray) -> np.ndarray:
        sums = fft.irfft(np.abs(fft.rfft(rows, n_fft)) ** 2, n_fft)[..., : lags[-1] + 2]
        return sums / np.maximum(sums[..., :1], 1e-30)

    curve = correlation((frames - frames.mean(axis=1, keepdims=True)) * taper) / correlation(taper)
    before, at, after = (curve[:, lags + step] for step in (-1, 0, 1))
    offsets = np.clip((after - before) / np.maximum(2 * (2 * at - before - after), 1e-9), -0.5, 0.5)  # of a parabola
    peaks = np.where((at > before) & (at >= after), at + offsets * (after - before) / 4, -1)
    best = np.arange(len(frames)), (peaks - _OCTAVE_COST * np.log2(lags)).argmax(axis=1)
    return np.column_stack([rate / (lags[best[1]] + offsets[best]), peaks[best]])


def pitch(waveform: Waveform, window: int, shift: int, n_frames: int) -> tuple[np.ndarray, np.ndarray]:
    """The pitch in hertz, and its strength up to about 1, at the centres of the first `n_frames` frames.

    >>> tone = np.sign(np.sin(2 * np.pi * 125 * np.arange(8000) / 8000 + 0.1))
    >>> hertz, strength = pitch(Waveform.of(tone, 8000), 200, 80, 98)
    >>> round(float(np.median(hertz))), bool((strength > VOICED).all())
    (125, True)
    """
    own = waveform.n_samples(WINDOW_MS)
    tracks = [_track(frames, waveform.rate) for frames in waveform.frames(own, shift)] or [np.array([[_LOWEST_HZ, 0]])]
    track = np.concatenate(tracks)
    hertz, strength = track[np.clip(np.arange(n_frames) + round((window - own) / 2 / shift), 0, len(track) - 1)].T
    return hertz, strength
