"""The cache, and what scores may and may not depend on."""

import json
import os
import shutil

import numpy as np
import pytest
import reference
import soundfile as sf
from support import cli, identified, model_of_run, run_args, score_text, scores, stored_system, tasks

import bbfdask
from bbfdask.errors import InputError
from bbfdask.experiment.choosing import resolve
from bbfdask.frontend.spectrum import spectrogram
from bbfdask.frontend.waveform import Waveform
from bbfdask.matrices import Matrices
from bbfdask.stages.data import Enrolment
from bbfdask.stages.system import Context
from bbfdask.store.groups import discard, read_attributes, read_group
from bbfdask.store.packs import write_pack
from bbfdask.systems import system_class


@pytest.fixture
def out(finished, corpus, run_lists, tmp_path):
    """A finished workspace for `corpus`."""
    out = shutil.copytree(finished, tmp_path / "out")
    assert set(tasks(run_lists(corpus, out))) == {"check-audio"}  # the files have moved, and nothing else is new
    return out


def stored(out, kind, count):
    return sum(count(read_attributes(path)) for path in out.glob(f"store/{kind}/*/*.zarr"))


def n_items(out, kind):
    return stored(out, kind, lambda attributes: len(attributes["keys"]))


def n_scores(out):
    return stored(out, "scores", lambda attributes: attributes["n_trials"])


def reverse(path):
    samples, rate = sf.read(path)
    sf.write(path, samples[::-1], rate)


def frames_of(path):
    return spectrogram(Waveform.of(*sf.read(path, dtype="float32")), n_fft=256)


def test_a_score_is_the_models_mean_vote(finished, voices):
    model = model_of_run(finished, "voice01")
    expected = reference.score(model, frames_of(voices / "voice02/s1/1.flac"))
    assert scores(finished)["voice01", "voice02/s1/1"] == pytest.approx(expected, rel=1e-12)
    assert list(scores(finished)) == [
        tuple(line.split()[:2]) for line in (voices / "eval.trials").read_text().splitlines()
    ]
    assert identified(finished, "bbf-classic") == {f"voice0{i}": f"voice0{i}" for i in range(4)}


def test_a_second_run_recomputes_nothing(corpus, out, run_lists, finished):
    assert tasks(run_lists(corpus, out)) == {}
    assert score_text(out) == score_text(finished)


