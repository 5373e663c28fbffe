"""The samples of a recording that has been decoded from end to end, kept where any span of them is quick to read."""

import tempfile
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bbfdask.corpus.audio.sources import refuse_overlong
from bbfdask.errors import InputError
from bbfdask.resampling import resampled

BLOCK = 2**18  # samples read at once
_MEMORY_BYTES = 2**23  # more than this goes to a scratch file
_SAMPLE_BYTES = 4


@dataclass
class _Stretch:
    """Samples of one rate and channel count, which begin `offset` bytes into the scratch file."""

    rate: int
    n_channels: int
    offset: int
    n_samples: int = 0


class Decoded:
    """Samples that are written once, and read by any thread. The scratch file has no name, so no crash leaves it."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115 - closed with this object
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._stretches: list[_Stretch] = []
        self.n_bytes, self.seconds = 0, 0.0

    @property
    def rate(self) -> int:
        return min(stretch.rate for stretch in self._stretches)

    @property
    def n_channels(self) -> int:
        return max(stretch.n_channels for stretch in self._stretches)

    def write(self, rate: int, samples: np.ndarray) -> None:
        """Add float32 `samples` (n, n_channels)."""
        last = self._stretches[-1] if self._stretches else None
        if not last or (last.rate, last.n_channels) != (rate, samples.shape[1]):
            self._stretches.append(last := _Stretch(rate, samples.shape[1], self.n_bytes))
        try:
            self.n_bytes += self._file.write(samples.tobytes())
        except OSError as error:
            raise InputError(
                f"Cannot write decoded audio to {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room."
            ) from None
        last.n_samples += len(samples)
        self.seconds += len(samples) / rate
        refuse_overlong(self.seconds)

    def _read(self, stretch: _Stretch, start: int, stop: int) -> Iterator[np.ndarray]:
        for first in range(start, stop, BLOCK):
            block = np.empty((min(BLOCK, stop - first), stretch.n_channels), np.float32)
            with self._lock:
                self._file.seek(stretch.offset + first * stretch.n_channels * _SAMPLE_BYTES)
                self._file.readinto(block.data)
            yield block

    def extend(self, other: "Decoded") -> None:
        """Add all the samples of `other`."""
        for stretch in other._stretches:
            for block in other._read(stretch, 0, stretch.n_samples):
                self.write(stretch.rate, block)

    def uniform(self) -> "Decoded":
        """Return the same sound at one rate and channel count.

        The rate is the lowest, so that no part seems to have a treble that it lacks. Fewer channels are repeated.
        """
        if len(self._stretches) == 1:
            return self
        even, rate, n_channels = Decoded(), self.rate, self.n_channels
        for stretch in self._stretches:
            blocks = self._read(stretch, 0, stretch.n_samples)
            for block in resampled(blocks, stretch.rate, rate, stretch.n_channels):
                even.write(rate, block[:, np.arange(n_channels) % stretch.n_channels])
        return even

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
        """Yield the samples [start, stop) of a `uniform` recording, as float32 blocks (n, n_channels)."""
        (stretch,) = self._stretches
        return self._read(stretch, start, stretch.n_samples if stop is None else min(stop, stretch.n_samples))
