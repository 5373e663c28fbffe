"""Generated sounds that are heard behind a voice.

Each function takes two random streams. `kind` decides what the sound is like, and `take` which stretch of it is heard,
so two calls with equal `kind` streams sound like one place at two times. Each returns `n` samples at any level.
"""

from functools import cache
from importlib.resources import files

import numpy as np
from numpy.random import Generator
from scipy import fft

from bbfdask.frontend import overlap
from bbfdask.frontend.channels import CURVE_POINTS, colouring, filtered, jagged, log_uniform

ENVELOPE_SECONDS = 0.04  # between the frames of a fitted sound
_PERIOD_SAMPLES = 2048  # in the table that a repeating wave is read from; a power of two


def steady(kind: Generator, take: Generator, n: int, rate: int) -> np.ndarray:
    """Make a hiss or a rumble, as from a fan or an amplifier."""
    slope = kind.uniform(-9, 2) * np.log2(np.linspace(0, 1, CURVE_POINTS) + 0.01)
    return filtered(take.standard_normal(n, np.float32), slope + colouring(kind, kind.uniform(0, 5)))


def _repeating(strengths: np.ndarray, hertz: float, n: int, rate: int, rng: Generator) -> np.ndarray:
    """Make a wave of pitch `hertz`, whose harmonics have the `strengths`, as far as `rate` allows."""
    n_harmonics = max(min(int(0.49 * rate / hertz), _PERIOD_SAMPLES // 4), 1)
    strengths = strengths[:n_harmonics]
    phases = np.exp(2j * np.pi * rng.random(len(strengths)))
    period = fft.irfft(np.append(0, strengths * phases), _PERIOD_SAMPLES).astype(np.float32)
    positions = (np.arange(n) * (hertz * _PERIOD_SAMPLES / rate)).astype(np.int64)
    return period.take(positions & (_PERIOD_SAMPLES - 1))  # the remainder, sooner


def hum(kind: Generator, take: Generator, n: int, rate: int) -> np.ndarray:
    """Make the hum or buzz of the mains, or the whine of a motor."""
    hertz = kind.choice([50, 60, 100, 120, log_uniform(kind, 30, 2000)], p=[0.2, 0.2, 0.1, 0.1, 0.4])
    orders = np.arange(1, int(np.exp(kind.uniform(1.5, 6))))
    roll_off, spread_db = kind.uniform(0, 1.5), kind.uniform(0, 8)
    strengths = orders**-roll_off * 10 ** (kind.normal(0, spread_db, len(orders)) / 20)
    strengths[1::2] *= kind.choice([1, 0.1])  # a symmetric wave lacks the even harmonics
    return _repeating(strengths, hertz, n, rate, take)


def machine(kind: Generator, take: Generator, n: int, rate: int) -> np.ndarray:
    """Make the sound of an engine whose speed wanders and whose housing rings, with a throb of noise."""
    hertz, wander = log_uniform(kind, 40, 500), kind.uniform(0, 0.1)
    course = take.normal(0, wander, 2 + 3 * n // rate)
    speed = np.exp(np.interp(np.arange(n), np.linspace(0, n, len(course)), course))
    cycles = np.cumsum(hertz * speed) / rate
    pulses = np.exp(-(cycles % 1) * kind.uniform(5, 40)).astype(np.float32)
    sound = pulses - pulses.mean() + pulses * take.standard_normal(n, np.float32) * kind.uniform(0, 1)
    return filtered(sound, jagged(kind, kind.uniform(2, 8)) + colouring(kind, 4))


def music(kind: Generator, take: Generator, n: int, rate: int) -> np.ndarray:
    """Make a few instruments play random notes of one scale."""
    sound, beat = np.zeros(n, np.float32), kind.uniform(0.12, 0.5)
    scale = np.array([0, 2, 4, 5, 7, 9, 11, 12, 14, 16])  # in semitones
    for _ in range(kind.integers(2, 5)):
        lowest_hertz, fade_seconds = 55 * 2 ** (kind.integers(40) / 12), np.exp(kind.uniform(-2.3, 1))
        strengths = np.arange(1, 41) ** -kind.uniform(0.5, 2) * kind.uniform(0.2, 1, 40)
        length = int(beat * kind.choice([1, 2, 4]) * rate)
        seconds = np.arange(length, dtype=np.float32) / rate
        attack, release = np.minimum(seconds / 0.01, 1), np.minimum(seconds[::-1] / 0.02, 1)
        envelope = attack * release * np.exp(-seconds / fade_seconds)
        notes = [
            envelope * _repeating(strengths, lowest_hertz * 2 ** (step / 12), length, rate, kind) for step in scale
        ]
        melody = np.concatenate([notes[i] for i in take.integers(len(notes), size=n // length + 2)])
        sound += melody[take.integers(length) :][:n]
    return sound


@cache
def _fitted_sounds() -> dict[str, np.ndarray]:
    with files(__package__).joinpath("data/sounds.npz").open("rb") as file:
        return dict(np.load(file))


def everyday(kind: Generator, take: Generator, n: int, rate: int) -> np.ndarray:
    """Make noise whose spectrum moves like that of a real sound, such as rain or a dog.

    recipes/sounds.py fits each sound as a few spectral `patterns` in dB, and the `courses` of their weights in time.
    """
    fitted, shift = _fitted_sounds(), round(ENVELOPE_SECONDS * rate)
    which, stretch = kind.integers(len(fitted["patterns"])), np.exp(kind.uniform(-0.4, 0.4))
    hertz = np.linspace(0, rate / 2, shift + 1) * stretch
    patterns = np.array([np.interp(hertz, fitted["hertz"], each) for each in fitted["patterns"][which]], np.float32)
    courses = fitted["courses"][which].astype(np.float32)
    moments = (take.integers(len(courses)) + np.arange(n // shift + 2)) % len(courses)  # in a loop, from any start
    decibels = courses[moments] @ patterns
    spectra = take.standard_normal((len(decibels), 2 * shift + 2), np.float32).view(np.complex64)
    frames = fft.irfft(spectra * np.exp(decibels * np.float32(np.log(10) / 20)))
    return overlap.added(frames * overlap.sine_taper(shift).astype(np.float32))[:n]
