"""The plans of real runs, read as data."""

import json
import pickle
import shutil
from functools import cache

import numpy as np
import pytest
from support import scores, tasks

from bbfdask.engine import fitting, scoring
from bbfdask.engine.plan import Plan
from bbfdask.engine.stored import StoredBackground
from bbfdask.stages.data import Utterance
from bbfdask.stages.kinds import resources
from bbfdask.stages.learning import LearningSettings, Spectra
from bbfdask.stages.system import Context
from bbfdask.stages.workload import Workload
from bbfdask.store.groups import read_attributes
from bbfdask.store.packs import Places
from bbfdask.systems import system_class
from bbfdask.systems.xvector import Network


@cache
def ancestors(task):
    return frozenset(task.dependencies).union(*map(ancestors, task.dependencies))


def stages_before(plan, stage):
    return {each.stage for task in plan.tasks if task.stage == stage for each in ancestors(task)}


def test_one_plan_trains_and_scores_all_systems_and_only_real_needs_join_them(voices, run_lists, tmp_path, plans):
    run_lists(voices, tmp_path, systems=["bbf-classic", "gmm-ubm", "gmm"])
    *survey, plan = plans
    assert list(survey[0].totals()) == ["check-audio"]
    assert stages_before(plan, "votes") == {"negatives", "boost"}
    assert stages_before(plan, "top-gaussians") == {"ubm", "statistics", "adapt"}
    assert stages_before(plan, "own-mixture") == set()  # the survey has made its cohort's cepstra
    assert plan.totals()["ubm"] == 1  # which two systems share
    assert [task.label for task in plan.tasks if task.stage == "boost"] == [f"{i} voice0{i}" for i in range(4)]
    for position, task in enumerate(plan.tasks):
        assert set(task.dependencies) <= set(plan.tasks[:position])
        assert all(path.exists() for path in task.writes)
    assert not any(task.answers for task in plan.tasks)


def test_features_are_stored_only_for_the_background_that_a_fit_reads(voices, run_lists, tmp_path):
    run_lists(voices, tmp_path, {"background_speakers": 2})
    n_stored = sum(len(read_attributes(path)["keys"]) for path in tmp_path.glob("store/features/*/*.zarr"))
    assert n_stored == 4 * 4 + 2 * 2


def test_the_bank_and_the_back_end_are_maps_and_reductions(voices, run_lists, tmp_path, plans, monkeypatch):
    settings = {"n_features": 64, "candidates": 4, "norm": "none"}
    run_lists(voices, tmp_path / "whole", settings, systems=["bbf-vector"])
    monkeypatch.setattr(fitting, "blocks_of", lambda data, nbytes, _, cut=fitting.blocks_of: cut(data, nbytes, 1))
    found = tasks(run_lists(voices, tmp_path / "parted", settings, systems=["bbf-vector"]))
    assert (found["bank"], found["back-end"]) == (2 * (8 + 1), 3 * (8 + 1))
    assert [len(task.inputs) for task in plans[-1].tasks if task.stage == "bank" and task.writes] == [8, 8]
    (whole,), (parted,) = (tmp_path.glob(f"{name}/store/fits/bank-*/fit.zarr") for name in ("whole", "parted"))
    assert (whole / "features/c.0.0").read_bytes() == (parted / "features/c.0.0").read_bytes()
    first, second = (list(scores(tmp_path / name, system="bbf-vector").values()) for name in ("whole", "parted"))
    assert np.corrcoef(first, second)[0, 1] > 0.99  # the nuisance directions are found by a random method


def test_vectors_score_the_same_however_the_trials_are_cut(voices, run_lists, tmp_path, monkeypatch):
    names = [f"voice{i:02}/s{session}/{take}" for i in range(16) for session in (0, 1) for take in (0, 1)]
    np.savez(npz := tmp_path / "v.npz", ids=names, vectors=np.random.default_rng(0).normal(size=(64, 300)))
    options = {"settings": {"vectors": npz, "scoring": "plda", "nuisance_rank": 2}, "systems": ["embeddings"]}
    assert tasks(run_lists(voices, tmp_path / "whole", **options))["similarity"] == 1
    monkeypatch.setattr(scoring, "HELD_BYTES", 1)
    monkeypatch.setattr(scoring, "_MOST_TRIALS", 3)
    assert tasks(run_lists(voices, tmp_path / "parted", **options))["similarity"] == 4 * 3
    assert scores(tmp_path / "whole", system="embeddings") == scores(tmp_path / "parted", system="embeddings")
    assert not (tmp_path / "whole/store/models").exists()


