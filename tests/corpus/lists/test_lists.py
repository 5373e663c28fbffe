"""Manifests, trial lists and score files as people and other tools save them."""

import gzip
import os
import threading
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bbfdask.corpus import tables
from bbfdask.corpus.formats.parts.manifest import read_manifest
from bbfdask.corpus.ids import locate
from bbfdask.corpus.lists import trial_files
from bbfdask.corpus.lists.id_lists import read_background, read_enrolment
from bbfdask.corpus.lists.trial_files import read_trials
from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.lists.writing import write_enrolment, write_scores, write_trials
from bbfdask.errors import InputError

MANIFEST = [
    ["path", "speaker", "sex", "start"],
    ["a b/1.wav", "007", "M", "0.5"],
    ["é.wav", "NA", "female", ""],
    ["c.wav", "1e5", "", "2"],
]
TRIALS = [["model", "test", "label"], ["007", "1e5", "target"], ["NA", "é", "nontarget"], ["007", "null", "nontarget"]]
SCORES = [["model", "test", "score"], ["007", "1e5", "0.25"], ["NA", "é", "-1.5e-3"], ["007", "null", "3"]]


def joined(rows, delimiter=","):
    return "".join(delimiter.join(row) + "\n" for row in rows)


SAVINGS = {
    "bom and crlf": lambda rows: "\ufeff" + joined(rows).replace("\n", "\r\n"),
    "cr": lambda rows: joined(rows).replace("\n", "\r"),
    "tabs": lambda rows: joined(rows, "\t"),
    "semicolons and decimal commas": lambda rows: joined(rows, ";").replace("0.", "0,").replace("1.5", "1,5"),
    "header case": lambda rows: joined([[name.title() for name in rows[0]], *rows[1:]]),
    "spaces": lambda rows: joined(rows, " , ").replace("\n", "  \n"),
    "blank rows": lambda rows: "\n" + joined(rows).replace("\n", "\n,,\n\n"),
    "title": lambda rows: 'Export of the model test list, "May"\n\n' + joined(rows),
    "quotes": lambda rows: joined([[f'"{field}"' for field in row] for row in rows]),
    "spare columns": lambda rows: joined(rows).replace("\n", ",,\n"),
    "backslashes": lambda rows: joined(rows).replace("/", "\\"),
    "quotes and tabs": lambda rows: joined([[f'"{field}"' for field in row] for row in rows], "\t"),
    "gzip": lambda rows: gzip.compress(joined(rows).encode()),
    "no last newline": lambda rows: joined(rows).rstrip("\n"),
    "two files joined": lambda rows: joined([*rows[:2], rows[0], *rows[2:]]),
}


@pytest.fixture
def file(tmp_path):
    def write(text, name="list.txt"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


def rows_of(trials):
    extra = [column.tolist() for column in (trials.label, trials.score) if column is not None]
    return list(zip(trials.model, trials.test, *extra, strict=True))


@pytest.mark.parametrize("save", SAVINGS.values(), ids=SAVINGS)
def test_however_it_is_saved(file, tmp_path, save):
    rows = read_manifest(file(save(MANIFEST))).utterances
    assert rows[["speaker", "sex"]].to_numpy().tolist() == [["007", "m"], ["NA", "f"], ["1e5", ""]]
    assert rows["path"].tolist() == [str(tmp_path / row[0]) for row in MANIFEST[1:]]
    np.testing.assert_array_equal(rows["start"], [0.5, np.nan, 2])
    assert rows_of(read_trials(file(save(TRIALS)))) == [
        ("007", "1e5", True),
        ("NA", "é", False),
        ("007", "null", False),
    ]
    assert rows_of(read_trials(file(save(SCORES)), scores=True)) == [
        ("007", "1e5", 0.25),
        ("NA", "é", -0.0015),
        ("007", "null", 3),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a x target\nb\tx  nontarget\n", [("a", "x", True), ("b", "x", False)]),
        ("a x\nb y\n", [("a", "x"), ("b", "y")]),
        ("1 a/1.wav b/2.wav\n0 a/1.wav c/3.wav\n", [("a/1.wav", "b/2.wav", True), ("a/1.wav", "c/3.wav", False)]),
        ("1 5 target\n0 6 nontarget\n", [("1", "5", True), ("0", "6", False)]),
        ("a x 1\nb x 0\nb y TARGET\n", [("a", "x", True), ("b", "x", False), ("b", "y", True)]),
        ("m1 f tel/abc.sph:A\nm2 m tel/abd.sph:B\n", [("m1", "tel/abc.sph:A"), ("m2", "tel/abd.sph:B")]),
        ("m1,abc,a,target,Y,N,N,N,N,Y,N,N,N,N\nm1,abd,B,nontarget,N,N,N,N,N,Y,N,N,N,N\n", [("m1", "abc:a", True)]),
        ("modelid\tsegmentid\tside\ttargettype\nm1\tabc\ta\tnontarget\n", [("m1", "abc:a", False)]),
        ("# made by hand\nJo Ann\tx 1\ttarget\n", [("Jo Ann", "x 1", True)]),
    ],
)
def test_trial_forms(file, text, expected):
    assert rows_of(read_trials(file(text))) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1089 007 0.5\n1188 008 2\n", [("1089", "007", 0.5), ("1188", "008", 2)]),
        ("0.5 1089 007\n2 1188 008\n", [("1089", "007", 0.5), ("1188", "008", 2)]),
        ("a x 0,5\nb x -2,25\n", [("a", "x", 0.5), ("b", "x", -2.25)]),
        ("-1 0.5\n1 inf\n", [("", "", False, 0.5), ("", "", True, np.inf)]),
        ("a x 0.5 target\n", [("a", "x", True, 0.5)]),
        ("core core f m1 abc b t 1.5\n", [("m1", "abc:b", 1.5)]),
    ],
)
def test_score_forms(file, text, expected):
    assert rows_of(read_trials(file(text), scores=True)) == expected


