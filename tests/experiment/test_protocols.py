"""Lists that the product makes, leaks that it refuses, and bad files."""

import gzip
import os
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile as sf
from support import score_text, scores, tasks

from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.lists.design import Designer
from bbfdask.corpus.lists.leaks import Overlaps
from bbfdask.corpus.model import Protocol, utterance_table
from bbfdask.errors import InputError
from bbfdask.report.summary import list_notes
from bbfdask.store.groups import read_attributes

QUICK = {"calibration_conditions": 0}


def design(n_speakers, n_sessions=2, n_takes=3, sexes="mf", seed=0, max_trials=10**6):
    """On a table alone: the designer reads no audio."""
    grid = list(np.ndindex(n_speakers, max(n_sessions, 1), n_takes))
    rows = [(f"{p}-{s}-{t}", f"p{p}", f"s{s}" * bool(n_sessions), sexes[p % len(sexes)].strip()) for p, s, t in grid]
    table = utterance_table(
        pd.DataFrame(rows, columns=["utterance", "speaker", "session", "sex"]).assign(path=lambda r: r["utterance"])
    )
    clips = {name: Clip(name, (), 8000, (0,), (name,), 0, 32000, 4000) for name in table.index}
    return table, Designer(table, Overlaps(clips), seed=seed, max_trials=max_trials).complete(
        Protocol(), fixed_enrolment=False
    )


@pytest.mark.parametrize("n_speakers", [4, 7, 20, 61])
@pytest.mark.parametrize("n_sessions", [0, 1, 3])
@pytest.mark.parametrize("sexes", ["mf", "mmmf", " "])
def test_a_made_protocol_is_sound(n_speakers, n_sessions, sexes):
    table, protocol = design(n_speakers, n_sessions, sexes=sexes)
    groups = [set(table.loc[protocol.background, "speaker"]), *(set(each.model) for each in protocol.lists)]
    assert sum(map(len, groups)) == len(set.union(*groups)) == n_speakers
    assert (protocol.dev_trials is not None) == (n_speakers >= 20)
    enrolled = table.loc[protocol.enrolment["utterance"]]
    for trials in protocol.lists:
        tests = table.loc[list(trials.test)]
        assert list(trials.label) == list(tests["speaker"] == list(trials.model))
        assert 0 < trials.label.mean() < 1
        assert set(tests["speaker"]) == set(trials.model)
        assert not set(tests.index) & set(enrolled.index)
        if n_sessions > 1:
            assert not set(tests["speaker"] + tests["session"]) & set(enrolled["speaker"] + enrolled["session"])
        if n_speakers > 4:
            assert list(tests["sex"]) == list(table.groupby("speaker")["sex"].first()[list(trials.model)])


def test_the_protocol_follows_the_seed():
    first, again, other = (design(30, seed=seed)[1].trials[0].fingerprint() for seed in (0, 0, 1))
    assert first == again != other


def test_a_big_corpus_is_capped():
    assert all(1000 < len(trials) <= 5000 for trials in design(600, n_takes=20, max_trials=5000)[1].lists)


@pytest.mark.parametrize(("n_speakers", "n_takes"), [(3, 3), (10, 1)])
def test_too_few_speakers(n_speakers, n_takes):
    with pytest.raises(InputError, match=r"Too few speakers.*needs two such speakers"):
        design(n_speakers, 0, n_takes)


def test_lists_are_saved_reused_and_editable(corpus, run, tmp_path):
    out, saved = tmp_path / "out", tmp_path / "out/protocol/trials.txt"
    found = run(corpus, out, QUICK)["lists"]["trials"]
    assert (found["same_session_targets"], found["cross_sex_impostors"]) == (0, 0)
    before = score_text(out, "trials")
    assert tasks(run(corpus, out, QUICK)) == {}
    assert score_text(out, "trials") == before
    saved.write_text("".join(saved.read_text().splitlines(keepends=True)[:-3]))
    assert "as edited" in " ".join(run(corpus, out, QUICK)["notes"])
    assert score_text(out, "trials").splitlines() == before.splitlines()[:-3]
    with pytest.raises(InputError, match="was edited"):
        run(corpus, out, QUICK | {"seed": 1})
    assert "as edited" in " ".join(run(corpus, out, QUICK)["notes"])


