"""Frame-by-frame features, computed as Kaldi does: log mel bands, MFCCs, and LPC cepstra."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from bbfdask.frontend.waveform import Waveform

FULL_SCALE = 32768  # Kaldi keeps 16-bit sample values
_PREEMPHASIS, _LIFTER, _LOW_HZ = 0.97, 22, 20
_FLOOR = np.finfo(np.float32).eps
_NOISE_SHARE, _LEAST_GAIN = 0.1, 0.1  # the quietest frames that count as noise; the most that Wiener filtering takes


def _mel(hertz: np.ndarray | float) -> np.ndarray:
    return 1127 * np.log1p(np.divide(hertz, 700))


def _mel_edges(n_mels: int, rate: int) -> np.ndarray:
    return np.linspace(_mel(_LOW_HZ), _mel(rate / 2), n_mels + 2)


@cache
def mel_bank(n_mels: int, n_fft: int, rate: int) -> np.ndarray:
    """Triangles (n_fft // 2 + 1, n_mels), evenly spaced in mel."""
    edges = _mel_edges(n_mels, rate)
    distance = np.abs(_mel(np.arange(n_fft // 2 + 1) * rate / n_fft)[:, None] - edges[1:-1]) / (edges[1] - edges[0])
    return np.maximum(1 - distance, 0).astype(np.float32)


def _spectra(
    waveform: Waveform, window: int, shift: int, hamming: bool = False, scale: float = FULL_SCALE
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    n_fft = 1 << (window - 1).bit_length()
    taper = ((np.hamming(window) if hamming else np.hanning(window) ** 0.85) * scale).astype(np.float32)
    for frames in waveform.frames(window, shift):
        frames = frames - frames.mean(axis=1, keepdims=True)
        energy = np.einsum("ij,ij->i", frames, frames) * scale**2
        padded = np.zeros((len(frames), n_fft), np.float32)
        np.multiply(frames[:, :-1], -_PREEMPHASIS, out=padded[:, 1:window])
        padded[:, 0] = -_PREEMPHASIS * frames[:, 0]
        padded[:, :window] += frames
        padded[:, :window] *= taper
        parts = np.square(fft.rfft(padded, overwrite_x=True).view(np.float32))
        yield parts[:, ::2] + parts[:, 1::2], energy


def power_spectra(
    waveform: Waveform, window: int, shift: int, *, wiener: bool = False
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of pre-emphasized power spectra (n, n_fft // 2 + 1), and each frame's energy.

    `wiener` takes the mean of the quietest tenth of the frames as steady noise, and filters it out.
    """
    if not wiener:
        yield from _spectra(waveform, window, shift)
        return
    energies = np.concatenate([np.empty(0), *(energy for _, energy in _spectra(waveform, window, shift))])
    quiet = np.quantile(energies[energies > 0], _NOISE_SHARE) if energies.any() else 0
    noise = sum(power[energy <= quiet].sum(axis=0) for power, energy in _spectra(waveform, window, shift))
    noise /= max(((energies > 0) & (energies <= quiet)).sum(), 1)
    for power, energy in _spectra(waveform, window, shift):
        smooth = uniform_filter1d(power / np.maximum(noise, _FLOOR), 7, axis=1)  # or chance peaks of noise pass
        kept = power * np.maximum(1 - 1 / np.maximum(smooth, 1), _LEAST_GAIN).astype(np.float32) ** 2
        yield kept, energy * kept.sum(axis=1) / np.maximum(power.sum(axis=1), _FLOOR)


def floored_log(values: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(values, _FLOOR))


def log_mel(power: np.ndarray, rate: int, n_mels: int) -> np.ndarray:
    return floored_log(power @ mel_bank(n_mels, 2 * power.shape[1] - 2, rate))


def mel_bands(
    waveform: Waveform, window: int, shift: int, n_mels: int, *, hamming: bool = False, scale: float = FULL_SCALE
) -> np.ndarray:
    """Every frame's log mel bands (n, n_mels), of samples times `scale`. The taper is Povey's, unless `hamming`."""
    spectra = _spectra(waveform, window, shift, hamming, scale)
    batches = (log_mel(power, waveform.rate, n_mels) for power, _ in spectra)
    return np.concatenate([np.empty((0, n_mels), np.float32), *batches])


def mel_centres(n_mels: int, rate: int) -> np.ndarray:
    """In hertz."""
    return 700 * np.expm1(_mel_edges(n_mels, rate)[1:-1] / 1127)


def mfcc(bands: np.ndarray, n_ceps: int) -> np.ndarray:
    """Liftered cepstra c0 to c(n_ceps - 1) of log mel `bands`."""
    lifter = 1 + _LIFTER / 2 * np.sin(np.pi * np.arange(n_ceps) / _LIFTER)
    # Past its period the lifter would reach zero and erase a coefficient.
    return fft.dct(bands, norm="ortho")[:, :n_ceps] * np.maximum(lifter, 1).astype(np.float32)


def lpcc(power: np.ndarray, n_ceps: int, order: int) -> np.ndarray:
    """The cepstra of each spectrum's all-pole model; c0 is the log of its prediction error."""
    lags = fft.irfft(power.astype(np.float64))[:, : order + 1]
    error = lags[:, 0] * (1 + 1e-9) + _FLOOR
    predictor = np.zeros((len(power), max(order, n_ceps) + 1))
    for m in range(1, order + 1):  # Levinson and Durbin
        reflection = (lags[:, m] - (predictor[:, 1:m] * lags[:, m - 1 : 0 : -1]).sum(axis=1)) / error
        predictor[:, 1:m] -= reflection[:, None] * predictor[:, m - 1 : 0 : -1]
        predictor[:, m], error = reflection, np.maximum(error * (1 - reflection**2), _FLOOR)
    cepstra = np.zeros((len(power), n_ceps))
    cepstra[:, 0] = np.log(error)
    for n in range(1, n_ceps):
        cepstra[:, n] = predictor[:, n] + (cepstra[:, 1:n] * predictor[:, n - 1 : 0 : -1]) @ (np.arange(1, n) / n)
    return cepstra.astype(np.float32)
