"""Knowing a recording by its name or its first bytes, and finding the files that `cat` has joined into one."""

import re
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from typing import IO

from bbfdask.corpus.audio.sources import read_at, size_of

VIDEO_SUFFIXES = ("mp4", "m4v", "mov", "3gp", "3gpp", "3g2", "mkv", "webm", "avi", "wmv", "flv", "mts", "mpg", "ogv")
AUDIO_SUFFIXES = (
    *("wav", "flac", "ogg", "oga", "opus", "spx", "mp3", "mp2", "mpga", "sph", "nist", "wv1", "wv2", "aif", "aiff"),
    *("aifc", "au", "w64", "rf64", "caf", "m4a", "m4b", "aac", "amr", "awb", "3ga", "wma", "weba", "mka", "wv", "ac3"),
    *VIDEO_SUFFIXES,
)
HEAD_BYTES = 32  # enough for `starts_like_audio`

_W64, _CAF, _OGG = rb"riff\x2e\x91\xcf\x11", rb"caff\0\x01\0\0desc", rb"OggS\0\x02\0{8}"
# Each is too long to occur in samples by chance, and begins with plain bytes, which makes a search for it fast.
_SIGNATURES = [
    re.compile(signature, re.DOTALL)
    for signature in (
        rb"RIFF....WAVE",
        rb"RF64....WAVE",
        rb"RIFF....AVI ",
        rb"FLV\x01.\0\0\0\x09",
        rb"FORM....AIF[FC]",
        rb"fLaC[\0\x80]\0\0\x22",
        rb"NIST_1A\n",
        rb"\.snd\0\0\0.....\0\0\0",
        rb"#!AMR(?:-WB)?\n",
        rb"\x1a\x45\xdf\xa3.{1,8}\x42[\x82\x86]",  # Matroska and WebM
        rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",  # ASF, the container of WMA
        rb"ftyp(?<=\0\0\0.ftyp)(?:M4[ABV]|mp4|iso|qt  |3g|dash)",  # after a length; photos have other brands
        _W64,
        _CAF,
        _OGG,
    )
]
_SIGNATURE_BYTES = 16
_STREAM_START = re.compile(rb"ID3|OggS|\xff[\xfb\xfa\xf3\xf2\xe3\xf1\xf9]")  # tags, and frames of MP3 and AAC
# A tag, a frame, or a WAV file whose format is MPEG's.
_MPEG_START = re.compile(rb"ID3|\0*\xff[\xe2-\xe7\xf2-\xf7\xfa-\xff]|RIFF....WAVEfmt ....[\x50\x55]\0", re.DOTALL)
_CHUNK_BYTES = 2**22


def _signature(head: bytes) -> re.Match[bytes] | None:
    matches = (signature.match(head, 4 if head[4:8] == b"ftyp" else 0) for signature in _SIGNATURES)
    return next(filter(None, matches), None)


def starts_like_audio(head: bytes) -> bool:
    """Return whether `head`, the first `HEAD_BYTES` of a file, is that of a recording or a video."""
    return bool(_signature(head) or _STREAM_START.match(head))


def starts_like_mpeg(file: IO[bytes]) -> bool:
    """Return whether `file` may be MP3 or its like."""
    return bool(_MPEG_START.match(read_at(file, 0, 2**12)))


def part_starts(file: IO[bytes]) -> list[int]:
    """Return the offset of each file of one format that `file` is made of. For nearly all files, that is [0]."""
    if not (first := _signature(read_at(file, 0, HEAD_BYTES))):
        return [0]
    starts = sorted(
        {
            offset + found.start() - first.start()
            for offset in range(0, size_of(file), _CHUNK_BYTES)
            for found in first.re.finditer(read_at(file, offset, _CHUNK_BYTES + _SIGNATURE_BYTES))
        }
    )
    if first.re.pattern == _OGG:  # the tracks of one video begin on pages that follow each other
        return [0, *(b for a, b in pairwise(starts) if b"OggS" in read_at(file, a + 4, min(b - a - 4, 2**16)))]
    return starts


def parts(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Yield each of the files that `file` is made of, open until the next is asked for."""
    starts, size = part_starts(file), size_of(file)
    if len(starts) == 1:
        yield file
        return
    pieces_of_parts = [[span] for span in pairwise([*starts, size])]
    if len(starts) == 3 and re.match(_W64 + b"|" + _CAF, read_at(file, 0, HEAD_BYTES)):
        # SoX writes these headers three times. In a pipe it cannot go back, so the true one comes after the samples.
        _, header_size, last_header = starts
        if last_header > 2 * header_size and size - last_header == header_size:
            pieces_of_parts = [[(last_header, size), (2 * header_size, last_header)]]
    for pieces in pieces_of_parts:
        with tempfile.TemporaryFile(buffering=0) as part:
            for start, stop in pieces:
                for offset in range(start, stop, _CHUNK_BYTES):
                    part.write(read_at(file, offset, min(_CHUNK_BYTES, stop - offset)))
            yield part
