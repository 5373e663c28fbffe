"""The true bandwidth of a recording, which its header may overstate.

Raising a sample rate adds nothing to the voice, but seldom leaves the new band empty: a crude resampler fills it with a
mirror image of the old one, and a careful one with the steady hiss of its dither.
"""

import numpy as np
from scipy import fft

WIDEBAND_HERTZ = 8000  # nothing above this is looked at
NARROWBAND_HERTZ = 4600  # up to this, a recording is telephone speech, with what a filter lets past its edge
_FRAME_SECONDS, _BIN_HERTZ, _BAND_HERTZ = 0.04, 25, 250
_BINS_A_BAND = _BAND_HERTZ // _BIN_HERTZ
_MOST_FRAMES = 1024
_FORMER_RATES = (8000, 11025, 12000)
_MIRRORED = 0.5  # the correlation between the two sides of a former rate's limit that shows an image
_EMPTY_DB = 50  # a band this far under the voice holds only what a filter lets through
_MASKED_DB, _CLIFF_DB = 23, 21  # distortion lies this far under its frame's mean, and this far under the band at 3 kHz
_STEADY_DB, _FAINT_DB, _DITHER_DBFS = 6, 44, -88  # hiss varies less than the first, and lies under one of the others


class Spectra:
    """Power spectra of frames that are spread evenly over a recording, which is added block by block."""

    def __init__(self, rate: int) -> None:
        self._rate, self._stride, self._n_seen = rate, 1, 0
        self._taper = np.blackman(round(_FRAME_SECONDS * rate)).astype(np.float32)
        self._taper /= np.linalg.norm(self._taper)  # so that white noise has its own variance in every bin
        self._power = np.empty((0, min(WIDEBAND_HERTZ // _BIN_HERTZ, len(self._taper) // 2)), np.float32)

    def add(self, channels: np.ndarray) -> None:
        """Take in the next samples (n_channels, n)."""
        if self._rate // 2 <= NARROWBAND_HERTZ:  # the header settles it
            return
        size = len(self._taper)
        frames = channels[:, : channels.shape[1] // size * size].reshape(len(channels), -1, size)
        chosen = frames[:, -self._n_seen % self._stride :: self._stride]
        power = np.square(np.abs(fft.rfft(chosen * self._taper)[..., : self._power.shape[1]]), dtype=np.float64)
        self._power, self._n_seen = np.concatenate([self._power, power.max(axis=0)]), self._n_seen + frames.shape[1]
        if len(self._power) > _MOST_FRAMES:
            self._power, self._stride = self._power[::2], 2 * self._stride

    def bandwidth(self) -> int:
        """The frequency in hertz, at most 8,000, above which the recording holds no sound of its own."""
        most, power = min(self._rate // 2, WIDEBAND_HERTZ), self._power
        voice = power[:, 1000 // _BIN_HERTZ : 3400 // _BIN_HERTZ].mean(axis=1)
        # Pure tones leave all bands empty, which says nothing of the channel.
        if len(power) < 4 or voice.mean() <= 1e-5 * power[:, 2:].mean(axis=0).max():
            return most
        sounding = power[voice > 1e-3 * np.quantile(voice, 0.95)]
        for rate in _FORMER_RATES:
            if rate // 2 < most and _mirror_likeness(sounding, rate / 2) > _MIRRORED:
                return rate // 2
        return min(_highest_sound(power, sounding, voice.mean()), most)


def _decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power + 1e-30)


def _mirror_likeness(power: np.ndarray, hertz: float) -> float:
    """How alike the fine detail is on the two sides of `hertz`, as a correlation."""
    both, n_bins = round(2 * hertz / _BIN_HERTZ), power.shape[1]
    above = np.arange(both // 2 + 4, min(both // 2 + 64, n_bins))
    if len(above) < 12:
        return 0.0
    # Differences between nearby bins take out each frame's outline, and their mean the filter's.
    details = [level[:, 2:] - level[:, :-2] for level in map(_decibels, (power[:, above], power[:, both - above]))]
    first, second = (each - each.mean(axis=0) for each in details)
    return float((first * second).sum() / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-30))


def _highest_sound(power: np.ndarray, sounding: np.ndarray, voice: float) -> int:
    """The upper edge of the highest two neighbouring bands that are not empty, hiss or distortion."""
    starts = np.arange(0, power.shape[1] - _BINS_A_BAND + 1, _BINS_A_BAND)
    bands, loud = (np.add.reduceat(each, starts, axis=1) / _BINS_A_BAND for each in (power, sounding))
    ranked = np.sort(bands, axis=0)[:-2]  # a cut or a click spatters a frame or two
    level, voice_db = _decibels(ranked.mean(axis=0)), _decibels(np.array(voice))
    steady = _decibels(ranked[-1]) - _decibels(np.median(loud, axis=0)) < _STEADY_DB
    hiss = steady & ((level < voice_db - _FAINT_DB) | (level < _DITHER_DBFS))
    # A real treble stands out in some frames, as in an "s". Distortion is always far under the sound that causes it.
    most_share = _decibels((loud / loud.mean(axis=1, keepdims=True)).max(axis=0))
    distortion = ~steady & (most_share < -_MASKED_DB) & (level < level[3000 // _BAND_HERTZ] - _CLIFF_DB)
    own = (level > voice_db - _EMPTY_DB) & ~hiss & ~distortion
    return int(np.flatnonzero(own[1:] & own[:-1]).max(initial=0) + 2) * _BAND_HERTZ
