"""Error rates of systems and of their fusion, which is calibrated on cross-dev and so measured on cross-eval alone.

    python accuracy.py SET OUT SYSTEM... [KEY=VALUE...]

SET is libri's folder, or its simulated-telephone copy.
"""

import sys
from pathlib import Path

from common import lists_of, row

import bbfdask
from bbfdask.report.summary import eer

LISTS = ("same", "cross", "cross-eval")


def table(folder, out, systems, settings=None, corpus=None, label="", **options):
    options = lists_of(folder, *LISTS) | {"dev_trials": folder / "cross-dev.trials"} | options
    found = bbfdask.run(corpus or folder / "manifest.csv", out, systems=systems, settings=settings, **options)["lists"]
    row("EER %", *LISTS, "cross-dev", "minCllr, cross-eval", "Cllr")
    for system, last in found["cross-eval"]["systems"].items():
        rates = (found[name]["systems"].get(system) for name in (*LISTS, "cross-dev"))
        row(
            f"`{system}`{label}",
            *(eer(each) if each else "" for each in rates),
            f"{last['min_cllr']:.3f}",
            f"{last['cllr']:.3f}",
        )
    for each in found["cross-eval"]["comparisons"]:
        low, high = (100 * end for end in each["interval"])
        print(f"{' less '.join(each['systems'])}: {100 * each['eer_difference']:+.2f} [{low:+.2f}, {high:+.2f}]")
    return found


if __name__ == "__main__":
    folder, out, *words = sys.argv[1:]
    table(Path(folder), out, [w for w in words if "=" not in w], dict(w.split("=") for w in words if "=" in w))
