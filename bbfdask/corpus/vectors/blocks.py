"""The blocks in which every reader hands over its vectors, so that a large file is never in memory at once."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from bbfdask.errors import InputError

Block = tuple[list[str], np.ndarray]  # ids, and a float32 matrix with a row for each
BLOCK_BYTES = 2**24
REMEDY = "Save the vectors with their ids: numpy.savez(FILE, ids=ids, vectors=matrix)."


def rows_per_block(n_dims: int) -> int:
    """Return how many float32 vectors of this length fill a block."""
    return max(BLOCK_BYTES // (4 * n_dims), 1)


def as_float32(values: np.ndarray) -> np.ndarray:
    """Return `values` as C-contiguous float32. A value that is too large for that type becomes infinite."""
    if values.dtype == np.float32:
        return np.ascontiguousarray(values)
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(values, np.float32)


def vector_length(path: Path, name: str, shape: tuple[int, ...], dtype: np.dtype) -> int:
    """Return the length of the vector `name`, or refuse an array that is none. Axes of length 1 do not count."""
    axes = [length for length in shape if length != 1]
    if dtype.kind not in "fiu" or len(axes) != 1 or not axes[0]:
        raise InputError(
            f"{path}: {name[:60]} is no vector: it has the shape {tuple(axes)} and the type {dtype.name}. {REMEDY}"
        )
    return axes[0]


def in_blocks(path: Path, arrays: Iterable[tuple[str, np.ndarray]]) -> Iterator[Block]:
    """Gather named `arrays` from the file `path` into blocks. They must all be vectors of one length."""
    ids: list[str] = []
    matrix, n_dims = np.empty((0, 0), np.float32), 0
    for name, array in arrays:
        length = vector_length(path, name, array.shape, array.dtype)
        n_dims = n_dims or length
        if length != n_dims:
            raise InputError(
                f"{path}: {name[:60]} has {length} numbers, and those before it {n_dims}. Use one extractor."
            )
        if not ids:
            matrix = np.empty((rows_per_block(n_dims), n_dims), np.float32)
        matrix[len(ids)] = as_float32(array).ravel()
        ids.append(name)
        if len(ids) == len(matrix):
            yield ids, matrix
            ids = []
    if ids:
        yield ids, matrix[: len(ids)]
