"""Packs: groups that hold many matrices of one width (frames, vectors or models), each under a key."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bbfdask.keys import digest
from bbfdask.matrices import Matrices, offsets_of, ranges, stretches
from bbfdask.store.arrays import CHUNK_BYTES
from bbfdask.store.groups import intact_groups, read_array, read_attributes, write_group
from bbfdask.store.memory import remembered

_BATCH_BYTES = 16 * CHUNK_BYTES


def pack_path(folder: Path, keys: Sequence[str], n_rows: int | None = None) -> Path:
    """Return the path of the pack of `keys`, which is known before it is written.

    A model that grows is stored again and again, so its packs are told apart by `n_rows`.
    """
    name = digest(list(keys))
    return folder / (f"{name}.zarr" if n_rows is None else f"{name}-{n_rows}.zarr")


def write_pack(
    path: Path,
    keys: Sequence[str],
    matrices: Matrices,
    dims: Sequence[str],
    seconds: float = 0,
    step: float | None = None,
) -> None:
    """Commit `matrices` under their `keys`. `dims` name the two axes, and `seconds` is how long they took to make.

    `step` is as `write_array` takes it.
    """
    attributes = {
        "keys": list(keys),
        "offsets": matrices.offsets.tolist(),
        "row_bytes": matrices.rows.shape[1] * matrices.rows.itemsize,
        "seconds": seconds,
    }
    write_group(path, {"data": matrices.rows}, dims={"data": dims}, attributes=attributes, step=step)


class _Header(NamedTuple):
    offsets: np.ndarray
    row_bytes: int
    seconds: float

    @property
    def nbytes(self) -> int:
        return self.offsets.nbytes + 500


def _read_header(path: Path) -> _Header:
    attributes = read_attributes(path)
    return _Header(np.array(attributes["offsets"], np.int64), attributes["row_bytes"], attributes["seconds"])


class RowSpans(NamedTuple):
    """For each of some matrices: its first row in its pack, its rows, and the seconds that they took to make."""

    start: np.ndarray
    n_rows: np.ndarray
    seconds: np.ndarray
    row_bytes: int


@dataclass(frozen=True)
class Places:
    """Where some matrices lie, or will lie once their packs are written.

    Matrix i is number ``position[i]`` in ``packs[pack[i]]``. With `most_rows`, only the start of each is meant.
    """

    packs: Sequence[Path]
    pack: np.ndarray
    position: np.ndarray
    most_rows: int | None = None

    def __len__(self) -> int:
        return len(self.pack)

    def part(self, chosen: np.ndarray | slice) -> "Places":
        """Return the `chosen` places, with only the packs that they lie in."""
        used, pack = np.unique(self.pack[chosen], return_inverse=True)
        packs = [self.packs[number] for number in used.tolist()]
        return replace(self, packs=packs, pack=pack.astype(np.int32), position=self.position[chosen])

    def disk_order(self) -> np.ndarray:
        """Return the order in which the matrices are quickest to read."""
        return np.lexsort((self.position, self.pack))

    def key_of(self, number: int) -> str:
        return read_attributes(self.packs[self.pack[number]])["keys"][self.position[number]]

    @cached_property
    def spans(self) -> RowSpans:
        """Read from the packs, which must exist by now."""
        headers = [remembered(path, "header", partial(_read_header, path)) for path in self.packs]
        if not headers:
            return RowSpans(np.empty(0, int), np.empty(0, int), np.empty(0), 0)
        offsets = np.concatenate([header.offsets for header in headers])
        at = offsets_of([len(header.offsets) for header in headers])[self.pack] + self.position
        whole = offsets[at + 1] - offsets[at]
        n_rows = whole if self.most_rows is None else np.minimum(whole, self.most_rows)
        seconds = np.array([header.seconds / (len(header.offsets) - 1) for header in headers])[self.pack]
        return RowSpans(offsets[at], n_rows, seconds * n_rows / np.maximum(whole, 1), headers[0].row_bytes)

    def _neighbours(self, chosen: slice) -> list[np.ndarray]:
        """Group the `chosen` matrices, by their numbers, into those that lie close enough to be read together."""
        start, n_rows, _, row_bytes = self.spans
        order = chosen.start + np.lexsort((self.position[chosen], self.pack[chosen]))
        gap_bytes = (start[order][1:] - (start[order] + n_rows[order])[:-1]) * row_bytes
        is_apart = (np.diff(self.pack[order]) != 0) | (gap_bytes > CHUNK_BYTES)
        return np.split(order, np.flatnonzero(is_apart) + 1)

    def _read(self, chosen: slice, keep: bool) -> Matrices:
        start, n_rows = self.spans.start, self.spans.n_rows
        offsets, rows = offsets_of(n_rows[chosen]), None
        for group in self._neighbours(chosen):
            path = self.packs[self.pack[group[0]]]
            first, stop = int(start[group[0]]), int(start[group[-1]] + n_rows[group[-1]])
            read = partial(read_array, path, "data", slice(first, stop))
            data = remembered(path, (first, stop), read) if keep else read()
            is_all = len(group) == len(offsets) - 1 and len(data) == offsets[-1]
            if is_all and np.array_equal(start[chosen] - first, offsets[:-1]):  # and in the order that was asked for
                return Matrices(data, offsets)
            if rows is None:
                rows = np.empty((offsets[-1], data.shape[1]), data.dtype)
            sizes = n_rows[group]
            rows[ranges(offsets[group - chosen.start], sizes)] = data[ranges(start[group] - first, sizes)]
        assert rows is not None
        return Matrices(rows, offsets)

    def read(self, *, keep: bool = False) -> Matrices:
        """Read all the matrices. With `keep`, the process remembers them for later tasks."""
        return self._read(slice(0, len(self)), keep) if len(self) else Matrices.of([])

    def batches(self, *, keep: bool = False) -> Iterator[Matrices]:
        """Read the matrices in their order, some megabytes at a time."""
        sizes = self.spans.n_rows * self.spans.row_bytes
        return (self._read(chosen, keep) for chosen in stretches(sizes, _BATCH_BYTES))

    def __iter__(self) -> Iterator[np.ndarray]:
        return (matrix for batch in self.batches() for matrix in batch)


class PackIndex:
    """The keys in a folder of packs, and in any packs that are planned for it.

    With `only`, it has just the packs that hold that key, which is much quicker in a large folder.
    """

    def __init__(self, folder: Path, only: str | None = None) -> None:
        self.folder, self._packs, self._pack_rows = folder, list[Path](), list[int]()
        self._places: dict[str, int] = {}  # the pack's number in the high half, and the position in the low one
        of_its_own = list(intact_groups(folder, f"{digest([only])}*")) if only else []  # found by their names
        for path, attributes in of_its_own or intact_groups(folder, mentioning=only or ""):
            self.add(path, attributes["keys"], attributes["offsets"][-1])

    def add(self, path: Path, keys: Sequence[str], n_rows: int = 0) -> None:
        """Take in a pack of `n_rows` in all. Of two packs that hold the same single key, the longer one counts."""
        if len(keys) == 1 and keys[0] in self and self.rows_with(keys[0]) >= n_rows:
            return
        first = len(self._packs) << 32
        self._places.update(zip(keys, range(first, first + len(keys)), strict=True))
        self._packs.append(path)
        self._pack_rows.append(n_rows)

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def rows_with(self, key: str) -> int:
        """Return the rows of the pack that holds `key`, or 0 if none does."""
        return self._pack_rows[self._places[key] >> 32] if key in self else 0

    def lacking(self, keys: Iterable[str], least_rows: int = 0) -> list[int]:
        """Return the positions of the `keys` that are not here, each key once.

        `least_rows` is for models that grow, each of which has a pack to itself: a shorter one counts as lacking.
        """
        first: dict[str, int] = {}
        for position, key in enumerate(keys):
            if key not in self._places or (least_rows and self.rows_with(key) < least_rows):
                first.setdefault(key, position)
        return list(first.values())

    def places(self, keys: Iterable[str], most_rows: int | None = None) -> Places:
        pack, position = np.divmod(np.fromiter(map(self._places.__getitem__, keys), np.int64), 1 << 32)
        return Places(self._packs, pack, position.astype(np.int32), most_rows).part(slice(None))
