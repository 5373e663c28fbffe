"""Enrolled speakers beside other processes, damage and other users."""

import json
import os
import shutil
import stat
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from support import cli, scores

import bbfdask
from bbfdask.corpus.audio import decode
from bbfdask.corpus.audio.clips import open_clip
from bbfdask.errors import InputError, WorkspaceError
from bbfdask.experiment.trained.stored_system import StoredSystem

TEST = "voice01/s1/0"
NOBODY = 65534


@pytest.fixture(scope="module")
def enrolled(voices, run_lists, tmp_path_factory):
    """A workspace of two systems, in which a, b and c are voices 0 to 2. They have models of the first alone."""
    out = tmp_path_factory.mktemp("enrolled")
    settings = {"n_gaussians": 4, "calibration_conditions": 0}
    run_lists(voices, out, settings, systems=["bbf-classic", "gmm-ubm"], dev_trials=voices / "dev.trials")
    for i, name in enumerate("abc"):
        bbfdask.Speakers(out).enroll(name, takes(voices, i))
    return out


@pytest.fixture
def out(enrolled, tmp_path):
    return shutil.copytree(enrolled, tmp_path / "out")


def takes(voices, i):
    return sorted(voices.glob(f"voice0{i}/s0/*"))


def record_of(out, name):
    return next(path for path in out.glob("speakers/*/speaker.json") if json.loads(path.read_text())["name"] == name)


@contextmanager
def repeating(action):
    """Call `action` again and again in another thread. Yields a list that grows by one for each call."""
    calls, stop = [], []

    def loop():
        while not stop:
            action(len(calls))
            calls.append(True)

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(loop)
        try:
            yield calls, future
        finally:
            stop.append(True)
        future.result()


def test_identify_keeps_names_with_their_models_while_another_comes_and_goes(voices, out):
    writer, reader, batch = bbfdask.Speakers(out), bbfdask.Speakers(out), scores(out)
    right = {name: batch[f"voice0{i}", TEST] for i, name in enumerate("abc")}
    galleries = set()

    def toggle(turn):
        if turn % 2:
            writer.enroll("a", takes(voices, 0))
        else:
            time.sleep(0.05)
            writer.remove("a")

    with repeating(toggle) as (calls, future):
        while (len(calls) < 20 or len(galleries) < 2) and not future.done():
            found = {each["name"]: each["score"] for each in reader.identify(voices / f"{TEST}.flac")["candidates"]}
            assert found == {name: right[name] for name in found}
            galleries.add("".join(sorted(found)))
    assert galleries == {"abc", "bc"}


def test_a_speaker_who_goes_while_the_gallery_is_loaded_leaves_the_others_their_names(voices, out, monkeypatch):
    model_of, removed = StoredSystem.model_of, []

    def removing_b_first(self, voice):
        if not removed:
            removed.append(bbfdask.Speakers(out).remove("b"))
        return model_of(self, voice)

    monkeypatch.setattr(StoredSystem, "model_of", removing_b_first)
    found = bbfdask.Speakers(out).identify(voices / "voice02/s1/0.flac")
    assert (found["candidates"][0]["name"], found["gallery"]) == ("c", 2)
    assert len(list(out.glob("speakers/[!.]*"))) == 2  # no model was stored for b afterwards


@pytest.mark.parametrize("system", ["bbf-classic", "gmm-ubm"], ids=["stored models", "models made at first use"])
def test_beside_a_replacement_every_call_sees_the_old_enrolment_or_the_new(voices, out, system):
    writer, reader, batch = bbfdask.Speakers(out), bbfdask.Speakers(out, system), scores(out, system=system)
    either = [pytest.approx(batch[model, TEST], abs=1e-3) for model in ("voice00", "voice03")]
    with repeating(lambda turn: writer.enroll("a", takes(voices, 3 * (turn % 2)), replace=True)) as (calls, future):
        while len(calls) < 10 and not future.done():
            assert reader.verify("a", voices / f"{TEST}.flac")["score"] in either
            assert reader.names() == ["a", "b", "c"]
    assert len([path for path in record_of(out, "a").parent.iterdir() if path.is_dir()]) == 1


