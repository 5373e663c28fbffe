"""Spans under any name, and manifests as Common Voice, lhotse, NeMo and SpeechBrain write them."""

import gzip
import io
import json

import numpy as np
import pytest
import soundfile as sf

from bbfdask.corpus import tables
from bbfdask.corpus.model import NoAudioError
from bbfdask.corpus.reading import is_corpus, read_corpus
from bbfdask.errors import InputError

NAN = float("nan")


@pytest.fixture
def home(tmp_path):
    """A folder with a.wav and b.wav, each of 3 s: one at 16 kHz and one at 8."""
    for name, rate in (("a", 16000), ("b", 8000)):
        sf.write(tmp_path / f"{name}.wav", np.random.default_rng(0).normal(0, 0.1, 3 * rate), rate)
    return tmp_path


def write(path, content):
    """Text as it is, a list as JSON lines, and anything else as indented JSON."""
    if not isinstance(content, str):
        is_lines = isinstance(content, list)
        content = "".join(json.dumps(each) + "\n" for each in content) if is_lines else json.dumps(content, indent=1)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content.encode()) if path.suffix == ".gz" else content.encode())
    return path


def table(path, content=None, **options):
    return read_corpus(path if content is None else write(path, content), **options).utterances


def assert_spans(rows, *spans):
    np.testing.assert_allclose(rows[["start", "end"]].to_numpy(float), spans)


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("offset,duration", "0.5,1.5"),
        ("Start,Length", "0.5,1.5"),
        ("begin,stop", "0.5,2"),
        ("onset,offset", "0.5,2"),
        ("from,to", "0.5,2"),
        ("tmin,tmax", "0.5,2"),
        ("tbeg,tdur", "0.5,1.5"),
        ("t1,t2", "0.5,2"),
        ("duration,end", "1.5,2"),
        ("startTime,endTime", "0:00.5,00:00:02"),
        ("seg_start,seg_end", '"00:00:00,500","00:00:02,000"'),
        ("Begin Time - ss.msec,End Time - ss.msec,Duration - msec", "0.500,2.000,1500"),
        ("start (ms),end (ms)", "500,2000"),
        ("offset_ms,duration_ms", "500.000,1500.000"),
        ("start_sample,end_sample", "4000,16000"),
        ("sample_offset,num_samples", "4000,12000"),
        ("start,end,start_sample,end_sample,source_start", "0.5,2,4000,16000,61.5"),
        ("start,end,duration", "0.5,2,3"),
        ("start,end,duration", "0.5,,1.5"),
    ],
)
def test_a_span_under_any_name(home, header, values):
    rows = table(home / "m.csv", f"path,speaker,{header}\nb.wav,x,{values}\n")
    assert_spans(rows, (0.5, 2))
    assert list(rows.index) == ["b@0.5-2.0"]


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("duration", "2.96"),
        ("duration", "3000"),
        ("duration", "long"),
        ("duration_ms,num_samples", "3000,24000"),
        ("offset,duration", "0,2.97"),
        ("speech_duration,start_year,utc_offset", "1.2,2020,2"),
        ("from,to,front_end", "Oslo,Rome,mfcc"),
    ],
)
def test_columns_that_describe_whole_files_cut_nothing(home, header, values):
    rows = table(home / "m.csv", f"path,speaker,{header}\nb.wav,x,{values}\n")
    assert_spans(rows, (NAN, NAN))
    assert rows.loc["b", header.split(",")].tolist() == values.split(",")