@pytest.mark.parametrize("names", [("ID/row_ids", "ID/column_ids"), ("modelset", "segset")])
def test_hdf5(tmp_path, names):
    with h5py.File(tmp_path / "key", "w") as stored:
        stored[names[0]], stored[names[1]] = np.array([b"007", b"b"]), np.array([b"x", "é".encode()])
        stored["trial_mask"] = np.array([[1, 0], [-1, 1]], np.int8)
    assert rows_of(read_trials(tmp_path / "key")) == [("007", "x", True), ("b", "x", False), ("b", "é", True)]
    with pytest.raises(InputError, match="lacks score_mask"):
        read_trials(tmp_path / "key", scores=True)


def test_real_lists(shared, file):
    key = read_trials(shared / "formats/lists/core-core_det5_key.h5")
    assert (len(key), len(key.model.categories), len(key.test.categories), key.label.sum()) == (30373, 580, 712, 708)
    for form in ("32708 f data/phonecall/tel/tbfaa.sph:A", "32708,tbfaa,A,nontarget"):
        assert read_trials(file(form)).find(key).tolist() == [0]
    assert read_trials(shared / "formats/lists/voxceleb1-o-head.txt").label.sum() == 200


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a x target\n\nb x taget\nc x target\nd x target\n", "line 3: the label 'taget'"),
        ("a x target\nb x\nc x target\n", "line 2: the label is missing"),
        ("a x target\nb x y target\nc x target\n", "line 2: it has more than 3"),
        ("Trials\na x target\nb x nontarget\n", "line 1.*title"),
        ("a x target\nb x target\na x nontarget\n", "different labels(.|\n)*line 1: a x\n  line 3: a x"),
        ("1 x 0\n0 y 1\n", "could be 'model test label' or 'label model test'"),
        ('a x target\nb "x target\nc x target\nd x target\n', "line 2: a quote"),
        ("é x target\n".encode("latin-1"), "UTF-8"),
        ("a x target\n".encode("utf-16"), "UTF-8"),
        ("\n\n", "is empty"),
    ],
)
def test_bad_trials_are_named(file, text, message):
    with pytest.raises(InputError, match=message):
        read_trials(file(text))


def test_line_numbers_hold_across_chunks(file, monkeypatch):
    monkeypatch.setattr(tables, "_CHUNK_CHARACTERS", 50)
    text = "".join(f"m{i} t{i % 7} {i}.5\n\n" for i in range(300))
    assert rows_of(read_trials(file(text), scores=True)) == [(f"m{i}", f"t{i % 7}", i + 0.5) for i in range(300)]
    with pytest.raises(InputError, match="line 601: the score 'oops'"):
        read_trials(file(text + "m t oops\n"), scores=True)


def test_a_list_past_the_limit(file, monkeypatch):
    monkeypatch.setattr(trial_files, "MAX_TRIALS", 100)
    with pytest.raises(InputError, match="limit of 100 trials"):
        read_trials(file("a x target\n" * 200))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,who\na.wav,x\n", "needs a header with columns path and speaker"),
        ("path,speaker\na.wav,\n", "line 2: the speaker is missing"),
        ("path,speaker\na.wav,x\na.wav,y\n", "line 2: a\n  line 3: a"),
        ("path,speaker,start,end\na.wav,x,3,2\n", "line 2: start and end"),
        ("path,speaker,start\na.wav,x,0:90\n", "line 2: the start '0:90'"),
        ("path,speaker,channel\na.wav,x,1\n", "first or the second"),
        ("path,speaker,channel\na.wav,x,phone\n", "Rename the column"),
    ],
)
def test_bad_manifests_are_named(file, text, message):
    with pytest.raises(InputError, match=message):
        read_manifest(file(text))


