"""Vectors from other toolkits. kaldiio writes the Kaldi files."""

import gzip
import io
import pickle

import h5py
import kaldiio
import numpy as np
import pandas as pd
import pytest
from support import cli, read_vectors, scores

import bbfdask
from bbfdask.corpus.vectors import write_vectors
from bbfdask.errors import InputError

PLAIN = {"centre": False, "norm": "none"}


@pytest.fixture(scope="module")
def vectors(voices):
    rng, names = np.random.default_rng(0), pd.read_csv(voices / "manifest.csv")["path"].str.removesuffix(".flac")
    people = rng.normal(1, 1, (16, 24))
    return {name: (people[int(name[5:7])] + rng.normal(0, 0.5, 24)).astype(np.float32) for name in names}


@pytest.fixture
def npz(vectors, tmp_path):
    np.savez(tmp_path / "v.npz", **vectors)
    return tmp_path / "v.npz"


@pytest.mark.parametrize("form", ["binary", "text", "double", "row", "scp", "text-scp", "moved-scp", "matrix", "bytes"])
def test_every_form_gives_the_same_vectors(vectors, tmp_path, form):
    path = ark = tmp_path / "v.ark"
    if form in ("matrix", "bytes"):
        ids = np.array(list(vectors), "S" if form == "bytes" else "U")
        np.savez_compressed(path := tmp_path / "v.npz", data=list(vectors.values()), utt=ids)
    else:
        given = {
            k: v.astype(float) if form == "double" else v[None] if form == "row" else v for k, v in vectors.items()
        }
        kaldiio.save_ark(str(ark), given, scp=str(tmp_path / "v.scp"), text="text" in form)
        path = tmp_path / "v.scp" if "scp" in form else ark
    if form == "moved-scp":
        path.write_text(path.read_text().replace(str(tmp_path), "/nowhere/exp"))
    found = read_vectors(path)
    assert list(found) == list(vectors)
    np.testing.assert_allclose(list(found.values()), list(vectors.values()), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("v.ark", b"a [ 1 2 ]\nb [ 1 2 3 ]\n", "b has 3 numbers"),
        ("v.ark", b"a [\n 1 2\n 3 4 ]\n", "no Kaldi vector"),
        ("v.ark", b"a \0BFV \x04\xff\xff\xff\x7f1234", "cut short"),
        ("v.ark", b"a PKL\x80\x04N.", "no Kaldi vector"),
        ("v.ark", b"\n", "holds no vectors"),
        ("v.scp", b"a touch ran |\n", "line 1.*not run"),
        ("v.npz", b"PK\x03\x04 cut", "not an npz"),
    ],
)
def test_bad_files_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_vectors(tmp_path / name)


def as_text(vectors, delimiter=" ", header=""):
    return header + "".join(delimiter.join([name, *map(str, vector)]) + "\n" for name, vector in vectors.items())


@pytest.mark.parametrize("form", ["npz", "sidekit", "hdf5", "text", "csv", "gzip"])
def test_files_of_other_toolkits_are_known_by_their_content(vectors, tmp_path, form):
    ids, matrix = np.array(list(vectors), "S"), np.array(list(vectors.values()))
    with (path := tmp_path / "vectors").open("w+b") as file:
        if form == "npz":
            np.savez(file, who=ids.astype("S7"), which=ids, emb=matrix, mean=matrix.mean(0), label=np.arange(64) // 4)
        elif form in ("sidekit", "hdf5"):
            table = {"modelset": ids, "segset": ids, "stat0": np.ones((64, 1)), "stat1": matrix, "start": -np.ones(64)}
            with h5py.File(file, "w") as stored:
                stored.update({f"iv/{name}": each for name, each in table.items()} if form == "sidekit" else vectors)
        elif form == "csv":
            file.write(as_text(vectors, ",", "".join(f",{i}" for i in range(24)) + "\n").encode())
        else:
            file.write(gzip.compress(as_text(vectors).encode()) if form == "gzip" else as_text(vectors).encode())
    found = read_vectors(path)
    assert list(found) == list(vectors)
    np.testing.assert_array_equal(list(found.values()), matrix)


def saved(save, *args, **arrays):
    save(buffer := io.BytesIO(), *args, **arrays)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved(np.save, np.eye(3)), "a NumPy .npy file, which holds no utterance ids"),
        (pickle.dumps({"a": [1.0]}), "a Python pickle"),
        (b'{"a": [1, 2]}', "is JSON"),
        (bytes(range(256)), "not UTF-8 text, a Kaldi archive, an npz or HDF5"),
        (b"a \0BFV \x04\x02\0\0\0" + bytes(8) + b"\xff\x01 \x02", "what follows the entry 'a'"),
        (saved(np.savez, ids=["a", "b"], x=np.eye(2), y=np.eye(2)), "several matrices"),
        (saved(np.savez, p=["a", "b"], q=["c", "d"], x=np.eye(2)), "cannot tell which of 'p', 'q'"),
        (saved(np.savez, segset=["a", "b"], stat0=np.eye(2), stat1=np.ones((2, 4))), "Baum-Welch"),
        (b"0.5 0.25 1.5\n0.1 0.2 0.3\n", "without ids"),
        (b"a 1 0.5 0.25\nb 2 0.1 0.3\n", "column 2 has whole numbers, like labels"),
        (b"a 0.5 0.25 0.1\nb 0.5 0.25 0.1\nc 0.1 0.3\nd 0.1 0.3 0.1\n", "line 3: the value in column 4 is missing"),
    ],
    ids=range(11),
)
def test_what_cannot_be_read_is_named_in_plain_text(tmp_path, content, message):
    (tmp_path / "v").write_bytes(content)
    with pytest.raises(InputError, match=message) as caught:
        read_vectors(tmp_path / "v")
    assert str(caught.value).isprintable()
    assert "\\x" not in str(caught.value)


