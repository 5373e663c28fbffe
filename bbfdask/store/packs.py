"""Packs: many items' matrices (frames, vectors, models) concatenated in one group, with offsets."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bbfdask.keys import digest
from bbfdask.store.groups import CHUNK_BYTES, intact_groups, read_array, write_group

_READ_BYTES = 32 * CHUNK_BYTES


class Item(NamedTuple):
    """Where one item's rows lie, and how long they took to make, where that was noted."""

    pack: Path
    start: int
    stop: int
    row_bytes: int
    seconds: float = 0

    @property
    def n_rows(self) -> int:
        return self.stop - self.start

    @property
    def nbytes(self) -> int:
        return self.n_rows * self.row_bytes

    def head(self, n_rows: int) -> "Item":
        n_rows = min(n_rows, self.n_rows)
        return self._replace(stop=self.start + n_rows, seconds=self.seconds * n_rows / self.n_rows)


def _items(path: Path, attributes: Mapping) -> dict[str, Item]:
    spans, seconds = pairwise(attributes["offsets"]), attributes["seconds"] / len(attributes["keys"])
    return {
        key: Item(path, *span, attributes["row_bytes"], seconds)
        for key, span in zip(attributes["keys"], spans, strict=True)
    }


def write_pack(
    folder: Path, matrices: Mapping[str, np.ndarray], dims: Sequence[str], seconds: float = 0
) -> dict[str, Item]:
    """Commit matrices of one width, by key. The pack's name starts with a digest of the keys."""
    parts = list(matrices.values())
    data = parts[0] if len(parts) == 1 else np.concatenate(parts)
    offsets = np.cumsum([0, *map(len, parts)]).tolist()
    attributes = {
        "keys": list(matrices),
        "offsets": offsets,
        "row_bytes": data.shape[1] * data.itemsize,
        "seconds": seconds,
    }
    path = folder / f"{digest(list(matrices))}-{len(data)}.zarr"
    write_group(path, {"data": data}, dims={"data": dims}, attributes=attributes)
    return _items(path, attributes)


def find_items(folder: Path, alone: str | None = None) -> dict[str, Item]:
    """The items in `folder`, or only the key `alone` in packs of its own. Of two with one key, the longer counts."""
    found: dict[str, Item] = {}
    for path, attributes in intact_groups(folder, f"{digest([alone])}-*" if alone else "*"):
        for key, item in _items(path, attributes).items():
            if key not in found or item.n_rows > found[key].n_rows:
                found[key] = item
    return found


def read_items(items: Iterable[Item]) -> Iterator[np.ndarray]:
    """The matrices of `items`, in order. Neighbours in a pack are read together."""
    run: list[Item] = []

    def flush() -> Iterator[np.ndarray]:
        data = read_array(run[0].pack, "data", slice(run[0].start, run[-1].stop))
        return (data[item.start - run[0].start : item.stop - run[0].start] for item in run)

    for item in items:
        if run and not (
            item.pack == run[0].pack
            and 0 <= (item.start - run[-1].stop) * item.row_bytes <= CHUNK_BYTES
            and (item.stop - run[0].start) * item.row_bytes <= _READ_BYTES
        ):
            yield from flush()
            run = []
        run.append(item)
    if run:
        yield from flush()
