"""A sample of a recording's short-time spectra, from which its bandwidth and the relation of its channels are told."""

import numpy as np
from scipy import fft

WIDEBAND_HERTZ = 8000  # nothing above this is looked at
BIN_HERTZ, BAND_HERTZ = 25, 250
_BINS_A_BAND = BAND_HERTZ // BIN_HERTZ
_MOST_FRAMES = 1024


class SpectrumSample:
    """Spectra of frames that are spread evenly over a recording, which is added block by block.

    `values` is complex, (n_channels, n_frames, n_bins).
    """

    def __init__(self, rate: int, n_channels: int) -> None:
        self._stride, self._n_seen = 1, 0
        self._taper = np.blackman(round(rate / BIN_HERTZ)).astype(np.float32)
        self._taper /= np.linalg.norm(self._taper)  # so that white noise has its own variance in every bin
        n_bins = min(WIDEBAND_HERTZ // BIN_HERTZ, len(self._taper) // 2)
        self.values = np.empty((n_channels, 0, n_bins), np.complex64)

    def add(self, channels: np.ndarray) -> None:
        """Take in the next samples (n_channels, n)."""
        size = len(self._taper)
        frames = channels[:, : channels.shape[1] // size * size].reshape(len(channels), -1, size)
        chosen = frames[:, -self._n_seen % self._stride :: self._stride]
        spectra = fft.rfft(chosen * self._taper)[..., : self.values.shape[2]]
        self.values, self._n_seen = np.concatenate([self.values, spectra], axis=1), self._n_seen + frames.shape[1]
        if self.values.shape[1] > _MOST_FRAMES:
            self.values, self._stride = self.values[:, ::2], 2 * self._stride


def power_in_double(spectra: np.ndarray) -> np.ndarray:
    return np.square(np.abs(spectra), dtype=np.float64)


def in_bands(power: np.ndarray) -> np.ndarray:
    """Return the mean of `power` (..., n_bins) in each band of `BAND_HERTZ`. The last takes in any bins left over."""
    starts = np.arange(0, power.shape[-1] - _BINS_A_BAND + 1, _BINS_A_BAND)
    return np.add.reduceat(power, starts, axis=-1) / _BINS_A_BAND
