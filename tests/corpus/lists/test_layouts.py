"""Other toolkits' layouts of lists, keys and scores, and --columns for the rest. All scores here are simulated."""

import gzip
import json
import re
import shlex
import subprocess

import h5py
import numpy as np
import pandas as pd
import pytest
from support import COMMAND

import bbfdask
from bbfdask.corpus.lists.columns import BACKGROUND, ENROLMENT, Columns
from bbfdask.corpus.lists.id_lists import read_background, read_enrolment
from bbfdask.corpus.lists.trial_files import read_key, read_trials
from bbfdask.corpus.model import utterance_table
from bbfdask.errors import InputError
from bbfdask.evaluation.metrics import Roc

PAIRS = [(model, speaker, take) for model in range(1, 5) for speaker in range(1, 5) for take in range(2)]
SCORES = np.random.default_rng(0).normal([2.0 * (model == speaker) for model, speaker, _ in PAIRS]).round(4)
EER = Roc.of(SCORES, np.array([model == speaker for model, speaker, _ in PAIRS])).eer()


def text(form, header=None):
    rows = [
        form.format(m=f"s{m}", t=f"s{s}/u{k}", real=f"s{s}", x=x, word="target" if m == s else "nontarget",
                    bit=int(m == s), i=i, mn=m, sn=s)
        for i, ((m, s, k), x) in enumerate(zip(PAIRS, SCORES, strict=True))
    ]  # fmt: skip
    return "\n".join([header, *rows] if header else rows) + "\n"


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return write


@pytest.fixture
def key(file):
    return file("key", text("{m} {t} {word}"))


def suggested(call):
    """The value of the --columns that the call's error ends with."""
    with pytest.raises(InputError) as caught:
        call()
    return shlex.split(str(caught.value).rpartition("--columns")[2])[0]


@pytest.mark.parametrize(
    "form",
    [
        "{m} {t} {x} {word} 21.5 19.0 0.22 0.23",
        "{m} {real} {t} {x}",
        "{mn} {sn} {t} {x}",
        "{m} {m}-model {real} {t} {x}",
        "bonafide {word} {x}",
        "{m} {t} bonafide {word} {x}",
        "{bit} {m} {t} {x}",
        "{m} {t} {bit} {x}",
    ],
)
def test_known_layouts(file, form):
    found = read_trials(file("scores", text(form)), scores=True)
    assert found.score.tolist() == SCORES.tolist()
    assert found.label.tolist() == [model == speaker for model, speaker, _ in PAIRS]


def test_a_sorted_file_whose_first_model_is_called_1(file):
    rows = [f"{claimed} {n % 3 + 1} t{n} {n}.5\n" for claimed in (1, 2) for n in range(300)]
    found = read_trials(file("scores", "".join(rows)), scores=True)
    assert (list(found.model.categories), found.label.sum()) == (["1", "2"], 200)


def test_several_models_of_one_speaker_in_bobs_form(file):
    found = bbfdask.evaluate(file("scores", text("{m} {real} {t} {x}") + text("{m} {real} {t} {x}1")))
    assert (found["targets"], found["nontargets"]) == (16, 48)


def test_spoofs_are_left_out_and_counted(file):
    spoofed = file("key", text("{m} {t} bonafide {word}") + "s1 fake A07 spoof\ns2 fake A08 spoof\n")
    found = bbfdask.evaluate(file("scores", text("{m} {t} {x}")), spoofed)
    assert (found["trials"], found["spoof_trials"], found["eer"]) == (32, 2, EER)
    assert "2 spoof" in found["notes"][0]


def test_nist_keys(file):
    kaldi = read_key(file("08", "1000 t0_A target N Y N\n1000 t1_A nontarget Y Y N\n1001 t1_A target N N Y\n"))
    assert [list(kaldi.in_condition(n).line) for n in (1, 2, 3)] == [[2], [1, 2], [3]]
    header = "model_id,segment_id,segment_side,trial_status,int-int,tel-tel\n"
    named = read_key(file("08.key", header + "1000,t0,a,target,N,Y\n1000,t0,b,nontarget,Y,N\n")).in_condition(1)
    assert (list(named.test), list(named.label)) == (["t0:b"], [False])
    header = "modelid\tsegmentid\tside\ttargettype\tnum_enroll_segs\tphone_num_match\tgender\n"
    with pytest.raises(InputError, match="needs a NIST key"):
        read_key(file("18", header + "m\tt.sph\ta\ttarget\t1\tY\tmale\n")).in_condition(1)


