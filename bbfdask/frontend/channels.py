"""What lies between a mouth and a file, drawn at random: rooms, microphones, band limits, clipping and lossy codecs.

A gain curve is an array of decibels, at evenly spaced frequencies from 0 to half the sample rate.
"""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator
from scipy import fft

from bbfdask.frontend import overlap

CURVE_POINTS = 129
_CODEC_MS = 20
_CURVE_TAPS, _BLOCK = 1024, 4096  # a gain curve's impulse response, and the FFT that applies it


def filtered(samples: np.ndarray, gain_db: np.ndarray) -> np.ndarray:
    """Pass `samples` through a gain curve, without delay. Many short FFTs are three times as quick as a long one."""
    gains = np.interp(np.linspace(0, 1, _CURVE_TAPS // 2 + 1), np.linspace(0, 1, len(gain_db)), 10 ** (gain_db / 20))
    response = np.roll(fft.irfft(gains), _CURVE_TAPS // 2) * np.hanning(_CURVE_TAPS + 1)[:-1]
    step = _BLOCK - _CURVE_TAPS  # the start of each block is spoilt by wrapping around
    padded = np.pad(samples, (_CURVE_TAPS // 2, _CURVE_TAPS // 2 + -len(samples) % step))
    spectra = fft.rfft(sliding_window_view(padded, _BLOCK)[::step])
    spectra *= fft.rfft(response.astype(np.float32), _BLOCK)
    return fft.irfft(spectra, overwrite_x=True)[:, _CURVE_TAPS:].ravel()[: len(samples)]


def convolved(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Pass `samples` through an impulse `response`. The length stays."""
    n_fft = fft.next_fast_len(len(samples) + len(response), real=True)
    return fft.irfft(fft.rfft(samples, n_fft) * fft.rfft(response, n_fft), n_fft)[: len(samples)]


def colouring(rng: Generator, depth_db: float) -> np.ndarray:
    """Return a smooth random gain curve, with detail down to about a sixteenth of the band."""
    orders = np.arange(1, 17)
    place = np.linspace(0, 1, CURVE_POINTS) ** rng.uniform(0.5, 1)
    return depth_db * (rng.standard_normal(len(orders)) / orders**0.7) @ np.cos(np.pi * np.outer(orders, place))


def jagged(rng: Generator, depth_db: float) -> np.ndarray:
    """Return a random gain curve with narrow peaks and dips, evenly spread over the octaves."""
    return np.interp(np.linspace(0, 1, CURVE_POINTS) ** 0.5, np.linspace(0, 1, 48), rng.normal(0, depth_db, 48))


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """Draw a number from `low` to `high` whose logarithm is uniform, so that each octave is as likely."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def microphone(rng: Generator, rate: int) -> np.ndarray:
    """Return a gain curve with a colour, a few resonances, and often a cut in the bass or the treble."""
    hertz, gain = np.linspace(1, rate / 2, CURVE_POINTS), colouring(rng, rng.uniform(0, 6))
    for _ in range(rng.integers(4)):
        octaves_away = np.log2(hertz / log_uniform(rng, 200, rate / 2))
        height_db, width_octaves = rng.normal(0, 7), log_uniform(rng, 0.08, 0.6)
        gain += height_db / (1 + (octaves_away / width_octaves) ** 2)
    if rng.random() < 0.5:
        lowest_hertz, steepness = log_uniform(rng, 40, 600), rng.choice([2, 4, 8])
        gain -= 10 * np.log10(1 + (lowest_hertz / hertz) ** steepness)
    if rng.random() < 0.3:
        highest_hertz, steepness = rng.uniform(0.55, 1) * rate / 2, rng.choice([4, 16, 60])
        gain -= 10 * np.log10(1 + (hertz / highest_hertz) ** steepness)
    return gain


def band_limit(top_hertz: float, rate: int) -> np.ndarray:
    """Return the gain curve of a recording that was once stored with no frequency above `top_hertz`."""
    hertz = np.linspace(0, rate / 2, CURVE_POINTS)
    return np.interp(hertz, [0.92 * top_hertz, top_hertz], [0, -120])


def telephone_line(rng: Generator, rate: int) -> np.ndarray:
    """Return the gain curve of a line whose edges lie around the telephone's nominal 300 and 3,400 Hz."""
    hertz, (lowest, highest) = np.linspace(1, rate / 2, CURVE_POINTS), rng.uniform((100, 3100), (400, 3900))
    return -10 * np.log10((1 + (lowest / hertz) ** 8) * (1 + (hertz / highest) ** 24))


def room(rng: Generator, rate: int) -> np.ndarray:
    """Return an impulse response: the direct sound, a few echoes, and a tail whose treble dies before its bass."""
    seconds = log_uniform(rng, 0.12, 1.6)  # to fall by 60 dB
    n = int(0.6 * seconds * rate)
    decay_db = -60 * np.arange(n, dtype=np.float32) / (seconds * rate)
    noise = rng.standard_normal(n, np.float32)
    bass = filtered(noise, np.linspace(0, -rng.uniform(10, 60), CURVE_POINTS))
    treble, treble_decay_db = noise - bass, decay_db * rng.uniform(1, 2)
    response = bass * 10 ** (decay_db / 20) + treble * 10 ** (treble_decay_db / 20)
    delay_seconds, tail_under_db = rng.uniform(0.001, 0.02), rng.uniform(-8, 15)
    response[: int(delay_seconds * rate)] = 0
    response *= 10 ** (-tail_under_db / 20) / np.linalg.norm(response)
    echoes = rng.integers(1, int(0.025 * rate), size=rng.integers(6))
    response[echoes] += rng.uniform(-0.6, 0.6, len(echoes))
    response[0] = 1
    return response


def clipped(samples: np.ndarray, rng: Generator) -> np.ndarray:
    """Pass `samples` through an overdriven amplifier, which cuts or rounds the peaks."""
    limit = max(float(samples.std()) * log_uniform(rng, 0.4, 4), 1e-20)
    return np.clip(samples, -limit, limit) if rng.random() < 0.6 else limit * np.tanh(samples / limit)


def _with_changed_cosines(samples: np.ndarray, rate: int, change: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Return `samples` after `change` has altered the cosine transforms (n_frames, n_cosines) of their frames."""
    shift = round(_CODEC_MS * rate / 1000)
    taper = overlap.sine_taper(shift).astype(np.float32)
    cosines = fft.dct(overlap.split(samples, shift) * taper, norm="ortho")
    return overlap.added(fft.idct(change(cosines), norm="ortho") * taper)[: len(samples)]


def _band_power(cosines: np.ndarray) -> np.ndarray:
    """Return, for each cosine of each frame, the mean power of the band that it lies in."""
    starts = np.unique(np.geomspace(8, cosines.shape[1] + 8, 20)[:-1].astype(int) - 8)
    widths = np.diff(starts, append=cosines.shape[1])
    return np.repeat(np.add.reduceat(cosines**2, starts, axis=1) / widths.astype(np.float32), widths, axis=1)


def coded(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """Pass `samples` through a transform codec with few bits, which rounds each band and leaves holes in faint ones."""

    def rounded(cosines: np.ndarray) -> np.ndarray:
        power = _band_power(cosines)
        under_band_db, under_whole_db = rng.uniform(3, 20), rng.uniform(25, 55)
        noise_power = power * 10 ** (-under_band_db / 10) + power.mean() * 10 ** (-under_whole_db / 10)
        steps = np.sqrt(12 * noise_power + 1e-30)  # rounding to a step s adds noise of power s^2 / 12
        return np.round(cosines / steps) * steps

    return _with_changed_cosines(samples, rate, rounded)


def gated(samples: np.ndarray, rate: int, rng: Generator) -> np.ndarray:
    """Pass `samples` through a noise suppressor or a starved codec, which drops each moment's weak bands."""

    def strong(cosines: np.ndarray) -> np.ndarray:
        power, frame_share = _band_power(cosines), rng.random()
        usual = frame_share * power.mean(axis=1, keepdims=True) + (1 - frame_share) ** 3 * power.mean()
        gate_under_db, damping_db = rng.uniform(10, 40), rng.uniform(15, 60)
        is_strong = power > usual * 10 ** (-gate_under_db / 10)
        return np.where(is_strong, cosines, cosines * 10 ** (-damping_db / 20))

    return _with_changed_cosines(samples, rate, strong)
