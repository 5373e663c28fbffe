"""The accuracy, calibration and speed targets of bbf and bbf-vector.

    python robust_bbf.py PHONE OUT

PHONE is libri's simulated-telephone copy, and OUT an empty folder.
"""

import sys
import time
from pathlib import Path

import soundfile as sf
from accuracy import table
from common import LIBRI, libri, lists_of, machine, target, timed
from threadpoolctl import threadpool_limits

import bbfdask
from bbfdask.experiment.stored_system import StoredSystem
from bbfdask.frontend.waveform import Waveform
from bbfdask.store.workspace import Workspace

MOST = {"libri": {"bbf": 8.5, "bbf-vector": 6.0}, "phone": {"bbf": 20, "bbf-vector": 13.9}}
MOST_SAME = {"bbf": 3.5, "bbf-vector": 2.3}


def times_real_time(out):
    """From decoded samples to the vector that is scored, on every tenth utterance."""
    trained = StoredSystem.open(Workspace.open(out), "bbf-vector").trained
    rates, backend, fitted = trained.scorer.source, trained.scorer.backend, trained.fitted
    sounds = [sf.read(path, dtype="float32") for path in libri()[0]["path"][::10]]
    with threadpool_limits(1):
        for _ in range(2):  # the first pass loads the kernels
            began = time.perf_counter()
            for sound in sounds:
                frames = rates.source.compute(Waveform.of(*sound), "", fitted)
                backend.transform(fitted).apply(rates.compute(frames, "", fitted))
    return sum(len(samples) / rate for samples, rate in sounds) / (time.perf_counter() - began)


if __name__ == "__main__":
    phone, out = map(Path, sys.argv[1:])
    machine()
    whole = timed(bbfdask.run, LIBRI / "manifest.csv", out / "libri", **lists_of(LIBRI, "same", "cross"))
    target("seconds for the whole libri run of bbf-vector", whole, at_most=180)
    target("bbf-vector, times real time", times_real_time(out / "libri"), at_least=1000)
    for name, folder in {"libri": LIBRI, "phone": phone}.items():
        found = table(folder, out / name, ["bbf-vector", "bbf"])
        for system, most in MOST[name].items():
            target(f"{system}, {name} cross", 100 * found["cross"]["systems"][system]["eer"], at_most=most)
            if name == "libri":
                target(
                    f"{system}, libri same", 100 * found["same"]["systems"][system]["eer"], at_most=MOST_SAME[system]
                )
        for system, each in found["cross-eval"]["systems"].items():
            target(f"{system}, {name}, Cllr over minCllr", each["cllr"] - each["min_cllr"], at_most=0.08)
    (grid := out / "training.toml").write_text('grid.system = ["bbf", "bbf-classic"]')
    costs = bbfdask.sweep(grid, LIBRI / "manifest.csv", out / "training", clients=16, **lists_of(LIBRI, "cross"))
    ours, classic = costs["train_seconds"].values.ravel()
    target(f"a client of bbf ({ours:.2f} s) over one of bbf-classic ({classic:.2f} s)", ours / classic, at_most=1)
