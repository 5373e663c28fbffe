"""bbf-vector and bbf-net, with `voices` and libri's background to learn from, and how fast each makes a vector.

    python ten_hours.py PHONE OUT

PHONE is libri's simulated-telephone copy. The networks are the shipped ones. On PHONE, the bank learns from that set's
own copy of libri's background, and then once more from the original, so that nothing has heard a telephone.
"""

import sys
import time
from pathlib import Path

import soundfile as sf
from common import LIBRI, libri, machine, row, target, write_background
from threadpoolctl import threadpool_limits

import bbfdask
from bbfdask.experiment.trained.stored_system import StoredSystem
from bbfdask.frontend.waveform import Waveform
from bbfdask.report.summary import eer
from bbfdask.store.workspace import Workspace

SYSTEMS, SETTINGS = ["bbf-vector", "bbf-net"], {"bbf-net.network": "shipped"}
MOST = {"libri": (5.0, 4.3), "phone": (11.5, 9.5), "crowd": (6.0, 4.1)}


def times_real_time(out, system):
    """From decoded samples to the vector that is scored, detector included, on every tenth utterance of libri."""
    trained = StoredSystem.open(Workspace.open(out), system).trained
    vectors, backend, fitted = trained.scorer.source, trained.scorer.backend, trained.fitted
    sounds = [sf.read(path, dtype="float32") for path in libri()[0]["path"][::10]]
    with threadpool_limits(1):
        for _ in range(2):  # the first pass loads the kernels
            began = time.perf_counter()
            for sound in sounds:
                frames = vectors.source.compute(Waveform.of(*sound), "", fitted)
                backend.transform(fitted).apply(vectors.compute(frames, "", fitted))
    return sum(len(samples) / rate for samples, rate in sounds) / (time.perf_counter() - began)


def measure(name, folder, out):
    is_phone, is_crowd = name.startswith("phone"), name == "crowd"
    lists = ["eval", "dev"] if is_crowd else ["cross", "cross-eval", "cross-dev", "same"]
    found = bbfdask.run(
        folder / "manifest.csv", out, systems=SYSTEMS, settings=SETTINGS | {"sample_rate": 8000 if is_phone else 16000},
        background=write_background(out / name, folder if name == "phone" else LIBRI), quiet=True,
        enroll=None if is_crowd else folder / "enroll.txt", trials=[folder / f"{each}.trials" for each in lists],
    )["lists"]  # fmt: skip
    for list_name, each in found.items():
        row(f"{name} {list_name}", *(eer(each["systems"][system]) for system in SYSTEMS))
    for system, most in zip(SYSTEMS, MOST[name.partition("-")[0]], strict=True):
        target(f"EER % of {system} on {name}", 100 * next(iter(found.values()))["systems"][system]["eer"], at_most=most)


if __name__ == "__main__":
    phone, out = map(Path, sys.argv[1:])
    machine()
    row("EER %", *SYSTEMS)
    for name, folder in {
        "phone": phone,
        "phone-unheard": phone,
        "crowd": LIBRI.parent / "crowd",
        "libri": LIBRI,
    }.items():
        measure(name, folder, out)
    target("bbf-net, times real time", times_real_time(out, "bbf-net"), at_least=500)