def test_check_takes_a_corpus_without_audio(vectors, npz, tmp_path):
    (path := tmp_path / "m.csv").write_text("utterance,speaker\n" + "".join(f"{n},{n[:7]}\n" for n in vectors))
    found = bbfdask.check(path)
    assert (found["speakers"], found["hours"], len(found["problems"])) == (16, None, 1)
    assert "--set vectors=FILE" in found["problems"][0]
    assert bbfdask.check(path, settings={"vectors": npz})["problems"] == []
    path.write_text(path.read_text() + "more,voice00\n")
    assert bbfdask.check(path, settings={"vectors": npz})["problems"] == [f"{npz} has no vector for more"]


def test_pickles_are_refused_and_any_id_is_written(tmp_path):
    np.savez(tmp_path / "v.npz", a=np.array([{}], object))
    with pytest.raises(InputError, match="plain arrays"):
        read_vectors(tmp_path / "v.npz")
    write_vectors(tmp_path / "v.npz", odd := {"file": np.ones(2), "a b/č": np.zeros(2)})
    assert list(read_vectors(tmp_path / "v.npz")) == list(odd)
    with pytest.raises(InputError, match="cannot hold spaces"):
        write_vectors(tmp_path / "v.ark", odd)


def test_an_index_is_never_taken_for_another(tmp_path):
    (tmp_path / "wav.scp").write_text("a a.wav\n")
    with pytest.raises(InputError, match="lists other files"):
        write_vectors(tmp_path / "wav.ark", {"a": np.ones(2)})
    for _ in range(2):
        write_vectors(tmp_path / "v.ark", {"a": np.ones(2)})
    (tmp_path / "v.scp").write_text("b /nowhere/v.ark:2\n")
    with pytest.raises(InputError, match="has no b there"):
        read_vectors(tmp_path / "v.scp")


@pytest.mark.parametrize("kind", ["manifest", "kaldi"])
def test_plain_cosine_needs_neither_audio_nor_background(vectors, npz, voices, tmp_path, kind):
    (folder := tmp_path / "data").mkdir()
    if kind == "kaldi":
        (folder / "utt2spk").write_text("".join(f"{name} {name[:7]}\n" for name in vectors))
    else:
        (folder / "manifest.csv").write_text("utterance,speaker\n" + "".join(f"{n},{n[:7]}\n" for n in vectors))
    done = cli(
        "run", folder, "--out", tmp_path / "out", "--system=embeddings", f"--set=vectors={npz}", "--set=centre=false",
        "--set=norm=none", "--enroll", voices / "enroll.txt", "--trials", voices / "eval.trials", "--workers=1",
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    unit = {name: vector / np.linalg.norm(vector) for name, vector in vectors.items()}
    for (model, test), score in scores(tmp_path / "out", system="embeddings").items():
        mean = unit[f"{model}/s0/0"] + unit[f"{model}/s0/1"]
        assert score == pytest.approx(mean @ unit[test] / np.linalg.norm(mean), abs=1e-6)


def test_vectors_fuse_with_audio_and_follow_their_file(vectors, npz, voices, run_lists, tmp_path):
    options = {"systems": ["embeddings", "bbf-classic"], "dev_trials": voices / "dev.trials"}
    metrics = run_lists(voices, out := tmp_path / "out", {"vectors": npz, "scoring": "plda"}, **options)
    assert metrics["lists"]["eval"]["systems"]["fusion"]["eer"] < 0.1
    before = scores(out, system="embeddings")
    np.savez(npz, **vectors | {"voice00/s1/0": vectors["voice15/s1/1"]})
    run_lists(voices, out, {"vectors": npz, "scoring": "plda"}, **options)
    changed = {
        test for (model, test), score in scores(out, system="embeddings").items() if score != before[model, test]
    }
    assert changed == {"voice00/s1/0"}
    with pytest.raises(InputError, match="not audio"):
        bbfdask.Speakers(out).verify("voice00", voices / "voice00/s1/0.flac")


def test_missing_vectors_are_named_or_skipped(vectors, npz, voices, run_lists, tmp_path):
    some = {name: v for name, v in vectors.items() if name != "voice00/s1/0"} | {"voice01/s1/0": np.full(24, np.nan)}
    np.savez(npz, **some)
    with pytest.raises(InputError, match=r"(?s)no vector for voice00/s1/0.*voice01/s1/0 is all zero, or not finite"):
        run_lists(voices, tmp_path / "out", {"vectors": npz}, systems=["embeddings"])
    metrics = run_lists(voices, tmp_path / "out", {"vectors": npz}, systems=["embeddings"], skip_bad=True)
    assert metrics["skipped"]["trials"] == 8


def test_lists_are_made_from_vectors_and_copies_are_leaks(vectors, npz, voices, run, run_lists, tmp_path):
    metrics = run(voices, tmp_path / "made", {"vectors": npz}, systems=["embeddings"])
    assert metrics["lists"]["trials"]["systems"]["embeddings"]["eer"] < 0.05
    np.savez(npz, **vectors | {"voice00/s1/0": vectors["voice00/s0/0"]})
    with pytest.raises(InputError, match="its own enrolment"):
        run_lists(voices, tmp_path / "out", {"vectors": npz}, systems=["embeddings"])
