"""Folders that are not speakers, and utterances that are copies of others."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
import soundfile as sf

from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.lists.design import Designer
from bbfdask.corpus.lists.implied import enrol_for, evaluated
from bbfdask.corpus.lists.leaks import Overlaps
from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.model import Protocol
from bbfdask.corpus.reading import read_corpus
from bbfdask.errors import InputError

NAMES = "ann bob cyd dee"
NUMBERED = "spk0 spk1 spk2 spk3"


def tree(root, template, speakers, others):
    """Two empty files for each speaker `s` and other name `o`."""
    for s, o, n in product(speakers.split(), others.split(), "12"):
        (path := root / f"{template.format(s=s, o=o, n=n)}.wav").parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return root


@pytest.mark.parametrize(
    ("template", "speakers", "others"),
    [
        ("{o}/{s}/{n}", NAMES, "set-a set-b set-c set-d"),
        ("{o}/{s}/{n}", NAMES, "enroll test"),
        ("{o}/{s}/{n}", NAMES, "Training Validation"),
        ("{o}/{s}/{n}", "01 02 03", "day1 day2 day3 day4"),
        ("{o}/{s}/{n}", NAMES, "DR1 DR2"),
        ("{o}/{s}/{n}", NAMES, "clean noisy"),
        ("{o}/{s}/{n}", NAMES, "my-corpus"),
        ("{o}/{s}/{n}", NUMBERED, "oslo rome bern graz lyon"),
        ("{o}/{s}/{n}", f"{NAMES} eve fay gus hal", "oslo rome bern graz"),
        ("{o}/{s}/{s}_{n}", NAMES, "oslo rome bern graz"),
        ("{o}/{s}/day{n}/1", NAMES, "part1 part2"),
        ("{o}/{s}-{o}-{n}", "id0 id1 id2", "enroll test"),
        ("{o}/{n}_{s}_x", NAMES, "angry happy sad calm"),
        ("{o}/{s}_{n}", NUMBERED, "oslo rome bern graz"),
        ("{o}/{s}_nohash_{n}", "0a7c2a8d 1b88bf70", "bed cat dog up"),
        ("{s}_{o}/{n}", NAMES, "train test"),
        ("{s}-{o}/{n}", NUMBERED, "session1 session2"),
        ("{n}_{s}_{o}", NAMES, "0 1"),
        ("{o}/{n}_speaker_{s}_x", "01 02 03", "train test"),
    ],
)
def test_folders_that_are_not_speakers_get_a_pattern_that_works(tmp_path, template, speakers, others):
    with pytest.raises(InputError, match="--pattern") as caught:
        read_corpus(tree(tmp_path, template, speakers, others)).require_speakers()
    corpus = read_corpus(tmp_path, pattern=re.search("--pattern '(.*?)'", str(caught.value))[1])
    corpus.require_speakers()
    assert set(corpus.utterances["speaker"]) == set(speakers.split())


def test_folders_of_the_sexes_give_the_sexes_and_keep_namesakes_apart(tmp_path):
    doubt = read_corpus(tree(tmp_path, "{o}/{s}/{n}", "01 02", "Men Women")).doubt
    assert "look like sexes" in doubt
    rows = read_corpus(tmp_path, pattern=re.search("--pattern '(.*?)'", doubt)[1], sex="f").utterances
    assert set(rows["speaker"]) == {"f-01", "f-02"}


def test_one_speaker_with_many_sessions_among_others_is_not_doubted(tmp_path):
    tree(tree(tmp_path, "{s}/{n}", "bob cyd", "x"), "{s}/{o}/{n}", "ann", "oslo rome bern")
    assert read_corpus(tmp_path).doubt == ""


def test_subsets_among_speakers_are_noticed(tmp_path):
    tree(tree(tmp_path, "data/{s}/{n}", NUMBERED, "x"), "eval/{o}/{s}-{n}", "id0 id1", "enroll test")
    assert "include enroll, test" in read_corpus(tmp_path).doubt


@pytest.mark.parametrize(
    ("template", "speakers", "others"),
    [
        ("{s}/{o}/{o}_{n}", NAMES, "session1 session2 session3 session4 session5"),
        ("{s}/{o}/{n}", NAMES, " ".join(f"s{i}" for i in range(12))),
        ("{s}/{o}/{o}_{n}", NAMES, "2024-01-05 2024-02-11 2024-03-09 2024-04-01"),
        ("{s}/{o}/{n}", NAMES, "enroll test"),
        ("{s}/{o}/{n}", NAMES, "zero one two three four five six seven eight nine"),
        ("{s}/{o}/{n}", NAMES, "oslo rome bern graz"),
        ("{s}/{o}/{s}-{o}-{n}", NAMES, "oslo rome bern graz"),
        ("{s}/{o}/{o}_{n}", f"{NAMES} eve fay", "oslo rome bern graz"),
        ("{s}/{o}/{o}_{n}", NUMBERED, "oslo rome bern graz"),
        ("{s}/{s}{o}/{n}", NAMES, "a b c d e f g h i j"),
        ("{s}/{o}/{n}", "ann", "day1 day2"),
        ("{s}/{o}_{n}", f"{NAMES} test", "voice1 voice2"),
        ("{s}/{o}_{n}", "male1 male2 female1 female2", "x"),
        ("{s}/{o}_{n}", "A B C D E F M", "x"),
        ("{s}/{o}_{n}", "ann_day1 bob_day1 cyd_day2", "x"),
    ],
)
def test_true_speakers_are_not_doubted(tmp_path, template, speakers, others):
    corpus = read_corpus(tree(tmp_path, template, speakers, others))
    assert (corpus.doubt, set(corpus.utterances["speaker"])) == ("", set(speakers.split()))
    assert set(corpus.utterances["copy_of"]) == {""}


def made_lists(rows, given=None):
    clips = {name: Clip(name, (), 8000, (0,), (name,), 0, 32000, 4000) for name in rows.index}
    designer = Designer(rows, Overlaps(clips), seed=0, max_trials=1000)
    return designer.complete(given or Protocol(), fixed_enrolment=given is not None)


def test_vctks_second_microphone_is_never_enrolled_or_tested(tmp_path):
    tree(tmp_path / "wav48_silence_trimmed", "{s}/{s}_{o}_mic{n}", "p225 p226 p227 p228", "001 002")
    rows = read_corpus(tmp_path).utterances
    protocol = made_lists(rows)
    assert rows["speaker"].nunique() == 4
    assert sorted(name[-8:] for name in evaluated(protocol, rows)) == ["001_mic1"] * 2 + ["002_mic1"] * 2
    assert len(protocol.background) == 8


@pytest.mark.parametrize(("delay", "n_copies"), [(0, 4), (400, 0)])
def test_folders_of_microphones_are_twins_if_their_files_are_equally_long(tmp_path, delay, n_copies):
    for path in tree(tmp_path, "{s}/{o}/{n}", "ann bob", "headset lapel").rglob("*.wav"):
        sf.write(path, np.zeros(8000 * int(path.stem) + (delay if path.parent.name == "lapel" else 0)), 8000)
    assert (read_corpus(tmp_path).utterances["copy_of"] != "").sum() == n_copies


def kaldi(folder, *forms, uniq=False):
    """Speakers v0 to v3 with three takes, each in every form of `utterance speaker`."""
    rows = [(form.format(u=f"v{s}-{t}", s=f"v{s}"), f"v{s}-{t}") for form, s, t in product(forms, range(4), range(3))]
    (folder / "utt2spk").write_text("".join(f"{line}\n" for line, _ in rows))
    if uniq:
        (folder / "utt2uniq").write_text("".join(f"{line.split()[0]} {original}\n" for line, original in rows))
    return read_corpus(folder, audio=False).utterances


@pytest.mark.parametrize(
    ("forms", "uniq"),
    [
        (["{u} {s}", "sp0.9-{u} sp0.9-{s}", "sp1.1-{u} sp1.1-{s}"], False),
        (["sp1.0-{u} sp1.0-{s}", "sp0.9-{u} sp0.9-{s}", "sp1.1-{u} sp1.1-{s}"], False),
        (["sp1.0-{u} sp1.0-{s}", "sp0.9-{u} sp0.9-{s}", "sp1.1-{u} sp1.1-{s}"], True),
        (["{u} {s}", "{u}-reverb {s}", "{u}-noise {s}", "{u}-music {s}", "sp0.9-{u}-babble sp0.9-{s}"], False),
        (["{u} {s}", "rev1-{u} rev1-{s}", "{u}_sp0.9 {s}_sp0.9"], False),
        (["{u} {s}", "amr-{u} amr-{s}"], True),
        (["clean-{u} {s}", "phone-{u} phone-{s}"], True),
    ],
)
def test_copies_are_one_person_and_stay_with_their_speaker(tmp_path, forms, uniq):
    rows = kaldi(tmp_path, *forms, uniq=uniq)
    protocol = made_lists(rows)
    used = evaluated(protocol, rows)
    assert rows["speaker"].nunique() == 4
    assert (len(used), set(used) <= set(rows.index[:12])) == (6, True)
    clients = {re.search(r"\bv\d", name)[0] for name in used}
    assert set(protocol.background) == {name for name in rows.index if re.search(r"\bv\d", name)[0] not in clients}


def test_a_given_list_is_never_completed_with_copies_of_its_takes(tmp_path):
    rows = kaldi(tmp_path, "{u} {s}", "{u}-reverb {s}")
    trials = Trials.of(tmp_path, ["v0", "v0"], ["v0-0-reverb", "v0-1"], np.array([True, True]))
    assert enrol_for((trials,), rows)["utterance"].tolist() == ["v0-2"]
    enrolment = pd.DataFrame({"model": ["v0", "v1"], "utterance": ["v0-0-reverb", "v1-0"]})
    assert set(made_lists(rows, Protocol(enrolment=enrolment)).trials[0].test) == {"v0-1", "v0-2", "v1-1", "v1-2"}


def test_names_of_conditions_alone_make_no_copies(tmp_path):
    assert set(kaldi(tmp_path, "{u}-noise {s}", "{u}-music {s}")["copy_of"]) == {""}
    (tmp_path / "utt2spk").write_text("a x\na-noise x\nb-noise x\nb-music x\n")
    assert read_corpus(tmp_path, audio=False).utterances["copy_of"].tolist() == ["", "a", "b", ""]


@pytest.mark.parametrize(("change", "n_copies"), [(4000, 4), (-4000, 0)])
def test_a_file_that_is_shorter_than_its_namesake_is_no_noisy_copy(tmp_path, change, n_copies):
    for path in tree(tmp_path, "{s}/{n}{o}", "ann bob", "a a_noise").rglob("*.wav"):
        sf.write(path, np.zeros(8000 + (change if "noise" in path.name else 0)), 8000)
    assert (read_corpus(tmp_path).utterances["copy_of"] != "").sum() == n_copies


def test_two_channels_of_one_speaker_are_one_take(tmp_path):
    lines = ["a.wav,x,A", "a.wav,x,B", "call.wav,y,A", "call.wav,z,B"]
    (tmp_path / "m.csv").write_text("\n".join(["path,speaker,channel", *lines]))
    assert read_corpus(tmp_path / "m.csv").utterances["copy_of"].tolist() == ["", "a-a", "", ""]
