"""Train the networks that `bbf-net` ships with, on `voices` and libri's background.

    python recipes/network.py WORK [RATE...] [--to FOLDER] [--workers N]

Each rate takes a few minutes on a GPU, and several hours on two cores. libri's development list is only scored.
"""

import argparse
from pathlib import Path

import numpy as np
from data import SPEECH, write_background

import bbfdask
from bbfdask.cluster.clusters import Local
from bbfdask.experiment.trained.stored_system import StoredSystem
from bbfdask.store.workspace import Workspace
from bbfdask.systems import SHIPPED

N_EPOCHS = 80
# Users' runs make their own bank, so this one is as small as can be.
NO_BANK = {"bank_share": 0, "n_features": 16, "candidates": 1, "augment": 0, "bank_nuisance_rank": 0}


def train(work, rate, workers):
    libri, settings = SPEECH / "libri", {"sample_rate": rate, "n_epochs": N_EPOCHS} | NO_BANK
    metrics = bbfdask.run(
        libri / "manifest.csv", work / str(rate), systems=["bbf-net"], settings=settings, cluster=Local(workers),
        background=write_background(work), enroll=libri / "enroll.txt", trials=libri / "cross-dev.trials",
    )  # fmt: skip
    eer = metrics["lists"]["cross-dev"]["systems"]["bbf-net"]["eer"]
    print(f"{rate} Hz: EER {100 * eer:.2f}% on libri cross-dev; {metrics['learnt_from']['bbf-net']['small-network']}")
    trained = StoredSystem.open(Workspace.open(work / str(rate)), "bbf-net").trained
    return trained.fitted[trained.scorer.source.network]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("rates", type=int, nargs="*", default=[16000, 8000])
    parser.add_argument("--to", type=Path, default=SHIPPED)
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    for rate in given.rates:
        weights = {name: array.astype(np.float16) for name, array in train(given.work, rate, given.workers).items()}
        assert all(np.isfinite(array).all() for array in weights.values())
        np.savez_compressed(given.to / f"network-{rate}.npz", **weights)
