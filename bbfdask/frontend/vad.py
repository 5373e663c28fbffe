"""Which frames are speech: by outside labels, by the detector, or by their level alone as in the thesis."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter

from bbfdask.frontend.detector import detect, runs_of
from bbfdask.frontend.waveform import Waveform, inside

_CLICK_MS, _CLICK_DB = 40, 6  # a click is at most this long, and this far above all longer sounds
_ROUNDING_DB = 100  # this far under a click lies only what resampling it left behind
_FLAT_DB, _FAINT_DB = 4, -70  # a recording both this steady and this faint holds only the converter's noise


def levels(waveform: Waveform, window: int, shift: int) -> np.ndarray:
    """Measure the level of every frame.

    Parameters
    ----------
    waveform : Waveform
    window, shift : int
        The length of a frame and the step between frames, in samples.

    Returns
    -------
    ndarray (n_frames,)
        Each frame's variance in dB relative to full scale. It is -inf for digital silence.
    """
    variances = [np.empty(0)]
    for frames in waveform.frames(window, shift):
        frames = frames.astype(np.float64)
        frames -= frames[:, :1].copy()  # so that an offset cancels exactly
        mean, mean_square = frames @ np.ones(window) / window, np.vecdot(frames, frames) / window
        variances.append(np.maximum(mean_square - mean**2, 0))
    with np.errstate(divide="ignore"):
        return 10 * np.log10(np.concatenate(variances))


def marked(waveform: Waveform) -> Waveform:
    """Return `waveform` with regions of speech: its own labels, or else any that the detector finds."""
    if waveform.regions is not None:
        return waveform
    return replace(waveform, regions=detect(waveform) or None)


def _speech_by_level(level: np.ndarray, click_frames: int, range_db: float) -> np.ndarray:
    """Return which frames are within `range_db` of the loudest sound that lasts over `click_frames`."""
    sustained = median_filter(level, 2 * click_frames + 1, mode="mirror")
    loudest = sustained.max()
    only_noise = loudest < _FAINT_DB and loudest <= np.quantile(sustained, 0.1, method="lower") + _FLAT_DB
    only_clicks = loudest < level.max() - _ROUNDING_DB
    if only_noise or only_clicks:
        return np.zeros(len(level), bool)
    without_clicks = level[level <= loudest + _CLICK_DB]
    return level > without_clicks.max() - range_db


def speech_mask(waveform: Waveform, window: int, shift: int, range_db: float, *, neural: bool = False) -> np.ndarray:
    """Decide which frames are speech.

    Parameters
    ----------
    waveform : Waveform
        If it has labelled `regions`, they decide.
    window, shift : int
        The length of a frame and the step between frames, in samples.
    range_db : float
        Without labels, a frame is speech if it is within this of the loudest, clicks aside.
    neural : bool
        Consider only the frames in which the detector hears a voice. If it hears none, as in the first second of a
        recording, the level decides after all: refusing a recording is not the front end's business.

    Returns
    -------
    ndarray of bool (n_frames,)

    Examples
    --------
    >>> sound = np.sin(np.arange(8000.0)) * np.repeat([1, 0.001], 4000)
    >>> speech_mask(Waveform.of(sound, 8000), window=800, shift=800, range_db=30).astype(int)
    array([1, 1, 1, 1, 1, 0, 0, 0, 0, 0])
    """
    level = levels(waveform, window, shift)
    if not len(level):
        return np.zeros(0, bool)
    centres = waveform.centres(np.arange(len(level)), window, shift)
    if waveform.regions is not None:
        return inside(waveform.regions, centres) & np.isfinite(level)
    if neural and not waveform.all_speech:
        heard = inside(detect(waveform), centres)
        if heard.any():
            return heard & (level > level[heard].max() - range_db)
    click_frames = (waveform.n_samples(_CLICK_MS) + window) // shift  # the frames that one click touches
    return _speech_by_level(level, click_frames, range_db)


def speech_regions(waveform: Waveform) -> np.ndarray:
    """Return the start and end seconds (n, 2) of the speech, as `speech_mask` finds it with the detector."""
    step = waveform.n_samples(10)
    runs = runs_of(speech_mask(waveform, step, step, np.inf, neural=True))
    return np.reshape([(run.start, run.stop) for run in runs], (-1, 2)) * step / waveform.rate
