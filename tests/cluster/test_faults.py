"""Real faults. Each run ends, at once or on the rerun, with the scores of an undisturbed one."""

import os
import shutil
import subprocess
import time
from contextlib import suppress

import psutil
import pytest
from support import cli, finish, read_until, run_args, saved, score_text, started, tasks, wait_for, worker_processes

import bbfdask

STAGES = ["check-audio: 0/", "spectrogram: 0/", "negatives: 0/", "boost: 0/", "votes: 0/"]


def test_the_driver_is_killed_in_every_stage(voices, finished, tmp_path):
    for line in [*STAGES, "votes: 1/"]:
        with started(*run_args(voices, tmp_path), "--workers", 2) as driver:
            read_until(driver, line)
            workers = worker_processes(driver)
            if line == "boost: 0/":
                wait_for(lambda: list(tmp_path.glob("store/models/*/*.zarr")))
            driver.kill()
        assert psutil.wait_procs(workers, timeout=30)[1] == []
        if line != "votes: 1/":
            shutil.rmtree(tmp_path / "store/scores", ignore_errors=True)  # or the next run might have no such stage
        assert bbfdask.status(tmp_path)["state"].startswith("stopped while")
    assert cli(*run_args(voices, tmp_path)).returncode == 0
    assert score_text(tmp_path) == score_text(finished)


def kill_workers(driver):
    for worker in wait_for(lambda: worker_processes(driver)):
        with suppress(psutil.NoSuchProcess):
            worker.kill()


def test_the_workers_are_killed_in_every_stage(voices, finished, tmp_path):
    with started(*run_args(voices, tmp_path), "--workers", 1) as driver:
        for line in STAGES:
            read_until(driver, line)
            kill_workers(driver)
        finish(driver)
    assert score_text(tmp_path) == score_text(finished)


@pytest.mark.parametrize(("parallel", "n_rounds", "n_kills"), [("clients", 6000, 5), ("split", 150, 1)])
def test_training_outlives_its_workers_through_checkpoints(
    one_client, run_lists, tmp_path, parallel, n_rounds, n_kills
):
    out, settings = tmp_path / "out", {"n_rounds": n_rounds, "parallel": parallel, "checkpoint_seconds": 0.1}

    with started(*run_args(one_client, out, **settings), "--workers", 1) as driver:
        reached = 0
        for _ in range(n_kills):  # Dask gives a task up at the fourth
            wait_for(lambda reached=reached: saved(out) > reached)
            kill_workers(driver)
            time.sleep(0.2)  # a checkpoint may have been landing
            reached = saved(out)
        assert 0 < reached < n_rounds
        finish(driver)
    run_lists(one_client, tmp_path / "calm", {"n_rounds": n_rounds})
    assert score_text(out) == score_text(tmp_path / "calm")


def overwrite(path):
    path.write_bytes(bytes(path.stat().st_size))


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 9), overwrite])
def test_damaged_chunks_are_computed_again(voices, finished, run_lists, tmp_path, damage):
    out = shutil.copytree(finished, tmp_path / "out")
    for chunk in list(out.glob("store/*/*/*.zarr/*/c.0*")):
        damage(chunk)
    assert {"spectrogram", "negatives", "boost", "votes"} <= set(tasks(run_lists(voices, out)))
    assert score_text(out) == score_text(finished)


def test_two_runs_share_a_workspace(voices, finished, tmp_path):
    with started(*run_args(voices, tmp_path), "--workers", 1) as first:
        read_until(first, "Dashboard")
        psutil.Process(first.pid).suspend()
        assert bbfdask.status(tmp_path)["state"].startswith("running")
        assert "A run is using" in cli("clean", tmp_path).stderr
        with started(*run_args(voices, tmp_path)) as second:
            read_until(second, "waiting for it to end")
            psutil.Process(first.pid).resume()
            finish(first)
            assert "boost" not in finish(second)
    assert score_text(tmp_path) == score_text(finished)


def test_a_full_disk_is_named_and_the_rerun_finishes(voices, finished, tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1200k", "tmpfs", tmp_path], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        done = cli(*run_args(voices, tmp_path), "--workers", 1)
        assert (done.returncode, "is full" in done.stderr) == (1, True), done.stderr
        subprocess.run(["mount", "-o", "remount,size=50m", tmp_path], check=True)
        assert cli(*run_args(voices, tmp_path), "--workers", 1).returncode == 0
        assert score_text(tmp_path) == score_text(finished)
    finally:
        subprocess.run(["umount", "-l", tmp_path], check=True)
