"""Opening audio by its content. What libsndfile cannot read or seek in is first written to a scratch file."""

import importlib
import os
import re
import subprocess
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import soundfile as sf

from bbfdask.errors import InputError

BLOCK = 2**18  # samples read at once


class AudioError(InputError):
    """One recording cannot be used. The message gives the reason alone; the caller adds the name."""


@dataclass(frozen=True)
class Command:
    """A shell command that writes audio to its standard output, as in a Kaldi wav.scp."""

    line: str

    def __str__(self) -> str:
        return f"{self.line} |"


Source = Path | Command


def stamp(source: Source) -> list[int]:
    """What changes when the file does."""
    if isinstance(source, Command):
        return []
    status = source.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def blocks(audio: sf.SoundFile, n_samples: int = 2**62) -> Iterator[np.ndarray]:
    """Up to `n_samples` from the current position, as float32 blocks (n, n_channels)."""
    while n_samples > 0 and len(block := audio.read(min(BLOCK, n_samples), "float32", always_2d=True)):
        n_samples -= len(block)
        yield block


def _extra(module: str, extra: str, what: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise AudioError(f"{what} needs the '{extra}' extra: pip install '.[{extra}]' in the bbfdask folder") from None


def _write(target: IO[bytes], rate: int, n_channels: int, samples: Iterable[np.ndarray]) -> None:
    with sf.SoundFile(target, "w", rate, n_channels, "FLOAT", format="W64") as copy:
        for block in samples:
            copy.write(block)


def _from_m4a(path: Path, target: IO[bytes]) -> None:
    av = _extra("av", "m4a", "m4a audio")
    try:
        with path.open("rb") as file, av.open(file, format="mp4") as container:
            frames, planar = container.decode(container.streams.audio[0]), av.AudioResampler(format="fltp")
            first = next(frames)
            samples = (part.to_ndarray().T for frame in chain([first], frames) for part in planar.resample(frame))
            _write(target, first.sample_rate, len(first.layout.channels), samples)
    except (av.FFmpegError, IndexError, StopIteration) as error:
        raise AudioError(f"is damaged or has no audio track ({error})") from None


def _from_shorten(path: Path, target: IO[bytes]) -> None:
    desphere = _extra("desphere", "shorten", "shorten-compressed SPHERE")
    try:
        desphere.transcode(*desphere.read_sphere(str(path)), target)
    except desphere.DesphereError as error:
        raise AudioError(f"is damaged ({error})") from None


def _from_command(command: Command, target: IO[bytes]) -> None:
    done = subprocess.run(command.line, shell=True, stdin=subprocess.DEVNULL, stdout=target, stderr=subprocess.PIPE)
    if done.returncode:
        raise AudioError(f"failed with status {done.returncode}: {done.stderr.decode(errors='replace')[-200:].strip()}")


def _from_unseekable(path: Path, target: IO[bytes]) -> None:
    with path.open("rb") as file, sf.SoundFile(file.fileno(), closefd=False) as audio:
        _write(target, audio.samplerate, audio.channels, blocks(audio))


@lru_cache(maxsize=1)  # the segments of one recording are read one after another
class _Copy:
    """A converted recording in a scratch file, which lives as long as this object."""

    def __init__(self, convert: Any, source: Source, _stamp: tuple[int, ...]) -> None:
        descriptor, self.name = tempfile.mkstemp(prefix="bbfdask-")
        weakref.finalize(self, os.unlink, self.name)
        with os.fdopen(descriptor, "w+b") as target:
            convert(source, target)


def _ends_inside_a_page(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 2**16, 0))
        page = file.read().rpartition(b"OggS\0")[2]
    return len(page) < 22 or len(page) < 22 + page[21] + sum(page[22 : 22 + page[21]])


def _refuse_truncated(audio: sf.SoundFile, path: Path, head: bytes) -> None:
    """libsndfile reads what there is of a cut-off WAV, SPHERE or Ogg file, and at most notes the gap in its log."""
    declared = re.search(rb"\nsample_count -i (\d+)", head) if audio.format == "NIST" else None
    short = re.search(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", audio.extra_info, re.MULTILINE)
    if (
        (declared and int(declared[1]) > audio.frames)
        # A program that writes to a pipe cannot know the length, and declares about 2 or 4 GB.
        or (short and int(short[2]) + 1 < int(short[1]) < 0x7FFF0000)
        or (audio.format == "OGG" and (audio.frames == 2**63 - 1 or _ends_inside_a_page(path)))
    ):
        raise AudioError("is truncated: it ends before its header says it should")


@contextmanager
def open_audio(source: Source) -> Iterator[sf.SoundFile]:
    """A seekable reader of `source`. Any failure to read it, then or later, is an `AudioError`."""
    try:
        convert: Any = _from_command
        if isinstance(source, Path):
            with source.open("rb", buffering=0) as file:
                if not (head := file.read(1024)):
                    raise AudioError("is empty")
                file.seek(0)
                if head[4:8] == b"ftyp":
                    convert = _from_m4a
                elif head.startswith(b"NIST_1A") and b"embedded-shorten" in head:
                    convert = _from_shorten
                else:
                    # By descriptor, so that the name's extension has no say.
                    with sf.SoundFile(os.dup(file.fileno())) as audio:
                        _refuse_truncated(audio, source, head)
                        if audio.seekable():
                            yield audio
                            return
                    convert = _from_unseekable
        copy = _Copy(convert, source, tuple(stamp(source)))
        with sf.SoundFile(copy.name) as audio:
            yield audio
    except sf.LibsndfileError as error:
        raise AudioError(f"is damaged, truncated or not audio ({error.error_string.strip()})") from None
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise AudioError(f"cannot be opened ({error.strerror})") from None
