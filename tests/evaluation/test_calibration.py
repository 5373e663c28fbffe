"""Calibration that sees conditions, thresholds for false alarms, and the answers that rest on them."""

import json
import shutil

import numpy as np
import pytest
import soundfile as sf
import soxr
from scipy import stats
from sklearn.linear_model import LogisticRegression
from support import cli, scores, unpack

import bbfdask
from bbfdask.corpus.synthetic import write_corpus
from bbfdask.errors import InputError
from bbfdask.evaluation.calibration import Calibration, train_calibration, train_weighted
from bbfdask.evaluation.conditional import Kind, Margins, train_conditional
from bbfdask.evaluation.evidence import Doubt, Evidence
from bbfdask.evaluation.false_alarms import FalseAlarms
from bbfdask.evaluation.judging import Judge
from bbfdask.frontend.description import WIDTH, Descriptions

SYSTEM = "bbf-vector"


def test_weighted_regression_equals_scikit_learns():
    rng = np.random.default_rng(0)
    is_target, weights = np.arange(40_000) % 2 == 0, rng.random(40_000)
    inputs = rng.normal(size=(40_000, 3)) + np.outer(is_target, [1, 0.5, 0])
    ours, theirs = train_weighted(inputs, is_target, weights), LogisticRegression(C=1e9).fit(inputs, is_target, weights)
    assert [*ours.weights, ours.offset] == pytest.approx([*theirs.coef_[0], *theirs.intercept_], abs=2e-3)


def simulated(rng, n, strength, kind=Kind.SHARED, seen=True):
    """Trials in a condition of `strength`. If shared, it raises scores and decoys. Training has those `seen`."""
    is_target, strength = np.arange(n) % 2 == 0, np.broadcast_to(strength, n)
    rows = rng.normal(size=(2, n, WIDTH)).astype(np.float32)
    rows[..., 0] = 3
    rows[0, :, 1:49] += strength[:, None] * seen
    rows[1, :, 1:49] += strength[:, None] * seen * (kind == Kind.SHARED)
    rows[:, :, -3:] += 1.2 * strength[:, None] * (not seen)
    lift = 2 * strength * (kind == Kind.SHARED)
    score = rng.normal(size=n) + 4 * is_target + lift
    trials = np.arange(n)
    return Evidence(score, score, lift + rng.normal(0, 0.3, n), trials, trials, *map(Descriptions, rows)), is_target


@pytest.fixture(scope="module")
def learnt():
    rng = np.random.default_rng(0)
    parts = [simulated(rng, 2000, rng.uniform(0, 3, 2000) * bool(kind), kind) for kind in Kind]
    each, is_target = [part for part, _ in parts], np.concatenate([labels for _, labels in parts])
    columns = (np.concatenate([getattr(part, name) for part in each]) for name in ("score", "raw", "decoy"))
    sides = (Descriptions(np.concatenate([getattr(part, side).rows for part in each])) for side in ("models", "tests"))
    evidence = Evidence(*columns, np.arange(6000), np.arange(6000), *sides)
    conditional = train_conditional(
        evidence, is_target, np.repeat(list(Kind), 2000), Descriptions(np.empty((0, WIDTH)))
    )
    return conditional, train_calibration(each[0].score, is_target[:2000])


@pytest.mark.parametrize("seen", [True, False], ids=["as in training", "of a new kind"])
def test_a_shared_condition_is_no_likeness(learnt, seen):
    evidence, is_target = simulated(np.random.default_rng(1), 2000, 2, seen=seen)
    llr, plain = learnt[0].apply(evidence).trusted, learnt[1].apply(evidence.score)
    assert np.mean(plain[~is_target] > 0) > 0.9
    assert np.mean(llr[~is_target] > 0) < 0.1 and np.mean(llr[is_target] > 0) > 0.8