@pytest.mark.parametrize(
    ("header", "values", "message"),
    [
        ("duration", "1.5", "the file lasts 3.00 s.*add a column offset"),
        ("start_frame,end_frame", "50,200", "start_frame looks like a part of a span"),
        ("offset,num_frames", "0.5,200", "num_frames looks like a part of a span"),
        ("vad_start,vad_end", "0.5,2", "without the word 'start'"),
        ("startFrame,endFrame", "50,200", "startframe looks like a part of a span"),
        ("start,offset", "0.5,2", "start and offset give different times"),
        ("segment", "0.5-2.0", "looks like a span"),
        ("timestamps", '"[0.5, 2]"', "looks like a span"),
        ("start_ms,end_ms", '"1,500","2,500"', "thousands separator"),
        ("start_sample", "0.5", "not a whole number"),
        ("offset,duration", "0.5,1.5s", "'1.5s' is neither a number nor a time"),
        ("offset,duration", "inf,1", "neither a number"),
        ("offset,duration", "0.5,0", "start < end"),
    ],
)
def test_an_unclear_span_is_refused(home, header, values, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        table(home / "m.csv", f"path,speaker,{header}\nb.wav,x,{values}\n")


def test_spans_of_a_manifest_that_is_read_in_several_chunks(home, monkeypatch):
    monkeypatch.setattr(tables, "_CHUNK_CHARACTERS", 8)
    assert_spans(table(home / "m.csv", "path,speaker,start\na.wav,x,1\nb.wav,x,0:02\n"), (1, NAN), (2, NAN))


def test_a_zero_offset_makes_a_duration_cut(home):
    rows = table(home / "m.csv", "path,speaker,offset,duration\na.wav,x,0,3\nb.wav,x,0,1.5\n")
    assert_spans(rows.loc[["a", "b"]], (NAN, NAN), (NAN, 1.5))


def test_nemo(home, monkeypatch):
    lines = [
        {"audio_filepath": "a.wav", "duration": 1.0, "label": 7},
        {"audio_filepath": "a.wav", "offset": 1, "duration": 0.5, "label": 7, "channel_selector": 1},
        {"audio_filepath": "~/b.wav", "offset": 0, "duration": None, "label": "007", "text": "a\nb"},
    ]
    monkeypatch.setenv("HOME", str(home))
    rows = table(path := home / "manifests/train.json", lines)
    assert_spans(rows, (NAN, 1), (1, 1.5), (NAN, NAN))
    assert rows[["speaker", "channel"]].to_numpy().tolist() == [["7", ""], ["7", "B"], ["007", ""]]
    assert rows["path"].tolist() == [str(home / name) for name in ("a.wav", "a.wav", "b.wav")]
    assert is_corpus(path)


def test_a_manifest_comes_gzipped_through_standard_input(home, monkeypatch):
    monkeypatch.chdir(home)
    for text in ("path,speaker\na.wav,x\n", '{"audio_filepath": "a.wav", "label": "x"}\n'):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(text.encode()))))
        assert table(type(home)("-"))["path"].tolist() == [str(home / "a.wav")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.csv", "ID,duration,wav,start,stop,spk_id\nu,3,$data_root/a.wav,8000,32000,x\nv,3,b.wav,8000,8000,y\n"),
        ("m.csv", "ID,duration,wav,start,stop,spk_id\nu,1.5,a.wav,0.5,2,x\nv,,b.wav,1,,y\n"),
        ("m.csv", "ID,duration,wav,wav_opts,spk_id\nu,1.5,a.wav,start:8000 stop:32000,x\nv,2,b.wav,start:8000,y\n"),
        (
            "m.json",
            {
                "u": {"wav": {"file": "{data_root}/a.wav", "start": 8000, "stop": 32000}, "length": 3, "spk_id": "x"},
                "v": {"wav": {"file": "{data_root}/b.wav", "start": 8000}, "length": 3, "spk_id": "y"},
            },
        ),
    ],
)
def test_speechbrain_counts_each_files_own_samples(home, name, content):
    rows = table(home / "save" / name, content)
    assert_spans(rows.loc[["u", "v"]], (0.5, 2), (1, NAN))
    assert rows["path"].tolist() == [str(home / "a.wav"), str(home / "b.wav")]


