"""Where the bytes of a recording come from: a file, a command or a pipe."""

import io
import os
import subprocess
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import IO, Any

import numpy as np
import soundfile as sf
from numpy.typing import ArrayLike

from bbfdask.errors import InputError

MAX_HOURS = 12
MAX_PIPED_BYTES = 2**32
MISSING = "is missing"
_STANDARD_INPUT = (Path("-"), Path("/dev/stdin"))
_WHOLE_NUMBERS = {"int16": "PCM_16", "int32": "PCM_32"}


class AudioError(InputError):
    """One recording cannot be used. The message gives the reason alone; the caller adds the name."""


class MissingError(AudioError):
    """A file is not there, as far as this process can see."""


def refuse_overlong(seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise AudioError(f"is longer than the limit of {MAX_HOURS} hours; cut it into shorter files")


@dataclass(frozen=True)
class Command:
    """A shell command that writes audio to its standard output, as in a Kaldi wav.scp."""

    line: str

    def __str__(self) -> str:
        return f"{self.line} |"


class Piped:
    """All that came through the pipe `name`, in the private file `copy`, which lasts as long as this object."""

    def __init__(self, name: str, pipe: IO[bytes]) -> None:
        descriptor, copy = tempfile.mkstemp(prefix="bbfdask-")
        weakref.finalize(self, os.unlink, copy)
        self.name, self.copy = name, Path(copy)
        with os.fdopen(descriptor, "wb") as file:
            while chunk := pipe.read(2**20):
                file.write(chunk)
                if file.tell() > MAX_PIPED_BYTES:
                    raise AudioError(f"gave more than the limit of {MAX_PIPED_BYTES >> 30} GB for a pipe; give a file")

    def __str__(self) -> str:
        return self.name


Source = Path | Command | Piped
Recording = str | os.PathLike[str] | tuple[ArrayLike, int]  # as users give one: a path, or samples and their rate


@contextmanager
def explaining_open_errors() -> Iterator[None]:
    """Turn a failure to find or open a recording into an `AudioError`."""
    try:
        yield
    except FileNotFoundError:
        raise MissingError(MISSING) from None
    except (OSError, ValueError) as error:
        raise AudioError(f"cannot be opened ({getattr(error, 'strerror', error)})") from None


def name_of(path: Path) -> str:
    """Return what a message calls `path`."""
    return "Standard input" if path in _STANDARD_INPUT else str(path)


def as_source(path: Path) -> Path | Piped:
    """Return a file as it is. A pipe or standard input (`-`) can be read only once, so it is copied now."""
    is_standard_input = path in _STANDARD_INPUT
    with explaining_open_errors():
        if not is_standard_input and not path.is_fifo():
            return path
        with os.fdopen(0, "rb", closefd=False) if is_standard_input else path.open("rb") as pipe:
            if pipe.isatty():
                raise AudioError("is a terminal; pipe a recording into the command")
            return Piped(name_of(path), pipe)


def is_samples(audio: Any) -> bool:
    """Say whether `audio` is a pair of samples and their rate, as opposed to a path or several recordings."""
    return isinstance(audio, tuple | list) and len(audio) == 2 and any(isinstance(each, Real) for each in audio)


def from_samples(name: str, samples: ArrayLike, rate: int) -> Piped:
    """Return `samples` as a WAV file called `name`. The longer of two axes is time."""
    array = np.asarray(samples)
    subtype = "FLOAT" if array.dtype.kind == "f" else _WHOLE_NUMBERS.get(array.dtype.name)
    if not subtype or array.ndim not in (1, 2) or not isinstance(rate, Real) or not 0 < rate < 2**31 or rate % 1:
        raise AudioError("must be (samples, rate): an array of floats, int16 or int32, and a whole number of hertz")
    if not array.size:
        raise AudioError("has no samples")
    array = array.T if len(array) < array.shape[-1] else array
    sf.write(
        wav := io.BytesIO(), array.astype(np.float32) if subtype == "FLOAT" else array, int(rate), subtype, format="WAV"
    )
    wav.seek(0)
    return Piped(name, wav)


def file_of(source: Source) -> Path:
    """Return the file that holds the bytes of `source`, which must not be a command."""
    assert not isinstance(source, Command)
    return source.copy if isinstance(source, Piped) else source


def stamp(source: Source) -> list[int]:
    """Return the file's size and times, which change when it does. A command has nothing of the kind."""
    if isinstance(source, Command):
        return []
    with explaining_open_errors():
        status = file_of(source).stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


@contextmanager
def opened(source: Source) -> Iterator[IO[bytes]]:
    """Open `source` as an unbuffered, seekable file without a name, so that no extension sways a decoder."""
    if isinstance(source, Command):
        with tempfile.TemporaryFile(buffering=0) as output:
            _run(source, output)
            yield output
        return
    with explaining_open_errors():
        path = file_of(source)
        if path.exists() and not path.is_file():
            raise AudioError("cannot be opened (it is a folder, a pipe or a device, and not a file)")
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    with os.fdopen(descriptor, "rb", buffering=0) as file:
        yield file


def _run(command: Command, output: IO[bytes]) -> None:
    done = subprocess.run(command.line, shell=True, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE)
    if done.returncode:
        raise AudioError(f"failed with status {done.returncode}: {done.stderr.decode(errors='replace')[-200:].strip()}")


def size_of(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def read_at(file: IO[bytes], offset: int, n_bytes: int) -> bytes:
    """Return up to `n_bytes` from `offset`. The file keeps its position, which a decoder may be relying on."""
    position = file.tell()
    file.seek(offset)
    found = file.read(n_bytes)
    file.seek(position)
    return found
