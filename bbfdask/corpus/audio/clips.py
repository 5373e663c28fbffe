"""A clip: the samples of one utterance, named by their content."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from bbfdask.corpus.audio.bandwidth import NARROWBAND_HERTZ
from bbfdask.corpus.audio.decode import decoded, span_in_place
from bbfdask.corpus.audio.probe import Probe, probe
from bbfdask.corpus.audio.sources import (
    AudioError,
    Recording,
    Source,
    as_source,
    from_samples,
    is_samples,
    name_of,
    stamp,
)
from bbfdask.errors import InputError
from bbfdask.keys import digest
from bbfdask.resampling import resampled

Regions = tuple[tuple[float, float], ...]
_OVERRUN_SECONDS = 0.5  # lists round their times, and decoders disagree a little on lengths
_TELEPHONE_RATE = 8000


@dataclass(frozen=True, slots=True)
class Clip:
    """Samples [start, stop) of the mean of `channels` of `source`. `regions` of speech and `vowels` count
    seconds from `start`. `alterations` are JSON-like, and say what the engine does to the samples once they are read.
    An excerpt has only some `parts` of those samples, each a (start, stop), one after another.
    """

    source: Source
    stamp: tuple[int, ...]
    rate: int
    channels: tuple[int, ...]
    hashes: tuple[str, ...]
    start: int
    stop: int
    bandwidth: int
    regions: Regions | None = None
    vowels: Regions | None = None
    alterations: tuple[Any, ...] = ()
    in_place: bool = False
    parts: tuple[tuple[int, int], ...] = ()
    transcript: str | None = None
    content: str = field(init=False)  # equal for equal samples, whatever the file's name or format

    def __post_init__(self) -> None:
        content = digest(sorted(self.hashes), self.start, self.stop, self.regions, *self.parts, *self.alterations)
        object.__setattr__(self, "content", content)

    @classmethod
    def cut(
        cls,
        source: Source,
        stamp: list[int],
        probe: Probe,
        *,
        channel: str | None = None,
        start: float | None = None,
        end: float | None = None,
        regions: Regions | None = None,
    ) -> "Clip":
        """The clip for a channel (A, B, ... or "mix") and a span in seconds; `regions` are in the file's time."""
        n_channels, seconds = len(probe.hashes), probe.n_samples / probe.rate
        if channel and channel != "mix":
            channels: tuple[int, ...] = (ord(channel) - ord("A"),)
            if channels[0] >= n_channels:
                raise AudioError(f"has {n_channels} channel(s), so no channel {channel}")
        elif probe.two_party and channel != "mix":
            raise AudioError(
                "looks like a two-party call, with a speaker on each channel: give it a channel (A, B or mix) "
                "in the manifest, or use --set channel=A (--channel A where there is no corpus)"
            )
        else:
            channels = tuple(probe.mix)
        if not any(probe.hashes[c] for c in channels):
            raise AudioError("is silent")
        first = round((start or 0) * probe.rate)
        stop = probe.n_samples if end is None else min(round(end * probe.rate), probe.n_samples)
        if first >= stop or (end or 0) > seconds + _OVERRUN_SECONDS:
            raise AudioError(f"lasts {seconds:.2f} s, so it has no span from {start or 0} to {end or 'its end'}")
        if regions is not None:
            begin, finish = first / probe.rate, stop / probe.rate
            regions = tuple((a - begin, b - begin) for a, b in sorted(regions) if b > begin and a < finish)
        hashes, bandwidth = tuple(probe.hashes[c] for c in channels), max(probe.bandwidths[c] for c in channels)
        return cls(
            source, tuple(stamp), probe.rate, channels, hashes, first, stop, bandwidth, regions,
            in_place=probe.in_place,
        )  # fmt: skip

    @property
    def seconds(self) -> float:
        n_samples = sum(stop - start for start, stop in self.parts) if self.parts else self.stop - self.start
        return n_samples / self.rate

    @property
    def channel(self) -> str:
        """Its channel's letter, or "mix"."""
        return chr(ord("A") + self.channels[0]) if len(self.channels) == 1 else "mix"

    @property
    def narrowband(self) -> bool:
        """Whether it lacks the treble that a wideband system listens to."""
        return self.rate < 16000 or self.bandwidth <= NARROWBAND_HERTZ

    def head(self, seconds: float | None) -> "Clip":
        """Return the first `seconds`, or all. They keep the same share of a transcript's words."""
        if seconds is None or seconds >= self.seconds:
            return self
        n_left = round(seconds * self.rate)
        if not self.parts:
            words = (self.transcript or "").split()
            said = self.transcript and " ".join(words[: round(len(words) * seconds / self.seconds)])
            return replace(self, stop=self.start + n_left, transcript=said)
        parts = []
        for start, stop in self.parts:
            if n_left > 0:
                parts.append((start, min(stop, start + n_left)))
                n_left -= stop - start
        return replace(self, stop=parts[-1][1], parts=tuple(parts))

    def sections(self, most_seconds: float) -> list["Clip"]:
        """Cut it into the fewest equal clips that last `most_seconds` or less."""
        n_sections = math.ceil(self.seconds / most_seconds)
        edges = np.linspace(self.start, self.stop, n_sections + 1).astype(int).tolist()

        def regions_from(start: int) -> Regions | None:
            shift = (start - self.start) / self.rate
            return self.regions and tuple((a - shift, b - shift) for a, b in self.regions if b > shift)

        spans, plain = pairwise(edges), replace(self, transcript=None)
        return [replace(plain, start=start, stop=stop, regions=regions_from(start)) for start, stop in spans]

    def excerpt(self, times: np.ndarray) -> "Clip":
        """Join the stretches at `times` (n, 2), in seconds from the start and in their order. Labels are not kept."""
        samples = np.clip(self.start + np.rint(times * self.rate).astype(int), self.start, self.stop)
        parts = tuple((start, stop) for start, stop in samples.tolist() if stop > start)
        unlabelled = replace(self, regions=None, vowels=None, transcript=None)
        return replace(unlabelled, start=parts[0][0], stop=parts[-1][1], parts=parts)

    def _blocks(self) -> Iterator[np.ndarray]:
        """The span in all channels."""
        if tuple(stamp(self.source)) != self.stamp:
            raise AudioError("changed during the run; run again")
        for start, stop in self.parts or [(self.start, self.stop)]:
            if self.in_place:
                yield from span_in_place(self.source, start, stop)
            else:
                yield from decoded(self.source).blocks(start, stop)

    def _mixed(self) -> Iterator[np.ndarray]:
        for block in self._blocks():
            yield block[:, self.channels[0]] if len(self.channels) == 1 else block[:, self.channels].mean(axis=1)

    def read(self, rate: int) -> Iterator[np.ndarray]:
        """The samples at `rate` Hz, in float32 blocks.

        Telephone speech goes by way of its own rate, which rids it of whatever an earlier resampler put above it.
        """
        is_telephone = self.bandwidth <= NARROWBAND_HERTZ
        lowest = min(self.rate, rate, _TELEPHONE_RATE) if is_telephone else rate
        return resampled(resampled(self._mixed(), self.rate, lowest), lowest, rate)


def open_clip(recording: Recording, channel: str | None, name: str = "The recording") -> Clip:
    """All of a recording: a path, which may be a pipe or `-`, or samples and their rate, which messages call `name`.

    A recording of one channel ignores `channel`. While the clip lasts, ``file_of(clip.source)`` holds the recording's
    bytes. Raises `InputError`, which names it.
    """
    try:
        if isinstance(recording, str | PathLike):
            name = name_of(Path(recording))
            source = as_source(Path(recording))
        elif is_samples(recording):
            source = from_samples(name, *recording)
        else:
            raise AudioError("must be a path, or (samples, rate)")
        before, facts = stamp(source), probe(source)
        return Clip.cut(source, before, facts, channel=channel if len(facts.hashes) > 1 else None)
    except AudioError as error:
        raise InputError(f"{name} {error}.") from None
