"""The speech detector: a small convolutional network on the spectrum under 4 kHz. recipes/detector.py trains it."""

from collections.abc import Mapping
from functools import cache, lru_cache
from importlib.resources import files

import numpy as np
from scipy import fft
from scipy.ndimage import maximum_filter1d
from scipy.special import expit

from bbfdask.frontend.waveform import Regions, Waveform
from bbfdask.levels import decibels, power_of

WINDOW_MS, SHIFT_MS = 32, 20
N_BANDS = 64
DILATIONS = (1, 1, 2, 4, 8, 16, 32, 1)  # how many frames to each side the layers look
PEAK_FRAMES, RANGE_DB = 151, 70  # the network sees this far under the loudest band of so many frames
_N_BINS = 128  # of the spectrum, which the window puts 31.25 Hz apart at any sample rate
_FRAMES_AT_ONCE = 4096
_SURE, _POSSIBLE = 0.85, 0.5  # speech is a stretch over the second probability that somewhere passes the first
_DOUBTFUL_FRAMES, _DOUBT_RANGE = 22, (0.01, 0.3)  # the surest of n frames may leave a doubt of 22 / n, in this range
_DISTANT_DB = 30  # a stretch this far under the loudest is someone else's talk in the background
_PAUSE_SECONDS, _MARGIN_SECONDS = 0.5, 0.04  # a pause this short counts as speech, and so does this much at each end


@cache
def _bins_to_bands() -> np.ndarray:
    """Return weights (_N_BINS, N_BANDS): single bins up to 1 kHz, which show a voice's harmonics, then wider bands."""
    edges = np.concatenate([np.arange(2, 34), np.geomspace(34, _N_BINS, N_BANDS - 31).round()])
    bins = np.arange(_N_BINS)[:, None]
    in_band = (bins >= edges[:-1]) & (bins < edges[1:])
    return in_band.astype(np.float32) / np.diff(edges).astype(np.float32)


def band_levels(waveform: Waveform) -> np.ndarray:
    """Return the decibels (n_frames, N_BANDS) that the network is given, at the recording's own level."""
    window, levels = waveform.n_samples(WINDOW_MS), [np.empty((0, N_BANDS), np.float32)]
    taper = np.sin(np.pi * np.arange(window) / window).astype(np.float32) ** 2
    for frames in waveform.frames(window, waveform.n_samples(SHIFT_MS)):
        power = power_of(fft.rfft(frames * taper, overwrite_x=True)[:, :_N_BINS])
        levels.append(decibels(power @ _bins_to_bands()[: power.shape[1]]))
    return np.concatenate(levels)


@cache
def _weights() -> dict[str, np.ndarray]:
    with files(__package__).joinpath("data/detector.npz").open("rb") as file:
        return {name: array.astype(np.float32) for name, array in np.load(file).items()}


def network(levels: np.ndarray, weights: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the probability of speech in each frame of `levels`, which are as `band_levels` gives them."""
    peak = maximum_filter1d(levels.max(axis=1), PEAK_FRAMES, mode="nearest")
    state = np.maximum(levels - peak[:, None], -RANGE_DB) * (2 / RANGE_DB) + 1  # from -1 to 1
    for layer, reach in enumerate(DILATIONS):
        earlier, now, later = weights[f"weights{layer}"]
        sums = state @ now + weights[f"biases{layer}"]
        sums[reach:] += state[:-reach] @ earlier
        sums[:-reach] += state[reach:] @ later
        np.maximum(sums, 0, out=sums)
        state = sums if layer == 0 else state + sums  # all layers but the first are residual
    return expit(state @ weights["output"] + weights["bias"])


def probabilities(levels: np.ndarray) -> np.ndarray:
    """Run `network` with the shipped weights. A long recording goes in pieces, each with the context that it needs."""
    context, parts = sum(DILATIONS) + PEAK_FRAMES // 2, [np.empty(0, np.float32)]
    for start in range(0, len(levels), _FRAMES_AT_ONCE):
        first = max(start - context, 0)
        found = network(levels[first : start + _FRAMES_AT_ONCE + context], _weights())
        parts.append(found[start - first :][:_FRAMES_AT_ONCE])
    return np.concatenate(parts)


def runs_of(mask: np.ndarray) -> list[slice]:
    """Return the stretches in which `mask` is true."""
    changes = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return [slice(start, stop) for start, stop in zip(changes[::2], changes[1::2], strict=True)]


def _speech_runs(levels: np.ndarray) -> list[slice]:
    """Return the runs of frames that hold the recording's own speech."""
    chances = probabilities(levels)
    # A long recording gives other sounds more chances to pass for speech, so somewhere it must leave less doubt.
    allowed_doubt = np.clip(_DOUBTFUL_FRAMES / max(len(chances), 1), *_DOUBT_RANGE)
    if 1 - chances.max(initial=0) > allowed_doubt:
        return []
    sure = min(_SURE, chances.max())
    runs = [run for run in runs_of(chances > _POSSIBLE) if chances[run].max() >= sure]
    peaks_db = [levels[run].max() for run in runs]
    least_db = max(peaks_db) - _DISTANT_DB
    return [run for run, peak_db in zip(runs, peaks_db, strict=True) if peak_db > least_db]


@lru_cache(maxsize=2)  # several front ends read a recording, or the two of a pair, one after another
def detect(waveform: Waveform) -> Regions:
    """Find the speech in a recording.

    Parameters
    ----------
    waveform : Waveform
        At any rate and level. Its own `regions` are ignored.

    Returns
    -------
    tuple of (float, float)
        The start and end of each stretch of speech, in seconds. It is empty if no voice is heard.
    """
    shift_seconds = waveform.n_samples(SHIFT_MS) / waveform.rate
    lead_seconds = (WINDOW_MS - SHIFT_MS) / 2000  # a frame stands for the middle of its window
    regions: list[tuple[float, float]] = []
    for run in _speech_runs(band_levels(waveform)):
        start, end = run.start * shift_seconds + lead_seconds, run.stop * shift_seconds + lead_seconds
        if regions and start - regions[-1][1] < _PAUSE_SECONDS:
            start, _ = regions.pop()
        regions.append((start, end))
    return tuple((start - _MARGIN_SECONDS, end + _MARGIN_SECONDS) for start, end in regions)
