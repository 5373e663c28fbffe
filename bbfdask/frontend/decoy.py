"""A decoy: a recording with its voice changed and its conditions kept.

If a speaker model scores a test's decoy nearly as high as the test, it is hearing the room and not the person. Stored
calibrations rest on decoys as they are made here, so changing that is a change of the workspace format.
"""

import numpy as np
import soxr
from scipy import fft
from scipy.ndimage import uniform_filter1d

from bbfdask.frontend import overlap

_SPEEDS = (0.8, 1.25)  # of the two halves; either makes another person of a voice
_SHIFT_MS, _LEAST_SECONDS = 16, 0.6
_WEAK_SHARE, _WEAK_BINS = 0.25, slice(3, 128)  # the frames that stay as they are, by their level from 100 Hz to 4 kHz


def _taper(shift: int) -> np.ndarray:
    """The Vorbis window, which adds up to one when it is applied twice, and leaks little into empty bands."""
    return np.sin(np.pi / 2 * overlap.sine_taper(shift) ** 2).astype(np.float32)


def _spectra(samples: np.ndarray, shift: int) -> np.ndarray:
    return fft.rfft(overlap.split(samples, shift) * _taper(shift))


def _is_weak(magnitudes: np.ndarray) -> np.ndarray:
    level = uniform_filter1d(np.log(magnitudes[:, _WEAK_BINS] + np.float32(1e-9)).mean(axis=1), 3)
    return level <= np.quantile(level, _WEAK_SHARE)


def decoy(speech: np.ndarray, rate: int) -> np.ndarray:
    """The decoy of `speech`, which has no long pauses.

    Playing it slower or faster changes the voice, but moves the microphone's colour and any hum too. So each frequency
    gets back the magnitudes that it had, in the new voice's order. The weakest frames, which hold mostly the room and
    its sounds, are the original's, and are heard under the new voice too.
    """
    shift, scale = round(_SHIFT_MS * rate / 1000), speech.std() + np.float32(1e-20)
    speech = np.resize(speech / scale, max(len(speech), int(_LEAST_SECONDS * rate)))
    halves = zip(np.array_split(speech, len(_SPEEDS)), _SPEEDS, strict=True)
    changed = np.concatenate([soxr.resample(half, rate * speed, rate) for half, speed in halves])
    changed += 1e-3 * np.random.default_rng(0).standard_normal(len(changed), np.float32)  # into bands left empty
    old, new = _spectra(speech, shift), _spectra(changed, shift)
    had = np.abs(old)
    surroundings = old[_is_weak(had)]
    new += np.resize(surroundings, new.shape)
    has = np.abs(new) + np.float32(1e-20)
    wanted, ranked = np.empty_like(has), np.sort(had, axis=0)[np.arange(len(has)) * len(had) // len(has)]
    np.put_along_axis(wanted, np.argsort(has, axis=0), ranked, axis=0)
    frames = fft.irfft(np.concatenate([surroundings, (new / has * wanted)[~_is_weak(wanted)]])) * _taper(shift)
    return overlap.added(frames) * scale
