"""Our arrays against zarr's own reader and writer."""

import numpy as np
import pytest
import xarray
import zarr
from zarr.codecs import Crc32cCodec

from bbfdask.files import size_on_disk
from bbfdask.store.arrays import read_rows, write_array
from bbfdask.store.groups import write_group


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int64", "uint8", "bool"])
@pytest.mark.parametrize("shape", [(0,), (5,), (0, 3), (3, 0), (7, 2, 3), (1001, 700)])
def test_each_reads_what_the_other_wrote(shape, dtype, tmp_path):
    array = np.asfortranarray(np.random.default_rng(0).integers(0, 9, shape).astype(dtype))
    write_array(tmp_path / "ours", array, "abc"[: array.ndim])
    assert np.array_equal(zarr.open_array(tmp_path / "ours", mode="r")[:], array)
    zarr.create_array(
        tmp_path / "theirs", shape=shape, dtype=dtype, compressors=Crc32cCodec(),
        chunks=(len(array) // 3 + 1, *(n or 1 for n in shape[1:])),
        chunk_key_encoding={"name": "default", "separator": "."}, config={"write_empty_chunks": True},
    )[:] = array  # fmt: skip
    for rows in (slice(None), slice(1, 2), slice(2, 2), slice(334, 999), slice(3, 5000)):
        for writer in ("ours", "theirs"):
            found = read_rows(tmp_path / writer, rows)
            assert found.dtype == dtype and np.array_equal(found, array[rows])


@pytest.mark.parametrize("shape", [(0, 3), (1001, 700)])
def test_multiples_of_a_step_are_compressed_and_xarray_reads_them_too(shape, tmp_path):
    array = (np.random.default_rng(0).normal(0, 16, shape).round().clip(-127, 127) / 8).astype(np.float32)
    array[:1, :2] = -127 / 8, 127 / 8
    write_group(path := tmp_path / "group.zarr", {"data": array}, step=1 / 8)
    assert size_on_disk(path) < 20_000 + array.nbytes / 5
    assert np.array_equal(xarray.open_zarr(path, consolidated=False)["data"], array)
    found = read_rows(path / "data", slice(334, 999))
    assert found.dtype == np.float32 and np.array_equal(found, array[334:999])
