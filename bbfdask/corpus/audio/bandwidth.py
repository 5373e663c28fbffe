"""The true bandwidth of a recording, which its header may overstate.

Raising a sample rate adds nothing to the voice, but seldom leaves the new band empty: a crude resampler fills it with a
mirror image of the old one, and a careful one with the steady hiss of its dither.
"""

import numpy as np

from bbfdask.corpus.audio.spectra import BAND_HERTZ, BIN_HERTZ, WIDEBAND_HERTZ, in_bands
from bbfdask.levels import decibels

NARROWBAND_HERTZ = 4600  # up to this, a recording is telephone speech, with what a filter lets past its edge
_FORMER_RATES = (8000, 11025, 12000)
_MIRRORED = 0.5  # the correlation between the two sides of a former rate's limit that shows an image
_EMPTY_DB = 50  # a band this far under the voice holds only what a filter lets through
_MASKED_DB = 23  # distortion lies this far under its frame's mean
_CLIFF_DB = 21  # and this far under the band at 3 kHz
_STEADY_DB = 6  # hiss varies less than this
_FAINT_DB, _DITHER_DBFS = 44, -88  # and lies this far under the voice, or under this absolute level


def bandwidth(power: np.ndarray, rate: int) -> int:
    """Return the frequency in Hz, up to 8,000, above which `power` (n_frames, n_bins) has no sound of its own."""
    most = min(rate // 2, WIDEBAND_HERTZ)
    if most <= NARROWBAND_HERTZ or len(power) < 4:
        return most
    voice = power[:, 1000 // BIN_HERTZ : 3400 // BIN_HERTZ].mean(axis=1)
    # Pure tones leave all bands empty, which says nothing of the channel.
    if voice.mean() <= 1e-5 * power[:, 2:].mean(axis=0).max():
        return most
    sounding = power[voice > 1e-3 * np.quantile(voice, 0.95)]
    for former in _FORMER_RATES:
        if former // 2 < most and _mirror_likeness(sounding, former / 2) > _MIRRORED:
            return former // 2
    return min(_highest_sound(power, sounding, voice.mean()), most)


def _mirror_likeness(power: np.ndarray, hertz: float) -> float:
    """Return the correlation between the fine detail above `hertz` and the mirror image of that below."""
    former_rate_bin, n_bins = round(2 * hertz / BIN_HERTZ), power.shape[1]
    above = np.arange(former_rate_bin // 2 + 4, min(former_rate_bin // 2 + 64, n_bins))
    below = former_rate_bin - above
    if len(above) < 12:
        return 0.0
    # Differences between nearby bins take out each frame's outline, and their mean the filter's.
    details = [level[:, 2:] - level[:, :-2] for level in map(decibels, (power[:, above], power[:, below]))]
    first, second = (each - each.mean(axis=0) for each in details)
    return float((first * second).sum() / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-30))


def _highest_sound(power: np.ndarray, sounding: np.ndarray, voice: float) -> int:
    """Return the upper edge in Hz of the highest two neighbouring bands that are not empty, hiss or distortion."""
    bands, loud = in_bands(power), in_bands(sounding)
    ranked = np.sort(bands, axis=0)[:-2]  # a cut or a click spatters a frame or two
    level, voice_db = decibels(ranked.mean(axis=0)), decibels(np.array(voice))
    steady = decibels(ranked[-1]) - decibels(np.median(loud, axis=0)) < _STEADY_DB
    hiss = steady & ((level < voice_db - _FAINT_DB) | (level < _DITHER_DBFS))
    # A real treble stands out in some frames, as in an "s". Distortion is always far under the sound that causes it.
    most_share = decibels((loud / loud.mean(axis=1, keepdims=True)).max(axis=0))
    distortion = ~steady & (most_share < -_MASKED_DB) & (level < level[3000 // BAND_HERTZ] - _CLIFF_DB)
    own = (level > voice_db - _EMPTY_DB) & ~hiss & ~distortion
    return int(np.flatnonzero(own[1:] & own[:-1]).max(initial=0) + 2) * BAND_HERTZ
