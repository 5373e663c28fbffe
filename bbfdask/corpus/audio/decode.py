"""Opening audio by its content.

A plain file is read in place by libsndfile, span by span. Any other is decoded once, from end to end: by libsndfile if
it can read all of it, so that a file's samples never depend on how it came, and otherwise by FFmpeg.
"""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import numpy as np
import soundfile as sf
from cachetools import LRUCache

from bbfdask.corpus.audio.containers import part_starts, parts, starts_like_mpeg
from bbfdask.corpus.audio.decoded import BLOCK, Decoded
from bbfdask.corpus.audio.lengths import refuse_cut, refuse_short, runs_past_its_header
from bbfdask.corpus.audio.sources import (
    AudioError,
    Command,
    Piped,
    Source,
    opened,
    read_at,
    refuse_overlong,
    size_of,
    stamp,
)
from bbfdask.errors import InputError, require_extra

_UNKNOWN_LENGTH = 2**63 - 1
_MPEG_PADDING_SAMPLES = 3 * 1152  # what an encoder adds at the two ends, and a decoder may take off
_VORBIS_PAGE_SAMPLES = 255 * 4096  # at most
_CACHE_BYTES, _CACHE_FILES = 2**30, 8
# The spans of one recording are read one after another. One that is larger than the cache has it all to itself.
_recent: LRUCache[tuple[object, ...], Decoded] = LRUCache(
    _CACHE_BYTES, getsizeof=lambda audio: min(max(audio.n_bytes, _CACHE_BYTES // _CACHE_FILES), _CACHE_BYTES)
)
# A short span is read again for each of its altered copies.
_SPANS_BYTES, _SPAN_VALUES = 2**26, 2**22
_recent_spans: LRUCache[tuple[object, ...], np.ndarray] = LRUCache(_SPANS_BYTES, getsizeof=lambda span: span.nbytes)
_recent_lock = threading.Lock()


class NotPlainError(AudioError):
    """A recording cannot be read in place, though `decoded` may read it."""

    def __str__(self) -> str:
        return "cannot be read as it was before; run again"


class _Reader(sf.SoundFile):
    """A sound file that seeks only when told to.

    soundfile seeks after every read of a `seekable` one, which upsets an MP3 decoder and hides holes in an Ogg file.
    """

    def seekable(self) -> bool:
        return False

    @property
    def can_seek(self) -> bool:
        return super().seekable()


@contextmanager
def _libsndfile(file: IO[bytes]) -> Iterator[_Reader]:
    file.seek(0)
    try:
        with _Reader(os.dup(file.fileno())) as audio:
            yield audio
    except sf.LibsndfileError:
        raise NotPlainError from None


def _blocks(audio: _Reader, n_samples: int) -> Iterator[np.ndarray]:
    while n_samples > 0 and len(block := audio.read(min(BLOCK, n_samples), "float32", always_2d=True)):
        n_samples -= len(block)
        yield block


def _is_mpeg(audio: _Reader) -> bool:
    return audio.subtype.startswith("MPEG")


def _is_misread(audio: _Reader, file: IO[bytes]) -> bool:
    """Return whether libsndfile is wrong about where the sound lies. Raises `AudioError` if it is cut or too long."""
    refuse_short(audio, file)
    if audio.frames == _UNKNOWN_LENGTH or audio.format == "VOC":  # it takes the headers of VOC's blocks for sound
        return True
    if not _is_mpeg(audio):  # whose length may be only a guess
        refuse_overlong(audio.frames / audio.samplerate)
    return runs_past_its_header(audio, file)


class InPlace:
    """A plain file, of which any span can be read without the rest."""

    def __init__(self, audio: _Reader) -> None:
        self._audio, self.rate, self.n_channels = audio, audio.samplerate, audio.channels

    def can_reach(self, start: int) -> bool:
        """Return whether a seek lands on the sample `start`. In the last page of a Vorbis file, it does not."""
        return not start or self._audio.subtype != "VORBIS" or start < self._audio.frames - _VORBIS_PAGE_SAMPLES

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
        """Yield the samples [start, stop) as float32 blocks (n, n_channels)."""
        stop = self._audio.frames if stop is None else stop
        if start:
            self._audio.seek(start)
        for block in _blocks(self._audio, stop - start):
            start += len(block)
            yield block
        if start < stop:
            raise NotPlainError


@contextmanager
def open_in_place(source: Source, *, checked: bool = False) -> Iterator[InPlace]:
    """Open the plain file `source` for reading spans. Raises `NotPlainError`, now or later, if it is not one.

    A file that has been `checked`, by opening it before, is not searched for faults again.
    """
    if isinstance(source, Command):
        raise NotPlainError
    with opened(source) as file:
        if not checked and (starts_like_mpeg(file) or len(part_starts(file)) > 1):
            raise NotPlainError
        with _libsndfile(file) as audio:
            if not checked:
                refuse_cut(file)
                if _is_mpeg(audio) or not audio.can_seek or _is_misread(audio, file):
                    raise NotPlainError
            yield InPlace(audio)


def _by_libsndfile(file: IO[bytes], mpeg_seconds: float | None = None) -> Decoded:
    """Decode `file` with libsndfile. Raises `NotPlainError` unless that reads all of it.

    Of MPEG audio it reads as much as the first tag declares, or as it guesses, so the frames' `mpeg_seconds` decide.
    """
    samples = Decoded()
    with _libsndfile(file) as audio:
        if _is_misread(audio, file) or _is_mpeg(audio) != (mpeg_seconds is not None):
            raise NotPlainError
        n_missing = mpeg_seconds * audio.samplerate - _MPEG_PADDING_SAMPLES if mpeg_seconds else audio.frames
        if audio.frames >= n_missing:
            for block in _blocks(audio, audio.frames):
                samples.write(audio.samplerate, block)
                n_missing -= len(block)
    if n_missing > 0:
        raise NotPlainError
    return samples


def _mpeg_seconds(file: IO[bytes]) -> float | None:
    """Return how long the frames of `file` last, if it is MPEG audio. Raises `NotPlainError` for joined files."""
    if not starts_like_mpeg(file):
        return None
    from bbfdask.corpus.audio import ffmpeg

    try:
        extent = ffmpeg.mpeg_extent(file)
    except ffmpeg.UnreadableError:
        return 0  # it may have a free bit rate, which only libsndfile reads
    if extent and extent.is_joined:
        raise NotPlainError
    return extent.seconds if extent else None


def _by_ffmpeg(file: IO[bytes]) -> Decoded:
    from bbfdask.corpus.audio import ffmpeg  # slow to import, and most corpora do without

    ignore_length = False
    if read_at(file, 8, 4) == b"WAVE":
        with suppress(NotPlainError), _libsndfile(file) as audio:
            ignore_length = runs_past_its_header(audio, file)
    samples = Decoded()
    ffmpeg.decode(file, samples.write, ignore_length=ignore_length)
    return samples


def _by_desphere(file: IO[bytes]) -> Decoded:
    try:
        require_extra("desphere", "shorten")
    except InputError as error:  # an AudioError is about this file alone, so the others can go on
        raise AudioError(f"is shorten-compressed SPHERE. {error}") from None
    import desphere

    try:
        wav = desphere.transcode_bytes(read_at(file, 0, size_of(file)))
    except desphere.DesphereError as error:
        raise AudioError(f"is damaged or truncated ({error})") from None
    with tempfile.TemporaryFile(buffering=0) as plain:
        plain.write(wav)
        return _by_libsndfile(plain)


def _decode_part(file: IO[bytes]) -> Decoded:
    if not (head := read_at(file, 0, 1024)):
        raise AudioError("is empty")
    if head.startswith(b"NIST_1A") and b"embedded-shorten" in head:
        return _by_desphere(file)
    refuse_cut(file)
    try:
        return _by_libsndfile(file, _mpeg_seconds(file))
    except NotPlainError:
        return _by_ffmpeg(file)


def _identity(source: Source) -> tuple[object, ...]:
    """Return what tells `source` from all others. Pipes and arrays may share a name, and even a size and a time."""
    return str(source.copy if isinstance(source, Piped) else source), *stamp(source)


def decoded(source: Source, *, afresh: bool = False) -> Decoded:
    """Return all the samples of `source`: those of a recent call, unless `afresh`. Raises `AudioError`."""
    key = _identity(source)
    with _recent_lock:
        if not afresh and (samples := _recent.get(key)):
            return samples
    with opened(source) as file:
        each = map(_decode_part, parts(file))
        samples = next(each)
        for later in each:
            samples.extend(later)
    if not samples.n_bytes:
        raise AudioError("is empty")
    samples = samples.uniform()
    with _recent_lock:
        _recent[key] = samples
    return samples


def span_in_place(source: Source, start: int, stop: int) -> Iterator[np.ndarray]:
    """Yield the samples [start, stop) of a plain file that has been checked, as float32 blocks (n, n_channels).

    A short span serves later calls with the same `start`. A lossy decoder's samples depend on where it begins.
    """
    key = (*_identity(source), start)
    with _recent_lock:
        span = _recent_spans.get(key)
    if span is None or len(span) < stop - start:
        with open_in_place(source, checked=True) as audio:
            blocks = (audio if audio.can_reach(start) else decoded(source)).blocks(start, stop)
            if (stop - start) * audio.n_channels > _SPAN_VALUES:
                yield from blocks
                return
            span = np.concatenate(list(blocks))
        span.flags.writeable = False
        with _recent_lock:
            _recent_spans[key] = span
    yield from np.split(span[: stop - start], range(BLOCK, stop - start, BLOCK))
