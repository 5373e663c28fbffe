"""Kaldi's archives of vectors (ark), binary or text, and the indexes that point into them (scp)."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from bbfdask.corpus.formats.kaldi import keyed_lines, recipe_folder
from bbfdask.corpus.streams import open_bytes
from bbfdask.corpus.vectors.blocks import Block, in_blocks
from bbfdask.errors import InputError
from bbfdask.files import reading

_KEY = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?P<id>\S+)[ \t]")
# The header of a vector, or of a matrix of one row.
_BINARY = re.compile(rb"\0B(?P<type>[FD])(?:V |M \x04\x01\0\0\0)\x04(?P<length>....)", re.DOTALL)
_TEXT = re.compile(rb"\s*\[\s*(?P<numbers>[^\]\n]*)\s*\]")
_BLANK = re.compile(rb"\s*\Z")
_TYPES: dict[bytes, np.dtype] = {b"F": np.dtype("<f4"), b"D": np.dtype("<f8")}
_LONGEST_HEADER, _LONGEST_ENTRY = 15, 2**23  # bytes


def _parse_vector(data: bytes, start: int, path: Path, name: str) -> tuple[np.ndarray, int]:
    """Return the vector that begins at `start` in `data`, and the position at which it ends."""
    try:
        if found := _BINARY.match(data, start):
            length = int.from_bytes(found["length"], "little")
            vector = np.frombuffer(data, _TYPES[found["type"]], length, found.end())
            return vector, found.end() + vector.nbytes
        if found := _TEXT.match(data, start):
            return np.array(found["numbers"].split(), float), found.end()
    except ValueError:
        pass
    raise InputError(
        f"{path}: the entry {name[:60]!r} is cut short or is no Kaldi vector. "
        "Give an .npz, an .scp, or an ark of uncompressed vectors, as copy-vector writes it."
    )


def _ark_entries(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each id and vector of an archive. Only a window of it is held, which always has the whole next entry."""
    window, position, name, has_more = b"", 0, "", True
    with open_bytes(path) as file:
        while True:
            if has_more and len(window) - position < _LONGEST_ENTRY:
                more = file.read(_LONGEST_ENTRY)
                window, position, has_more = window[position:] + more, 0, bool(more)
            if _BLANK.match(window, position):
                if not has_more:
                    return
                position = len(window)
                continue
            key = _KEY.match(window, position)
            if not key or not (next_name := key["id"].decode(errors="surrogateescape")).isprintable():
                raise InputError(f"{path}: what follows the entry {name[:60]!r} is cut short or is no Kaldi entry.")
            name = next_name
            vector, position = _parse_vector(window, key.end(), path, name)
            yield name, vector


def read_ark(path: Path) -> Iterator[Block]:
    """Yield the vectors of an archive."""
    return in_blocks(path, _ark_entries(path))


class _Pointer(NamedTuple):
    """A line of an index, which says that the vector `name` begins `offset` bytes into `archive`."""

    line: int
    name: str
    archive: str
    offset: int


def _pointers(path: Path) -> Iterator[_Pointer]:
    for line, name, value in keyed_lines(path):
        archive, _, offset = value.replace("\\", "/").rpartition(":")
        if not archive or not offset.isdecimal():
            raise InputError(f"{path}, line {line}: expected `id file.ark:offset`. Commands are not run.")
        yield _Pointer(line, name, archive, int(offset))


def _entry_at(file: IO[bytes], offset: int) -> bytes:
    """Return enough bytes from `offset` to hold the vector that begins there."""
    file.seek(offset)
    head = file.read(_LONGEST_HEADER)
    if found := _BINARY.match(head):
        n_bytes = int.from_bytes(found["length"], "little") * _TYPES[found["type"]].itemsize
        return head + file.read(min(n_bytes, _LONGEST_ENTRY))
    # In text, each of the two brackets may have a line of its own.
    return head + b"".join(file.readline(_LONGEST_ENTRY) for _ in range(3))


def _is_named(file: IO[bytes], offset: int, name: str) -> bool:
    """Return whether the id `name` stands just before `offset`."""
    key = f"{name} ".encode()
    file.seek(max(offset - len(key), 0))
    return offset >= len(key) and file.read(len(key)) == key


def _scp_entries(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    @cache
    def find(archive: str) -> tuple[Path, bool]:
        """Return where the archive is, and whether it was moved there together with its index."""
        named = recipe_folder(path.parent, archive) / archive
        found = named if named.exists() else path.parent / named.name
        return found, found != named

    for archive, pointers in groupby(_pointers(path), lambda pointer: pointer.archive):
        ark, was_moved = find(archive)
        with reading(ark), ark.open("rb") as file:
            size = ark.stat().st_size
            for pointer in pointers:
                offset = min(pointer.offset, size)
                if was_moved and not _is_named(file, offset, pointer.name):
                    raise InputError(
                        f"{path}, line {pointer.line}: {archive[:200]} is gone, and {ark} has no "
                        f"{pointer.name[:60]} there. Correct the path."
                    )
                vector, _ = _parse_vector(_entry_at(file, offset), 0, ark, pointer.name)
                yield pointer.name, vector


def read_scp(path: Path) -> Iterator[Block]:
    """Yield the vectors that an index points to, in the order of its lines."""
    return in_blocks(path, _scp_entries(path))
