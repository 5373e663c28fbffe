"""The README's DET plot, from the libri workspace that robust_bbf.py and accuracy.py have filled.

python det.py WORKSPACE
"""

import sys
from pathlib import Path

from common import LIBRI

from bbfdask.corpus.lists.trial_files import read_key, read_trials
from bbfdask.evaluation.inputs import scores_for
from bbfdask.evaluation.metrics import Roc
from bbfdask.report.figures import det, save

if __name__ == "__main__":
    key, rocs = read_key(LIBRI / "cross.trials"), {}
    for system in ("bbf-vector", "bbf", "gmm-ubm", "bbf-classic"):
        found = read_trials(Path(sys.argv[1], "scores/cross", f"{system}.txt"), scores=True)
        rocs[system] = Roc.of(scores_for(key, found), key.label)
    figure = det(rocs, {})
    figure.axes[0].set_title("LibriSpeech, 3 s tests from other sessions")
    save(figure, Path(__file__).parents[1] / "docs/det", ("png",))
