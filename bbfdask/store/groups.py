"""Zarr groups that appear whole or not at all, and whose damage is noticed."""

import errno
import fnmatch
import json
import os
import shutil
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

from bbfdask.errors import WorkspaceError
from bbfdask.files import is_there, scratch_beside, sure_to_exist
from bbfdask.store.arrays import read_rows, write_array

_may_discard = ContextVar("may_discard", default=True)
_CHECKSUM_KEY = b', "crc32": '


class DamagedError(WorkspaceError):
    """A stored group lost or changed a file. Discarding it lets the run compute it again."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path

    def __str__(self) -> str:
        return f"{self.path} is damaged or missing. Run the experiment again to rebuild it."

    def discard(self) -> None:
        discard(self.path)


class MissingGroupError(DamagedError):
    """A group is not there at all."""

    def discard(self) -> None:
        """Leave it alone: if it is there by now, it is whole."""


def _with_checksum(metadata: Mapping[str, Any]) -> bytes:
    """Return `metadata` as JSON. Its attributes come last, and gain a last one: the CRC-32 of all the text before."""
    text = json.dumps(metadata).encode().removesuffix(b"}}")
    return b"%s%s%d}}" % (text, _CHECKSUM_KEY, zlib.crc32(text))


def _checked_attributes(metadata: bytes) -> dict[str, Any]:
    attributes = json.loads(metadata)["attributes"]
    checksum = attributes.pop("crc32", None)  # format 1 has none
    if checksum not in (None, zlib.crc32(metadata.rpartition(_CHECKSUM_KEY)[0])):
        raise ValueError("the attributes have changed")
    return attributes


def write_group(
    path: Path,
    arrays: Mapping[str, np.ndarray],
    *,
    dims: Mapping[str, Sequence[str]] | None = None,
    attributes: Mapping[str, Any] | None = None,
    step: float | None = None,
) -> None:
    """Commit `arrays`, chunked along their first axis. If another writer got there first, its group stands.

    `step` is as `write_array` takes it.
    """
    scratch = scratch_beside(path)
    try:
        is_there(path.parent)  # or making it might fail, if another machine has just done so
        scratch.mkdir(parents=True)
        for name, array in arrays.items():
            axes = (dims or {}).get(name, [f"{name}_{axis}" for axis in range(array.ndim)])
            write_array(scratch / name, array, axes, step)
        sizes = {file.relative_to(scratch).as_posix(): file.stat().st_size for file in scratch.glob("*/*")}
        own = {**(attributes or {}), "arrays": list(arrays), "sizes": sizes}
        (scratch / "zarr.json").write_bytes(_with_checksum({"zarr_format": 3, "node_type": "group", "attributes": own}))
        try:
            scratch.rename(path)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _noticing_damage(path: Path) -> Iterator[None]:
    if not is_there(path):
        raise MissingGroupError(path)
    try:
        yield
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:  # a failed checksum is a ValueError
        raise DamagedError(path) from error


def _size(file: Path) -> int:
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return sure_to_exist(file).stat().st_size


def read_attributes(path: Path) -> dict[str, Any]:
    """A group's attributes, once all its files are found at their full size."""
    with _noticing_damage(path):
        attributes = _checked_attributes(sure_to_exist(path / "zarr.json").read_bytes())
        if any(_size(path / name) != size for name, size in attributes["sizes"].items()):
            raise DamagedError(path)
    return attributes


def read_array(path: Path, name: str, rows: slice = slice(None)) -> np.ndarray:
    with _noticing_damage(path):
        return read_rows(path / name, rows)


def identity(path: Path) -> tuple[int, int]:
    """Return what tells the group at `path` from any that was there before."""
    with _noticing_damage(path):
        found = sure_to_exist(path / "zarr.json").stat()
    return found.st_ino, found.st_mtime_ns


def read_group(path: Path) -> dict[str, np.ndarray]:
    return {name: read_array(path, name) for name in read_attributes(path)["arrays"]}


@contextmanager
def discarding_nothing() -> Iterator[None]:
    """In this block, even a damaged group stays."""
    token = _may_discard.set(False)
    try:
        yield
    finally:
        _may_discard.reset(token)


def discard(path: Path) -> None:
    """Remove a group, all at once as others see it. In a read-only workspace it stays."""
    if not _may_discard.get() or path.suffix != ".zarr":
        return
    with suppress(OSError):
        shutil.rmtree(path.rename(scratch_beside(path)), ignore_errors=True)


@contextmanager
def discarding_damage() -> Iterator[None]:
    """So that running again, as the error advises, rebuilds it."""
    try:
        yield
    except DamagedError as error:
        error.discard()
        raise


def _mentions(path: Path, text: str) -> bool:
    with suppress(FileNotFoundError):
        return text.encode() in (path / "zarr.json").read_bytes()
    return False


def intact_groups(folder: Path, pattern: str = "*", mentioning: str = "") -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield the groups in `folder` with their attributes, or only those whose attributes are `mentioning` a text.

    Damaged ones are discarded on the way.
    """
    names = fnmatch.filter(os.listdir(folder), f"{pattern}.zarr") if is_there(folder) else []  # noqa: PTH208
    for name in sorted(names):
        if mentioning and not _mentions(folder / name, mentioning):
            continue
        try:
            yield folder / name, read_attributes(folder / name)
        except DamagedError as error:
            error.discard()