def test_usual_trials_keep_their_ratios(learnt):
    evidence, is_target = simulated(np.random.default_rng(1), 2000, 0)
    found = learnt[0].apply(evidence)
    assert np.mean(found.doubt > 0) < 0.002 and np.mean((found.llr > 0) != is_target) < 0.04


def test_margins_lower_the_ratios_of_one_room_alone(learnt):
    evidence, _ = simulated(np.random.default_rng(1), 200, 0)
    cautious = learnt[0].with_margins(Margins(wariness=1e9, ordinary=1, slack=0, same_room=3, modesty=0))
    plain = learnt[0].with_margins(Margins(wariness=1e9, ordinary=1, slack=0, same_room=0, modesty=0))
    for distance, lowered in ((0, 3), (100, 0)):
        pairs = evidence._replace(test=evidence.model, tests=Descriptions(evidence.models.rows + distance))
        assert plain.apply(pairs).llr - cautious.apply(pairs).llr == pytest.approx(np.full(200, lowered), abs=1e-3)


def test_an_earlier_calibration_has_its_share_of_each_ratio():
    evidence, _ = simulated(np.random.default_rng(1), 20, 0)
    judge = Judge(Calibration([2.0], -1.0), earlier=Judge(Calibration([1.0], 3.0)), share=0.25)
    assert judge.ratios(evidence, 0, 0).llr == pytest.approx(1.25 * evidence.score + 2)
    assert judge.overall_linear == ([1.25], 2)


@pytest.mark.parametrize(
    ("strength", "kind", "doubt"),
    [
        (4, Kind.SHARED, Doubt.SHARED_CONDITIONS),
        (20, Kind.SHARED, Doubt.STRANGE_TEST),
        (20, Kind.UNSHARED, Doubt.STRANGE_ENROLMENT),
    ],
)
def test_far_outside_the_training_there_is_no_decision(learnt, strength, kind, doubt):
    found = learnt[0].apply(simulated(np.random.default_rng(1), 50, strength, kind)[0])
    assert set(found.doubt) == {doubt} and not found.trusted.any()


def test_thresholds_give_their_rates():
    rng, speakers = np.random.default_rng(0), np.arange(200_000) % 500
    table = FalseAlarms.of(rng.normal(size=200_000), speakers, np.roll(speakers, 7), 0)
    for rate in (0.1, 0.02, 0.001):
        found = table.at(rate)
        assert found["threshold"] == pytest.approx(stats.norm.isf(rate), abs=0.06)
        assert 0.7 * rate < found["interval"][0] < rate < found["interval"][1] < 1.4 * rate
    assert stats.norm.cdf(table.at(0.05, 30)["threshold"]) ** 30 == pytest.approx(0.95, abs=0.008)
    with pytest.raises(InputError, match=r"needs 1,000,000 impostor trials.*has 200,000"):
        table.at(1e-5)
    for rate in (0, 5, float("nan")):
        with pytest.raises(InputError, match=r"0\.01 for 1%"):
            table.at(rate)


@pytest.fixture(scope="module")
def trained(run, tmp_path_factory):
    """A default run on synthetic voices, of which one test is too short to decide on."""
    folder = tmp_path_factory.mktemp("conditions")
    write_corpus(folder / "voices", n_speakers=44, n_takes=3, seconds=2)
    settings = {"n_features": 512, "calibration_conditions": 40}
    run(folder / "voices", folder / "work", settings, systems=[SYSTEM])
    model, test, _ = (folder / "work/protocol/trials.txt").read_text().split()[:3]
    sf.write(path := folder / f"voices/{test}.flac", sf.read(path)[0][:4000], 16000)
    return folder, run(folder / "voices", folder / "work", settings, systems=[SYSTEM]), model, test


