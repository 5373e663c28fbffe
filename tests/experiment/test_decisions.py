"""Normalization, calibration and fusion in a run, and the speaker commands that must agree with it."""

import json
import shutil

import numpy as np
import pytest
import soundfile as sf
import soxr
from support import cli, scores, stored_system

import bbfdask
from bbfdask.engine.applying import all_scores
from bbfdask.errors import InputError, WorkspaceError
from bbfdask.evaluation.normalization import NEEDS, Moments, normalize
from bbfdask.stages.boosting import Boost
from bbfdask.store.groups import read_array, read_attributes, read_group
from bbfdask.systems import SYSTEMS
from bbfdask.systems.bbf_classic import BbfClassic

TAKES = ["voice01/s0/0.flac", "voice01/s0/1.flac"]
TEST = "voice01/s1/0"


@pytest.mark.parametrize("kind", ["z", "t", "zt", "s", "as"])
def test_normalization_follows_its_formula(kind):
    rng = np.random.default_rng(0)
    by_model, by_test, within = (
        rng.normal(size=(2, 6)),
        rng.normal(size=(3, 6)),
        rng.normal(size=(6, 6)) + 99 * np.eye(6),
    )

    def standard(value, cohort):
        return (value - np.mean(cohort)) / np.std(cohort)

    z, t = standard(0.7, by_model[1]), standard(0.7, by_test[2])
    expected = {
        "z": z,
        "t": t,
        "zt": standard(z, [standard(by_test[2, i], np.delete(within[i], i)) for i in range(6)]),
        "s": (z + t) / 2,
        "as": (standard(0.7, sorted(by_model[1])[-4:]) + standard(0.7, sorted(by_test[2])[-4:])) / 2,
    }
    needs, top = NEEDS[kind], 4 if kind == "as" else None
    if needs.cohort:
        by_test = Moments.of(np.where(np.eye(6), np.nan, within)).standardize(by_test)
    of_model = Moments.of(by_model, top).part([1]) if needs.models else None
    found = normalize(kind, np.array([0.7]), of_model, Moments.of(by_test, top).part([2]) if needs.tests else None)
    assert found == pytest.approx([expected[kind]])


@pytest.fixture(scope="module")
def calibrated(voices, run_lists, tmp_path_factory):
    settings = {"norm": "zt", "calibration_conditions": 0}  # test_calibration.py has the other kind
    run_lists(voices, out := tmp_path_factory.mktemp("calibrated"), settings, dev_trials=voices / "dev.trials")
    return out


@pytest.fixture
def out(calibrated, tmp_path):
    return shutil.copytree(calibrated, tmp_path / "moved")


def test_the_cohort_is_kept_apart(calibrated):
    record = json.loads((calibrated / "store/systems.json").read_text())["bbf-classic"]
    cohort, background = record["cohort"], json.loads((calibrated / f"store/{record['background']}.json").read_text())
    negatives = set(read_group(calibrated / record["fits"][0])["speaker"])
    assert (len(cohort["speakers"]), len(negatives)) == (4, 4)
    assert negatives | set(cohort["speakers"]) == {speaker for (speaker,) in background.values()}
    trained = stored_system(calibrated).trained
    within = all_scores(trained.scorer, trained.cohort.models, [trained.cohort.segments], trained.fitted).T
    assert cohort["means"] == pytest.approx([np.delete(row, own).mean() for own, row in enumerate(within)])


def test_no_score_against_the_cohort_is_stored(calibrated):
    assert sum(read_attributes(path)["n_trials"] for path in calibrated.glob("store/scores/*/*.zarr")) == 2 * 32
    assert sum(len(read_array(path, "data")) for path in calibrated.glob("store/moments/*/*.zarr")) == 8 + 16 + 4