def test_a_bosaris_key_of_two_masks(tmp_path):
    with h5py.File(tmp_path / "key", "w") as stored:
        stored["ID/row_ids"], stored["ID/column_ids"] = np.array([b"a"]), np.array([b"x", b"y", b"z"])
        stored["target_mask"], stored["nontarget_mask"] = np.array([[1, 0, 0]], np.uint8), np.array([[0, 0, 1]], bool)
    found = read_key(tmp_path / "key")
    assert (list(found.test), list(found.label)) == (["x", "z"], [True, False])


@pytest.mark.parametrize(
    ("form", "header"),
    [
        ("{m} {t} tel {x}", None),
        ("trial{i} {m} 12.5 {t} {x}", None),
        ("{t} {m} {x}", None),
        ("{m},{t},{x}", "file1,file2,similarity"),
        ("{m};{x};{t};3.5", "model;cosine;test;seconds"),
    ],
)
def test_the_suggested_option_works(file, key, form, header):
    scores = file("my scores", text(form, header))
    for given in ([scores], [file("plain", text("{m} {t} {x}")), scores]):
        option = suggested(lambda given=given: bbfdask.evaluate(given, key))
        assert {each["eer"] for each in bbfdask.evaluate(given, key, columns=option)["systems"].values()} == {EER}


def test_plain_columns_go_to_the_files_that_they_describe(file, tmp_path):
    odd, usual = file("odd", text("x {m} {t} y {x}")), file("usual", text("{x} {m} {t}"))
    key, columns = file("key", text("{word} k {m} {t}")), ["-,model,test,-,score", "label,-,model,test"]
    found = bbfdask.evaluate([odd, usual], key, columns=columns)
    assert [each["eer"] for each in found["systems"].values()] == [EER, EER]
    assert bbfdask.fuse([odd, usual], tmp_path / "llr", dev_key=key, columns=columns)["trials"] == 32
    bbfdask.export(odd, tmp_path / "plain", "kaldi", columns=columns[0].split(","))
    assert (tmp_path / "plain").read_text() == text("{m} {t} {x}")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["model,test,score,-"], "laid out differently"),  # it would take the second file's labels for scores
        (["model,test,-,-,-,score"], "suits none"),
        (["model,test,lable"], "no column 'lable'"),
        (["utterance"], "describes a background list"),
        (["c=model,test,score"], "not one of this command's lists"),
        (["a=model,test,score", "a=test,model,score"], "twice"),
        (["a=model,test,-,-,score"], "has 4 fields, but --columns names 5"),
        (["a=model,test,score,score"], "only one score"),
    ],
)
def test_columns_are_honoured_or_refused(file, key, columns, message):
    given = [file("a", text("{m} {t} {x} tel")), file("b", text("{m} {t} {bit} {x}"))]
    with pytest.raises(InputError, match=message):
        bbfdask.evaluate(given, key, columns=columns)


def test_the_command_line_takes_standard_input_and_its_own_advice(key):
    def piped(*args):
        packed = gzip.compress(text("{m} {t} tel {x}").encode())
        return subprocess.run([*COMMAND, "evaluate", "-", "--key", key, *args], input=packed, capture_output=True)

    error = piped().stderr.decode()
    assert f"'s1 s1/u0 tel {SCORES[0]}'" in error
    found = json.loads(piped(*shlex.split(re.search("--columns.*", error)[0]), "--json").stdout)
    assert found["systems"]["stdin"]["eer"] == EER


@pytest.fixture
def utterances():
    names = [f"{speaker}-{take}" for speaker in ("ann", "bob") for take in range(3)]
    paths, speakers = [f"/audio/{name[:3]}/{name[4]}.flac" for name in names], [name[:3] for name in names]
    return utterance_table(pd.DataFrame({"utterance": names, "path": paths, "speaker": speakers}))