def test_batch_and_single_answers_agree(trained):
    folder, metrics, model, short = trained
    llrs, plain = (scores(folder / "work", "trials", name) for name in (f"{SYSTEM}.llr", SYSTEM))
    speakers = bbfdask.Speakers(folder / "work")
    for test in [test for each, test in llrs if each == model][:8]:
        found = speakers.verify(model, folder / f"voices/{test}.flac")
        assert (found["score"], found["llr"] or 0) == (plain[model, test], llrs[model, test])
        assert (found["decision"] is None) == (llrs[model, test] == 0)
        assert (test == short) == ("too little speech" in (found["note"] or ""))
    assert metrics["lists"]["trials"]["undecided"][SYSTEM] == sum(llr == 0 for llr in llrs.values())
    assert speakers.identify(folder / f"voices/{short}.flac", run_models=True)["identity"] is None
    with pytest.raises(InputError, match="Too little speech"):
        speakers.enroll("brief", folder / f"voices/{short}.flac")


def test_far_sets_the_threshold(trained):
    folder, metrics, model, _ = trained
    work, audio = folder / "work", folder / f"voices/{model}/s1/2.flac"
    labels = {
        tuple(row[:2]): row[2] for row in map(str.split, (work / "protocol/dev-trials.txt").read_text().splitlines())
    }
    impostors = [llr for pair, llr in scores(work, "dev-trials", f"{SYSTEM}.llr").items() if labels[pair] != "target"]
    found = json.loads(cli("verify", work, model, audio, "--far", 0.2, "--json").stdout)
    assert np.mean(np.array(impostors) >= found["threshold"]) == pytest.approx(0.2, abs=0.02)
    assert found["far"]["interval"][0] < 0.2 < found["far"]["interval"][1] and found["cost"] is None
    assert "for 20% false alarms" in cli("verify", work, model, audio, "--far", 0.2).stdout
    assert metrics["calibration"][SYSTEM]["far_thresholds"] == {"0.01": None, "0.001": None}
    assert "too few impostors" in (work / "report.html").read_text()
    speakers = bbfdask.Speakers(work)
    with pytest.raises(InputError, match=r"among 22 speakers needs 991 impostor trials"):
        speakers.identify(audio, far=0.2, run_models=True)
    with pytest.raises(InputError, match="Give one of them"):
        speakers.verify(model, audio, far=0.2, cost="0.5")


def test_far_is_for_the_whole_gallery(trained, tmp_path):
    folder, *_ = trained
    speakers = bbfdask.Speakers(shutil.copytree(folder / "work", tmp_path / "work"))
    for name in ("voice00", "voice01"):
        speakers.enroll(name, sorted(folder.glob(f"voices/{name}/s0/*")))
    found = speakers.identify(audio := folder / "voices/voice01/s1/0.flac", far=1 - 0.8**2)
    assert found["identity"] == "voice01"
    assert found["far"]["threshold"] == pytest.approx(speakers.verify("voice01", audio, far=0.2)["threshold"])


def test_a_file_without_speech_is_bad_whatever_the_system(corpus, run_lists, client, tmp_path):
    sf.write(corpus / "voice01/s1/0.flac", 0.1 * np.sin(np.arange(32000) * 0.4), 16000)
    assert "voice01/s1/0.flac has no speech" in bbfdask.check(corpus, cluster=client, quiet=True)["problems"][0]
    with pytest.raises(InputError, match=r"voice01/s1/0\.flac has no speech"):
        run_lists(corpus, tmp_path / "out")
    assert run_lists(corpus, tmp_path / "out", skip_bad=True)["skipped"]["trials"] == 4


