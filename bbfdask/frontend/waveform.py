"""A waveform that arrives in blocks, so that hours of audio never sit in memory, and its division into frames."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bbfdask.frontend.recognition import Recognition
from bbfdask.resampling import resampled

Regions = tuple[tuple[float, float], ...]
_FRAMES_AT_ONCE = 2048


def within(regions: Regions, seconds: float) -> Regions:
    """Return the parts of `regions` that lie in the first `seconds`, in order and without overlaps.

    >>> within(((5, 99), (-3, 2), (1, 3), (12, 13)), 10)
    ((0.0, 2), (2, 3), (5, 10))
    """
    parts, reached = [], 0.0
    for start, end in sorted(regions):
        start, end = max(start, reached), min(end, seconds)
        if start < end:
            parts.append((start, end))
            reached = end
    return tuple(parts)


def inside(regions: Regions | np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return which `times`, in seconds, lie in any of the `regions`, which may overlap and come in any order."""
    starts, ends = np.sort(np.reshape(regions, (-1, 2)), axis=0).T
    n_started, n_ended = np.searchsorted(starts, times, "right"), np.searchsorted(ends, times, "right")
    return n_started > n_ended


def _spans(regions: Regions, rate: int) -> np.ndarray:
    """Return the first sample of each region, and the first one after it."""
    seconds = np.reshape(regions, (-1, 2))
    nearest = np.rint(seconds * rate).astype(np.int64)
    return nearest + (nearest / rate < seconds)


def _speech_before(times: np.ndarray, regions: Regions) -> np.ndarray:
    """Return the seconds of `regions` before each of `times`, to a millisecond: its time once the pauses are cut."""
    ticks = np.arange(0, times.max(initial=0) + 0.002, 0.001)
    follows_speech = inside(regions, ticks - 0.0005) & (ticks > 0)
    return np.interp(times, ticks, 0.001 * np.cumsum(follows_speech))


@dataclass(frozen=True)
class Waveform:
    """A mono recording that can be read block by block, any number of times.

    Parameters
    ----------
    rate : int
        In hertz.
    blocks : callable
        Each call yields all the samples from the start, in arrays of any length.
    regions, vowels : tuple of (float, float), optional
        The (start, end) seconds that outside labels call speech, and those that they call vowels.
    all_speech : bool
        Whether the pauses have been cut out already.
    transcript : str, optional
        What the corpus says that its words are.
    recognition : Recognition, optional
        What a recognizer makes of it, for a front end that needs that.
    """

    rate: int
    blocks: Callable[[], Iterable[np.ndarray]]
    regions: Regions | None = None
    vowels: Regions | None = None
    all_speech: bool = False
    transcript: str | None = field(default=None, compare=False)
    recognition: Recognition | None = field(default=None, compare=False)

    @classmethod
    def of(cls, samples: np.ndarray, rate: int) -> "Waveform":
        """Wrap `samples` that are in memory already."""
        return cls(rate, lambda: [samples])

    def n_samples(self, milliseconds: float) -> int:
        return max(round(milliseconds * self.rate / 1000), 1)

    def centres(self, frames: np.ndarray, window: int, shift: int) -> np.ndarray:
        """Return the middle, in seconds, of each of the numbered `frames` of `window` samples, `shift` apart."""
        return (frames * shift + window / 2) / self.rate

    def resampled(self, rate: int) -> "Waveform":
        def blocks() -> Iterator[np.ndarray]:
            return resampled(self.blocks(), self.rate, rate)

        return self if rate == self.rate else replace(self, rate=rate, blocks=blocks)

    def peak(self) -> float:
        return max((float(np.abs(block).max(initial=0)) for block in self.blocks()), default=0.0)

    def speech(self, most_seconds: float) -> np.ndarray:
        """Return up to `most_seconds` of samples from the start. If there are `regions`, only theirs are taken."""
        kept, n_read, n_kept = [np.empty(0, np.float32)], 0, 0
        spans = None if self.regions is None else _spans(self.regions, self.rate)
        for block in self.blocks():
            if spans is None:
                kept.append(block)
            else:
                is_speech = np.zeros(len(block), bool)
                for start, stop in np.clip(spans - n_read, 0, len(block)).tolist():
                    is_speech[start:stop] = True
                kept.append(block[is_speech])
            n_read += len(block)
            n_kept += len(kept[-1])
            if n_kept >= most_seconds * self.rate:
                break
        return np.concatenate(kept)[: int(most_seconds * self.rate)]

    def excerpt(self, samples: np.ndarray, start: int) -> "Waveform":
        """Wrap `samples` that stand for those of `speech` from position `start` on. What has times is carried over."""

        def moved(times: np.ndarray) -> np.ndarray:
            return (times if self.regions is None else _speech_before(times, self.regions)) - start / self.rate

        vowels = None if self.vowels is None else tuple(map(tuple, moved(np.reshape(self.vowels, (-1, 2)))))
        recognition = self.recognition and self.recognition._replace(times=moved(self.recognition.times))
        return Waveform(self.rate, lambda: [samples], vowels=vowels, all_speech=True, recognition=recognition)

    def frames(self, window: int, shift: int) -> Iterator[np.ndarray]:
        """Yield the whole frames of `window` samples, `shift` apart, in read-only batches (n_frames, window).

        Examples
        --------
        >>> [batch.tolist() for batch in Waveform.of(np.arange(5.0), 8000).frames(3, 2)]
        [[[0.0, 1.0, 2.0], [2.0, 3.0, 4.0]]]
        """
        rest, start = np.empty(0, np.float32), 0
        for block in self.blocks():
            rest = np.concatenate([rest, block], dtype=np.float32) if len(rest) else np.asarray(block, np.float32)
            if len(rest) >= start + window:
                frames = sliding_window_view(rest[start:], window)[::shift]
                yield from (frames[i : i + _FRAMES_AT_ONCE] for i in range(0, len(frames), _FRAMES_AT_ONCE))
                start += len(frames) * shift
            # Where the shift is longer than the window, the next frame may start in a later block.
            rest, start = rest[start:], max(start - len(rest), 0)
