"""What `run --dry-run` forecasts, against what the run then takes.

    python benchmarks/forecast.py [CORPUS...] [SYSTEM...] [--stages]

The measured time is the CPU time of the driver and its workers, less any compiling.
"""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from common import LIBRI, machine, row, target

from bbfdask.files import size_on_disk
from bbfdask.systems import SYSTEMS


def with_lists(folder, trials, dev_trials):
    lists = [f"--{name}={folder / name}.txt" for name in ("background", "enroll")]
    return [folder / "manifest.csv", *lists, f"--trials={folder / trials}", f"--dev-trials={folder / dev_trials}"]


SPEECH = LIBRI.parent
CORPORA = {
    "an4": [SPEECH / "an4"],
    "libri": with_lists(LIBRI, "cross-eval.trials", "cross-dev.trials"),
}


def cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(*arguments):
    command = [sys.executable, "-m", "bbfdask", "run", *map(str, arguments), "--workers=2", "--json"]
    before, done = cpu_of_children(), subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), cpu_of_children() - before


def compare(corpus, system, out):
    arguments = *CORPORA[corpus], "--out", out, "--system", system
    (forecast, dry_seconds), (metrics, seconds) = run(*arguments, "--dry-run"), run(*arguments)
    measured = {
        "seconds": seconds - metrics["stages"].get("compile", {"seconds": 0})["seconds"],
        "bytes": size_on_disk(out),
        "memory": metrics["peak_memory"]["worker"],
    }
    units = {"seconds": 1, "bytes": 1e6, "memory": 1e6}
    cells = (f"{forecast[key] / unit:,.0f} / {measured[key] / unit:,.0f}" for key, unit in units.items())
    row(corpus, system, *cells, f"{dry_seconds:.0f}")
    for name, stage in metrics["stages"].items() if "--stages" in sys.argv else ():
        expected = forecast["stages"].get(name, {"seconds": 0, "bytes": 0})
        stored = sum(size_on_disk(path) for path in out.glob(f"store/*/{name}-{'?' * 16}"))
        print(f"    {name:26} {expected['seconds']:7.1f} / {stage['seconds']:6.1f} s", end="")
        print(f" {expected['bytes'] / 1e6:8.2f} / {stored / 1e6:7.2f} MB")
    return {key: max(forecast[key] / measured[key], measured[key] / forecast[key]) for key in measured}


if __name__ == "__main__":
    machine()
    row("Corpus", "System", "Seconds, forecast / measured", "MB of disk", "MB in a worker", "The dry run's seconds")
    factors = []
    for corpus in [name for name in sys.argv if name in CORPORA] or ["an4", "libri"]:
        for system in [name for name in sys.argv if name in SYSTEMS] or ["bbf-vector", "bbf", "ivector"]:
            with tempfile.TemporaryDirectory() as folder:
                factors.append(compare(corpus, system, Path(folder, "out")))
    for key, most in {"seconds": 2, "bytes": 1.3, "memory": 2}.items():
        target(f"the worst factor in {key}", max(each[key] for each in factors), at_most=most)