def test_a_workspace_of_format_1_is_guarded(tmp_path):
    speakers, (sound, rate) = bbfdask.Speakers(unpack("1-wideband", tmp_path)), sf.read(tmp_path / "test.flac")
    sf.write(tmp_path / "hiss.wav", np.random.default_rng(0).normal(0, 0.1, 3 * rate), rate)
    for call in (speakers.enroll, speakers.verify):
        with pytest.raises(InputError, match="no speech"):
            call("ann" if call == speakers.verify else "fan", tmp_path / "hiss.wav")
    sf.write(tmp_path / "short.wav", sound[: rate // 4], rate)
    assert "too little speech" in speakers.verify("ann", tmp_path / "short.wav")["note"]
    with pytest.raises(InputError, match="Run the experiment again"):
        speakers.verify("ann", tmp_path / "test.flac", far=0.1)


@pytest.mark.parametrize("labelled", [False, True], ids=["digital silence", "labels"])
def test_random_cuts_without_speech_do_not_stop_a_run(corpus, run_lists, tmp_path, labelled):
    labels = []
    for path in corpus.glob("*/*/*.flac"):
        sf.write(path, np.pad(sf.read(path)[0], (32000, 0)), 16000)
        labels.append(f"{path.relative_to(corpus).with_suffix('')} 2 3.5\n")
    (tmp_path / "labels").write_text("".join(labels))
    settings = {"calibration_conditions": 12, "speech_labels": tmp_path / "labels" if labelled else None}
    metrics = run_lists(corpus, tmp_path / "out", settings, dev_trials=corpus / "dev.trials")
    assert metrics["calibration"]["bbf-classic"]["sees_conditions"]


def test_a_run_says_when_it_cannot_learn_about_conditions(corpus, run_lists, tmp_path):
    (corpus / "dev.trials").write_text("voice04 voice04/s1/0 target\nvoice05 voice04/s1/0 nontarget\n")
    metrics = run_lists(corpus, tmp_path / "out", dev_trials=corpus / "dev.trials")
    assert "cannot allow for recording conditions" in metrics["notes"][-1]
    assert json.loads((tmp_path / "out/store/systems.json").read_text())["bbf-classic"]["calibration"]["checks_decoy"]


def test_an_enrolment_of_format_1_without_speech_is_named(tmp_path):
    (recording,) = unpack("1-wideband", tmp_path).glob("speakers/*/*/0.audio")
    sf.write(recording, np.random.default_rng(0).normal(0, 0.1, 48000), 16000, format="WAV")
    with pytest.raises(InputError, match=r"'ann' does not suit.*no speech.*bbfdask remove"):
        bbfdask.Speakers(tmp_path).verify("ann", tmp_path / "test.flac")


def test_a_higher_score_never_lowers_the_ratio(learnt):
    evidence, _ = simulated(np.random.default_rng(2), 500, np.linspace(0, 5, 500))
    higher = evidence._replace(score=evidence.score + 1, raw=evidence.raw + 1)
    assert (learnt[0].apply(higher).llr >= learnt[0].apply(evidence).llr).all()


def test_upsampled_speech_in_a_wideband_run_is_no_likeness(trained, run, tmp_path):
    folder, _, model, _ = trained
    voices, work = (shutil.copytree(folder / name, tmp_path / name) for name in ("voices", "work"))
    llrs = scores(work, "trials", f"{SYSTEM}.llr")
    stranger = next(test for each, test in llrs if each == model and not test.startswith(model))
    for path in [*voices.glob(f"{model}/*/*"), voices / f"{stranger}.flac"]:
        sound = sf.read(path)[0]
        sf.write(path, np.interp(np.arange(len(sound)) / 2, range(len(sound) // 2), soxr.resample(sound, 2, 1)), 16000)
    metrics = run(voices, work, {"n_features": 512, "calibration_conditions": 40}, systems=[SYSTEM])
    assert (metrics["sample_rate"], "7 of 264 files" in " ".join(metrics["notes"])) == (16000, True)
    assert scores(work, "trials", f"{SYSTEM}.llr")[model, stranger] <= 0


def test_thresholds_beyond_the_table_follow_its_tail():
    llr = np.random.default_rng(0).exponential(2, 100_000)  # of which a share exp(-t / 2) passes t
    table = FalseAlarms.of(llr, np.zeros(len(llr), int), np.ones(len(llr), int), 0)
    found = table.at(0.01, 10_000, beyond=True)
    assert (found["threshold"], found["interval"]) == (pytest.approx(2 * np.log(1e6), rel=0.1), None)
    assert table.at(0.01, beyond=True) == table.at(0.01)
