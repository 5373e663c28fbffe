"""Every system's error rates with its defaults, and NAP and eigenchannels against the same systems without them.

    python accuracy.py SET OUT [SYSTEM...]

SET is libri's folder, or its simulated-telephone copy.
"""

import sys
from pathlib import Path

import bbfdask
from bbfdask.report.summary import eer
from bbfdask.systems import SYSTEMS

LISTS = ("same", "cross", "cross-dev", "cross-eval")
WITHOUT = {"gsv-svm": {"nap_rank": 0}, "jfa": {"n_channels": 0}}


def table(folder, out, systems, settings, label=""):
    lists = {"background": folder / "background.txt", "enroll": folder / "enroll.txt"}
    trials = [folder / f"{name}.trials" for name in LISTS]
    found = bbfdask.run(
        folder / "manifest.csv", out, systems=systems, settings=settings, trials=trials, quiet=True, **lists
    )
    for system in systems:
        print(
            f"| `{system}`{label} |",
            " | ".join(eer(found["lists"][name]["systems"][system]) for name in LISTS),
            "|",
            flush=True,
        )


if __name__ == "__main__":
    folder, out, *systems = sys.argv[1:]
    print("| EER % |", " | ".join(LISTS), "|")
    table(Path(folder), out, systems := systems or list(SYSTEMS), {})
    if ablated := [system for system in systems if system in WITHOUT]:
        settings = {f"{system}.{key}": value for system in ablated for key, value in WITHOUT[system].items()}
        table(Path(folder), out, ablated, settings, ", without channel compensation")
