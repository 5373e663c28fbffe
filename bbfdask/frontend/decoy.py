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
_WEAK_SHARE = 0.25  # of the frames, which stay as they are
_LEVEL_BINS = slice(3, 128)  # 100 Hz to 4 kHz


def _taper(shift: int) -> np.ndarray:
    """Return the Vorbis window, which adds up to one when it is applied twice and leaks little into empty bands."""
    return np.sin(np.pi / 2 * overlap.sine_taper(shift) ** 2).astype(np.float32)


def _spectra(samples: np.ndarray, shift: int) -> np.ndarray:
    return fft.rfft(overlap.split(samples, shift) * _taper(shift))


def _is_weak(magnitudes: np.ndarray) -> np.ndarray:
    level = uniform_filter1d(np.log(magnitudes[:, _LEVEL_BINS] + np.float32(1e-9)).mean(axis=1), 3)
    return level <= np.quantile(level, _WEAK_SHARE)


def _other_voice(speech: np.ndarray, rate: int) -> np.ndarray:
    """Play one half of `speech` slower and the other faster, with a faint hiss in the bands that this leaves empty."""
    halves = zip(np.array_split(speech, len(_SPEEDS)), _SPEEDS, strict=True)
    changed = np.concatenate([soxr.resample(half, rate * speed, rate) for half, speed in halves])
    changed += 1e-3 * np.random.default_rng(0).standard_normal(len(changed), np.float32)
    return changed


def _match_histograms(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Replace each of `values` by the value of `reference` that has the same quantile in the same column."""
    quantiles = np.sort(reference, axis=0)[np.arange(len(values)) * len(reference) // len(values)]
    matched = np.empty_like(values)
    np.put_along_axis(matched, np.argsort(values, axis=0), quantiles, axis=0)
    return matched


def decoy(speech: np.ndarray, rate: int) -> np.ndarray:
    """Change the voice of a recording, and keep its conditions.

    Playing it slower or faster changes the voice, but moves the microphone's colour and any hum too. So each frequency
    gets back the magnitudes that it had, in the new voice's order. The weakest frames, which hold mostly the room and
    its sounds, are the original's, and are heard under the new voice too.

    Parameters
    ----------
    speech : ndarray (n_samples,)
        Speech without long pauses.
    rate : int
        In hertz.

    Returns
    -------
    ndarray
        Samples at the same rate, of about the same length and level.
    """
    shift, scale = round(_SHIFT_MS * rate / 1000), speech.std() + np.float32(1e-20)
    speech = np.resize(speech / scale, max(len(speech), int(_LEAST_SECONDS * rate)))  # a short one is repeated
    original, changed = _spectra(speech, shift), _spectra(_other_voice(speech, rate), shift)
    original_magnitudes = np.abs(original)
    surroundings = original[_is_weak(original_magnitudes)]
    changed += np.resize(surroundings, changed.shape)
    changed_magnitudes = np.abs(changed) + np.float32(1e-20)
    magnitudes = _match_histograms(changed_magnitudes, original_magnitudes)
    voice = (changed / changed_magnitudes * magnitudes)[~_is_weak(magnitudes)]
    frames = fft.irfft(np.concatenate([surroundings, voice])) * _taper(shift)
    return overlap.added(frames) * scale
