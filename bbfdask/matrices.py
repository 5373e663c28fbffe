"""Many matrices of one width in a single array, so that code can take them one by one or all at once."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


def offsets_of(sizes: Iterable[int] | np.ndarray) -> np.ndarray:
    """Return where each of some consecutive stretches starts, and where the last one ends.

    >>> offsets_of([2, 0, 3]).tolist()
    [0, 2, 2, 5]
    """
    return np.concatenate([[0], np.cumsum(np.asarray(sizes, np.int64))])


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the ranges of these starts and sizes, one after another.

    >>> ranges(np.array([10, 3]), np.array([2, 3])).tolist()
    [10, 11, 3, 4, 5]
    """
    offsets = offsets_of(sizes)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], sizes)


@dataclass(frozen=True)
class Matrices(Sequence[np.ndarray]):
    """Matrix i is ``rows[offsets[i] : offsets[i + 1]]``.

    >>> [matrix.shape for matrix in Matrices.of([np.ones((2, 4)), np.ones((1, 4))])]
    [(2, 4), (1, 4)]
    """

    rows: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, matrices: Iterable[np.ndarray]) -> "Matrices":
        parts = list(matrices)
        if not parts:
            return cls.of_rows(np.empty((0, 0)))
        return cls(parts[0] if len(parts) == 1 else np.concatenate(parts), offsets_of([len(part) for part in parts]))

    @classmethod
    def of_rows(cls, rows: np.ndarray) -> "Matrices":
        """Return each of `rows` as a matrix of its own."""
        return cls(rows, np.arange(len(rows) + 1))

    @property
    def sizes(self) -> np.ndarray:
        """The number of rows in each matrix."""
        return np.diff(self.offsets)

    def lasting(self) -> "LastingMatrices":
        return LastingMatrices(self.rows, self.offsets)

    def prepared(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return ``make()``, which is some form of these matrices. `LastingMatrices` keep it under `key`."""
        return make()

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, position: int) -> np.ndarray:  # type: ignore[override]
        return self.rows[self.offsets[position] : self.offsets[position + 1]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.rows[start:stop] for start, stop in pairwise(self.offsets.tolist()))


@dataclass(frozen=True)
class LastingMatrices(Matrices):
    """Matrices that serve many calls, as a cohort does. They remember what is `prepared` of them."""

    _prepared: dict[Hashable, Any] = field(default_factory=dict, repr=False, compare=False)

    def prepared(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._prepared:
            self._prepared[key] = make()
        return self._prepared[key]


def stretches(sizes: np.ndarray, most: float) -> list[slice]:
    """Cut a sequence into slices whose `sizes` add up to about `most`. A slice is over by less than its last size.

    >>> [(each.start, each.stop) for each in stretches(np.array([2, 2, 9, 1, 1]), 4)]
    [(0, 2), (2, 3), (3, 5)]
    """
    before = np.cumsum(sizes) - sizes
    edges = np.flatnonzero(np.diff(before // most, prepend=-1)).tolist()
    return [slice(start, stop) for start, stop in pairwise([*edges, len(sizes)])]
