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

_MOST_SECONDS, _LEAST_SECONDS = 30, 0.2  # of speech that is described; less is repeated
_WINDOW_MS, _SHIFT_MS, _RANGE_DB = 32, 16, 50
_N_BANDS, _N_COMB_BINS, _N_ROUGH_BANDS = 24, 120, 16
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
    """The rows (n, WIDTH) that `describe` gives."""

    rows: np.ndarray

    @property
    def seconds(self) -> np.ndarray:
        """Of speech."""
        return self.rows[:, 0].astype(np.float64)

    @property
    def curves(self) -> dict[str, np.ndarray]:
        return dict(zip(CURVES, np.hsplit(self.rows[:, 1:], np.cumsum(list(CURVES.values()))[:-1]), strict=True))


def pooled(rows: Sequence[np.ndarray]) -> np.ndarray:
    """One row (1, WIDTH) for several recordings together."""
    each = Descriptions(np.concatenate(rows))
    mean = np.average(each.rows[:, 1:], axis=0, weights=each.seconds + 1e-9)
    return np.append(each.seconds.sum(), mean)[None].astype(np.float32)


def _decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power + np.float32(1e-8))


def _lowest(values: np.ndarray, share: float) -> np.ndarray:
    """For each column, the value that `share` of the rows lie under."""
    return np.sort(values, axis=0)[int(share * len(values))]


def _curves(samples: np.ndarray, rate: int) -> dict[str, np.ndarray]:
    window, shift = _WINDOW_MS * rate // 1000, _SHIFT_MS * rate // 1000
    frames = sliding_window_view(samples / samples.std(), window)[::shift]
    power = np.square(np.abs(fft.rfft(frames * np.hanning(window).astype(np.float32))))
    loudness = power.mean(axis=1)
    kept = loudness >= loudness.max() * 10 ** (-_RANGE_DB / 10)
    power /= loudness[kept].mean() + np.float32(1e-20)
    bank = mel_bank(_N_BANDS, window, rate)
    every_frame = _decibels(power @ (bank / bank.sum(axis=0)))
    bands, bins, level = every_frame[kept], _decibels(power[kept]), _decibels(loudness[kept])
    floor, squares = _lowest(bins, 0.15), np.square(frames[kept, :shift]) + np.float32(1e-12)
    crest = [np.mean(squares**2) / squares.mean() ** 2, np.median(squares.max(axis=1) / squares.mean(axis=1))]
    return {
        "mean": bands.mean(axis=0) - bands.mean(),
        "floor": _lowest(bands, 0.05),
        "deviation": bands.std(axis=0),
        "fall": _lowest(every_frame[3:] - every_frame[:-3], 0.03),
        "comb": (floor - uniform_filter1d(floor, 9))[1 : 1 + _N_COMB_BINS],
        "roughness": np.abs(np.diff(bins)).mean(axis=0).reshape(_N_ROUGH_BANDS, -1).mean(axis=1),
        "crest": np.append(_decibels(np.array(crest)), _lowest(level, 0.9) - np.median(level)),
    }


def describe(waveform: Waveform) -> np.ndarray:
    """One row (1, WIDTH): the seconds of speech, and the `CURVES` of its start. All zero if there is no speech."""
    waveform = marked(waveform)
    if not waveform.regions or not (samples := waveform.speech(_MOST_SECONDS)).size or not samples.std():
        return np.zeros((1, WIDTH), np.float32)
    seconds = len(samples) / waveform.rate
    if seconds >= _MOST_SECONDS:
        seconds = max(seconds, sum(end - start for start, end in waveform.regions))
    rate = 16000 if waveform.rate >= 16000 else 8000
    samples = soxr.resample(
        np.resize(samples, max(len(samples), int(_LEAST_SECONDS * waveform.rate))), waveform.rate, rate
    )
    return np.concatenate([[seconds], *_curves(samples, rate).values()], dtype=np.float32)[None]
