import os
import shutil

import numpy as np
import pytest
import xarray as xr

from bbfdask.errors import WorkspaceError
from bbfdask.matrices import Matrices
from bbfdask.store import packs
from bbfdask.store.groups import DamagedError
from bbfdask.store.journal import Journal
from bbfdask.store.model_names import ModelNames, keep_names
from bbfdask.store.packs import PackIndex, pack_path, write_pack
from bbfdask.store.workspace import Workspace

DIMS = ("frame", "bin")


def matrices():
    rng = np.random.default_rng(0)
    return {
        "a": rng.random((9000, 128), np.float32),
        "empty": np.zeros((0, 128), np.float32),
        "zeros": np.zeros((5000, 128), np.float32),
    }


def stored(folder, by_key):
    write_pack(pack_path(folder, list(by_key)), list(by_key), Matrices.of(by_key.values()), DIMS)
    return PackIndex(folder)


def test_items_come_back_in_any_order(tmp_path):
    keys = ["zeros", "a", "empty", "zeros", "zeros"]
    for key, found in zip(keys, stored(tmp_path, matrices()).places(keys), strict=True):
        np.testing.assert_array_equal(found, matrices()[key])


@pytest.mark.parametrize("seed", range(8))
def test_any_choice_of_matrices_reads_as_it_was_written(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(packs, "CHUNK_BYTES", 40)
    monkeypatch.setattr(packs, "_BATCH_BYTES", 200)
    rng, written = np.random.default_rng(seed), {}
    for pack in range(3):
        written |= (own := {f"{pack}-{i}": rng.random((rng.integers(4), 2)) for i in range(12)})
        index = stored(tmp_path, own)
    keys, most_rows = rng.choice(list(written), 25).tolist(), [None, 2][seed % 2]
    chosen = rng.permutation(25)[:15]
    places, expected = (
        index.places(keys, most_rows).part(chosen),
        [written[keys[i]][:most_rows].tolist() for i in chosen],
    )
    for found in (places, places.read(), places.read(keep=True)):
        assert [matrix.tolist() for matrix in found] == expected


def test_one_of_many_names_is_found_in_one_small_file(tmp_path):
    workspace, keys = Workspace.open(tmp_path, create=True), {f"model {i}": f"key {i}" for i in range(9000)}
    names = ModelNames(workspace, keep_names(workspace, keys))
    assert (names.all(), names.key_of("nobody")) == (keys, None)
    for path in tmp_path.glob("store/names/*/*.json"):
        if '"model 77"' not in path.read_text():
            path.unlink()
    assert names.key_of("model 77") == "key 77"
    with pytest.raises(WorkspaceError, match="Something is missing"):
        names.all()


def test_a_journal_of_mostly_replaced_entries_is_written_anew(tmp_path):
    journal = Journal(path := tmp_path / "facts.jsonl")
    for turn in range(3):
        journal.add({"a": turn})
    assert (journal.read(), path.read_text()) == ({"a": 2}, '{"a": 2}')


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
    places = stored(tmp_path, matrices()).places(matrices())
    damage(places.packs[0] / file)
    with pytest.raises(DamagedError):
        places.read()


def test_a_second_writer_changes_nothing(tmp_path):
    stored(tmp_path, {"a": np.ones((1, 2))})
    assert stored(tmp_path, {"a": np.zeros((1, 2))}).places(["a"]).read().rows.all()
    assert len(list(tmp_path.iterdir())) == 1


def test_someone_elses_results_are_not_overwritten(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(WorkspaceError, match="Choose another"):
        Workspace.open(tmp_path, create=True)


def test_a_pack_that_takes_anothers_path_is_read_anew(tmp_path):
    for value in (1.0, 2.0):
        shutil.rmtree(tmp_path)
        index = stored(tmp_path, {"a": np.full((int(value), 2), value)})
        assert index.places(["a"]).read(keep=True).rows.tolist() == [[value] * 2] * int(value)


def test_a_changed_digit_in_the_attributes_is_damage(tmp_path):
    places = stored(tmp_path, matrices()).places(["a"])
    metadata = places.packs[0] / "zarr.json"
    metadata.write_text(metadata.read_text().replace("[0, 9000", "[0, 9900"))
    with pytest.raises(DamagedError):
        places.read()


def test_one_key_is_found_without_taking_in_the_other_packs(tmp_path):
    for names in (["ann", "bob"], ["cyd", "dee"], ["eve"]):
        stored(tmp_path, {name: np.ones((1, 1)) for name in names})
    for key, neighbours in (("cyd", ["cyd", "dee"]), ("eve", ["eve"]), ("fay", [])):
        assert [name for name in ("ann", "cyd", "dee", "eve") if name in PackIndex(tmp_path, only=key)] == neighbours