@pytest.mark.parametrize("kind", ["none", "z", "t", "s", "as"])
def test_verify_gives_the_batch_score_whatever_else_is_listed(corpus, run_lists, out, kind):
    (corpus / "eval.trials").write_text(f"voice01 {TEST} target\nvoice02 {TEST} nontarget\n")
    run_lists(corpus, out, {"norm": kind, "cohort_top": 3})
    bbfdask.Speakers(out).enroll("Ann", [corpus / take for take in TAKES])
    found = bbfdask.Speakers(out).verify("Ann", corpus / f"{TEST}.flac")
    assert found["score"] == scores(out, "corpus-eval")["voice01", TEST]
    assert (found["llr"], found["decision"], "--dev-trials" in found["note"]) == (None, None, True)
    assert bbfdask.Speakers(out).identify(corpus / f"{TEST}.flac", run_models=True)["identity"] is None


def test_stale_ratios_are_removed(voices, run_lists, out):
    assert (out / "scores/eval/bbf-classic.llr.txt").exists()
    run_lists(voices, out)
    assert not (out / "scores/eval/bbf-classic.llr.txt").exists()


def test_only_unseen_speakers_get_calibration_metrics(corpus, run_lists, out):
    (corpus / "mixed.trials").write_text((corpus / "eval.trials").read_text() + "voice00 voice04/s0/0 nontarget\n")
    lists = {"trials": [corpus / "eval.trials", corpus / "mixed.trials"], "dev_trials": corpus / "dev.trials"}
    metrics = run_lists(corpus, out, {"norm": "zt", "calibration_conditions": 0}, **lists)
    found = {name: each["systems"]["bbf-classic"] for name, each in metrics["lists"].items()}
    assert {name: each["cllr"] is None for name, each in found.items()} == {"eval": False, "mixed": True, "dev": True}
    assert "such as voice04" in found["mixed"]["not_calibrated"]
    folder = out / "scores"
    again = bbfdask.calibrate(
        folder / "eval/bbf-classic.txt",
        out / "llr.txt",
        dev_scores=folder / "dev/bbf-classic.txt",
        dev_key=corpus / "dev.trials",
        key=corpus / "eval.trials",
    )
    ours = list(scores(out, system="bbf-classic.llr").values())
    assert np.loadtxt(out / "llr.txt", usecols=2) == pytest.approx(ours)
    assert again["metrics"]["systems"]["llr"]["cllr"] == pytest.approx(found["eval"]["cllr"])


class Coarse(BbfClassic):
    n_fft: int = 32


def test_several_systems_are_fused_and_compared(voices, run_lists, tmp_path, monkeypatch):
    monkeypatch.setitem(SYSTEMS, "coarse", f"{__name__}:Coarse")
    metrics = run_lists(voices, tmp_path, systems=["bbf-classic", "coarse"], dev_trials=voices / "dev.trials")
    assert list(metrics["lists"]["eval"]["systems"]) == ["bbf-classic", "coarse", "fusion"]
    assert "fusion" not in metrics["lists"]["dev"]["systems"]
    assert metrics["lists"]["eval"]["comparisons"] == []  # four speakers support no interval
    found = bbfdask.Speakers(tmp_path, "fusion").verify("voice01", voices / f"{TEST}.flac")
    assert found["score"] == scores(tmp_path, system="fusion")["voice01", TEST]
    assert (found["llr"] or 0) == scores(tmp_path, system="fusion.llr")["voice01", TEST]
    earlier = scores(tmp_path, system="coarse.llr")
    run_lists(voices, tmp_path, {"n_rounds": 8})
    with pytest.raises(InputError, match="no trained system"):
        bbfdask.Speakers(tmp_path, "fusion")
    found = bbfdask.Speakers(tmp_path, "coarse").verify("voice01", voices / f"{TEST}.flac")
    assert (found["llr"] or 0) == earlier["voice01", TEST]


