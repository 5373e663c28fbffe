"""A system, by default bbf-vector, on people's own microphones, with `voices` as its background.

python crowd.py OUT [SYSTEM]
"""

import sys

from common import LIBRI, target

import bbfdask

if __name__ == "__main__":
    crowd = LIBRI.parent / "crowd"
    lists = {"trials": crowd / "eval.trials", "dev_trials": crowd / "dev.trials", "background": LIBRI.parent / "voices"}
    system = sys.argv[2] if len(sys.argv) > 2 else "bbf-vector"
    found = bbfdask.run(crowd, sys.argv[1], systems=[system], quiet=True, **lists)["lists"]["eval"]["systems"][system]
    target("EER % on crowd eval", 100 * found["eer"], at_most=8.2)
    print(f"Interval {found['intervals']['eer']}, minCllr {found['min_cllr']:.3f}, Cllr {found['cllr']:.3f}")
