"""The accuracy, calibration and speed targets of bbf and bbf-vector.

    python robust_bbf.py PHONE OUT

PHONE is libri's simulated-telephone copy, and OUT an empty folder.
"""

import sys
from pathlib import Path

from accuracy import table
from common import LIBRI, lists_of, machine, target, timed
from ten_hours import times_real_time

import bbfdask

MOST = {"libri": {"bbf": 8.5, "bbf-vector": 6.0}, "phone": {"bbf": 20, "bbf-vector": 13.9}}
MOST_SAME = {"bbf": 3.5, "bbf-vector": 2.3}


if __name__ == "__main__":
    phone, out = map(Path, sys.argv[1:])
    machine()
    whole = timed(bbfdask.run, LIBRI / "manifest.csv", out / "libri", **lists_of(LIBRI, "same", "cross"))
    target("seconds for the whole libri run of bbf-vector", whole, at_most=180)
    target("bbf-vector, times real time", times_real_time(out / "libri", "bbf-vector"), at_least=1000)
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