def test_the_commands_need_no_corpus_and_no_features(corpus, out, tmp_path):
    bbfdask.clean(out)
    assert cli("enroll", out, "../Ann é", *(corpus / take for take in TAKES)).returncode == 0
    audio = shutil.move(corpus / f"{TEST}.flac", tmp_path / "test")
    shutil.rmtree(corpus)
    found = json.loads(cli("verify", out, "../Ann é", audio, "--json").stdout)
    assert (found["score"], found["llr"]) == (
        scores(out)["voice01", TEST],
        scores(out, system="bbf-classic.llr")["voice01", TEST],
    )
    assert (found["llr"] > 0, found["decision"]) == (True, "accept")
    assert cli("verify", out, "../Ann é", audio, "--cost", "1e-20").stdout.startswith("reject")
    assert cli("identify", out, audio).stdout.startswith("../Ann é (posterior")
    assert cli("remove", out, "../Ann é").returncode == 0
    assert not list(out.glob("speakers/*/*"))


def test_a_stranger_is_unknown(voices, out):
    speakers = bbfdask.Speakers(out)
    for name in ("voice01", "voice02"):
        speakers.enroll(name, sorted(voices.glob(f"{name}/s0/*")))
    assert [speakers.identify(voices / f"voice0{i}/s1/0.flac")["identity"] for i in (1, 0)] == ["voice01", "unknown"]


def test_speakers_survive_changed_settings_and_are_not_overwritten(corpus, run_lists, out):
    bbfdask.Speakers(out).enroll("Ann", [corpus / take for take in TAKES])
    with pytest.raises(InputError, match="--replace"):
        bbfdask.Speakers(out).enroll("Ann", corpus / "voice02/s0/0.flac")
    run_lists(corpus, out, {"n_fft": 64, "n_rounds": 9, "sample_rate": 8000})
    bbfdask.clean(out)
    speakers = bbfdask.Speakers(out)
    assert speakers.verify("Ann", corpus / f"{TEST}.flac")["score"] == scores(out)["voice01", TEST]
    speakers.enroll("Ann", sorted(corpus.glob("voice02/s0/*")), replace=True)
    assert speakers.verify("Ann", corpus / f"{TEST}.flac")["score"] == scores(out)["voice02", TEST]


@pytest.mark.parametrize(
    ("change", "rate", "message"),
    [
        (np.zeros_like, 16000, "silent"),
        (lambda sound: np.random.default_rng(0).normal(0, 0.1, len(sound)), 16000, "no speech"),
        (lambda sound: np.interp(np.arange(0, 12000, 0.5), range(12000), sound[::2]), 16000, "narrowband"),
        (lambda sound: soxr.resample(sound, 16000, 8000), 8000, "narrowband"),
    ],
)
def test_unfit_audio_is_refused(voices, out, tmp_path, change, rate, message):
    sf.write(audio := tmp_path / "a.wav", change(sf.read(voices / TAKES[0])[0]), rate)
    speakers = bbfdask.Speakers(out)
    for call in (speakers.enroll, speakers.verify):
        with pytest.raises(InputError, match=message):
            call("voice01", audio)
    assert speakers.names() == []


def test_a_rerun_restores_a_lost_model(voices, run_lists, out):
    shutil.rmtree(out / "store/models")
    with pytest.raises(WorkspaceError, match="Run the experiment again"):
        bbfdask.Speakers(out).verify("voice01", voices / f"{TEST}.flac")
    run_lists(voices, out, {"norm": "zt"})
    assert bbfdask.Speakers(out).verify("voice01", voices / f"{TEST}.flac")["score"] == scores(out)["voice01", TEST]


def test_a_change_of_training_leaves_stored_systems_alone(voices, out, monkeypatch):
    monkeypatch.setattr(Boost, "version", 99)
    bbfdask.Speakers(out).enroll("Ann", [voices / take for take in TAKES])
    assert bbfdask.Speakers(out).verify("Ann", voices / f"{TEST}.flac")["score"] == scores(out)["voice01", TEST]