@pytest.mark.parametrize(
    ("file", "n_models", "n_trials"), [("voice01/s1/0", 0, 4), ("voice01/s0/0", 1, 8), ("voice09/s0/0", 4, 32)]
)
def test_a_changed_file_recomputes_what_depends_on_it(corpus, out, run_lists, tmp_path, file, n_models, n_trials):
    before = n_items(out, "features"), n_items(out, "models"), n_scores(out)
    path = corpus / f"{file}.flac"
    status = path.stat()
    reverse(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    run_lists(corpus, out)
    assert (n_items(out, "features"), n_items(out, "models"), n_scores(out)) == tuple(
        np.add(before, (1, n_models, n_trials))
    )
    run_lists(corpus, tmp_path / "fresh")
    assert score_text(out) == score_text(tmp_path / "fresh")


@pytest.mark.parametrize(
    ("setting", "stages"),
    [
        ({"n_thresholds": 5}, {"boost", "votes"}),
        ({"background_frames": 50}, {"negatives", "boost", "votes"}),
        ({"xnorm": True}, {"spectrogram", "negatives", "boost", "votes"}),
        ({"n_rounds": 8}, {"votes"}),
    ],
)
def test_a_changed_setting_recomputes_what_depends_on_it(corpus, out, run_lists, finished, setting, stages):
    assert set(tasks(run_lists(corpus, out, setting))) == stages
    assert score_text(out) != score_text(finished)


def test_more_rounds_continue_to_the_model_of_a_fresh_run(corpus, out, run_lists, tmp_path, finished):
    run_lists(corpus, out, {"n_rounds": 24})
    run_lists(corpus, tmp_path / "fresh", {"n_rounds": 24})
    assert score_text(out) == score_text(tmp_path / "fresh") != score_text(finished)
    assert n_items(out, "models") == 4


def test_more_rounds_really_start_from_the_stored_ones(corpus, out, run_lists):
    pack = next(out.glob("store/models/*/*.zarr"))
    keys, marked = read_attributes(pack)["keys"], read_group(pack)["data"] + np.array([0, 0, 0, 1])
    discard(pack)
    write_pack(pack, keys, Matrices.of([marked]), ("round", "column"))
    run_lists(corpus, out, {"n_rounds": 20})
    np.testing.assert_array_equal(read_group(pack.with_stem(pack.stem.replace("-16", "-20")))["data"][:16], marked)


def test_scores_do_not_depend_on_names_order_format_or_other_trials(corpus, run_lists, finished, tmp_path):
    for path in list(corpus.glob("*/*/*.flac")):
        sf.write(path.with_suffix(".wav"), *sf.read(path))
    for old in list(corpus.glob("voice*")):
        old.rename(old.with_name(old.name.replace("voice0", "z").replace("voice1", "a")))
    for name in ("manifest.csv", "enroll.txt", "background.txt", "eval.trials"):
        lines = (
            (corpus / name)
            .read_text()
            .replace("voice0", "z")
            .replace("voice1", "a")
            .replace(".flac", ".wav")
            .splitlines()
        )
        lines = [lines[0], *lines[:0:-1]]
        (corpus / name).write_text("\n".join(lines[:11] if name == "eval.trials" else lines))
    run_lists(corpus, tmp_path / "out")
    found = {(m.replace("z", "voice0"), t.replace("z", "voice0")): s for (m, t), s in scores(tmp_path / "out").items()}
    assert len(found) == 11
    assert found.items() <= scores(finished).items()


def test_one_worker_gives_the_scores_of_two(voices, finished, tmp_path):
    done = cli(*run_args(voices, tmp_path), "--workers", 1)
    assert score_text(tmp_path) == score_text(finished)
    assert done.stderr.index("Disk: needs") < done.stderr.index("spectrogram: 0/")
    assert "Dashboard: http://127.0.0.1:" in done.stderr
    assert "EER (%)" in done.stdout


def test_the_seed_changes_the_scores(voices, run_lists, finished, tmp_path):
    run_lists(voices, tmp_path, {"seed": 1})
    assert score_text(tmp_path) != score_text(finished)


def test_a_split_search_gives_identical_scores(voices, run_lists, finished, tmp_path):
    run_lists(voices, tmp_path, {"parallel": "split", "n_rounds": 5})
    assert tasks(run_lists(voices, tmp_path, {"parallel": "split"}))["boost-split"] == 4 * 11
    assert score_text(tmp_path) == score_text(finished)


def test_the_background_has_the_asked_size(voices, run_lists, tmp_path):
    run_lists(voices, tmp_path, {"background_speakers": 5, "background_frames": 70})
    pool = read_group(next(tmp_path.glob("store/fits/negatives-*/fit.zarr")))
    assert list(np.unique(pool["speaker"], return_counts=True)[1]) == [70] * 5
    assert len(np.unique(pool["frames"], axis=0)) == 350


def test_a_clients_own_speech_is_never_among_its_negatives(corpus, run_lists, tmp_path):
    with (corpus / "background.txt").open("a") as file:
        file.write("voice00/s1/1\n")
    run_lists(corpus, tmp_path / "out", allow_overlap=True)
    record = json.loads((tmp_path / "out/store/systems.json").read_text())["bbf-classic"]
    stage = system_class("bbf-classic")(n_rounds=16).recipe(Context(**record["context"])).models
    pool = read_group(tmp_path / "out" / record["fits"][0])
    own = np.isin(pool["frames"], frames_of(corpus / "voice00/s1/1.flac")).all(axis=1)
    others = {name: array[~own] for name, array in pool.items()}
    key, model = stored_system(tmp_path / "out").run_names.key_of("voice00"), model_of_run(tmp_path / "out", "voice00")
    takes = [frames_of(corpus / f"voice00/s0/{take}.flac") for take in (0, 1)]
    without = [
        np.array(list(stage.steps(Enrolment(key, data, ()), {stage.negatives: others}, [])))
        for data in (takes, takes[::-1])
    ]
    assert len(others["frames"]) < len(pool["frames"])
    assert any(np.array_equal(model, each) for each in without)


def test_two_lists_with_one_stem_keep_their_scores(corpus, out, run_lists, finished):
    (other := corpus / "other" / "eval.trials").parent.mkdir()
    shutil.copy(corpus / "dev.trials", other)
    assert list(run_lists(corpus, out, trials=other)["lists"]) == ["other-eval"]
    assert list(run_lists(corpus, out, trials=[other, corpus / "eval.trials"])["lists"]) == ["other-eval", "eval"]
    assert score_text(out) == score_text(finished) != score_text(out, "other-eval")


def test_clean_frees_features_alone(corpus, out, run_lists, finished):
    before = bbfdask.status(out)
    assert before["systems"]["bbf-classic"] == {"models": {"done": 4, "left": 0}, "scores": {"done": 32, "left": 0}}
    assert "Freed" in cli("clean", out).stdout
    after = bbfdask.status(out)
    assert after["bytes"]["features"] == 0 < before["bytes"]["features"]
    assert after["systems"] == before["systems"]
    assert set(tasks(run_lists(corpus, out))) == {"spectrogram"}
    assert score_text(out) == score_text(finished)


def test_settings_are_layered(tmp_path):
    (config := tmp_path / "run.toml").write_text(
        "seed = 3\nn_rounds = 5\nxnorm = true\n[bbf-classic]\nn_rounds = 7\nsubset = 0.5"
    )
    found = resolve(["bbf-classic"], {"subset": "0.25", "n_thresholds": "all"}, config)
    system = found.systems["bbf-classic"]
    assert (found.options.seed, system.n_rounds, system.xnorm, system.subset, system.n_thresholds) == (
        3,
        7,
        True,
        0.25,
        None,
    )


@pytest.mark.parametrize(
    ("systems", "settings", "message"),
    [
        ([], {"n_round": "5"}, "Did you mean n_rounds. It belongs to bbf, bbf-classic"),
        ([], {"augment": "none"}, "augment='none'"),
        (["onnx"], {}, "onnx.model must be set"),
        (["bbf-clasic"], {}, "Did you mean bbf-classic"),
        (["bbf"], {"nrounds": "5"}, "Did you mean n_rounds"),
        (["bbf"], {"n_rounds": "0"}, "n_rounds='0'.*greater than"),
        (["bbf"], {"subset": "nan"}, "subset"),
        (["bbf"], {"costs": "2:1:1"}, "not an operating point"),
    ],
)
def test_bad_settings_are_named(systems, settings, message):
    with pytest.raises(InputError, match=message):
        resolve(systems, settings)


def test_a_users_mistake_exits_with_a_message(tmp_path):
    done = cli("run", tmp_path / "nowhere", "--out", tmp_path / "out")
    assert (done.returncode, "nowhere does not exist" in done.stderr) == (1, True)


def test_the_demo_says_that_it_is_synthetic(tmp_path, client):
    metrics = bbfdask.demo(tmp_path, cluster=client, settings={"n_rounds": 64, "n_features": 512}, quiet=True)
    assert list(metrics["lists"]["trials"]["systems"]) == ["bbf-vector", "bbf", "fusion"]
    assert "synthetic" in (tmp_path / "report.html").read_text().partition("<h2>")[0]
    assert all(each["eer"] < 0.2 for each in metrics["lists"]["trials"]["systems"].values())
