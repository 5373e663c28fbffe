"""The mild random conditions: a small room, steady noise and a microphone. conditions.py has the varied ones."""

import numpy as np
from scipy import fft

from bbfdask.frontend.channels import CURVE_POINTS, colouring, log_uniform

_LONGEST_TAIL_SECONDS = 0.36  # of `_room`


def _microphone(rng: np.random.Generator, rate: int) -> np.ndarray:
    """Return a gain curve with a smooth colour, and often a cut in the bass or the treble."""
    hertz = np.linspace(1, rate / 2, CURVE_POINTS)
    gain_db = colouring(rng, depth_db=rng.uniform(0, 6))
    if rng.random() < 0.5:
        lowest_hertz = log_uniform(rng, 40, 500)
        gain_db -= 10 * np.log10(1 + (lowest_hertz / hertz) ** 4)
    if rng.random() < 0.3:
        highest_hertz = rng.uniform(0.6, 1) * rate / 2
        gain_db -= 10 * np.log10(1 + (hertz / highest_hertz) ** 16)
    return gain_db


def _room(rng: np.random.Generator, rate: int) -> np.ndarray:
    """Return an impulse response: the direct sound, and a tail that would decay by 60 dB in up to 0.6 s."""
    decay_seconds = rng.uniform(0.1, 0.6)
    n_samples = int(0.6 * decay_seconds * rate)
    response = rng.standard_normal(n_samples) * 10 ** (-3 * np.arange(n_samples) / (decay_seconds * rate))
    tail_under_db = rng.uniform(0, 15)
    response *= 10 ** (-tail_under_db / 20) / np.linalg.norm(response)
    response[0] = 1
    return response.astype(np.float32)


def _amplitudes(gain_db: np.ndarray, n_bins: int) -> np.ndarray:
    """Turn a gain curve into a factor for each of a spectrum's `n_bins`."""
    return np.interp(np.linspace(0, 1, n_bins), np.linspace(0, 1, CURVE_POINTS), 10 ** (gain_db / 20)).astype(
        np.float32
    )


def _steady_noise(rng: np.random.Generator, speech: np.ndarray) -> np.ndarray:
    """Return the spectrum of a coloured noise that lies 8 to 40 dB under the spectrum `speech`."""
    slope_db = rng.uniform(-6, 0) * np.log2(np.linspace(0, 1, CURVE_POINTS) + 0.02)
    white = rng.standard_normal(2 * len(speech), np.float32).view(np.complex64)
    noise = white * _amplitudes(slope_db + colouring(rng, depth_db=3), len(speech))
    under_db = rng.uniform(8, 40)
    return noise * np.float32(np.linalg.norm(speech) / np.linalg.norm(noise) * 10 ** (-under_db / 20))


def augment(samples: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Make speech sound as if in another room, with other steady noise, through another microphone, at another level.

    Parameters
    ----------
    samples : ndarray (n_samples,)
    rate : int
        In hertz.
    rng : Generator
        Draws the condition.

    Returns
    -------
    ndarray of float32 (n_samples,)
    """
    n_fft = fft.next_fast_len(len(samples) + int(_LONGEST_TAIL_SECONDS * rate), real=True)
    spectrum = fft.rfft(samples.astype(np.float32), n_fft)
    if rng.random() < 0.3:
        spectrum *= fft.rfft(_room(rng, rate), n_fft)
    if rng.random() < 0.75:
        spectrum += _steady_noise(rng, spectrum)
    gain_db = _microphone(rng, rate) + rng.uniform(-10, 10)
    spectrum *= _amplitudes(gain_db, len(spectrum))
    return fft.irfft(spectrum, n_fft)[: len(samples)]
