"""Frame-by-frame features, computed as Kaldi does: log mel bands, MFCCs, and LPC cepstra."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from bbfdask.frontend.waveform import Waveform
from bbfdask.levels import power_of

FULL_SCALE = 32768  # Kaldi keeps 16-bit sample values
PREEMPHASIS, _LIFTER, _LOW_HZ = 0.97, 22, 20
_UNBENT_SHARE = 0.8  # of the band, in which a warp stretches all frequencies alike
_FLOOR = np.finfo(np.float32).eps
_NOISE_SHARE = 0.1  # of the frames: Wiener filtering takes the quietest for noise
_LEAST_GAIN = 0.1  # and leaves at least this much of each bin's amplitude


def _mel(hertz: np.ndarray | float) -> np.ndarray:
    return 1127 * np.log1p(np.divide(hertz, 700))


def _mel_edges(n_mels: int, rate: int) -> np.ndarray:
    return np.linspace(_mel(_LOW_HZ), _mel(rate / 2), n_mels + 2)


def fft_length(window: int) -> int:
    """Return the least power of two that holds a window of so many samples."""
    return 1 << (window - 1).bit_length()


@cache
def mel_bank(n_mels: int, n_fft: int, rate: int, warp: float = 1) -> np.ndarray:
    """Return triangular filters (n_fft // 2 + 1, n_mels) that are evenly spaced in mel, from 20 Hz to Nyquist.

    With a `warp`, a voice comes out as if its frequencies were so many times as high. The top of the band stays.
    """
    edges = _mel_edges(n_mels, rate)
    centres, spacing = edges[1:-1], edges[1] - edges[0]
    hertz, knee = np.arange(n_fft // 2 + 1) * rate / n_fft, _UNBENT_SHARE * rate / 2 / max(warp, 1)
    bin_mels = _mel(hertz if warp == 1 else np.interp(hertz, [0, knee, rate / 2], [0, knee * warp, rate / 2]))
    return np.maximum(1 - np.abs(bin_mels[:, None] - centres) / spacing, 0).astype(np.float32)


def _spectra(
    waveform: Waveform, window: int, shift: int, *, hamming: bool = False, scale: float = FULL_SCALE
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield batches of power spectra, and of the frames' energies before pre-emphasis."""
    n_fft = fft_length(window)
    taper = np.hamming(window) if hamming else np.hanning(window) ** 0.85  # the second is Povey's
    taper = (taper * scale).astype(np.float32)
    for frames in waveform.frames(window, shift):
        frames = frames - frames.mean(axis=1, keepdims=True)
        energy = np.einsum("ij,ij->i", frames, frames) * scale**2
        # x[t] - 0.97 x[t - 1], written straight into the FFT's input.
        padded = np.zeros((len(frames), n_fft), np.float32)
        np.multiply(frames[:, :-1], -PREEMPHASIS, out=padded[:, 1:window])
        padded[:, 0] = -PREEMPHASIS * frames[:, 0]
        padded[:, :window] += frames
        padded[:, :window] *= taper
        yield power_of(fft.rfft(padded, overwrite_x=True)), energy


def _noise_spectrum(waveform: Waveform, window: int, shift: int) -> np.ndarray | float:
    """Return the mean power spectrum of the quietest frames, digital silence aside."""
    energies = np.concatenate([np.empty(0), *(energy for _, energy in _spectra(waveform, window, shift))])
    sounding = energies[energies > 0]
    limit = np.quantile(sounding, _NOISE_SHARE) if len(sounding) else 0
    noise = sum(power[energy <= limit].sum(axis=0) for power, energy in _spectra(waveform, window, shift))
    noise /= max((sounding <= limit).sum(), 1)
    return noise


def power_spectra(
    waveform: Waveform, window: int, shift: int, *, wiener: bool = False, hamming: bool = False
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Compute every frame's pre-emphasized power spectrum and its energy, in batches.

    Parameters
    ----------
    waveform : Waveform
    window, shift : int
        The length of a frame and the step between frames, in samples.
    wiener : bool
        Take the mean of the quietest tenth of the frames as steady noise, and filter it out.
    hamming : bool
        Taper the frames with Hamming's window in place of Povey's.

    Yields
    ------
    power : ndarray (n_frames, n_fft // 2 + 1)
        n_fft is the least power of two that holds the window.
    energy : ndarray (n_frames,)
    """
    if not wiener:
        yield from _spectra(waveform, window, shift, hamming=hamming)
        return
    noise = np.maximum(_noise_spectrum(waveform, window, shift), _FLOOR)
    for power, energy in _spectra(waveform, window, shift, hamming=hamming):
        over_noise = uniform_filter1d(power / noise, 7, axis=1)  # smoothed, or chance peaks of the noise would pass
        gains = np.maximum(1 - 1 / np.maximum(over_noise, 1), _LEAST_GAIN).astype(np.float32)
        kept = power * gains**2
        yield kept, energy * kept.sum(axis=1) / np.maximum(power.sum(axis=1), _FLOOR)


def floored_log(values: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(values, _FLOOR))


def log_mel(power: np.ndarray, rate: int, n_mels: int) -> np.ndarray:
    """Turn `power` spectra (n_frames, n_fft // 2 + 1) into the natural logs of mel bands (n_frames, n_mels)."""
    n_fft = 2 * (power.shape[1] - 1)
    return floored_log(power @ mel_bank(n_mels, n_fft, rate))


def mel_powers(
    waveform: Waveform, window: int, shift: int, n_mels: int, *, hamming: bool = False, scale: float = FULL_SCALE
) -> np.ndarray:
    """Return the power of every frame's mel bands (n_frames, n_mels). `mel_bands` describes the parameters."""
    bank = mel_bank(n_mels, fft_length(window), waveform.rate)
    batches = (power @ bank for power, _ in _spectra(waveform, window, shift, hamming=hamming, scale=scale))
    return np.concatenate([np.empty((0, n_mels), np.float32), *batches])


def usual_part(logs: np.ndarray, mean_share: float) -> np.ndarray:
    """Return for each band of `logs` (n_frames, n_mels) their level, and `mean_share` of their mean spectral shape."""
    spectrum = logs.mean(axis=0, dtype=np.float64)
    return (mean_share * spectrum + (1 - mean_share) * spectrum.mean()).astype(np.float32)


def relative_log_bands(powers: np.ndarray, mean_share: float, floor: float) -> np.ndarray:
    """Return the logs of `powers` (n_frames, n_mels), less their `usual_part`.

    `floor` is the share of their mean that is first added to all.
    """
    logs = np.log(powers + np.float32(floor * powers.mean(dtype=np.float64) + 1e-20))
    return logs - usual_part(logs, mean_share)


def mel_bands(
    waveform: Waveform, window: int, shift: int, n_mels: int, *, hamming: bool = False, scale: float = FULL_SCALE
) -> np.ndarray:
    """Compute every frame's log mel bands.

    Parameters
    ----------
    waveform : Waveform
    window, shift : int
        The length of a frame and the step between frames, in samples.
    n_mels : int
    hamming : bool
        Taper the frames with Hamming's window in place of Povey's.
    scale : float
        What the samples are multiplied by first.

    Returns
    -------
    ndarray (n_frames, n_mels)

    Examples
    --------
    >>> tone = Waveform.of(np.sin(2 * np.pi * 1000 * np.arange(8000) / 8000), 8000)
    >>> bands = mel_bands(tone, window=200, shift=80, n_mels=30)
    >>> bands.shape, round(mel_centres(30, 8000)[bands[0].argmax()], -2).item()
    ((98, 30), 1000.0)
    """
    powers = mel_powers(waveform, window, shift, n_mels, hamming=hamming, scale=scale)
    return np.log(np.maximum(powers, _FLOOR, out=powers), out=powers)


def mel_centres(n_mels: int, rate: int) -> np.ndarray:
    """Return the centre of each mel band, in hertz."""
    return 700 * np.expm1(_mel_edges(n_mels, rate)[1:-1] / 1127)


def mfcc(bands: np.ndarray, n_ceps: int) -> np.ndarray:
    """Turn log mel `bands` (n_frames, n_mels) into liftered cepstra (n_frames, n_ceps), from c0 on."""
    lifter = 1 + _LIFTER / 2 * np.sin(np.pi * np.arange(n_ceps) / _LIFTER)
    # Past its period the lifter would reach zero and erase a coefficient.
    return fft.dct(bands, norm="ortho")[:, :n_ceps] * np.maximum(lifter, 1).astype(np.float32)


def lpcc(power: np.ndarray, n_ceps: int, order: int) -> np.ndarray:
    """Return the cepstra (n_frames, n_ceps) of the all-pole model of each `power` spectrum, which has `order` poles.

    c0 is the log of the prediction error.
    """
    autocorrelation = fft.irfft(power.astype(np.float64))[:, : order + 1]
    error = autocorrelation[:, 0] * (1 + 1e-9) + _FLOOR
    predictor = np.zeros((len(power), max(order, n_ceps) + 1))  # column m weighs the sample m steps back
    for m in range(1, order + 1):  # the recursion of Levinson and Durbin
        predicted = (predictor[:, 1:m] * autocorrelation[:, m - 1 : 0 : -1]).sum(axis=1)
        reflection = (autocorrelation[:, m] - predicted) / error
        predictor[:, 1:m] -= reflection[:, None] * predictor[:, m - 1 : 0 : -1]
        predictor[:, m] = reflection
        error = np.maximum(error * (1 - reflection**2), _FLOOR)
    cepstra = np.zeros((len(power), n_ceps))
    cepstra[:, 0] = np.log(error)
    for n in range(1, n_ceps):  # c[n] = a[n] + the sum over k < n of c[k] a[n - k] k / n
        cepstra[:, n] = predictor[:, n] + (cepstra[:, 1:n] * predictor[:, n - 1 : 0 : -1]) @ (np.arange(1, n) / n)
    return cepstra.astype(np.float32)
