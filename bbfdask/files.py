"""Reading users' files with clear errors, and writing files so that they appear whole or not at all."""

import csv
import errno
import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from bbfdask.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

File = str | PathLike[str]
SCRATCH = ".*.partial"


def paths(files: File | Iterable[File]) -> list[Path]:
    return [Path(files)] if isinstance(files, str | PathLike) else [Path(each) for each in files]


def optional_path(file: File | None) -> Path | None:
    return None if file is None else Path(file)


def refuse_overwriting(out: File, inputs: Iterable[File | None]) -> None:
    if Path(out).resolve() in {Path(each).resolve() for each in inputs if each}:
        raise InputError(f"--out {out} is one of the inputs. Choose another name.")


def csv_target(out: File | None) -> Path | None:
    """Return where a table is to go, once it is known that it can. Another extension may be a recording's."""
    if out is None:
        return None
    if (path := Path(out)).suffix.lower() != ".csv" or path.is_dir():
        raise InputError(f"Cannot write a table to {out}. Give the name of a .csv file.")
    if path.is_file():
        with reading(path), path.open("rb") as file:
            header, row = file.readline(2**16).lower(), file.readline(2**16)
        if b"path" in header and b"speaker" in header and not re.match(rb"speaker\d+/\d+,", row):  # as `group` writes
            raise InputError(f"{out} is a manifest, whose labels would be lost. Choose another name.")
    if not (folder := nearest_existing(path.absolute().parent)).is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write in {folder}. Choose another place for {path.name}.")
    return path


def _list_again(folder: Path) -> None:
    """Make this machine ask the file server what `folder` holds. NFS remembers a failed lookup until then."""
    with suppress(OSError), os.scandir(folder) as entries:
        next(entries, None)


def is_there(path: Path) -> bool:
    """Return whether `path` exists, even if another machine has only just made it, or a folder above it."""
    if path.exists():
        return True
    if path.parent == path or not is_there(path.parent):
        return False
    _list_again(path.parent)
    return path.exists()


def nearest_existing(path: Path) -> Path:
    """Return `path` if it exists, or else the nearest folder above it that does."""
    return next(each for each in (path, *path.parents) if each.exists())


def sure_to_exist(path: Path) -> Path:
    """Return `path`, once this machine is sure that it exists. Absence alone may be its stale memory."""
    if not is_there(path):
        raise FileNotFoundError(path)
    return path


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the usual failures to read a text file into messages."""
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: 'CSV UTF-8').") from None
    except csv.Error as error:
        raise InputError(f"{path} is not a text table: {error}.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    """A scratch path that takes the place of `path` when the block ends without an error.

    A `private` file can be read by its owner alone.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_beside(path)
    try:
        if private:
            scratch.touch(mode=0o600)
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def scratch_beside(path: Path) -> Path:
    """Return a new hidden name beside `path`, for something that is not whole. `SCRATCH` matches it."""
    return path.with_name(SCRATCH.replace("*", uuid.uuid4().hex))


def file_hash(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_hash(path: Path) -> str:
    """Return the `file_hash` of a file or, for the folder of a network, one of its settings and weights."""
    if not path.is_dir():
        return file_hash(path)
    files = sorted(each for each in path.iterdir() if each.suffix in (".json", ".safetensors", ".bin"))
    return hashlib.sha256(json.dumps({each.name: file_hash(each) for each in files}).encode()).hexdigest()


def write_text(path: Path, text: str, *, private: bool = False) -> None:
    with replacing(path, private=private) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_csv(path: Path, table: "DataFrame", *, private: bool = False) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def plain(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value

    write_text(path, table.map(plain).rename(columns=plain).to_csv(index=False, lineterminator="\n"), private=private)


def flush_to_disk(*files_and_folders: Path) -> None:
    """Wait until these would outlast a power cut."""
    for path in files_and_folders:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # some network file systems cannot flush a folder
                raise
        finally:
            os.close(descriptor)


def write_json(path: Path, value: object) -> None:
    """Even after a power cut, `path` has either its old content or `value`."""
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n", encoding="utf-8")
        flush_to_disk(scratch)
    flush_to_disk(path.parent)


def size_on_disk(path: Path) -> int:
    """The bytes of a file, or of all the files under a folder."""
    total = 0
    for file in path.rglob("*") if path.is_dir() else [path]:
        with suppress(FileNotFoundError):  # a run may be at work
            total += file.stat().st_size if file.is_file() else 0
    return total
