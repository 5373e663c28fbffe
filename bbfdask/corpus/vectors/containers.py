"""Files of named arrays, npz and HDF5, behind one interface that reads an array whole or a few rows at a time."""

import io
import math
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from typing import IO, NamedTuple, Protocol

import h5py
import numpy as np
from numpy.lib import format as npy


class Header(NamedTuple):
    """What is known of a stored array without reading it."""

    shape: tuple[int, ...]
    dtype: np.dtype
    is_column_major: bool = False

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def row_size(self) -> int:
        """The number of values in each row."""
        return math.prod(self.shape[1:])


class Container(Protocol):
    """A file of arrays. `headers` describes each of them by its name, in the file's order."""

    headers: dict[str, Header]

    def read(self, name: str) -> np.ndarray:
        """Return a whole array."""

    def read_rows(self, name: str, n_rows: int) -> Iterator[np.ndarray]:
        """Yield an array in pieces of `n_rows` rows. The last may have fewer."""


@lru_cache(maxsize=64)  # a file with an array for each id repeats one header, which is slow to parse
def _parse_header(major_version: int, text: bytes) -> Header:
    parse = npy.read_array_header_1_0 if major_version == 1 else npy.read_array_header_2_0
    shape, is_column_major, dtype = parse(io.BytesIO(text))
    if dtype.hasobject:
        raise ValueError("a pickle")
    return Header(shape, dtype, is_column_major)


def _read_header(member: IO[bytes]) -> Header:
    """Read a member of an npz up to its values. One that is no array counts as a single string."""
    magic = member.read(npy.MAGIC_LEN)
    if not magic.startswith(npy.MAGIC_PREFIX):
        return Header((), np.dtype("S"))
    major_version, _ = npy.read_magic(io.BytesIO(magic))
    length = member.read(2 if major_version == 1 else 4)
    return _parse_header(major_version, length + member.read(int.from_bytes(length, "little")))


def _read_values(file: IO[bytes], dtype: np.dtype, count: int) -> np.ndarray:
    """Read `count` values. Raises `ValueError` if there are fewer."""
    return np.frombuffer(bytearray(file.read(count * dtype.itemsize)), dtype, count)


def _rows_from_columns(member: IO[bytes], header: Header, n_rows: int) -> Iterator[np.ndarray]:
    """Yield the rows of a matrix that is stored column by column, as that of a DataFrame is."""
    n_all = header.shape[0]
    with tempfile.TemporaryFile() as copy:  # a member of a zip file cannot seek quickly
        shutil.copyfileobj(member, copy)
        for start in range(0, n_all, n_rows):
            columns = np.empty((header.row_size, min(n_rows, n_all - start)), header.dtype)
            for number, column in enumerate(columns):
                copy.seek((number * n_all + start) * header.dtype.itemsize)
                column[:] = _read_values(copy, header.dtype, len(column))
            yield columns.T


class Npz:
    """The arrays that `numpy.savez` or `numpy.savez_compressed` wrote. Raises `ValueError` for a pickle."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        self.headers: dict[str, Header] = {}
        for name in self._members:
            with self._open(name) as member:
                self.headers[name] = _read_header(member)

    def _open(self, name: str) -> IO[bytes]:
        return self._archive.open(self._members[name])

    def read(self, name: str) -> np.ndarray:
        with self._open(name) as member:
            header = _read_header(member)
            if not header.dtype.itemsize:
                return np.zeros(header.shape, header.dtype)
            values = _read_values(member, header.dtype, math.prod(header.shape))
        return values.reshape(header.shape, order="F" if header.is_column_major else "C")

    def read_rows(self, name: str, n_rows: int) -> Iterator[np.ndarray]:
        with self._open(name) as member:
            header = _read_header(member)
            if header.is_column_major:
                yield from _rows_from_columns(member, header, n_rows)
                return
            for start in range(0, header.shape[0], n_rows):
                count = min(n_rows, header.shape[0] - start) * header.row_size
                yield _read_values(member, header.dtype, count).reshape(-1, *header.shape[1:])


class Hdf5:
    """The datasets of an HDF5 file, named by their paths. Text is read as bytes."""

    def __init__(self, file: h5py.File) -> None:
        self._file = file
        found: dict[str, Header] = {}

        def describe(name: str, item: h5py.HLObject) -> None:
            if isinstance(item, h5py.Dataset):
                dtype = np.dtype("S") if h5py.check_string_dtype(item.dtype) else item.dtype
                found[name] = Header(item.shape or (), dtype)

        file.visititems(describe)
        # SIDEKIT may put one prefix before all its names.
        id_arrays = [name for name in found if name.endswith("segset")]
        prefix = id_arrays[0].removesuffix("segset") if len(id_arrays) == 1 else ""
        self._paths = {name.removeprefix(prefix): name for name in found}
        self.headers = {name: found[path] for name, path in self._paths.items()}

    def _as_array(self, name: str, values: object) -> np.ndarray:
        return np.asarray(values, "S" if self.headers[name].dtype.kind == "S" else None)

    def read(self, name: str) -> np.ndarray:
        return self._as_array(name, self._file[self._paths[name]][()])

    def read_rows(self, name: str, n_rows: int) -> Iterator[np.ndarray]:
        dataset = self._file[self._paths[name]]
        for start in range(0, len(dataset), n_rows):
            yield self._as_array(name, dataset[start : start + n_rows])
