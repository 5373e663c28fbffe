"""What a recording sounds like, apart from who speaks: a few curves over frequency, for the calibration to see.

The idea is that of Ferrer et al. (2022). Stored calibrations rest on these very curves, so changing one is a change of
the workspace format.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import uniform_filter1d

from bbfdask.frontend.cepstra import mel_bank
from bbfdask.frontend.vad import marked
from bbfdask.frontend.waveform import Waveform
from bbfdask.levels import decibels, power_of

_MOST_SECONDS, _LEAST_SECONDS = 30, 0.2  # of speech that is described; less is repeated
_WINDOW_MS, _SHIFT_MS, _RANGE_DB = 32, 16, 50
_N_BANDS, _N_COMB_BINS, _N_ROUGH_BANDS = 24, 120, 16
_COMB_SPAN = 9  # the bins that a line of the comb stands out from
# The curves of a description, in the order of its columns, and the number of points in each.
CURVES = {
    "mean": _N_BANDS,  # a microphone's colour
    "floor": _N_BANDS,  # steady noise
    "deviation": _N_BANDS,  # noise, rooms and gates
    "fall": _N_BANDS,  # how fast a sound can die away, which a room limits
    "comb": _N_COMB_BINS,  # the lines of a hum
    "roughness": _N_ROUGH_BANDS,  # a codec's holes
    "crest": 3,  # clipping and compression
}
WIDTH = 1 + sum(CURVES.values())


@dataclass(frozen=True)
class Descriptions:
    """Names for the columns of the `rows` (n_recordings, WIDTH) that `describe` and `pooled` give."""

    rows: np.ndarray

    @property
    def seconds(self) -> np.ndarray:
        """The seconds of speech in each recording."""
        return self.rows[:, 0].astype(np.float64)

    @property
    def points(self) -> np.ndarray:
        """The points of all curves side by side: (n_recordings, WIDTH - 1)."""
        return self.rows[:, 1:]

    @property
    def curves(self) -> dict[str, np.ndarray]:
        """Each of the `CURVES`, as a matrix (n_recordings, n_points)."""
        ends = np.cumsum(list(CURVES.values()))
        return dict(zip(CURVES, np.hsplit(self.points, ends[:-1]), strict=True))


def _as_row(seconds: float, points: np.ndarray) -> np.ndarray:
    return np.append(seconds, points)[None].astype(np.float32)


def pooled(rows: Sequence[np.ndarray]) -> np.ndarray:
    """Describe several recordings together.

    Parameters
    ----------
    rows : sequence of ndarray (1, WIDTH)
        The description of each.

    Returns
    -------
    ndarray (1, WIDTH)
        Their seconds of speech added up, and the mean of their curves, weighted by those seconds.
    """
    each = Descriptions(np.concatenate(rows))
    return _as_row(each.seconds.sum(), np.average(each.points, axis=0, weights=each.seconds + 1e-9))


def _decibels(power: np.ndarray) -> np.ndarray:
    return decibels(power, floor=1e-8)


def _quantile(values: np.ndarray, share: float) -> np.ndarray:
    """Return for each column the value that `share` of the rows lie under, without interpolation."""
    return np.partition(values, row := int(share * len(values)), axis=0)[row]


def _crest(frames: np.ndarray, level_db: np.ndarray) -> np.ndarray:
    """Return three measures of how far the peaks stand out, in dB. `frames` (n_frames, n_samples) do not overlap."""
    squares = np.square(frames) + np.float32(1e-12)
    kurtosis = np.mean(squares**2) / squares.mean() ** 2
    peak_over_mean = np.median(squares.max(axis=1) / squares.mean(axis=1))
    loud_over_usual_db = _quantile(level_db, 0.9) - np.median(level_db)
    return np.append(_decibels(np.array([kurtosis, peak_over_mean])), loud_over_usual_db)


def _curves(samples: np.ndarray, rate: int) -> dict[str, np.ndarray]:
    """Return the `CURVES`, all in dB, and none dependent on the recording's level."""
    window, shift = _WINDOW_MS * rate // 1000, _SHIFT_MS * rate // 1000
    frames = sliding_window_view(samples / samples.std(), window)[::shift]
    power = power_of(fft.rfft(frames * np.hanning(window).astype(np.float32)))
    loudness = power.mean(axis=1)
    audible = loudness >= loudness.max() * 10 ** (-_RANGE_DB / 10)
    power /= loudness[audible].mean() + np.float32(1e-20)
    bank = mel_bank(_N_BANDS, window, rate)
    all_bands = _decibels(power @ (bank / bank.sum(axis=0)))
    bands, bins = all_bands[audible], _decibels(power[audible])
    bin_floors = _quantile(bins[:, : 1 + _N_COMB_BINS + _COMB_SPAN // 2], 0.15)
    steps_between_bins = np.abs(np.diff(bins)).mean(axis=0)
    return {
        "mean": bands.mean(axis=0) - bands.mean(),
        "floor": _quantile(bands, 0.05),
        "deviation": bands.std(axis=0),
        "fall": _quantile(all_bands[3:] - all_bands[:-3], 0.03),
        "comb": (bin_floors - uniform_filter1d(bin_floors, _COMB_SPAN))[1 : 1 + _N_COMB_BINS],
        "roughness": steps_between_bins.reshape(_N_ROUGH_BANDS, -1).mean(axis=1),
        "crest": _crest(frames[audible, :shift], _decibels(loudness[audible])),
    }


def speech_of(waveform: Waveform) -> tuple[float, np.ndarray]:
    """Return how many seconds of speech a recording holds, and the samples of the first 30."""
    waveform = marked(waveform)
    samples = waveform.speech(_MOST_SECONDS) if waveform.regions else np.empty(0)
    if not waveform.regions or not samples.size or not samples.std():
        return 0, samples
    seconds = len(samples) / waveform.rate
    if seconds >= _MOST_SECONDS:
        seconds = max(seconds, sum(end - start for start, end in waveform.regions))
    return seconds, samples


def describe(waveform: Waveform) -> np.ndarray:
    """Measure how much speech a recording holds, and the `CURVES` of the first 30 seconds of that speech.

    Parameters
    ----------
    waveform : Waveform

    Returns
    -------
    ndarray (1, WIDTH)
        A row for `Descriptions`. It is all zero if there is no speech.
    """
    seconds, samples = speech_of(waveform)
    if not seconds:
        return np.zeros((1, WIDTH), np.float32)
    rate = 16000 if waveform.rate >= 16000 else 8000
    if len(samples) < (least := int(_LEAST_SECONDS * waveform.rate)):
        samples = np.resize(samples, least)
    curves = _curves(samples if rate == waveform.rate else soxr.resample(samples, waveform.rate, rate), rate)
    return _as_row(seconds, np.concatenate([curves[name] for name in CURVES]))