def generated_background(n_speakers, folder):
    utterances = [Utterance(f"{speaker:032}", speaker) for speaker in range(n_speakers)]
    places = Places([folder / "pack.zarr"], np.zeros(n_speakers, np.int32), np.arange(n_speakers, dtype=np.int32))
    return StoredBackground.of(utterances, places, keep=False)


def test_the_tree_of_sums_is_fixed_and_takes_each_block_once(tmp_path):
    (ubm,) = resources(system_class("gmm")(ubm_iterations=1).recipe(Context(16000, 0, 100, 500)))
    fitting.plan_fit(
        plan := Plan(), tmp_path / "fit.zarr", ubm, {}, generated_background(100, tmp_path), np.full(100, 2**25)
    )

    def blocks_under(task):
        return [speaker for each in task.inputs for speaker in blocks_under(each)] or [*task.arguments[-1].speakers]

    assert blocks_under(plan.writers[tmp_path / "fit.zarr"]) == list(range(100))
    assert max(len(task.inputs) for task in plan.tasks) == 8


def test_a_networks_background_travels_once_and_not_with_every_iteration(tmp_path):
    network = Network(
        **LearningSettings().learning(Spectra(16000, 25, 10, "energy", 50, True), Context(16000, 0, 5000, 0), 1),
        n_channels=8,
        n_dims=8,
    )
    fitting.plan_fit(
        plan := Plan(), tmp_path / "fit.zarr", network, {}, generated_background(5000, tmp_path), np.ones(5000)
    )
    *small, large = sorted(len(pickle.dumps(task.arguments)) for task in plan.tasks)
    assert (len(small), max(small) < 2000, large > 200_000) == (13, True, True)


@pytest.mark.parametrize("system", ["bbf", "ivector"])
def test_a_task_that_runs_again_does_nothing(voices, run_lists, tmp_path, plans, monkeypatch, system):
    """Dask runs a dead worker's tasks again, with all that led to them."""
    monkeypatch.setattr(fitting, "_BLOCK_BYTES", 1)
    run_lists(voices, tmp_path, {"n_rounds": 4} if system == "bbf" else {}, systems=[system])
    before, results = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}, {}
    for task in (task for plan in plans for task in plan.tasks):
        results[task] = task.function(*task.arguments, *(results[each] for each in task.inputs))
    assert before == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}


@pytest.mark.parametrize("lost", ["store/fits", "store/fits/ubm-*/fit.zarr/means/c.*"])
def test_a_fit_that_is_made_again_meets_nothing_that_came_of_the_old_one(voices, run_lists, tmp_path, lost):
    first = tasks(run_lists(voices, tmp_path, systems=["gmm-ubm"]))
    before = json.loads((tmp_path / "store/systems.json").read_text())["gmm-ubm"]
    (path,) = tmp_path.glob(lost)
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    again = tasks(run_lists(voices, tmp_path, systems=["gmm-ubm"]))
    after = json.loads((tmp_path / "store/systems.json").read_text())["gmm-ubm"]
    assert {"ubm", "statistics", "adapt", "top-gaussians", "top-gaussians-cohort"} <= again.keys() <= first.keys()
    assert before["enrolment_key"] != after["enrolment_key"]
    assert tasks(run_lists(voices, tmp_path, systems=["gmm-ubm"])) == {}


@pytest.mark.parametrize("hours", [1, 10, 2400])
def test_no_stretch_of_a_networks_training_outlasts_a_job_and_threads_do_not_restart_it(hours):
    context = Context(16000, 0, 6000, 3600 * hours)
    recipes = (system_class("bbf-net")(threads=n, layer_size=512).recipe(context) for n in (1, 8))
    network, with_more_threads = (recipe.source.network for recipe in recipes)
    seconds = network.cost(Workload(6000, 0, 100 * context.seconds, 0)).alone
    assert seconds / network.n_iterations <= 1200
    assert network.keyed_fields() == with_more_threads.keyed_fields()
