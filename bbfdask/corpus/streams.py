"""Opening a list that may be gzipped, a pipe or a standard stream, as often as its reader needs to."""

import gzip
import io
import sys
import tempfile
import zlib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from bbfdask.errors import InputError
from bbfdask.files import reading, replacing

_STANDARD_INPUT = (Path("-"), Path("/dev/stdin"))
_STANDARD_OUTPUT = (Path("-"), Path("/dev/stdout"))
_MOST_PIPED_GB = 16
# The copy of each pipe, which is deleted at exit. The path is held too, so that its id() is not used again.
_COPIES: dict[Hashable, tuple[Path, IO[bytes]]] = {}


def is_pipe(path: Path) -> bool:
    """Return whether `path` is a pipe or standard input, which has no folder and no name of its own."""
    return path in _STANDARD_INPUT or path.is_fifo()


def is_standard_output(path: Path) -> bool:
    """Return whether `path` is `-` or /dev/stdout."""
    return path in _STANDARD_OUTPUT


def is_written_in_place(path: Path) -> bool:
    """Return whether `path` is a pipe or a device, which must not be replaced by a file."""
    return is_standard_output(path) or path.is_fifo() or path.parent in (Path("/dev"), Path("/dev/fd"))


def shown_name(path: Path) -> Path:
    """Return what to call a list in results: its path without .gz, or a word for a pipe that has no name.

    >>> str(shown_name(Path("key.txt.gz"))), str(shown_name(Path("-")))
    ('key.txt', 'stdin')
    """
    if _is_anonymous(path):
        return Path("stdin" if path in _STANDARD_INPUT else "pipe")
    return path.with_suffix("") if path.suffix == ".gz" else path


def _is_anonymous(path: Path) -> bool:
    return path in _STANDARD_INPUT or (path.is_fifo() and str(path).startswith(("/dev/fd/", "/proc/")))


def _copy_of(path: Path) -> Path:
    """Return a file that holds all that came through the pipe."""
    key: Hashable
    if path in _STANDARD_INPUT:
        key = sys.stdin
    elif _is_anonymous(path):
        key = path.stat().st_dev, path.stat().st_ino
    else:
        key = id(path)  # a named pipe can be filled again for the next command, which makes its own Path
    if key not in _COPIES:
        copy = tempfile.NamedTemporaryFile(prefix="bbfdask-")  # noqa: SIM115
        with nullcontext(sys.stdin.buffer) if path in _STANDARD_INPUT else path.open("rb") as pipe:
            while block := pipe.read(2**20):
                copy.write(block)
                if copy.tell() > _MOST_PIPED_GB * 10**9:
                    raise InputError(f"{path} is past the limit of {_MOST_PIPED_GB} GB for a pipe. Save it as a file.")
        copy.flush()
        _COPIES[key] = path, copy
    _, kept = _COPIES[key]
    return Path(kept.name)


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    """Open `path` from its start, unzipped, as a binary file that can seek. Failures become `InputError`."""
    with reading(path), (_copy_of(path) if is_pipe(path) else path).open("rb") as file:
        if not file.peek(2).startswith(b"\x1f\x8b"):
            yield file
            return
        try:
            yield gzip.GzipFile(fileobj=file)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise InputError(f"{path} is a damaged or truncated gzip file. Copy it again.") from None


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Open `path` as `open_bytes` does, but as UTF-8 text."""
    with open_bytes(path) as file, io.TextIOWrapper(file, encoding="utf-8-sig") as text:
        yield text


def is_hdf5(path: Path) -> bool:
    with open_bytes(path) as file:
        return file.read(8) == b"\x89HDF\r\n\x1a\n"


@contextmanager
def writing(path: Path) -> Iterator[Any]:
    """Open a binary file for a list. A file on disk appears whole or not at all, and gzipped if it is named so."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    if is_standard_output(path):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif is_written_in_place(path):
        with path.open("wb") as pipe:
            yield pipe
    elif path.suffix == ".gz":
        with (
            replacing(path) as scratch,
            scratch.open("wb") as file,
            gzip.GzipFile(path.stem, "wb", compresslevel=6, fileobj=file) as packed,
        ):
            yield packed
    else:
        with replacing(path) as scratch, scratch.open("wb") as file:
            yield file
