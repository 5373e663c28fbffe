import os

import numpy as np
import pytest
import xarray as xr

from bbfdask.errors import WorkspaceError
from bbfdask.store.groups import DamagedError
from bbfdask.store.packs import find_items, read_items, write_pack
from bbfdask.store.workspace import Workspace

DIMS = ("frame", "bin")


def matrices():
    rng = np.random.default_rng(0)
    return {
        "a": rng.random((9000, 128), np.float32),
        "empty": np.zeros((0, 128), np.float32),
        "zeros": np.zeros((5000, 128), np.float32),
    }


def test_items_come_back_in_any_order(tmp_path):
    write_pack(tmp_path, matrices(), DIMS)
    items, keys = find_items(tmp_path), ["zeros", "a", "empty", "zeros", "zeros"]
    for key, found in zip(keys, read_items(items[key] for key in keys), strict=True):
        np.testing.assert_array_equal(found, matrices()[key])


def test_xarray_opens_a_runs_spectrograms(finished):
    pack = xr.open_zarr(next(finished.glob("store/features/spectrogram-*/*.zarr")), consolidated=False)
    assert pack["data"].dims == DIMS
    assert pack.sizes == {"frame": pack.attrs["offsets"][-1], "bin": 128}
    assert float(pack["data"].max()) > 0


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[100] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 100), flip_a_bit])
@pytest.mark.parametrize("file", ["data/c.1.0", "data/c.6.0", "data/zarr.json"])
def test_damage_is_never_read_as_data(tmp_path, damage, file):
    items = write_pack(tmp_path, matrices(), DIMS)
    damage(items["a"].pack / file)
    with pytest.raises(DamagedError):
        list(read_items(items.values()))


def test_a_second_writer_changes_nothing(tmp_path):
    assert write_pack(tmp_path, matrices(), DIMS) == write_pack(tmp_path, matrices(), DIMS)
    assert len(list(tmp_path.iterdir())) == 1


def test_someone_elses_results_are_not_overwritten(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(WorkspaceError, match="Choose another"):
        Workspace.open(tmp_path, create=True)
