"""The mild random conditions: a small room, steady noise and a microphone. conditions.py has the varied ones."""

import numpy as np
from scipy import fft

from bbfdask.frontend.channels import CURVE_POINTS, colouring


def _microphone(rng: np.random.Generator, rate: int) -> np.ndarray:
    hertz = np.linspace(1, rate / 2, CURVE_POINTS)
    gain = colouring(rng, rng.uniform(0, 6))
    if rng.random() < 0.5:
        gain -= 10 * np.log10(1 + (np.exp(rng.uniform(np.log(40), np.log(500))) / hertz) ** 4)
    if rng.random() < 0.3:
        gain -= 10 * np.log10(1 + (hertz / (rng.uniform(0.6, 1) * rate / 2)) ** 16)
    return gain


def _room(rng: np.random.Generator, rate: int) -> np.ndarray:
    """The direct sound, and a tail that decays by 60 dB in up to 0.6 s."""
    seconds = rng.uniform(0.1, 0.6)
    tail = rng.standard_normal(n := int(0.6 * seconds * rate)) * 10 ** (-3 * np.arange(n) / (seconds * rate))
    tail *= 10 ** (-rng.uniform(0, 15) / 20) / np.linalg.norm(tail)
    tail[0] = 1
    return tail.astype(np.float32)


def augment(samples: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    """`samples` as if in another room, with other steady noise, through another microphone, at another level."""
    n_fft = fft.next_fast_len(len(samples) + int(0.36 * rate), real=True)
    place, points = np.linspace(0, 1, n_fft // 2 + 1), np.linspace(0, 1, CURVE_POINTS)

    def curve(decibels: np.ndarray) -> np.ndarray:
        return np.interp(place, points, 10 ** (decibels / 20)).astype(np.float32)

    spectrum = fft.rfft(samples.astype(np.float32), n_fft)
    if rng.random() < 0.3:
        spectrum *= fft.rfft(_room(rng, rate), n_fft)
    if rng.random() < 0.75:
        slope = rng.uniform(-6, 0) * np.log2(points + 0.02)
        noise = rng.standard_normal(2 * len(spectrum), np.float32).view(np.complex64) * curve(slope + colouring(rng, 3))
        spectrum += noise * np.float32(
            np.linalg.norm(spectrum) / np.linalg.norm(noise) * 10 ** (-rng.uniform(8, 40) / 20)
        )
    spectrum *= curve(_microphone(rng, rate) + rng.uniform(-10, 10))
    return fft.irfft(spectrum, n_fft)[: len(samples)]
