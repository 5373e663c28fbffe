"""Which channels of a recording to average, and whether they are the sides of a call.

An average is right only for channels that carry one voice in step. It cancels the voice of an inverted channel, filters
that of spaced microphones like a comb, and takes in the noise of a dead one. Then one channel is used alone.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bbfdask.corpus.audio.spectra import BAND_HERTZ, BIN_HERTZ, in_bands, power_in_double
from bbfdask.levels import decibels

_STEP = 1024  # samples in a stretch of the level contours
_VOICE_BANDS = slice(250 // BAND_HERTZ, 3500 // BAND_HERTZ)
_HEARD_BINS = slice(100 // BIN_HERTZ, None)
_FEWEST_FRAMES = 8
_DEPTH_DB = 45  # what lies further than this under the loudest channel is not heard
_STEADY_DB = 3.5  # hiss and hum rise less than this above their usual level
_CLEARER_DB = 3  # a later channel must be this much clearer than an earlier one, so that a device's files choose alike
_LOST_DB = 0.5  # what averaging may take from the peaks of the voice
_ADDED_DB, _ADDED_IN_A_BIN_DB = 0.5, 3  # and what it may add of other sounds
_SAME_VOICE = 0.2  # the correlation of the spectral detail of two microphones that hear one speaker


class Mix(NamedTuple):
    """The `channels` to average, and whether they are the sides of a call."""

    channels: list[int]
    two_party: bool = False


class Levels:
    """How the level of each channel moves, and how alike the waveforms are, in a recording added block by block."""

    def __init__(self, n_channels: int) -> None:
        self._contours = [np.empty((n_channels, 0))]
        self._products = np.zeros((n_channels, n_channels))

    def add(self, channels: np.ndarray) -> None:
        """Take in the next samples (n_channels, n)."""
        stretches = channels[:, : channels.shape[1] // _STEP * _STEP].reshape(len(channels), -1, _STEP)
        self._contours.append(stretches.std(axis=2, dtype=np.float64))
        self._products += np.matmul(channels, channels.T, dtype=np.float64)

    def could_be_parties(self, a: int, b: int) -> bool:
        """Return whether neither of two channels is far fainter than the other, or nearly a copy of it."""
        spread, products = self._pair(a, b).std(axis=1), self._products
        return spread.min() > 0.01 * spread.max() and products[a, b] ** 2 <= 0.25 * products[a, a] * products[b, b]

    def take_turns(self, a: int, b: int) -> bool:
        """Return whether two channels alternate, as the sides of a call do. Microphones in one room rise together."""
        return bool(np.corrcoef(self._pair(a, b))[0, 1] < 0.4)

    def _pair(self, a: int, b: int) -> np.ndarray:
        return np.concatenate([contours[[a, b]] for contours in self._contours], axis=1)


def _heard(power: np.ndarray) -> np.ndarray:
    """Return `power` (n_channels, n_frames, n) in decibels, over a floor that all channels share."""
    loudest = np.quantile(power, 0.95, axis=1).max(axis=0)
    return decibels(power + np.maximum(loudest, 1e-4 * loudest.max()) * 10 ** (-_DEPTH_DB / 10))


def _rise(levels: np.ndarray) -> np.ndarray:
    """Return how far each channel's `levels` (n_channels, n_frames, n_bands) rise above their usual low, in dB."""
    contours = np.sort(levels.mean(axis=2), axis=1)
    third_loudest = contours[:, -3]  # a click may take up the first two
    return third_loudest - np.quantile(contours, 0.2, axis=1)


def _likeness(a: np.ndarray, b: np.ndarray) -> float:
    """Return the correlation of two channels' levels (n_frames, n_bands), without their loudness and colouring."""
    first, second = (each - each.mean(axis=0) - each.mean(axis=1, keepdims=True) + each.mean() for each in (a, b))
    return float((first * second).sum() / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-30))


def _average_harms(spectra: np.ndarray, best: int) -> bool:
    """Return whether the average of `spectra` (n_channels, n_frames, n_bins) is worse than the channel `best`."""
    alone, average = power_in_double(spectra[best]), power_in_double(spectra.mean(axis=0))
    peaks = alone > np.maximum(10 * np.median(alone, axis=0), 1e-5 * alone.max())
    if not peaks.any():
        peaks = alone == alone.max()
    in_step = power_in_double(np.abs(spectra).mean(axis=0))
    if (decibels(in_step[peaks]) - decibels(average[peaks])).mean() > _LOST_DB:
        return True
    gain = np.median(average[peaks] / alone[peaks])
    with_others, without = _heard(np.stack([average / gain, alone]))
    added = np.maximum((with_others - without).mean(axis=0), 0)
    return bool(added.mean() > _ADDED_DB or added.max() > _ADDED_IN_A_BIN_DB)


def choose(distinct: Sequence[int], spectra: np.ndarray, levels: Levels) -> Mix:
    """Decide how to mix down the channels `distinct`, from the `spectra` (n_channels, n_frames, n_bins) of all."""
    channels = list(distinct)
    if len(channels) < 2:
        return Mix(channels)
    spectra = spectra[channels]
    spectra = spectra[:, spectra.any(axis=(0, 2))]
    if spectra.shape[1] < _FEWEST_FRAMES:
        return Mix(channels[:1])
    bands = _heard(in_bands(power_in_double(spectra))[..., _VOICE_BANDS])
    rise = _rise(bands)
    voiced = [c for c, each in enumerate(rise) if each >= min(_STEADY_DB, rise.max())]
    best = next(c for c in voiced if rise[c] >= rise.max() - _CLEARER_DB)

    def is_another_party(other: int) -> bool:
        pair = channels[best], channels[other]
        is_unlike = _likeness(bands[best], bands[other]) < _SAME_VOICE
        return levels.could_be_parties(*pair) and (levels.take_turns(*pair) or is_unlike)

    two_party = any(is_another_party(other) for other in voiced if other != best)
    is_averaged = two_party or not _average_harms(spectra[..., _HEARD_BINS], best)
    return Mix(channels if is_averaged else [channels[best]], two_party)
