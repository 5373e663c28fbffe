"""A waveform that arrives in blocks, so that hours of audio never sit in memory, and its division into frames."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bbfdask.resampling import resampled

Regions = tuple[tuple[float, float], ...]
_FRAMES_AT_ONCE = 2048


def inside(regions: Regions, times: np.ndarray) -> np.ndarray:
    """Which `times`, in seconds, lie in a region."""
    starts, ends = np.sort(np.reshape(regions, (-1, 2)), axis=0).T
    return np.searchsorted(starts, times, "right") > np.searchsorted(ends, times, "right")


@dataclass(frozen=True)
class Waveform:
    """Mono samples at `rate` Hz. Each call of `blocks` yields them all, from the start.

    `regions` are the (start, end) seconds that outside labels call speech, and `vowels` those that they call vowels,
    if there are such labels. `all_speech` says that the pauses have been cut out already.
    """

    rate: int
    blocks: Callable[[], Iterable[np.ndarray]]
    regions: Regions | None = None
    vowels: Regions | None = None
    all_speech: bool = False

    @classmethod
    def of(cls, samples: np.ndarray, rate: int) -> "Waveform":
        return cls(rate, lambda: [samples])

    def n_samples(self, milliseconds: float) -> int:
        return max(round(milliseconds * self.rate / 1000), 1)

    def resampled(self, rate: int) -> "Waveform":
        def blocks() -> Iterator[np.ndarray]:
            return resampled(self.blocks(), self.rate, rate)

        return self if rate == self.rate else replace(self, rate=rate, blocks=blocks)

    def peak(self) -> float:
        return max((float(np.abs(block).max(initial=0)) for block in self.blocks()), default=0.0)

    def speech(self, most_seconds: float) -> np.ndarray:
        """The first samples, as one array; only those in the labelled regions, if there are labels."""
        kept, position = [np.empty(0, np.float32)], 0
        for block in self.blocks():
            times = (position + np.arange(len(block) * (self.regions is not None))) / self.rate
            kept.append(block if self.regions is None else block[inside(self.regions, times)])
            position += len(block)
            if sum(map(len, kept)) >= most_seconds * self.rate:
                break
        return np.concatenate(kept)[: int(most_seconds * self.rate)]

    def excerpt(self, samples: np.ndarray, start: int) -> "Waveform":
        """`samples` that stand for those of `speech` from `start` on, with their vowels."""
        if self.vowels is None:
            return Waveform(self.rate, lambda: [samples], all_speech=True)
        times = np.reshape(self.vowels, (-1, 2))
        if self.regions is not None:
            grid = np.arange(0, times.max(initial=0) + 0.002, 0.001)
            times = np.interp(times, grid, 0.001 * np.cumsum(inside(self.regions, grid - 0.0005) & (grid > 0)))
        return Waveform(
            self.rate, lambda: [samples], None, tuple(map(tuple, times - start / self.rate)), all_speech=True
        )

    def frames(self, window: int, shift: int) -> Iterator[np.ndarray]:
        """Whole frames of `window` samples, `shift` apart, in batches (n, window).

        >>> [batch.tolist() for batch in Waveform.of(np.arange(5.0), 8000).frames(3, 2)]
        [[[0.0, 1.0, 2.0], [2.0, 3.0, 4.0]]]
        """
        rest, start = np.empty(0, np.float32), 0
        for block in self.blocks():
            rest = np.concatenate([rest, block], dtype=np.float32)
            if len(rest) >= start + window:
                frames = sliding_window_view(rest[start:], window)[::shift]
                yield from (frames[i : i + _FRAMES_AT_ONCE] for i in range(0, len(frames), _FRAMES_AT_ONCE))
                start += len(frames) * shift
            rest, start = rest[start:], max(start - len(rest), 0)
