import gzip
import tracemalloc

import h5py
import kaldiio
import numpy as np
import pandas as pd
import pytest
from support import read_vectors

from bbfdask.corpus import tables
from bbfdask.corpus.vectors import blocks, kaldi, read_vector_blocks
from bbfdask.errors import InputError
from bbfdask.experiment.supplied import SuppliedVectors

MATRIX_FORMS = ["npz", "compressed", "columns", "hdf5", "ark", "scp"]
OTHER_FORMS = ["double", "padded", "npz by id", "hdf5 by id", "text ark", "text scp", "gzipped ark", "two arks", "csv"]


def save(folder, form, ids, matrix):
    path, by_id = folder / "vectors", dict(zip(ids, matrix, strict=True))
    stored = {"columns": np.asfortranarray(matrix), "double": matrix.astype(">f8"), "padded": matrix[:, None]}
    with path.open("w+b") as file:
        if form in ("npz", *stored):
            np.savez(file, ids=ids, vectors=stored.get(form, matrix))
        elif form == "compressed":
            np.savez_compressed(file, ids=ids, vectors=matrix)
        elif form == "npz by id":
            np.savez(file, **by_id)
        elif form.startswith("hdf5"):
            with h5py.File(file, "w") as hdf5:
                hdf5.update(by_id if form == "hdf5 by id" else {"ids": ids, "vectors": matrix})
        elif form == "csv":
            rows = [["id", *range(matrix.shape[1])], *([name, *vector] for name, vector in by_id.items())]
            file.write("".join(",".join(map(str, row)) + "\n" for row in rows).encode())
        elif form == "two arks":
            for i in (0, 1):
                part = {name: by_id[name] for name in ids[i::2]}
                kaldiio.save_ark(str(folder / f"{i}.ark"), part, scp=str(folder / f"{i}.scp"))
            index = [line for i in (0, 1) for line in (folder / f"{i}.scp").read_bytes().splitlines(keepends=True)]
            file.writelines(sorted(index))
        else:
            kaldiio.save_ark(str(folder / "v.ark"), by_id, scp=str(folder / "v.scp"), text="text" in form)
            content = (folder / ("v.scp" if "scp" in form else "v.ark")).read_bytes()
            file.write(gzip.compress(content) if "gzipped" in form else content)
    return path


def examples(n_vectors, n_dims):
    ids = [f"utt{i:05}" for i in range(n_vectors)]
    return ids, np.random.default_rng(0).standard_normal((n_vectors, n_dims), np.float32)


@pytest.mark.parametrize("form", MATRIX_FORMS + OTHER_FORMS)
def test_blocks_add_up_to_the_file(tmp_path, monkeypatch, form):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 7 * 6 * 4)
    monkeypatch.setattr(kaldi, "_LONGEST_ENTRY", 200)
    monkeypatch.setattr(tables, "_CHUNK_CHARACTERS", 1000)
    ids, matrix = examples(50, 6)
    found = list(read_vector_blocks(save(tmp_path, form, ids, matrix)))
    assert [name for names, _ in found for name in names] == ids
    np.testing.assert_allclose(np.concatenate([rows for _, rows in found]), matrix, rtol=1e-6)
    for names, rows in found:
        assert 1 <= len(names) == len(rows) <= 7
        assert rows.dtype == np.float32
        assert rows.flags.c_contiguous
        assert rows.flags.writeable


@pytest.mark.parametrize("form", MATRIX_FORMS)
def test_a_file_is_never_held_whole(tmp_path, monkeypatch, form):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2**16)
    monkeypatch.setattr(kaldi, "_LONGEST_ENTRY", 2**16)
    ids, matrix = examples(4000, 256)
    path = save(tmp_path, form, ids, matrix)
    tracemalloc.start()
    try:
        assert sum(len(names) for names, _ in read_vector_blocks(path)) == len(ids)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < matrix.nbytes / 4


@pytest.mark.parametrize("form", MATRIX_FORMS)
def test_a_truncated_file_is_refused(tmp_path, form):
    path = save(tmp_path, form, *examples(50, 6))
    cut = tmp_path / "v.ark" if form == "scp" else path
    cut.write_bytes(cut.read_bytes()[:-10])
    with pytest.raises(InputError, match=r"cut short|truncated|not an npz"):
        list(read_vector_blocks(path))


def test_faults_are_found_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 8)
    monkeypatch.setattr(tables, "_CHUNK_CHARACTERS", 1)
    (path := tmp_path / "v").write_text("a [ 1 2 ]\nb [ 1 2 3 ]\n")
    with pytest.raises(InputError, match="b has 3 numbers, and those before it 2"):
        read_vectors(path)
    path.write_text("a 1 0.5 0.25\nb 2 0.1 0.3\n")
    with pytest.raises(InputError, match="like labels"):
        read_vectors(path)
    path.write_text("a 1 0.5 0.25\nb 2 0.1 0.3\nc 2.5 0.1 0.3\n")
    assert list(read_vectors(path)) == ["a", "b", "c"]


def test_an_id_may_come_twice_only_with_the_same_vector(tmp_path):
    path = save(tmp_path, "npz", ["a", "a"], np.eye(2))
    assert [ids for ids, _ in read_vector_blocks(path)] == [["a", "a"]]
    with pytest.raises(InputError, match="two different vectors for a"):
        SuppliedVectors(path, pd.Index(["a"]))
    assert list(SuppliedVectors(save(tmp_path, "npz", ["a", "a"], np.ones((2, 2))), pd.Index(["a"])).clips) == ["a"]
