"""`--dry-run`. How near its seconds and memory come is for benchmarks/forecast.py."""

import json
import shutil

import numpy as np
import pytest
import soundfile as sf
from support import ROOT, cli, run_args, tasks

import bbfdask
from bbfdask.cluster.clusters import Local, Remote
from bbfdask.errors import InputError, WorkspaceError
from bbfdask.experiment import survey
from bbfdask.files import size_on_disk


def files_of(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_it_plans_what_the_run_then_does(voices, run_lists, tmp_path):
    options = {"systems": ["bbf-classic", "ivector"], "dev_trials": voices / "dev.trials"}
    settings, out = {"calibration_conditions": 0}, tmp_path / "out"
    found = run_lists(voices, out, settings, dry_run=True, **options | {"cluster": Local(2)})
    assert not out.exists()
    assert found["stored"]["ivector"] == {"models": {"done": 0, "left": 8}, "scores": {"done": 0, "left": 64}}
    assert found["tasks"] == tasks(run_lists(voices, out, settings, **options))
    assert 1 / 1.3 < found["bytes"] / size_on_disk(out) < 1.3

    before = files_of(out)
    again = run_lists(voices, out, settings, dry_run=True, **options)
    assert (again["tasks"], again["jobs"], again["stored"]["ivector"]["scores"]) == ({}, 0, {"done": 64, "left": 0})
    longer = run_lists(voices, out, settings | {"n_rounds": 32}, dry_run=True, **options)
    assert set(longer["tasks"]) == {"boost", "votes"}
    assert files_of(out) == before

    next(out.glob("store/fits/ubm-*/fit.zarr/means/c.*")).write_bytes(b"")
    before = files_of(out)
    assert "ubm" in run_lists(voices, out, settings, dry_run=True, **options)["tasks"]
    assert files_of(out) == before


def test_it_makes_no_lists_and_reaches_no_cluster(corpus, run, tmp_path):
    run(corpus, out := tmp_path / "out")
    before = files_of(out)
    found = run(corpus, out, {"seed": 1}, dry_run=True, cluster=Remote("tcp://127.0.0.1:1"))
    assert found["tasks"]["boost"] > 0 and files_of(out) == before


def test_it_stops_at_what_a_run_would(corpus, run_lists, tmp_path):
    with pytest.raises(WorkspaceError, match="Cannot write"):
        run_lists(corpus, corpus / "enroll.txt/out", dry_run=True)
    with pytest.raises(InputError, match="are in the background"):
        (tmp_path / "leaky.txt").write_text("voice00/s0/0\nvoice09/s0/0\n")
        run_lists(corpus, tmp_path / "out", dry_run=True, background=tmp_path / "leaky.txt")
    for number, path in enumerate(corpus.glob("voice1[2-5]/*/*.flac")):
        sf.write(path, 0.1 * np.sin(np.arange(24000) * (0.3 + number / 100)), 16000)
    with pytest.raises(InputError, match="has no speech"):
        run_lists(corpus, tmp_path / "out", dry_run=True)
    (path := corpus / "voice01/s1/0.flac").write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"voice01/s1/0\.flac"):
        run_lists(corpus, tmp_path / "out", dry_run=True)
    assert run_lists(corpus, tmp_path / "out", dry_run=True, skip_bad=True)["tasks"]


def test_headers_give_the_same_plan_once_there_is_no_time_to_decode(voices, run_lists, tmp_path, monkeypatch, capsys):
    decoded = run_lists(voices, tmp_path, dry_run=True)
    monkeypatch.setattr(survey, "_DRY_SECONDS", 0)
    assert run_lists(voices, tmp_path, dry_run=True, quiet=False)["tasks"] == decoded["tasks"]
    assert "only the headers were read" in capsys.readouterr().err


def test_a_sweep_is_forecast_as_one_job(voices, tmp_path):
    (grid := tmp_path / "grid.toml").write_text('system = "bbf-classic"\n[grid]\nn_rounds = [4, 16]')
    found = bbfdask.sweep(grid, voices, tmp_path / "out", dry_run=True, quiet=True)
    assert found["tasks"]["boost"] == found["stored"]["n_rounds-4"]["models"]["left"] > 0


def test_the_command_line(voices, tmp_path):
    args = *run_args(voices, out := tmp_path / "out"), "--dry-run"
    assert json.loads(cli(*args, "--json").stdout).keys() >= {"seconds", "bytes", "memory", "jobs", "tasks"}
    profile = shutil.copy(ROOT / "deploy/slurm.toml", tmp_path / "small.toml")
    profile.write_text(profile.read_text().replace('"2GB"', '"100MB"'))
    done = cli(*args, "--cluster", profile)
    assert done.stdout.startswith("#!") and done.stdout.rstrip().endswith("--protocol tls://")
    assert "of one core's time" in done.stderr and f"Raise `memory` in {profile}" in done.stderr
    for wrong in (["run", tmp_path / "nowhere", "--out", out, "--dry-run"], [*args, "--system=nothing"]):
        assert cli(*wrong, "--cluster", profile).returncode == 1
    assert not out.exists()