def test_the_old_enrolment_stays_until_the_new_one_is_whole(voices, out, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    before = sorted(out.glob("speakers/*/*"))
    with monkeypatch.context() as patch, pytest.raises(WorkspaceError, match="is full"):
        patch.setattr(StoredSystem, "keep", full_disk)
        bbfdask.Speakers(out).enroll("a", takes(voices, 3), replace=True)
    assert bbfdask.Speakers(out).verify("a", voices / f"{TEST}.flac")["score"] == scores(out)["voice00", TEST]
    assert sorted(out.glob("speakers/*/*")) == before


def test_identify_searches_the_runs_models_only_when_asked(voices, out):
    speakers, audio = bbfdask.Speakers(out), voices / f"{TEST}.flac"
    found = json.loads(cli("identify", out, audio, "--run-models", "--json").stdout)
    assert (found["candidates"][0]["name"], found["models"]) == ("voice01", "run")
    for name in "abc":
        speakers.remove(name)
    with pytest.raises(InputError, match=r"No one is enrolled.*--run-models"):
        speakers.identify(audio)


def test_remove_says_when_the_corpus_has_that_name_too(voices, out):
    speakers = bbfdask.Speakers(out)
    speakers.enroll("voice01", takes(voices, 1))
    assert "corpus has a model named 'voice01'" in speakers.remove("voice01")
    assert speakers.remove("a") is None


DAMAGE = {"cut": lambda text: text[: len(text) // 2], "empty": lambda _: "", "another shape": lambda _: '{"a": 1}'}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["store/systems.json", "store/lists.json", "bbfdask.json"])
def test_a_damaged_record_is_named_and_kept_and_remove_still_works(voices, out, run_lists, name, damage):
    (out / name).write_text(text := DAMAGE[damage]((out / name).read_text()))
    with pytest.raises(WorkspaceError, match=f"{name} is damaged"):
        run_lists(voices, out)
    if name != "store/lists.json":
        with pytest.raises(WorkspaceError, match=f"{name} is damaged"):
            bbfdask.Speakers(out).verify("a", voices / f"{TEST}.flac")
    bbfdask.Speakers(out).remove("a")
    assert (bbfdask.Speakers(out).names(), (out / name).read_text()) == (["b", "c"], text)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_speaker_is_named_and_can_be_removed(voices, out, damage):
    record, speakers = record_of(out, "b"), bbfdask.Speakers(out)
    record.write_text(text := DAMAGE[damage](record.read_text()))
    for call in (
        speakers.names,
        lambda: speakers.identify(voices / f"{TEST}.flac"),
        lambda: speakers.enroll("b", takes(voices, 1), replace=True),
    ):
        with pytest.raises(WorkspaceError, match=f"{record} is damaged"):
            call()
    assert speakers.verify("a", voices / f"{TEST}.flac")["score"] == scores(out)["voice00", TEST]
    assert record.read_text() == text
    speakers.remove("b")
    assert (speakers.names(), record.parent.exists()) == (["a", "c"], False)


def test_a_record_that_a_run_makes_again_is_set_aside(voices, out, run_lists):
    (background,) = out.glob("store/background-*.json")
    for path in (background, out / "store/run.json"):
        path.write_text("{oops")
    with pytest.raises(WorkspaceError, match=f"{background.name} is damaged"):
        bbfdask.Speakers(out).enroll("d", takes(voices, 3))
    run_lists(voices, out)
    assert [path.read_text() for path in out.glob("store/*.damaged-*")] == ["{oops"] * 2
    assert bbfdask.Speakers(out).enroll("d", takes(voices, 3))["recordings"] == 2


def test_a_damaged_model_is_made_again_from_the_recordings(voices, out):
    for chunk in out.glob("speakers/*/*/*.zarr/model/c.*"):
        chunk.write_bytes(bytes(chunk.stat().st_size))
    assert bbfdask.Speakers(out).verify("b", voices / f"{TEST}.flac")["score"] == scores(out)["voice01", TEST]


@pytest.mark.parametrize("system", ["bbf-classic", "gmm-ubm", "fusion"])
def test_verify_works_on_a_read_only_workspace(voices, out, system):
    if subprocess.run(["mount", "--bind", "-o", "ro", out, out], capture_output=True).returncode:
        pytest.skip("needs the right to mount a folder")
    try:
        found = bbfdask.Speakers(out, system).verify("b", voices / f"{TEST}.flac")
        with pytest.raises(WorkspaceError, match="Cannot write"):
            bbfdask.Speakers(out).remove("b")
    finally:
        subprocess.run(["umount", "-l", out], check=True)
    assert found["score"] == pytest.approx(scores(out, system=system)["voice01", TEST], abs=1e-2)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_what_holds_voices_is_for_its_owner_alone(out, tmp_path):
    bbfdask.inspect(out, "a")
    assert [mode(out / name) for name in ("store", "speakers", "inspect")] == [0o700] * 3
    assert {mode(Path(file)) for file in bbfdask.inspect(out, "a", out=tmp_path / "figures")["files"]} == {0o600}


def test_a_store_that_was_open_to_all_is_closed_by_the_next_writer(voices, out):
    (out / "store").chmod(0o755)
    bbfdask.Speakers(out).enroll("d", takes(voices, 3))
    assert mode(out / "store") == 0o700


@pytest.mark.skipif(os.geteuid() != 0, reason="needs the right to act as another user")
def test_a_group_is_let_in_as_the_manual_says(voices, enrolled, run_lists):
    def readable(folder):
        found = subprocess.run(
            ["find", folder, "-type", "f", "-readable"], user=NOBODY, group=NOBODY, extra_groups=[], cwd="/",
            capture_output=True, text=True,
        )  # fmt: skip
        return {Path(line).relative_to(folder).parts[0] for line in found.stdout.splitlines()}

    with tempfile.TemporaryDirectory() as scratch:  # pytest's own folders are closed to others
        Path(scratch).chmod(0o755)
        (out := shutil.copytree(enrolled, Path(scratch, "work"))).chmod(0o755)
        assert "scores" in readable(out) and not readable(out) & {"store", "speakers"}
        subprocess.run(f"chgrp -R {NOBODY} work && chmod -R g+rX work", shell=True, cwd=scratch, check=True)
        run_lists(voices, out)
        bbfdask.inspect(out, "a")
        assert readable(out) >= {"store", "speakers", "inspect"}
        assert [mode(out / name) for name in ("store", "speakers", "inspect")] == [0o750] * 3


@pytest.mark.parametrize("ending", ["remove", "replace"])
def test_nothing_derived_from_an_enrolment_outlasts_it(voices, out, ending):
    speakers = bbfdask.Speakers(out)
    bbfdask.inspect(out, "c")
    before = {path for path in out.rglob("*") if path.is_file()}
    speakers.enroll("Zo\u00eb", takes(voices, 3))
    bbfdask.Speakers(out, "gmm-ubm").verify("Zo\u00eb", voices / f"{TEST}.flac")
    bbfdask.inspect(out, "Zoe\u0308", voices / f"{TEST}.flac")
    derived = {path for path in out.rglob("*") if path.is_file() and path.name != "speaker.json"} - before
    if ending == "remove":
        speakers.remove("Zo\u00eb")
        assert {path for path in out.rglob("*") if path.is_file()} == before
    else:
        speakers.enroll("Zo\u00eb", takes(voices, 2), replace=True)
    assert len(derived) > 20 and not any(path.exists() for path in derived)


@pytest.mark.parametrize("named", ["speakers", "store/../speakers", "{out}/speakers", "store/fits"])
def test_a_record_cannot_have_another_folder_deleted_as_damaged(voices, out, named):
    record, folder = out / "store/systems.json", out / named.format(out=out)
    systems = json.loads(record.read_text())
    systems["gmm-ubm"]["fits"] = [named.format(out=out)] * len(systems["gmm-ubm"]["fits"])
    record.write_text(json.dumps(systems))
    with pytest.raises(WorkspaceError, match=r"outside it|is damaged"):
        bbfdask.Speakers(out, "gmm-ubm").verify("voice00", voices / f"{TEST}.flac")
    assert any(folder.iterdir())


def test_arrays_of_one_length_are_told_apart_on_a_coarse_clock(voices, monkeypatch):
    monkeypatch.setattr(decode, "stamp", lambda source: (1, 2, 3))
    sounds = [sf.read(voices / f"voice0{i}/s1/0.flac", 16000, dtype="float32") for i in (0, 1)]
    for clip, (samples, rate) in zip([open_clip(each, None) for each in sounds], sounds, strict=True):
        assert np.concatenate(list(clip.read(rate))) == pytest.approx(samples)


def test_inspect_takes_samples_as_it_takes_a_file(voices, out):
    path = voices / f"{TEST}.flac"
    assert bbfdask.inspect(out, "a", sf.read(path))["score"] == bbfdask.Speakers(out).verify("a", path)["score"]
