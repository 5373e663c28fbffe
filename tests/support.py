"""What several test files share, besides fixtures."""

import subprocess
import sys
import tarfile
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from bbfdask.corpus.vectors import read_vector_blocks
from bbfdask.experiment.trained.stored_system import StoredSystem
from bbfdask.models.backend_training import backend_passes
from bbfdask.models.passes import run_passes
from bbfdask.store.workspace import Workspace

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
FAST = {"n_rounds": 16}
COMMAND = [sys.executable, "-m", "bbfdask"]


def unpack(name, folder):
    """Made by data/make_workspace.py, from synthetic voices. "ann" is enrolled like the first trial's model."""
    with tarfile.open(ROOT / f"tests/data/format-{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def score_text(out, name="eval", system="bbf-classic"):
    return (out / "scores" / name / f"{system}.txt").read_text()


def scores(out, name="eval", system="bbf-classic"):
    return {(m, t): float(s) for m, t, s in map(str.split, score_text(out, name, system).splitlines())}


def identified(out, system):
    """For each speaker of the eval list's tests, the model that scores highest on all their tests together."""
    totals = defaultdict(Counter)
    for (model, test), score in scores(out, system=system).items():
        totals[test.split("/")[0]][model] += score
    return {speaker: by_model.most_common(1)[0][0] for speaker, by_model in totals.items()}


def tasks(metrics):
    """The number of tasks in each stage that had any in the last attempt."""
    return {name: stage["tasks"] for name, stage in metrics["attempts"][-1]["stages"].items() if stage["tasks"]}


def cli(*args, prefix=()):
    done = subprocess.run([*prefix, *COMMAND, *map(str, args)], capture_output=True, text=True, timeout=400)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def run_args(folder, out, **settings):
    lists = ["--background", folder / "background.txt", "--enroll", folder / "enroll.txt"]
    sets = [f"--set={key}={value}" for key, value in (FAST | settings).items()]
    return [
        "run",
        folder / "manifest.csv",
        *lists,
        "--trials",
        folder / "eval.trials",
        "--out",
        out,
        "--system=bbf-classic",
        *sets,
    ]


@contextmanager
def started(*args, prefix=()):
    """A command in the background, whose messages can be read line by line."""
    command = [*prefix, *COMMAND, *map(str, args)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process, text):
    seen = []
    for line in process.stderr:
        if text in line:
            return line
        seen.append(line)
    raise AssertionError(f"{text!r} never came:\n{''.join(seen)}")


def finish(process):
    rest = process.stderr.read()
    assert process.wait() == 0, rest
    return rest


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return found


def worker_processes(process):
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [child] * ("spawn_main" in " ".join(child.cmdline()))
    return found


def saved(out):
    """The most rounds that any stored model has."""
    return max((int(path.stem.rpartition("-")[2]) for path in out.glob("store/models/*/*.zarr")), default=0)


def read_vectors(path):
    return {name: vector for ids, matrix in read_vector_blocks(path) for name, vector in zip(ids, matrix, strict=True)}


def stored_system(out, system=None):
    return StoredSystem.open(Workspace.open(out), system)


def model_of_run(out, name):
    stored = stored_system(out)
    return stored.models_of_run([stored.run_names.key_of(name)])[0].matrix


def trained_backend(recipe, *blocks):
    """What a back end learns of `blocks`, each of which is a function that gives some whole speakers' vectors."""
    return run_passes({}, backend_passes(recipe), blocks)


def write_onnx_model(path, metadata=(), names=("feats", 1, "T", "embs"), width=80):
    """A network whose vector is each band's greatest value."""
    import onnx

    given, batch, frames, made = names
    tensor, helper = onnx.TensorProto.FLOAT, onnx.helper
    graph = helper.make_graph(
        [helper.make_node("ReduceMax", [given], [made], axes=[1], keepdims=0)],
        "peaks",
        [helper.make_tensor_value_info(given, tensor, [batch, frames, width])],
        [helper.make_tensor_value_info(made, tensor, [batch, width])],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, dict(metadata))
    onnx.save(model, path)
    return path