def test_only_a_stop_makes_samples_of_a_start(home):
    assert_spans(table(home / "m.csv", "wav,ID,start,duration,spk_id\na.wav,u,1,2,x\n").loc[["u"]], (1, 3))
    with pytest.raises(InputError, match="thousands separator"):
        table(home / "m.csv", 'ID,duration,wav,start,stop,spk_id\nu,3,a.wav,0,"24,000",x\n')


def test_a_placeholder_comes_from_the_environment(home, monkeypatch):
    path = write(home / "m.json", json.dumps({"u": {"wav": "{corpus}/c.wav", "length": 3, "spk_id": "x"}}))
    with pytest.raises(InputError, match=r"entry 1: the placeholder corpus is not set.*corpus=FOLDER"):
        table(path)
    monkeypatch.setenv("corpus", "/elsewhere")
    assert table(path)["path"].tolist() == ["/elsewhere/c.wav"]


def common_voice(folder, *rows):
    (folder / "clips").mkdir(parents=True)
    for _, clip, *_ in rows:
        (folder / "clips" / f"{clip.removesuffix('.mp3')}.mp3").touch()
    lines = ["client_id\tpath\tsentence\tgender", *map("\t".join, rows)]
    return write(folder / "validated.tsv", "\n".join(lines))


def test_common_voice(tmp_path):
    english = common_voice(
        tmp_path / "en",
        ("c0", "0.mp3", '"Wait, she said.', ""),
        ("c0", "1.mp3", 'Go."', "female_feminine"),
        ("c1", "2.mp3", "No.", "male"),
        ("c2", "3.mp3", "No.", "do_not_wish_to_say"),
    )
    common_voice(tmp_path / "cy", ("c0", "4", "Na.", "female"))
    for path in (english, english.parent):
        assert table(path)["sex"].to_dict() == {"0": "f", "1": "f", "2": "m", "3": ""}
    women = table(tmp_path, sex="f")
    assert women["path"].tolist() == [
        str(tmp_path / name) for name in ("cy/clips/4.mp3", "en/clips/0.mp3", "en/clips/1.mp3")
    ]


def recording(name, *sources, **more):
    sources = [dict(zip(("type", "channels", "source"), each, strict=True)) for each in sources]
    return {"id": name, "sources": sources, "sampling_rate": 16000, "duration": 3.0} | more


def supervision(name, of="r", **more):
    return {"id": name, "recording_id": of, "start": 0.5, "duration": 1.5, "channel": 0, "speaker": "x"} | more


def test_lhotse_splits_channels_and_sources(home):
    split = home / "data/manifests"
    sources = ("file", [0], "a.wav"), ("file", [1, 2], "b.wav"), ("command", [3], "sph2pipe -f wav -p -c 2 /d/c.sph")
    write(split / "ami_recordings_dev.jsonl.gz", [recording("r", *sources)])
    channels = {"one": 0, "second": 2, "both": [1, 2], "piped": 3}
    write(split / "ami_supervisions_dev.jsonl.gz", [supervision(name, channel=c) for name, c in channels.items()])
    faster = recording("r_sp1.1", sources[0], transforms=[{"name": "Speed", "kwargs": {"factor": 1.1}}])
    write(split / "ami_recordings_train.json", json.dumps([recording("r", sources[0]), faster], indent=1))
    train = [supervision("t", gender="F", custom={"session": "may", "path": "no"}), supervision("t_sp1.1", "r_sp1.1")]
    write(split / "ami_supervisions_train.jsonl", train)
    corpus = read_corpus(split)
    assert corpus.utterances[["path", "channel"]].T.to_dict("list") == {
        "one": [str(home / "a.wav"), ""],
        "second": [str(home / "b.wav"), "B"],
        "both": [str(home / "b.wav"), "mix"],
        "piped": ["/d/c.sph", "B"],
        "t": [str(home / "a.wav"), ""],
    }
    assert corpus.utterances.loc["t", ["start", "end", "sex", "session"]].tolist() == [0.5, 2, "f", "may"]
    assert "Left out 1 item(s) that lhotse alters" in corpus.notes[1]
    assert list(table(split / "ami_recordings_dev.jsonl.gz").index) == list(channels)


