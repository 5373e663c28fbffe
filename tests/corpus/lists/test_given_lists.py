"""Lists against the corpus: labels that contradict its speakers, paths, pipes, SRE08's lists and speech labels."""

import gzip
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bbfdask
from bbfdask.corpus.audio.regions import read_regions
from bbfdask.corpus.model import utterance_table
from bbfdask.corpus.reading import read_corpus
from bbfdask.errors import InputError
from bbfdask.experiment.choosing import resolve
from bbfdask.experiment.needs import Needs
from bbfdask.experiment.protocols import ListKeeper, Lists
from bbfdask.store.workspace import Workspace

PEOPLE = ("ann", "bob", "cat")


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def trial_text(test="{t}-2", score=""):
    rows = [(m, t) for m in PEOPLE for t in PEOPLE]
    return "".join(f"{m}-m {test.format(t=t)} {score}{'non' * (m != t)}target\n" for m, t in rows)


def manifest(folder, speaker="{p}", phrase=""):
    rows = [f"{p}-{k},audio/{p}_{k}.wav,{speaker},{phrase}\n".format(p=p, k=k) for p in PEOPLE for k in (1, 2)]
    return write(folder / "m.csv", "utterance,path,speaker,phrase\n" + "".join(rows))


def plan(corpus, folder, *, pattern=None, background=None, **files):
    options, systems, *_ = resolve(["bbf-classic"], {}, None)
    files.setdefault("enroll", write(folder / "enrol", "".join(f"{p}-m {p}-1\n" for p in PEOPLE)))
    source, workspace = read_corpus(corpus, pattern=pattern), Workspace.open(folder / "out", create=True)
    return ListKeeper(source, Lists(background, **files), options, Needs.of(systems, options), workspace, False)


@pytest.mark.parametrize("labels_in", ["trials", "key", "dev_trials"])
def test_folders_that_are_not_speakers_stop_a_run(tmp_path, labels_in):
    for person in PEOPLE:
        write(tmp_path / f"audio/studio/{person}-1.wav")
        write(tmp_path / f"audio/street/{person}-2.wav")
    labelled = write(tmp_path / "labelled", trial_text())
    bare = write(tmp_path / "bare", re.sub(r" \w*target", "", trial_text()))
    files = {"trials": [labelled]} if labels_in == "trials" else {"trials": [bare], labels_in: labelled}
    with pytest.raises(InputError, match="3 of 3 targets join different speakers") as caught:
        plan(tmp_path / "audio", tmp_path, **files)
    pattern = re.search("--pattern '(.*?)'", str(caught.value))[1]
    assert set(plan(tmp_path / "audio", tmp_path, pattern=pattern, **files).utterances["speaker"]) == set(PEOPLE)


def test_a_background_corpus_whose_speakers_are_in_doubt(tmp_path):
    for person in PEOPLE:
        write(tmp_path / f"audio/enroll/{person}-1.wav")
        write(tmp_path / f"audio/test/{person}-2.wav")
    with pytest.raises(InputError, match="background_pattern"):
        plan(manifest(tmp_path), tmp_path, background=tmp_path / "audio")


def test_evaluate_stops_on_labels_that_contradict_the_manifest(tmp_path):
    scores = write(tmp_path / "scores", trial_text(score="0.5 "))
    assert bbfdask.evaluate(scores, manifest=manifest(tmp_path))["targets"] == 3
    with pytest.raises(InputError, match="6 of 6 nontargets join one speaker"):
        bbfdask.evaluate(scores, manifest=manifest(tmp_path, "female"))
    write(scores, scores.read_text().replace("nontarget", "target", 1))
    with pytest.raises(InputError, match="1 of 4 targets join different speakers:\n  line 2: ann-m bob-2"):
        bbfdask.evaluate(scores, manifest=manifest(tmp_path))


def test_what_only_looks_like_a_contradiction(tmp_path):
    wrong_phrase = write(tmp_path / "phrases", "ann-m ann-2 nontarget\nbob-m ann-2 nontarget\n")
    assert plan(manifest(tmp_path, phrase="words{k}"), tmp_path, trials=[wrong_phrase]).protocol.trials
    with pytest.raises(InputError, match="phrase column"):
        plan(manifest(tmp_path), tmp_path, trials=[wrong_phrase])
    # With no speakers to go by, a background cannot be drawn from the corpus, but it can come from another.
    unknown, trials = manifest(tmp_path, "{p}-{k}"), [write(tmp_path / "trials", trial_text())]
    other = write(tmp_path / "other.csv", "path,speaker\nx.wav,x\n")
    assert plan(unknown, tmp_path, trials=trials, background=other).protocol.trials
    with pytest.raises(InputError, match="targets join different speakers"):
        plan(unknown, tmp_path, trials=trials)