def test_saved_lists_follow_corrected_speakers_and_removed_files(corpus, run, tmp_path):
    run(corpus, tmp_path / "out")
    gone = (tmp_path / "out/protocol/trials.txt").read_text().split()[1]
    manifest = pd.read_csv(corpus / "manifest.csv").query(f"path != '{gone}.flac'")
    for changed in (manifest, manifest.assign(sex="f")):
        changed.to_csv(corpus / "manifest.csv", index=False)
        assert any(note.startswith("Made") for note in run(corpus, tmp_path / "out")["notes"])


def test_saved_lists_that_test_a_copy_are_made_anew(corpus, run, tmp_path):
    run(corpus, tmp_path / "out")
    tested = (tmp_path / "out/protocol/trials.txt").read_text().split()[1]
    original = (tmp_path / "out/protocol/enroll.txt").read_text().split()[1]
    manifest = pd.read_csv(corpus / "manifest.csv")
    manifest["copy_of"] = np.where(manifest["path"] == f"{tested}.flac", original, "")
    manifest.to_csv(corpus / "manifest.csv", index=False)
    run(corpus, tmp_path / "out")
    assert tested not in (tmp_path / "out/protocol/trials.txt").read_text().split()


def test_a_gzipped_list_is_named_as_the_plain_one(corpus, run_lists, finished, tmp_path):
    (packed := corpus / "eval.trials.gz").write_bytes(gzip.compress((corpus / "eval.trials").read_bytes()))
    run_lists(corpus, tmp_path / "out", trials=packed)
    assert score_text(tmp_path / "out") == score_text(finished)


def test_unknown_sessions_are_called_optimistic(corpus, run, tmp_path):
    pd.read_csv(corpus / "manifest.csv")[["path", "speaker"]].to_csv(corpus / "manifest.csv", index=False)
    assert "Sessions are unknown, so the figures are probably optimistic." in list_notes(
        run(corpus, tmp_path / "out")["lists"]["trials"]
    )


@pytest.mark.parametrize(
    ("given", "made"),
    [
        ({"trials": "eval.trials"}, {"background.txt", "enroll.txt"}),
        ({"enroll": "enroll.txt"}, {"background.txt", "trials.txt"}),
        ({"background": "background.txt"}, {"enroll.txt", "trials.txt"}),
        ({"dev_trials": "dev.trials"}, {"background.txt", "enroll.txt", "trials.txt"}),
        ({"dev_trials": "dev.trials", "enroll": "enroll.txt"}, {"background.txt", "trials.txt"}),
    ],
)
def test_the_rest_is_derived(voices, run, tmp_path, given, made):
    lists = {name: voices / file for name, file in given.items()}
    metrics = run(voices, tmp_path, QUICK, **lists)
    assert {path.name for path in (tmp_path / "protocol").iterdir()} == made
    found = next(iter(metrics["lists"].values()))
    assert (found["same_session_targets"], metrics["allowed_overlap"]) == (0, None)
    assert (found["systems"]["bbf-classic"]["cllr"] is not None) == ("dev_trials" in given)
    assert tasks(run(voices, tmp_path, QUICK, **lists)) == {}


def append(path, text):
    path.write_text(path.read_text() + text)


def test_unknown_ids_are_named_before_any_computing(corpus, run_lists, tmp_path):
    append(corpus / "eval.trials", "voice00 nobody/1 target\n")
    with pytest.raises(InputError, match="line 33: nobody/1"):
        run_lists(corpus, tmp_path / "out")
    assert [path.name for path in tmp_path.glob("out/store/*")] == ["attempts.json"]


def test_unlabelled_trials_are_scored(corpus, run_lists, finished, tmp_path):
    (corpus / "eval.trials").write_text("voice00 voice01/s1/0\n")
    assert "no labels" in run_lists(corpus, tmp_path / "out")["lists"]["eval"]["no_metrics"]
    assert scores(tmp_path / "out").items() < scores(finished).items()