def test_lhotse_cuts_count_from_their_own_start(home):
    def cut(name, start, *supervisions):
        audio = {"channel": 0, "recording": recording("r", ("file", [0], "a.wav")), "type": "MonoCut"}
        return {"id": name, "start": start, "duration": 1, "supervisions": supervisions} | audio

    cuts = [cut("c0", 0, supervision("u")), cut("c1", 1, supervision("u", start=-0.5), supervision("v", speaker="y"))]
    tracks = [{"cut": cuts[0], "type": "MonoCut"}, {"cut": {"id": "pad", "duration": 1}, "type": "PaddingCut"}]
    write(home / "cuts_dev.jsonl.gz", [{"id": "padded", "tracks": tracks, "type": "MixedCut"}, cuts[1]])
    assert_spans(table(home).loc[["c0/u", "c1/u", "v"]], (0.5, 1), (1, 2), (1.5, 2))


def test_lhotse_commands_run_only_on_request(home):
    write(home / "recordings.jsonl", [recording("r", ("command", [0], "sox a.wav -t wav -"))])
    write(home / "supervisions.jsonl", [supervision("u")])
    with pytest.raises(InputError, match=r"--allow-commands:\n  line 1: sox a.wav"):
        table(home)
    assert table(home, allow_commands=True).loc["u", ["command", "path"]].tolist() == ["sox a.wav -t wav -", ""]


@pytest.mark.parametrize(
    ("source", "changes", "message"),
    [
        ("url", {}, "of the type 'url'"),
        ("file", {"recording_id": "q"}, "the recording q is not in recordings.jsonl"),
        ("file", {"channel": 1}, "has no channel 1"),
        ("file", {"speaker": None}, "the speaker is missing"),
        ("file", {"duration": [1]}, "not a supervision as lhotse writes it"),
        ("file", {"duration": 0}, "duration must be positive"),
    ],
)
def test_a_bad_supervision_is_named(home, source, changes, message):
    write(home / "recordings.jsonl", [recording("r", (source, [0], "a.wav"))])
    with pytest.raises(InputError, match=f"supervisions.jsonl, line 1: .*{message}"):
        table(home / "supervisions.jsonl", [supervision("u") | changes])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            '{"audio_filepath": "a.wav", "label": "x"}\n{"audio_filepath": "b.wav", "lab',
            "line 2: this is not valid JSON",
        ),
        ('{"audio_filepath": "a.wav", "label": "x"}\n[1]', "line 2: expected a JSON object"),
        ('{"audio_filepath": "a.wav", "text": "x"}', r"\(no speaker\)"),
        ('{"audio_filepath": "a.wav", "label": "infer"}', "for diarization"),
        ('{"u": {"wav": "a.wav"}, "u": {"wav": "b.wav"}}', "two different entries for 'u'"),
        ('{"a": ' + "[" * 10**5, "nested too deeply"),
        ("path,speaker,start\na.wav,x," + "9x" * 10**4, "neither a number"),
        ("path,session," + ",".join(f"c{i}" for i in range(2000)) + "\na.wav,1", r"\(no speaker\)"),
    ],
    ids=range(8),
)
def test_errors_are_short(home, content, message):
    with pytest.raises(InputError, match=message) as caught:
        table(home / "m", content)
    assert len(str(caught.value)) < 400


def test_what_does_not_apply_is_refused(home):
    path = write(home / "m.csv", "utterance,speaker\nu,x\n")
    with pytest.raises(NoAudioError, match="--system embeddings"):
        table(path)
    for option in ({"pattern": "{speaker}_*"}, {"task": "core-core"}):
        with pytest.raises(InputError, match=f"is a manifest.*{next(iter(option))}"):
            table(path, audio=False, **option)