@pytest.mark.parametrize(
    "content",
    [
        "A ann-0,ann-1,ann-2\nB bob-0,bob-1\n",
        "A ann-0, ann-1, ann-2\nB bob-0, bob-1\n",
        "A\tann-0,ann-1,ann-2\nB\tbob-0,bob-1\n",
        "A\tann-0 ann-1 ann-2\nB\tbob-0 bob-1\n",
        "A ann-0;ann-1\nA ann-2\nB bob-0\nB bob-1\n",
        'A,"ann-0,ann-1,ann-2"\nB,"bob-0,bob-1"\n',
        "model utterances\nA ann-0,ann-1,ann-2\nB bob-0,bob-1\n",
        "model,utt1,utt2,utt3\nA,ann-0,ann-1,ann-2\nB,bob-0,bob-1,\n",
        "A f ann-0,ann-1,ann-2\nB m bob-0,bob-1\n",
        "A ann/0.wav /audio/ann/1.flac /old/place/ann/2.flac\nB .\\bob\\0.flac bob-1\n",
        "modelid\tsegmentid\tside\n" + "".join(f"{n[0].upper()}\t{n}.sph\ta\n" for n in ("ann-0", "ann-1", "ann-2"))
        + "B\tbob-0.sph\ta\nB\tbob-1.sph\ta\n",
        "A ann-0 a\nA ann-1 a\nA ann-2 a\nB bob-0 a\nB bob-1 a\n",
        "utterance,note,model\nann-0,x,A\nann-1,,A\nann-2,x,A\nbob-0,x,B\nbob-1,x,B\n",
    ],
)  # fmt: skip
def test_enrolment_forms(file, utterances, content):
    found = read_enrolment(file("enrol", content), utterances).groupby("model")["utterance"].agg(list).to_dict()
    assert found == {"A": ["ann-0", "ann-1", "ann-2"], "B": ["bob-0", "bob-1"]}


def test_a_space_in_a_models_name_is_not_a_separator(file, utterances):
    found = read_enrolment(file("enrol", "Ann Lee,ann-0,ann-1\nBob Lee,bob-0,bob-1\n"), utterances)
    assert list(found["model"].unique()) == ["Ann Lee", "Bob Lee"]
    with pytest.raises(InputError, match=r"a valid one is 'ann-0'(.|\n)*line 1: typo$"):
        read_enrolment(file("enrol", "A typo,ann-1\nB bob-0,bob-1\n"), utterances)
    with pytest.raises(InputError, match="'Voice 1' could be a model's name"):
        read_enrolment(file("enrol", "Voice 1,3,4\nVoice 2,5,6\n"), pd.Index(list("123456")))


@pytest.mark.parametrize("form", ["{s} {s}/{k}.flac", "{s}-{k} {s}", "/audio/{s}/{k}.flac", "{n},{s}-{k}"])
def test_background_forms(file, utterances, form):
    rows = [form.format(s=speaker, k=take, n=n) for n, speaker in enumerate(["ann", "bob"]) for take in range(2)]
    assert list(read_background(file("list", "\n".join(rows)), utterances)) == ["ann-0", "ann-1", "bob-0", "bob-1"]


@pytest.mark.parametrize(
    ("kind", "content", "expected"),
    [
        (ENROLMENT, "ann-0 A\nann-1 A\nbob-0 B\n", [["A", "ann-0"], ["A", "ann-1"], ["B", "bob-0"]]),
        (BACKGROUND, "1 ann 2.5 ann-0\n2 bob 1.5 bob-0\n", ["ann-0", "bob-0"]),
        (BACKGROUND, "carl ann-0\ncarl bob-0\n", ["ann-0", "bob-0"]),
    ],
)
def test_columns_of_enrolment_and_background_lists(file, utterances, kind, content, expected):
    path, read = file("list", content), read_enrolment if kind == ENROLMENT else read_background
    option = suggested(lambda: read(path, utterances, Columns.of((), {kind: [path]})))
    assert read(path, utterances, Columns.of(option, {kind: [path]})).to_numpy().tolist() == expected