def test_piped_lists_of_paths_keep_their_spelling_and_get_a_name(tmp_path):
    def pipe(text):
        end, start = os.pipe()
        os.write(start, gzip.compress(text.encode()))
        os.close(start)
        return Path(f"/dev/fd/{end}")

    files = {
        "trials": [pipe(trial_text("audio/{t}_2.wav")), pipe(trial_text("x {t}-2"))],
        "background": pipe("cat cat-1 cat-2\nbob bob-1\nann ann-1\n"),
    }
    for _ in range(2):
        protocol = plan(manifest(tmp_path), tmp_path, columns=["model,-,test,label"], **files).protocol
        assert [each.path.stem for each in protocol.trials] == ["pipe", "pipe-2"]
        assert [list(each.test[:2]) for each in protocol.trials] == [["ann-2", "bob-2"]] * 2
        assert list(protocol.background) == ["cat-1", "cat-2", "bob-1", "ann-1"]
    assert protocol.trials[0][np.array([1])].line_of(0) == "line 2: ann-m audio/bob_2.wav"


def test_scores_by_id_meet_a_key_by_path(tmp_path):
    scores, key = write(tmp_path / "scores", trial_text(score="0.5 ")), write(tmp_path / "key", trial_text("{t}_2.wav"))
    corpus = manifest(tmp_path)
    assert bbfdask.evaluate(scores, key, manifest=corpus)["trials"] == 9
    by_path = write(tmp_path / "by-path", trial_text("{t}_2.wav", "0.5 "))
    bbfdask.calibrate(by_path, tmp_path / "llr", dev_key=key, manifest=corpus)
    assert (tmp_path / "llr").read_text().startswith("ann-m ann_2.wav ")


def test_sre08_has_the_sex_in_a_folder_and_commas_between_files(tmp_path):
    write(tmp_path / "e0.sph")
    write(tmp_path / "train/female/3conv.trn", "20 e0.sph:A,f0.sph:B\n21 e1.sph:A,f1.sph:B\n")
    write(tmp_path / "train/male/3conv.trn", "30 e3.sph:A,f3.sph:B\n")
    corpus = read_corpus(tmp_path, task="3conv-short3", sex="f")
    enrolled = corpus.protocol.enrolment.groupby("model")["utterance"].agg(list).to_dict()
    assert enrolled == {"20": ["e0-a", "f0-b"], "21": ["e1-a", "f1-b"]}
    assert corpus.utterances["sex"].to_dict() == dict.fromkeys(["e0-a", "f0-b", "e1-a", "f1-b"], "f")
    write(tmp_path / "3conv-short3.trial.key", "20,t0,a,target\n21,t0,a,target\n30,t0,a,nontarget\n")
    speakers = read_corpus(tmp_path, task="3conv-short3").utterances["speaker"]
    assert speakers["e0-a"] == speakers["e1-a"] == speakers["t0-a"] != speakers["e3-a"]


@pytest.mark.parametrize(
    ("lines", "recordings", "expected"),
    [
        (["call 1 0 1"], ["", ""], [[0], []]),
        (["call 1.0 0 1"], ["", ""], [[0], []]),
        (["call 2 0 1"], ["call", "call"], [[], [0]]),
        (["call A 0 1", "call b 2 1"], ["", ""], [[0], [2]]),
        (["call 0 0 1", "call 1 2 1"], ["", ""], [[0], [2]]),
        (["call 0 0 1"], ["", ""], [[0], [0]]),
        (["left 1 0 1", "right 1 2 1"], ["", ""], [[0], [2]]),
        (["r7 1 0 1", "r8 1 2 1"], ["r7", "r8"], [[0], [2]]),
    ],
)
def test_speech_labels_keep_to_their_channel(tmp_path, lines, recordings, expected):
    sides = {"utterance": ["left", "right"], "path": "/call.sph", "channel": ["A", "B"], "recording": recordings}
    labels = write(tmp_path / "rttm", "".join(f"SPEAKER {line} <NA> <NA> ann <NA> <NA>\n" for line in lines))
    found = read_regions(labels, utterance_table(pd.DataFrame(sides)))
    assert [[start for start, _ in found[name]] for name in ("left", "right")] == expected


def test_kaldi_segments_as_speech_labels(tmp_path):
    sides = utterance_table(pd.DataFrame({"utterance": ["l", "r"], "path": "/call.sph", "channel": ["A", "B"]}))
    found = read_regions(write(tmp_path / "segments", "u1 call 0.5 1 A\nu2 call 2 -1 B\n"), sides)
    assert found["l"] == ((0.5, 1),)
    assert found["r"][0][0] == 2 and found["r"][0][1] > 12 * 3600
    with pytest.raises(InputError, match="line 2: other lines spell the id 'Call'"):
        read_regions(write(tmp_path / "spans", "call 0 1\nCall 2 3\nother 0 1\n"), sides)
