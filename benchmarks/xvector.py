"""The default x-vector network on libri, against the same network untrained.

python xvector.py OUT
"""

import json
import sys
from pathlib import Path

from accuracy import table
from common import LIBRI, machine, target

if __name__ == "__main__":
    machine()
    trained = table(LIBRI, out := Path(sys.argv[1]), ["xvector"])
    target("minutes for the whole run", json.loads((out / "metrics.json").read_text())["seconds"] / 60, at_most=20)
    untrained = table(LIBRI, out, ["xvector"], {"n_epochs": 0}, label=", untrained")
    ours, chance = (each["cross"]["systems"]["xvector"]["intervals"]["eer"] for each in (trained, untrained))
    target("the top of its EER's interval over the bottom of the untrained one's", ours[1] / chance[0], at_most=1)