def test_a_path_is_never_taken_for_another_file(tmp_path, file):
    for name in ("clean/ann/1.wav", "clean/bob/1.wav", "noisy/ann/1.wav"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    paths = [str(tmp_path / "clean" / speaker / "1.wav") for speaker in ("ann", "bob")]
    corpus = utterance_table(pd.DataFrame({"utterance": ["u1", "u2"], "path": paths, "speaker": ["ann", "bob"]}))
    assert list(read_background(file("list", "clean/ann/1.wav\n/gone/bob/1.wav\n"), corpus)) == ["u1", "u2"]
    for content in ("noisy/ann/1.wav", "1.wav", "carl/1.wav", "/gone/a/ann/1.wav\n/gone/b/ann/1.wav"):
        with pytest.raises(InputError, match="not in the corpus; a valid one is 'u1'"):
            read_background(file("list", content), corpus)


def test_a_reversed_sign_is_noted(file, key, tmp_path):
    scores = file("scores", text("{m} {t} {x}"))
    distances = file(
        "distances", re.sub(r" (-?)(\d+\.)", lambda m: f" {'' if m[1] else '-'}{m[2]}", scores.read_text())
    )
    found = bbfdask.evaluate([distances, scores], key)
    assert found["eer"] == pytest.approx(1 - EER)
    assert [note.partition(":")[0] for note in found["notes"]] == ["The sign of distances looks reversed"]
    assert "looks reversed" in bbfdask.calibrate(distances, tmp_path / "llr", dev_key=key)["notes"][0]


@pytest.mark.parametrize(
    "content",
    [
        "modelid\tsegmentid\tside\tLLR\nm\taaa_sre18.sph\ta\t1.5\nm\tbbb_sre18.flac\tb\t-2.5\n",
        "modelid\tsegmentid\tLLR\nm\taaa_sre21.sph\t1.5\nm\tbbb_sre21.flac\t-2.5\n",
        "modelid\tsegmentid\tLLR\nm\ttake_a\t1.5\nm\ttake_b\t-2.5\n",
    ],
)
def test_a_nist_table_comes_out_as_it_went_in(file, tmp_path, content):
    bbfdask.export(file("in", content), tmp_path / "out", "nist")
    assert (tmp_path / "out").read_text() == content
    if "sre" in content:
        bbfdask.export(tmp_path / "in", tmp_path / "kaldi.gz", "kaldi")
        bbfdask.export(tmp_path / "kaldi.gz", tmp_path / "out", "nist")
        assert (tmp_path / "out").read_text() == content


@pytest.mark.parametrize(
    "values", [[-3, 50, 60, 50, 0.5], [1e-9, 2e-9, -np.inf, 1e300], [-1e20, 1, 2], [7, 7], [0.25, 0.75]]
)
def test_voxceleb_scores_lie_within_0_and_1_in_the_same_order(file, tmp_path, values):
    bbfdask.export(file("in", "".join(f"m t{9 - i} {x}\n" for i, x in enumerate(values))), tmp_path / "out", "voxceleb")
    out = read_trials(tmp_path / "out", scores=True)
    assert list(out.test) == [f"t{9 - i}" for i in range(len(values))]
    assert 0 <= out.score.min() <= out.score.max() <= 1
    assert pd.Series(out.score).rank().tolist() == pd.Series(values).rank().tolist()
    assert values != [0.25, 0.75] or out.score.tolist() == values


def test_options_that_would_do_nothing_are_refused(file, key, tmp_path):
    scores, out = file("scores", text("{m} {t} {x}")), tmp_path / "out"
    manifest = file("m.csv", "utterance,speaker\n" + "".join(f"s{s}/u{k},s{s}\n" for _, s, k in PAIRS[:8]))
    calls = {
        "--pattern needs --manifest": lambda: bbfdask.evaluate(scores, key, pattern="{speaker}"),
        "--enroll needs --manifest": lambda: bbfdask.evaluate(scores, key, enroll=key),
        "--by sex needs": lambda: bbfdask.evaluate(scores, key, by=["sex"]),
        "has no sex": lambda: bbfdask.evaluate(scores, key, by="sex", manifest=manifest),
        "given twice": lambda: bbfdask.evaluate([scores, scores], key),
        "cannot be used with": lambda: bbfdask.evaluate(file("bare", text("{word} {x}")), manifest=manifest),
        "--manifest serves": lambda: bbfdask.calibrate(scores, out, dev_key=key, manifest=manifest),
        "go only with --format sre10": lambda: bbfdask.export(scores, out, "nist", sex="f"),
        "Leave them out for kaldi": lambda: bbfdask.export(scores, out, "kaldi", task="core-core"),
    }
    for message, call in calls.items():
        with pytest.raises(InputError, match=message):
            call()
    assert not out.exists()
