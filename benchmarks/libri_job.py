"""The whole `bbf-classic` job on real speech: time, memory, accuracy, and the same scores however it is run."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from common import LIBRI, LISTS, child_peaks, machine, target, timed


def command(out, workers):
    lists = [f"--{name}={path}" for name, path in LISTS.items()] + [
        f"--trials={LIBRI}/{n}.trials" for n in ("same", "cross")
    ]
    return [
        sys.executable,
        "-m",
        "bbfdask",
        "run",
        LIBRI / "manifest.csv",
        *lists,
        "--system=bbf-classic",
        f"--out={out}",
        f"--workers={workers}",
    ]


def main(scratch):
    machine()
    subprocess.run(
        [sys.executable, "-m", "bbfdask", "demo", "--out", scratch / "demo"], check=True, capture_output=True
    )  # compile
    seconds = {}
    for workers in (2, 1):
        with child_peaks(every=3) as peaks:  # looking more often takes time from the second worker
            seconds[workers] = timed(
                subprocess.run, command(scratch / str(workers), workers), check=True, capture_output=True
            )
        metrics = json.loads((scratch / f"{workers}/metrics.json").read_text())
        print(
            f"{workers} worker(s): {seconds[workers]:.0f} s",
            {name: round(s["seconds"], 1) for name, s in metrics["stages"].items()},
        )
        target("peak GB of any process", max(peaks.values()), at_most=1.5)
    target("minutes on 2 workers", seconds[2] / 60, at_most=6)
    target("1 worker / 2 workers", seconds[1] / seconds[2], at_least=1.8)
    for name, most in (("same", 3.2), ("cross", 16)):
        target(f"EER % on {name}.trials", 100 * metrics["lists"][name]["systems"]["bbf-classic"]["eer"], at_most=most)
    if "--no-kill" in sys.argv:
        return
    with subprocess.Popen(command(scratch / "killed", 2), stderr=subprocess.PIPE, text=True) as driver:
        next(line for line in driver.stderr if line.startswith("boost:") and "left" in line)
        driver.kill()
    subprocess.run(command(scratch / "killed", 2), check=True, capture_output=True)
    texts = {
        tuple(path.read_bytes() for path in sorted((scratch / out).glob("scores/*/*"))) for out in ("1", "2", "killed")
    }
    target("distinct results of 1 worker, 2 workers, and kill -9 and rerun", len(texts), at_most=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
