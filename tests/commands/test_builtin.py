"""The model that comes with the package: `compare`, `init`, `enroll --from`, and as a system of a run."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile as sf
import soxr
from support import ROOT, cli, scores

import bbfdask
from bbfdask.corpus.audio.clips import Clip
from bbfdask.errors import InputError
from bbfdask.experiment.trained import gallery
from bbfdask.store.voices import EnrolledSpeakers
from bbfdask.systems import SHIPPED

ANN, ANN_AGAIN, BOB = "voice01/s0/0", "voice01/s1/0", "voice02/s1/0"


def telephone(path, target):
    """Write a copy that says 16 kHz, but has been at 8."""
    samples, rate = sf.read(path)
    sf.write(target, soxr.resample(soxr.resample(samples, rate, 8000), 8000, 16000), 16000)
    return target


@pytest.fixture(scope="module")
def people(shared):
    """Two recordings of one reader from different chapters, and one of another reader of the same sex."""
    rows = pd.read_csv(shared / "speech/libri/manifest.csv", dtype=str, index_col="utterance")
    trials = pd.read_csv(
        shared / "speech/libri/cross-eval.trials", sep=" ", names=["model", "test", "label"], dtype=str
    )
    model, same, _ = trials[trials["label"] == "target"].iloc[0]
    tests = rows.loc[trials["test"].unique()]
    other = tests[(tests["sex"] == rows.loc[same, "sex"]) & (tests["speaker"] != model)].index[0]
    enrolled = next(
        line.split()[1]
        for line in (shared / "speech/libri/enroll.txt").read_text().splitlines()
        if line.split()[0] == model
    )
    return [shared / "speech/libri" / rows.loc[name, "path"] for name in (enrolled, same, other)]


@pytest.fixture
def team(tmp_path):
    bbfdask.init(tmp_path / "team")
    return bbfdask.Speakers(tmp_path / "team")


def test_all_that_is_shipped_takes_under_15_megabytes():
    assert 1e6 < sum(path.stat().st_size for path in SHIPPED.iterdir()) <= 15e6


def test_compare_tells_real_people_apart_in_words_and_as_json(people, tmp_path):
    first, same, other = people
    assert cli("compare", first, same).stdout.startswith("The same speaker (accept).\nThese recordings are")
    found = json.loads(cli("compare", first, other, "--json").stdout)
    assert (found["decision"], found["llr"] < 0, len(found["speech_seconds"])) == ("reject", True, 2)
    calls = [bbfdask.compare(first, telephone(each, tmp_path / "call.wav")) for each in (same, other)]
    assert [(each["decision"], each["sample_rate"]) for each in calls] == [("accept", 8000), ("reject", 8000)]
    assert "telephone speech" in calls[0]["warnings"][0]


def test_noise_that_strangers_share_does_not_make_them_match(shared, team):
    for name in ("other-corpus", "pauses-noise", "shared-hum", "shared-room"):  # docs/builtin.md tells of the others
        folder = shared / "cases/decisions" / name
        team.enroll(name, sorted(folder.glob("enrol-*")))
        assert team.verify(name, next(folder.glob("other-*")))["decision"] != "accept", name
    with pytest.raises(InputError, match="no speech"):
        bbfdask.compare(*sorted((shared / "cases/decisions/noise-enrols").iterdir()))


def test_neither_the_order_nor_the_form_of_the_recordings_matters(voices):
    first, second = (voices / f"{name}.flac" for name in (ANN, ANN_AGAIN))
    found, swapped = bbfdask.compare(first, second), bbfdask.compare(second, first)
    assert (found["score"], found["llr"]) == (swapped["score"], swapped["llr"])
    assert found["speech_seconds"] == swapped["speech_seconds"][::-1]
    samples, rate = sf.read(first)
    for form in (samples, samples[None], samples[:, None], samples.tolist(), sf.read(first, dtype="int16")[0]):
        assert bbfdask.compare((form, rate), second)["score"] == found["score"]
    for bad in (
        (rate, samples),
        (samples, 0),
        (samples[:0], rate),
        (samples.astype(int), rate),
        samples,
        (samples * np.nan, rate),
    ):
        with pytest.raises(InputError, match=r"^The first recording"):
            bbfdask.compare(bad, second)


def test_compare_says_what_is_doubtful(voices):
    samples, rate = sf.read(voices / f"{ANN}.flac")
    assert "very same recording" in bbfdask.compare((samples, rate), voices / f"{ANN}.flac")["warnings"][0]
    short = bbfdask.compare((samples[: rate * 8 // 10], rate), (samples[-rate * 8 // 10 :], rate))
    assert (short["decision"], short["llr"], "too little speech" in short["note"]) == (None, None, True)
    assert "has only 0." in short["warnings"][0]


def test_each_pair_is_judged_at_its_own_bandwidth_in_every_command(corpus, team, client, tmp_path):
    for name in (ANN, ANN_AGAIN):
        telephone(corpus / f"{name}.flac", corpus / f"{name}-call.flac")
    pairs = [(model, test) for model in (ANN, f"{ANN}-call") for test in (ANN_AGAIN, f"{ANN_AGAIN}-call", BOB)]
    (tmp_path / "pairs.txt").write_text("".join(f"{model} {test}\n" for model, test in pairs))
    (corpus / "manifest.csv").unlink()
    out = tmp_path / "work"
    bbfdask.run(corpus, out, model="builtin", trials=tmp_path / "pairs.txt", cluster=client, quiet=True)
    assert {path.name.rpartition("-")[0] for path in out.glob("store/features/*")} == {"joined-vectors"}  # no frames
    assert len(bbfdask.embed(out, corpus, cluster=client, quiet=True)) == 66
    batch, ratios = scores(out, "pairs", "builtin"), scores(out, "pairs", "builtin.llr")
    for model in (ANN, f"{ANN}-call"):
        team.enroll(model, corpus / f"{model}.flac")
    for model, test in pairs:
        compared = bbfdask.compare(corpus / f"{model}.flac", audio := corpus / f"{test}.flac")
        assert compared["sample_rate"] == (8000 if "call" in model + test else 16000)
        verified, of_run = team.verify(model, audio), bbfdask.Speakers(out).verify(model, audio)
        (candidate,) = (each for each in team.identify(audio)["candidates"] if each["name"] == model)
        assert [each["score"] for each in (compared, verified, of_run, candidate)] == pytest.approx(
            [batch[model, test]] * 4
        )
        assert (verified["llr"] or 0) == pytest.approx(ratios[model, test], abs=1e-4)


def test_a_workspace_keeps_its_own_copy_of_the_model(voices, tmp_path):
    model = shutil.copy(SHIPPED / "builtin.bbf", tmp_path / "lent.bbf")
    assert "ready" in cli("init", tmp_path / "team", "--model", model).stdout
    bbfdask.init(tmp_path / "team", model=model)  # a second time does no harm
    model.unlink()
    bbfdask.Speakers(tmp_path / "team").enroll("ann", voices / f"{ANN}.flac")
    found = bbfdask.Speakers(tmp_path / "team").verify("ann", voices / f"{BOB}.flac")
    assert found["score"] == pytest.approx(bbfdask.compare(voices / f"{ANN}.flac", voices / f"{BOB}.flac")["score"])


def test_everyone_in_a_folder_is_enrolled_or_no_one(voices, team, tmp_path):
    for name in ("voice01", "voice02"):
        shutil.copytree(voices / name / "s0", tmp_path / "staff" / name)
    sf.write(tmp_path / "staff/voice02/hum.wav", np.sin(np.arange(32000) / 9), 16000)
    refused = cli("enroll", tmp_path / "team", "--from", tmp_path / "staff").stderr
    assert ("No one was enrolled" in refused, "hum.wav has no speech" in refused, team.names()) == (True, True, [])
    found = team.enroll_from(tmp_path / "staff", skip_bad=True)
    assert ([each["recordings"] for each in found["enrolled"]], len(found["skipped"])) == ([2, 2], 1)
    assert team.identify(voices / f"{BOB}.flac")["candidates"][0]["name"] == "voice02"
    with pytest.raises(InputError, match="'voice01' is already enrolled"):
        team.enroll_from(tmp_path / "staff", skip_bad=True)


def test_only_a_speakers_own_span_of_a_shared_file_is_kept(voices, team, tmp_path):
    (ann, rate), (bob, _) = (sf.read(voices / f"{name}.flac") for name in (ANN, BOB))
    sf.write(tmp_path / "both.flac", np.concatenate([ann, bob]), rate)
    cut = len(ann) / rate
    (manifest := tmp_path / "turns.csv").write_text(
        f"utterance,path,speaker,start,end\na,both.flac,ann,0,{cut}\nb,both.flac,bob,{cut},\n"
    )
    team.enroll_from(manifest)
    assert sorted(sf.info(path).frames for path in tmp_path.glob("team/speakers/*/*/*.audio")) == sorted(
        [len(ann), len(bob)]
    )
    expected = bbfdask.compare(voices / f"{BOB}.flac", voices / f"{ANN_AGAIN}.flac")["score"]
    assert team.verify("bob", voices / f"{ANN_AGAIN}.flac")["score"] == pytest.approx(expected)


def test_the_default_run_adapts_builtin_and_fuses_it_with_bbf_vector(voices, run, run_lists, tmp_path):
    settings, lists = {"n_features": 64, "calibration_conditions": 8}, {"dev_trials": voices / "dev.trials"}
    metrics = run_lists(voices, out := tmp_path / "work", settings, systems=[], **lists)
    marks = {name: each["pretrained"] for name, each in metrics["lists"]["eval"]["systems"].items()}
    assert list(marks.items()) == [("builtin", True), ("bbf-vector", False), ("fusion", True)]
    assert {name: each["speakers"] for name, each in metrics["learnt_from"]["builtin"].items()} == {
        "back-end": 8,
        "cohort": 8,
    }
    assert metrics["calibration"]["builtin"]["share_of_development_list"] == pytest.approx(4 / 14)
    assert "builtin is pretrained" in (out / "report.html").read_text()
    assert bbfdask.inspect(out)["system"] == "bbf-vector"
    takes, test = [voices / f"voice01/s0/{take}.flac" for take in (0, 1)], voices / f"{ANN_AGAIN}.flac"
    bbfdask.pack(out, tmp_path / "adapted.bbf")
    bbfdask.init(tmp_path / "team", model=tmp_path / "adapted.bbf")
    for speakers in (bbfdask.Speakers(out), bbfdask.Speakers(tmp_path / "team")):
        speakers.enroll("ann", takes)
        found = speakers.verify("ann", test)
        assert found["score"] == pytest.approx(scores(out, system="builtin")["voice01", ANN_AGAIN])
        assert (found["llr"] or 0) == pytest.approx(scores(out, system="builtin.llr")["voice01", ANN_AGAIN], abs=1e-4)
        call = telephone(test, tmp_path / "call.wav")
        assert speakers.verify("ann", call)["score"] != found["score"]
    run(
        voices / "manifest.csv",
        out,
        systems=[],
        model="builtin",
        enroll=voices / "enroll.txt",
        trials=voices / "dev.trials",
    )
    assert bbfdask.Speakers(out).verify("ann", test)["llr"] == found["llr"]
    with pytest.raises(InputError, match="builtin has learnt from 16 of the evaluated recordings"):
        run(voices / "manifest.csv", tmp_path / "again", systems=[], model=out)
    shutil.copytree(next(out.glob("superseded/*/scores")), out / "scores", dirs_exist_ok=True)
    run_lists(voices, tmp_path / "alone", {"calibration_conditions": 8}, systems=["builtin"], **lists)
    assert scores(tmp_path / "alone", system="builtin.llr") == scores(out, system="builtin.llr")


@pytest.mark.parametrize("lists", ["made", "given"])
def test_a_corpus_too_small_to_train_on_is_run_with_builtin_alone(lists, voices, run, tmp_path):
    for name in ("voice01", "voice02", "voice03"):
        shutil.copytree(voices / name, tmp_path / "few" / name)
    (tmp_path / "trials.txt").write_text(f"1 {ANN} {ANN_AGAIN}\n0 {ANN} {BOB}\n")
    metrics = run(
        tmp_path / "few", tmp_path / "work", systems=[], trials=tmp_path / "trials.txt" if lists == "given" else ()
    )
    assert list(metrics["systems"]) == ["builtin"]
    assert any("bbf-vector is left out" in note for note in metrics["notes"])
    assert metrics["lists"]["trials"]["systems"]["builtin"]["cllr"] is not None
    with pytest.raises(InputError, match="speakers"):
        run(tmp_path / "few", tmp_path / "other", {"n_features": 64}, systems=[])


def test_what_cannot_change_a_trained_model_is_refused(voices, run, tmp_path):
    for options, message in [
        ({"model": "builtin", "background": voices / "background.txt"}, "--background would have no effect"),
        ({"model": "builtin", "settings": {"sample_rate": 22050}}, "sample_rate would have no effect"),
        ({"settings": {"builtin.norm": "none"}}, "builtin is trained already"),
        ({"model": ""}, "There is no model ''"),
        ({"model": "bultin"}, "There is no model 'bultin'"),
    ]:
        with pytest.raises(InputError, match=message):
            run(voices, tmp_path / "work", systems=[], **options)


def test_a_single_answer_loads_nothing_heavy_and_is_the_same(voices):
    pair = [voices / f"{name}.flac" for name in (ANN, BOB)]
    done = cli("compare", *pair, "--json", prefix=["env", "PYTHONPROFILEIMPORTTIME=1"])
    assert not re.search(r"\| +(numba|pandas|zarr|dask|scipy.optimize)$", done.stderr, re.MULTILINE)
    assert json.loads(done.stdout)["score"] == pytest.approx(bbfdask.compare(*pair)["score"], abs=1e-4)


@pytest.mark.parametrize("model", ["builtin", ROOT / "tests/data/model-1.bbf"])
def test_an_index_of_many_speakers_gives_their_scores_and_follows_every_change(model, voices, tmp_path, monkeypatch):
    bbfdask.init(tmp_path / "team", model=model)
    team, test, indexes = (
        bbfdask.Speakers(tmp_path / "team"),
        voices / f"{BOB}.flac",
        tmp_path / "team/speakers/.indexes",
    )
    monkeypatch.setattr(gallery, "_LEAST_INDEXED", 2)

    def check():
        found = {each["name"]: each["score"] for each in team.identify(test)["candidates"]}
        assert found == pytest.approx({name: team.verify(name, test)["score"] for name in team.names()}, abs=1e-3)

    team.enroll("ann", telephone(voices / f"{ANN}.flac", tmp_path / "call.wav"))
    team.enroll("bob", voices / "voice02/s0/0.flac")
    check()
    (index,) = indexes.iterdir()
    team.enroll("cy", voices / "voice03/s0/0.flac")
    made = index.stat().st_mtime_ns
    check()
    assert index.stat().st_mtime_ns == made
    team.enroll("bob", voices / "voice04/s0/0.flac", replace=True)
    check()
    next(index.glob("*/c.0.0")).write_bytes(b"")
    check()
    shutil.rmtree(EnrolledSpeakers(tmp_path / "team").get("ann").folder.parent)
    check()
    team.remove("cy")
    assert not indexes.exists()


def test_compare_reads_each_recording_once(voices, monkeypatch):
    reads, read = [], Clip.read
    monkeypatch.setattr(Clip, "read", lambda clip, rate: reads.append(clip.source) or read(clip, rate))
    bbfdask.compare(*(pair := [voices / f"{name}.flac" for name in (ANN, BOB)]))
    assert reads == pair


def test_each_bandwidth_keeps_the_calibration_that_was_last_learnt_for_it(corpus, team, run, tmp_path):
    out, lists = tmp_path / "team", {"enroll": corpus / "enroll.txt", "trials": corpus / "eval.trials"}
    recordings = [corpus / f"{ANN_AGAIN}.flac", telephone(corpus / f"{ANN_AGAIN}.flac", tmp_path / "call.wav")]
    team.enroll("ann", [corpus / f"voice01/s0/{take}.flac" for take in (0, 1)])

    def ratios_after(folder, **dev):
        settings = {"calibration_conditions": 0} if dev else {}
        run(folder / "manifest.csv", out, settings, systems=[], model="builtin", **lists, **dev)
        return [bbfdask.Speakers(out).verify("ann", each)["llr"] for each in recordings]

    shipped = [team.verify("ann", each)["llr"] for each in recordings]
    learnt = ratios_after(corpus, dev_trials=corpus / "dev.trials")
    assert all(np.not_equal(learnt, shipped))
    assert ratios_after(corpus) == learnt
    for path in (calls := shutil.copytree(corpus, tmp_path / "calls")).rglob("*.flac"):
        telephone(path, path)
    (corpus / "dev.trials").write_text("".join((corpus / "dev.trials").read_text().splitlines(keepends=True)[:24]))
    wideband, narrowband = ratios_after(calls, dev_trials=corpus / "dev.trials")
    assert (wideband == learnt[0], narrowband == learnt[1]) == (True, False)


def test_a_run_without_a_development_list_adapts_both_bandwidths_and_keeps_their_calibrations(
    voices, run_lists, tmp_path
):
    metrics = run_lists(voices, out := tmp_path / "work", systems=["builtin"])
    assert metrics["lists"]["eval"]["systems"]["builtin"]["cllr"] is not None
    call = telephone(voices / f"{ANN_AGAIN}.flac", tmp_path / "call.wav")
    (speakers := bbfdask.Speakers(out)).enroll("ann", voices / f"{ANN}.flac")
    adapted, shipped = speakers.verify("ann", call), bbfdask.compare(voices / f"{ANN}.flac", call)
    assert adapted["llr"] is not None and adapted["score"] != pytest.approx(shipped["score"])