@pytest.mark.parametrize(("span", "refused"), [(",", True), ("0.9,1.2", True), ("1,1.5", False)])
def test_a_test_inside_the_enrolment_is_refused_under_any_name(corpus, run_lists, tmp_path, span, refused):
    sf.write(corpus / "copy.wav", *sf.read(corpus / "voice00/s0/0.flac"))
    rows = pd.read_csv(corpus / "manifest.csv").assign(start="", end="", utterance=lambda r: r["path"].str[:-5])
    rows.loc[0, "end"] = "1"
    (corpus / "manifest.csv").write_text(rows.to_csv(index=False) + f"copy.wav,voice00,s9,f,{span},copy\n")
    append(corpus / "eval.trials", "voice00 copy target\n")
    if refused:
        with pytest.raises(InputError, match="own enrolment:\n  line 33: voice00 copy"):
            run_lists(corpus, tmp_path / "out")
    allowed = run_lists(corpus, tmp_path / "out", allow_overlap=refused)["allowed_overlap"]
    assert (allowed["trials_in_own_enrolment"] == 1) if refused else (allowed is None)
    assert ("Overlap was allowed" in (tmp_path / "out/report.html").read_text()) == refused


def test_evaluation_speakers_and_audio_stay_out_of_the_background(corpus, run_lists, tmp_path):
    shutil.copy(corpus / "voice01/s1/0.flac", corpus / "voice09/s0/0.flac")
    with pytest.raises(InputError, match=r"voice09/s0/0 \(background\) overlaps voice01/s1/0"):
        run_lists(corpus, tmp_path / "out")
    append(corpus / "background.txt", "voice02/s0/1\n")
    with pytest.raises(InputError, match=r"speaker\(s\) are in the background, by name:\n  voice02"):
        run_lists(corpus, tmp_path / "out")


def test_bad_files_are_named_together_or_counted(corpus, run_lists, finished, tmp_path):
    out = tmp_path / "out"
    os.truncate(corpus / "voice00/s1/0.flac", 9000)
    sf.write(corpus / "voice01/s0/0.flac", np.eye(1, 9000, 4000)[0] / 2, 16000)
    (corpus / "voice01/s0/1.flac").unlink()
    with pytest.raises(InputError, match=r"3 recording(.|\n)*truncated(.|\n)*no speech(.|\n)*is missing"):
        run_lists(corpus, out)
    assert not (out / "store/models").exists()
    metrics = run_lists(corpus, out, skip_bad=True)
    assert "spectrogram" not in tasks(metrics)
    assert (len(metrics["skipped"]["files"]), metrics["skipped"]["trials"], len(scores(out))) == (3, 11, 21)
    assert scores(out).items() < scores(finished).items()
    assert "3 bad file(s), and with them 11 trial(s)" in (out / "report.html").read_text()


@pytest.mark.parametrize("line", ["{} 0.305 0.705\n", "SPEAKER {} 1 0.305 0.4 <NA> <NA> x <NA> <NA>\n"])
def test_speech_labels_replace_the_vad(voices, run_lists, tmp_path, line):
    names = pd.read_csv(voices / "manifest.csv")["path"].str[:-5]
    (tmp_path / "labels").write_text("".join(map(line.format, names)))
    # The setting channel is for files that have several, so these keep the labels of their only one.
    run_lists(voices, tmp_path / "out", {"speech_labels": tmp_path / "labels", "channel": "B"})
    assert {
        n for path in tmp_path.glob("out/store/features/*/*") for n in np.diff(read_attributes(path)["offsets"])
    } == {40}


def test_files_skipped_from_made_lists_stay_counted(corpus, run, voices, tmp_path):
    (corpus / "voice00/s0/0.flac").write_text("")
    assert [len(run(corpus, tmp_path / "out", skip_bad=True)["skipped"]["files"]) for _ in range(2)] == [1, 1]
    shutil.copy(voices / "voice00/s0/0.flac", corpus / "voice00/s0/0.flac")
    assert "were bad when those lists were made" in " ".join(run(corpus, tmp_path / "out")["notes"])
