"""Which frames are speech: by outside labels, by the detector, or by their level alone as in the thesis."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter

from bbfdask.frontend.detector import detect
from bbfdask.frontend.waveform import Waveform, inside

_CLICK_MS, _CLICK_DB = 40, 6  # a click is at most this long, and this far above all longer sounds
_ROUNDING_DB = 100  # this far under a click lies only what resampling it left behind
_FLAT_DB, _FAINT_DB = 4, -70  # a recording both this steady and this faint holds only the converter's noise


def levels(waveform: Waveform, window: int, shift: int) -> np.ndarray:
    """Each frame's variance in dB relative to full scale; -inf for digital silence."""
    variances = [np.empty(0)]
    for frames in waveform.frames(window, shift):
        frames = frames.astype(np.float64)
        frames -= frames[:, :1].copy()  # so that an offset cancels exactly
        variances.append(np.maximum(np.vecdot(frames, frames) / window - (frames @ np.ones(window) / window) ** 2, 0))
    with np.errstate(divide="ignore"):
        return 10 * np.log10(np.concatenate(variances))


def marked(waveform: Waveform) -> Waveform:
    """`waveform` with regions of speech: its own labels, or else those that the detector finds, if it finds any."""
    return replace(waveform, regions=detect(waveform) or None) if waveform.regions is None else waveform


def speech_mask(waveform: Waveform, window: int, shift: int, range_db: float, *, neural: bool = False) -> np.ndarray:
    """Which frames are speech: the labelled ones, or those within `range_db` of the loudest, clicks aside.

    With `neural`, only frames in which the detector hears a voice are considered. If it hears none, as in the first
    second of a recording, the level decides after all: refusing a recording is not the front end's business.
    """
    level = levels(waveform, window, shift)
    if not len(level):
        return np.zeros(0, bool)
    centres = (np.arange(len(level)) * shift + window / 2) / waveform.rate
    if waveform.regions is not None:
        return inside(waveform.regions, centres) & np.isfinite(level)
    if neural and not waveform.all_speech and (heard := inside(detect(waveform), centres)).any():
        return heard & (level > level[heard].max() - range_db)
    touched = (waveform.n_samples(_CLICK_MS) + window) // shift
    sustained = median_filter(level, 2 * touched + 1, mode="mirror")
    steady = sustained.max()
    faint = steady < _FAINT_DB and steady <= np.quantile(sustained, 0.1, method="lower") + _FLAT_DB
    if faint or steady < level.max() - _ROUNDING_DB:
        return np.zeros(len(level), bool)
    return level > level[level <= steady + _CLICK_DB].max() - range_db
