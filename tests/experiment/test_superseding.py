"""After a run, no stale result stands beside its own, and none is lost."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from support import score_text

from bbfdask.experiment.system_run import SystemRun

SETTINGS = {"calibration_conditions": 0}
TWO = ["bbf-classic", "dtw"]


def results(folder):
    """The content of each result file, by its path under `folder`."""
    paths = [
        *folder.glob("scores/**/*"),
        *folder.glob("figures/**/*"),
        *folder.glob("*.html"),
        *folder.glob("metrics.*"),
    ]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths if path.is_file()}


def score_files(folder):
    return {name: content for name, content in results(folder).items() if name.startswith("scores/")}


@pytest.fixture(scope="module")
def fused(voices, run_lists, tmp_path_factory):
    run_lists(voices, out := tmp_path_factory.mktemp("fused"), SETTINGS, systems=TWO, dev_trials=voices / "dev.trials")
    return out


@pytest.fixture
def out(fused, tmp_path):
    return shutil.copytree(fused, tmp_path / "out")


def test_the_same_run_again_displaces_nothing(voices, run_lists, out):
    before = score_files(out)
    run_lists(voices, out, SETTINGS, systems=TWO, dev_trials=voices / "dev.trials")
    assert (score_files(out), (out / "superseded").exists()) == (before, False)


@pytest.mark.parametrize("change", ["seed", "enrolment", "audio", "no development list", "another list"])
def test_results_of_other_lists_or_settings_are_moved_aside(corpus, run_lists, out, change):
    before, settings, lists = results(out), SETTINGS, {"dev_trials": corpus / "dev.trials"}
    if change == "seed":
        settings = SETTINGS | {"seed": 1}
    elif change == "enrolment":
        (corpus / "enroll.txt").write_text((corpus / "enroll.txt").read_text().replace(" voice00/s0/1", ""))
    elif change == "audio":
        shutil.copy(corpus / "voice15/s1/1.flac", corpus / "voice00/s1/1.flac")
    else:
        lists = {"trials": corpus / "dev.trials"} if change == "another list" else {}
    metrics = run_lists(corpus, out, settings, **lists)
    kinds = ["txt", "llr.txt"] if "dev_trials" in lists else ["txt"]
    assert set(score_files(out)) == {f"scores/{name}/bbf-classic.{kind}" for name in metrics["lists"] for kind in kinds}
    assert {path.name for path in out.glob("figures/*/")} == set(metrics["lists"])
    (kept,) = out.glob("superseded/*")
    assert results(kept) == before and str(kept) in metrics["notes"][-1]


def test_another_systems_scores_stay_while_they_hold(voices, run_lists, out):
    before = score_files(out)
    metrics = run_lists(voices, out, SETTINGS | {"n_rounds": 8}, dev_trials=voices / "dev.trials")
    now, (kept,) = score_files(out), out.glob("superseded/*")
    assert {name for name in before if now.get(name) == before[name]} == {name for name in before if "dtw" in name}
    assert score_files(kept) == {name: content for name, content in before.items() if "dtw" not in name}
    assert not [name for name in now if "fusion" in name]
    assert metrics["lists"]["eval"]["from_earlier_runs"] == ["dtw"]


def test_an_interrupted_run_leaves_nothing_stale(voices, run_lists, out, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    before = results(out)
    monkeypatch.setattr(SystemRun, "scores", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_lists(voices, out, {"seed": 1})
    assert (results(out), results(next(out.glob("superseded/*")))) == ({}, before)


@pytest.mark.parametrize("record", ["format 2", "format 1"])
def test_a_moved_workspace_keeps_its_list_names_and_its_earlier_lists(voices, run, tmp_path, record):
    rng, names = np.random.default_rng(0), pd.read_csv(voices / "manifest.csv")["path"].str[:-5]
    np.savez(npz := tmp_path / "v.npz", **{name: rng.normal(size=8) for name in names})
    run(voices, first := tmp_path / "first", {"vectors": npz}, systems=["embeddings"])
    trials, text = (first / "protocol/trials.txt").read_text(), score_text(first, "trials", "embeddings")
    if record == "format 1":
        owners = json.loads((first / "store/lists.json").read_text())
        owners = {name: {"path": each["path"], "hash": each["hash"]} for name, each in owners.items()}
        (first / "store/lists.json").write_text(json.dumps(owners))
        (first / "bbfdask.json").write_text('{"format": 1}')
    moved = first.rename(tmp_path / "moved")
    assert list(run(voices, moved, {"vectors": npz, "seed": 1}, systems=["embeddings"])["lists"]) == ["trials"]
    (kept,) = moved.glob("superseded/*")
    assert ((kept / "protocol/trials.txt").read_text(), score_text(kept, "trials", "embeddings")) == (trials, text)
    assert (moved / "protocol/trials.txt").read_text() != trials
