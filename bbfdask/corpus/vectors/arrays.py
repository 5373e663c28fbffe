"""Vectors in npz and HDF5 files, which hold either an array for each id, or an array of ids and a matrix."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import h5py

from bbfdask.corpus.streams import open_bytes
from bbfdask.corpus.vectors.blocks import Block, as_float32, in_blocks, rows_per_block, vector_length
from bbfdask.corpus.vectors.containers import Container, Hdf5, Header, Npz
from bbfdask.errors import InputError

ID_NAME = re.compile(r"(?i)(?:utt|utterance|seg|segment|file)?_?(?:s|ids?|keys?|names?|set)?")
_SPEAKER_NAME = re.compile(r"(?i)(?:spk|speaker|model|label|class|y)_?(?:s|ids?|names?|set)?")


def _first_few(names: list[str]) -> str:
    return ", ".join(repr(name[:30]) for name in names[:6])


def _id_array(path: Path, container: Container) -> str | None:
    """Return the name of the array of utterance ids, as opposed to one of speakers, or None if there is none."""
    headers = container.headers
    texts = [name for name, header in headers.items() if header.ndim == 1 and header.dtype.kind in "US"]
    if not texts:
        numbered = (name for name, header in headers.items() if header.ndim == 1 and header.dtype.kind in "iu")
        has_matrix = any(header.ndim == 2 and header.shape[0] > 1 for header in headers.values())
        return next(filter(ID_NAME.fullmatch, numbered), None) if has_matrix else None
    if len(texts) == 1:
        return texts[0]
    named_as_ids = [name for name in texts if ID_NAME.fullmatch(name)]
    if len(named_as_ids) == 1:
        return named_as_ids[0]
    without_repeats = [
        name
        for name in texts
        if not _SPEAKER_NAME.fullmatch(name) and len(set(container.read(name).tolist())) == headers[name].shape[0]
    ]
    if len(without_repeats) == 1:
        return without_repeats[0]
    raise InputError(f"{path}: cannot tell which of {_first_few(texts)} holds the utterances' ids. Name that one ids.")


def _matrix_array(path: Path, headers: dict[str, Header], n_ids: int) -> str:
    """Return the name of the one matrix that has a row for each id."""
    if {"stat0", "stat1"} <= headers.keys() and headers["stat0"].shape[1:] > (1,):
        raise InputError(f"{path} holds SIDEKIT's Baum-Welch statistics. Give its i-vectors or x-vectors.")
    matrices = {name: header for name, header in headers.items() if header.dtype.kind in "fiu" and header.ndim > 1}
    fitting = [name for name, header in matrices.items() if header.shape[0] == n_ids > 0 and header.row_size > 1]
    if len(fitting) > 1:
        raise InputError(f"{path} has several matrices with a row for each id: {_first_few(fitting)}. Keep one.")
    if not fitting:
        shapes = ", ".join(str(header.shape) for header in list(matrices.values())[:6]) or "none"
        raise InputError(f"{path} has {n_ids:,} ids but no matrix with a row for each; its matrices are: {shapes}.")
    return fitting[0]


def _blocks(path: Path, container: Container) -> Iterator[Block]:
    """Yield the vectors of a container. Beside ids and a matrix, any other arrays are passed over."""
    if (id_array := _id_array(path, container)) is None:
        yield from in_blocks(path, ((name, container.read(name)) for name in container.headers))
        return
    matrix_array = _matrix_array(path, container.headers, n_ids=container.headers[id_array].shape[0])
    header = container.headers[matrix_array]
    n_rows = rows_per_block(header.row_size)
    pieces = zip(container.read_rows(id_array, n_rows), container.read_rows(matrix_array, n_rows), strict=True)
    for stored_ids, rows in pieces:
        ids = [name.decode(errors="replace") if isinstance(name, bytes) else str(name) for name in stored_ids.tolist()]
        n_dims = vector_length(path, ids[0], header.shape[1:], header.dtype)
        yield ids, as_float32(rows.reshape(len(ids), n_dims))


def read_npz(path: Path) -> Iterator[Block]:
    """Yield the vectors of an npz file."""
    try:
        with open_bytes(path) as file, zipfile.ZipFile(file) as archive:
            yield from _blocks(path, Npz(archive))
    except (ValueError, TypeError, EOFError, OverflowError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{path} is not an npz of plain arrays. Write it with numpy.savez, ids as dtype str."
        ) from None


def read_hdf5(path: Path) -> Iterator[Block]:
    """Yield the vectors of an HDF5 file, such as a StatServer of SIDEKIT."""
    with open_bytes(path) as file:
        try:
            with h5py.File(file) as stored:
                yield from _blocks(path, Hdf5(stored))
        except (OSError, RuntimeError, KeyError, ValueError):
            raise InputError(f"{path} is a damaged or truncated HDF5 file. Copy it again.") from None
