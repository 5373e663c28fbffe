"""Arrays in zarr's format 3, in the one layout that workspaces use: chunks of whole rows, each with a CRC-32C.

Any zarr library reads them. Going through one takes longer to import than an answer takes, and copies all data twice.
"""

import json
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from bbfdask.files import sure_to_exist

CHUNK_BYTES = 2**20
_BYTES, _CRC = {"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}
_ZSTD = {"name": "zstd", "configuration": {"level": 1, "checksum": False}}


def _zstd() -> Any:
    from numcodecs import Zstd  # which a single answer has no need to import

    return Zstd(level=1)


def _chunk_path(folder: Path, number: int, n_axes: int) -> Path:
    return folder / ".".join(["c", str(number), *"0" * (n_axes - 1)])


def _checksum(data: bytes) -> bytes:
    return google_crc32c.value(data).to_bytes(4, "little")


def write_array(folder: Path, array: np.ndarray, dims: Sequence[str], step: float | None = None) -> None:
    """Make `folder`, and write in it `array`, whose axes are called `dims`.

    If all its values are from -127 to 127 times a `step`, it is stored as those numbers, compressed.
    """
    n_chunks = max(math.ceil(array.nbytes / CHUNK_BYTES), 1)
    n_rows = max(math.ceil(len(array) / n_chunks), 1)  # evenly, since the last chunk is stored at full size
    if step:
        array = np.divide(array, step, out=np.empty(array.shape, np.int8), casting="unsafe")
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": array.shape,
        "data_type": array.dtype.name,
        "fill_value": array.dtype.type(0).item(),
        "chunk_grid": {
            "name": "regular",
            "configuration": {"chunk_shape": [n_rows, *(n or 1 for n in array.shape[1:])]},
        },
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "codecs": [_BYTES, _ZSTD, _CRC] if step else [_BYTES, _CRC],
        "attributes": {"scale_factor": step} if step else {},
        "dimension_names": list(dims),
    }
    folder.mkdir()
    (folder / "zarr.json").write_text(json.dumps(metadata))
    stored = array.astype(array.dtype.newbyteorder("<"), copy=False)
    for number, start in enumerate(range(0, len(array) if array.size else 0, n_rows)):
        data = stored[start : start + n_rows].tobytes().ljust(n_rows * stored[0].nbytes, b"\0")
        data = _zstd().encode(data) if step else data
        with _chunk_path(folder, number, array.ndim).open("wb") as file:
            file.writelines([data, _checksum(data)])


def read_rows(folder: Path, rows: slice) -> np.ndarray:
    """Return consecutive `rows` of the array in `folder`. Damage raises `FileNotFoundError` or `ValueError`."""
    metadata = json.loads(sure_to_exist(folder / "zarr.json").read_bytes())
    (n_all, *row_shape), n_rows = metadata["shape"], metadata["chunk_grid"]["configuration"]["chunk_shape"][0]
    (start, stop, _), dtype = rows.indices(n_all), np.dtype(metadata["data_type"])
    if dtype.kind not in "biuf":
        raise ValueError("only numbers are stored")
    step = metadata.get("attributes", {}).get("scale_factor")
    found = np.empty((max(stop - start, 0), *row_shape), np.float32 if step else dtype)
    if not found.size:
        return found
    for first in range(start - start % n_rows, stop, n_rows):
        with sure_to_exist(_chunk_path(folder, first // n_rows, found.ndim)).open("rb") as file:
            data, checksum = file.read(max(os.fstat(file.fileno()).st_size - 4, 0)), file.read()
        if checksum != _checksum(data):
            raise ValueError("the checksum does not match")
        chunk = np.frombuffer(_zstd().decode(data) if step else data, dtype.newbyteorder("<")).reshape(
            n_rows, *row_shape
        )
        wanted = chunk[max(start - first, 0) : stop - first]
        found[max(first - start, 0) :][: len(wanted)] = wanted
    return np.multiply(found, step, out=found) if step else found