@pytest.mark.parametrize("pair", [("0", "1"), ("1", "2"), ("a", "B"), ("left", "right")])
def test_channels(file, pair):
    rows = read_manifest(file("path,speaker,channel\nc.sph,x,{}\nc.sph,y,{}\n".format(*pair))).utterances
    assert rows["channel"].to_dict() == {"c-a": "A", "c-b": "B"}


def test_loose_spellings_join_only_when_they_are_unambiguous():
    known = pd.Index(["s/v/1", "é", "x.wav", "x.flac", "p/u_a", "q/u_a"])
    assert locate(pd.Index(["s\\v\\1.wav", "e\u0301", "x", "x.flac", "u_a", "q/u_a.wav"]), known).tolist() == [
        0,
        1,
        -1,
        3,
        -1,
        5,
    ]


def test_a_loose_spelling_never_moves_to_another_folder():
    assert locate(pd.Index(["bob/take_a"]), pd.Index(["ann/take_a", "ann/take_b"])).tolist() == [-1]


def test_enrolment_and_background_lists(file):
    known = pd.Index(["007", "a b", "NA", "c-a"])
    rows = read_enrolment(file('\ufeffm 007 "a b"\r\n\r\nn NA\r\nm 007\r\nk f tel/c.sph:A\r\n'), known)
    assert rows.to_numpy().tolist() == [["m", "007"], ["m", "a b"], ["n", "NA"], ["k", "c-a"]]
    assert read_background(file("utterance\n007\n a b \n007\n"), known).tolist() == ["007", "a b"]
    with pytest.raises(InputError, match="line 2: 7\n  line 3: b"):
        read_enrolment(file("m 007\nn 7\no b NA\n"), known)


names = st.text("ab01 ,;|\"'#é=.", min_size=1, max_size=5).filter(lambda text: text == text.strip())


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.dictionaries(st.tuples(names, names), st.floats(allow_nan=False), min_size=1, max_size=4))
def test_what_is_written_reads_back(tmp_path_factory, rows):
    path, (models, tests) = tmp_path_factory.getbasetemp() / "written", map(list, zip(*rows, strict=True))
    models = [f"m{model}" for model in models]
    trials = Trials.of(path, models, tests, np.arange(len(rows)) % 2 == 0)
    write_trials(path, trials)
    assert rows_of(read_trials(path)) == rows_of(trials)
    write_scores(path, trials, np.array(list(rows.values())))
    assert rows_of(read_trials(path, scores=True)) == list(zip(models, tests, rows.values(), strict=True))
    write_enrolment(path, pd.DataFrame({"model": models, "utterance": tests}))
    assert set(read_enrolment(path, pd.Index(tests).unique()).itertuples(index=False)) == set(
        zip(models, tests, strict=True)
    )


def test_one_bad_value_does_not_change_how_a_file_is_read(file):
    with pytest.raises(InputError, match="line 2: the score 'NA'"):
        read_trials(file("1001 a 0.5\n1002 a NA\n1003 a 0.25\n"), scores=True)
    with pytest.raises(InputError, match="line 1: the label 'tagret'"):
        read_trials(file("m,x,a,tagret,Y,N\nm,y,a,target,Y,N\nm,z,a,target,Y,N\n"))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_pipe_can_be_read_twice(pack):
    end, start = os.pipe()
    os.write(start, pack(b"a x target\nb x nontarget\n"))
    os.close(start)
    for _ in range(2):
        assert rows_of(read_trials(Path(f"/dev/fd/{end}"))) == [("a", "x", True), ("b", "x", False)]
    os.close(end)


def test_a_named_pipe_gives_what_was_last_put_in(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for model in "ab":
        threading.Thread(target=(tmp_path / "pipe").write_text, args=[f"{model} x\n"], daemon=True).start()
        assert rows_of(read_trials(tmp_path / "pipe")) == [(model, "x")]


def test_half_a_gzip_file_is_named(file):
    packed = gzip.compress("".join(f"m{i} x target\n" for i in range(9000)).encode())
    with pytest.raises(InputError, match="truncated gzip"):
        read_trials(file(packed[: len(packed) // 2]))


def test_stray_quotes_between_tabs_are_text(file):
    def read(*rows):
        table = tables.Table.open(file(joined([["a", "b", "c"], *rows], "\t")), {"a": "a", "b": "b"})
        return pd.concat(table.chunks(text=range(3))).to_numpy().tolist()

    plain = [["1", '"Wait, she said.', "x"], ["2", '"Go," he said, "now"', ""], ["3", '"Five feet', 'six"']]
    assert read(*plain) == plain
    assert read(["1", '"a\tb"', '"say ""no"""']) == [["1", "a\tb", 'say "no"']]
    with pytest.raises(InputError, match="line 2: a quote is not closed"):
        read(["1", '"two\nlines"', "x"])
