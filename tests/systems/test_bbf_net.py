"""bbf-net. Its training needs the extra 'torch'."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from support import identified, scores, tasks

import bbfdask
from bbfdask.errors import InputError
from bbfdask.stages import learning

BANK = {"n_features": 256, "norm": "none"}
SMALL = BANK | {"n_planes": 4, "layer_size": 24, "n_dims": 16, "network_mels": 32, "n_epochs": 150, "threads": 1}
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs the extra 'torch'")


@pytest.fixture(scope="module")
def trained(voices, run_lists, tmp_path_factory):
    run_lists(voices, out := tmp_path_factory.mktemp("bbf-net"), SMALL, systems=["bbf-net"])
    return out


@needs_torch
def test_its_network_learns_the_background(trained, voices, client):
    vectors = bbfdask.embed(trained, voices, cluster=client, quiet=True)
    first, second = (np.array([vectors[f"voice{i:02}/s{s}/0"][-16:] for i in range(8, 16)]) for s in (0, 1))
    products = first @ second.T
    assert np.count_nonzero(products < np.diag(products)[:, None]) >= 48  # of 56; untrained, it has about 36
    assert np.sum(first**2, axis=1) == pytest.approx(1 - bbfdask.systems.system_class("bbf-net")().bank_share, abs=1e-4)


@needs_torch
def test_training_resumes_to_the_same_network(trained, voices, run_lists, tmp_path, interrupted):
    with interrupted("state-9"):
        run_lists(voices, tmp_path, SMALL, systems=["bbf-net"])
    assert tasks(run_lists(voices, tmp_path, SMALL, systems=["bbf-net"]))["small-network"] == 3
    assert scores(tmp_path, system="bbf-net") == pytest.approx(scores(trained, system="bbf-net"), abs=1e-5)


@needs_torch
def test_a_trained_one_answers_without_torch(trained, voices, run_lists, tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise ImportError")
    command = [sys.executable, "-m", "bbfdask", "verify", trained, "voice01", voices / "voice02/s1/0.flac", "--json"]
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    answer = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}, text=True)
    expected = scores(trained, system="bbf-net")["voice01", "voice02/s1/0"]
    assert json.loads(answer)["score"] == pytest.approx(expected, abs=1e-4)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"pip install '\.\[torch\]'"):
        run_lists(voices, tmp_path / "out", SMALL, systems=["bbf-net"])


@needs_torch
def test_a_background_that_no_task_can_hold_goes_in_parts(voices, run_lists, tmp_path, monkeypatch, plans):
    monkeypatch.setattr(learning, "_PART_SECONDS", 10)
    assert tasks(run_lists(voices, tmp_path, SMALL | {"n_epochs": 2}, systems=["bbf-net"]))["small-network"] == 2 * 3
    task = next(task for task in plans[-1].tasks if task.stage == "small-network" and task.size)
    stage, (data,) = task.arguments[2], task.inputs[0].arguments
    parts = [stage._part(data, iteration).utterances for iteration in range(6)]
    assert sorted(sum(parts[:3], [])) == sorted(data.utterances) and parts[:3] != parts[3:]  # noqa: RUF017


def test_the_shipped_network_needs_no_training_and_shares_the_bank(voices, run_lists, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    run_lists(voices, tmp_path, BANK, systems=["bbf-vector"])
    settings = BANK | {"network": "shipped"}
    assert not {"variants", "bank", "rates"} & set(tasks(run_lists(voices, tmp_path, settings, systems=["bbf-net"])))
    assert identified(tmp_path, "bbf-net") == {f"voice0{i}": f"voice0{i}" for i in range(4)}
    refused = {
        "n_epochs": (3, "has no effect"),
        "sample_rate": (12000, "for 12000 Hz"),
        "shift_ms": (20, "10 ms apart"),
    }
    for key, (value, message) in refused.items():
        with pytest.raises(InputError, match=message):
            run_lists(voices, tmp_path, settings | {key: value}, systems=["bbf-net"])
