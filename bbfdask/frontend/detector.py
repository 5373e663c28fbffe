"""The speech detector: a small convolutional network on the spectrum under 4 kHz. recipes/detector.py trains it."""

from collections.abc import Mapping
from functools import cache, lru_cache
from importlib.resources import files

import numpy as np
from scipy import fft
from scipy.ndimage import maximum_filter1d
from scipy.special import expit

from bbfdask.frontend.waveform import Regions, Waveform

WINDOW_MS, SHIFT_MS = 32, 20
N_BANDS = 64
DILATIONS = (1, 1, 2, 4, 8, 16, 32, 1)  # how many frames to each side the layers look
PEAK_FRAMES, RANGE_DB = 151, 70  # the network sees this far under the loudest band of so many frames
_N_BINS = 128  # of the spectrum, which the window puts 31.25 Hz apart at any sample rate
_FRAMES_AT_ONCE = 4096
_SURE, _POSSIBLE = 0.85, 0.5  # speech is a stretch over the second probability that somewhere passes the first
_DOUBTFUL_FRAMES, _DOUBT_RANGE = 22, (0.01, 0.3)
_DISTANT_DB = 30  # a stretch this far under the loudest is someone else's talk in the background
_PAUSE_SECONDS, _MARGIN_SECONDS = 0.5, 0.04  # a pause this short counts as speech, and so does this much at each end


@cache
def _bank() -> np.ndarray:
    """From bins to bands: single bins up to 1 kHz, where they show a voice's harmonics, and wider bands above."""
    edges = np.concatenate([np.arange(2, 34), np.geomspace(34, _N_BINS, N_BANDS - 31).round()])
    bins = np.arange(_N_BINS)[:, None]
    return ((bins >= edges[:-1]) & (bins < edges[1:])).astype(np.float32) / np.diff(edges).astype(np.float32)


def band_levels(waveform: Waveform) -> np.ndarray:
    """The decibels (n_frames, N_BANDS) that the network is given, at the recording's own level."""
    window, levels = waveform.n_samples(WINDOW_MS), [np.empty((0, N_BANDS), np.float32)]
    taper = np.sin(np.pi * np.arange(window) / window).astype(np.float32) ** 2
    for frames in waveform.frames(window, waveform.n_samples(SHIFT_MS)):
        power = np.square(np.abs(fft.rfft(frames * taper, overwrite_x=True)[:, :_N_BINS]))
        levels.append(10 * np.log10(power @ _bank()[: power.shape[1]] + np.float32(1e-30)))
    return np.concatenate(levels)


@cache
def _weights() -> dict[str, np.ndarray]:
    with files(__package__).joinpath("data/detector.npz").open("rb") as file:
        return {name: array.astype(np.float32) for name, array in np.load(file).items()}


def network(levels: np.ndarray, weights: Mapping[str, np.ndarray]) -> np.ndarray:
    """The probability of speech in each frame of `band_levels`."""
    peak = maximum_filter1d(levels.max(axis=1), PEAK_FRAMES, mode="nearest")
    state = np.maximum(levels - peak[:, None], -RANGE_DB) * (2 / RANGE_DB) + 1
    for layer, reach in enumerate(DILATIONS):
        earlier, now, later = weights[f"weights{layer}"]
        sums = state @ now + weights[f"biases{layer}"]
        sums[reach:] += state[:-reach] @ earlier
        sums[:-reach] += state[reach:] @ later
        np.maximum(sums, 0, out=sums)
        state = state + sums if layer else sums
    return expit(state @ weights["output"] + weights["bias"])


def probabilities(levels: np.ndarray) -> np.ndarray:
    """`network` with the shipped weights, on a recording of any length."""
    context, parts = sum(DILATIONS) + PEAK_FRAMES // 2, [np.empty(0, np.float32)]
    for start in range(0, len(levels), _FRAMES_AT_ONCE):
        first = max(start - context, 0)
        found = network(levels[first : start + _FRAMES_AT_ONCE + context], _weights())
        parts.append(found[start - first :][:_FRAMES_AT_ONCE])
    return np.concatenate(parts)


def _stretches(levels: np.ndarray) -> list[slice]:
    """The runs of frames that hold the recording's own speech."""
    chances = probabilities(levels)
    # A long recording gives other sounds more chances to pass for speech, so somewhere it must leave less doubt.
    if 1 - chances.max(initial=0) > np.clip(_DOUBTFUL_FRAMES / max(len(chances), 1), *_DOUBT_RANGE):
        return []
    edges = np.flatnonzero(np.diff(chances > _POSSIBLE, prepend=False, append=False)).reshape(-1, 2).tolist()
    sure = min(_SURE, chances.max())
    runs = [slice(first, stop) for first, stop in edges if chances[first:stop].max() >= sure]
    peaks = [levels[run].max() for run in runs]
    least = max(peaks) - _DISTANT_DB
    return [run for run, peak in zip(runs, peaks, strict=True) if peak > least]


@lru_cache(maxsize=1)  # several front ends read a recording one after another
def detect(waveform: Waveform) -> Regions:
    """The (start, end) seconds of each stretch of speech."""
    shift, regions = waveform.n_samples(SHIFT_MS) / waveform.rate, list[tuple[float, float]]()
    for run in _stretches(band_levels(waveform)):
        start, end = (frame * shift + (WINDOW_MS - SHIFT_MS) / 2000 for frame in (run.start, run.stop))
        if regions and start - regions[-1][1] < _PAUSE_SECONDS:
            start = regions.pop()[0]
        regions.append((start, end))
    return tuple((start - _MARGIN_SECONDS, end + _MARGIN_SECONDS) for start, end in regions)
