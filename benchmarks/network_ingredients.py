"""What each ingredient of bbf-net is worth: EER % and minCllr on the development lists without it.

    python network_ingredients.py OUT [WORKERS]

It trains seven networks on `voices` and libri's background, for half of the default epochs, and so wants a GPU.
"""

import sys
from pathlib import Path

import pandas as pd
from common import LIBRI, row, write_background

import bbfdask
from bbfdask.cluster.clusters import Local

CROWD = LIBRI.parent / "crowd"
WITHOUT = {
    "Nothing": "",
    "The bank": "bank_share = 0",
    "The network": "bank_share = 1",
    "Two-dimensional layers": "n_planes = 0",
    "Attention": "attention = false",
    "Half of the bands": "network_mels = 40",
    "New voices": "n_voices = 1",
    "Conditions": "crop_conditions = false",
    "Muon": 'optimizer = "adamw"',
}


def both_sets(out):
    """Write one manifest of libri and crowd, and one enrolment for both, so that each network is trained once."""
    tables = []
    for folder in (LIBRI, CROWD):
        table = pd.read_csv(folder / "manifest.csv", dtype=str)
        tables.append(table.assign(path=f"{folder}/" + table["path"]))
    pd.concat(tables).to_csv(out / "manifest.csv", index=False)
    own_models = "".join(f"{name} {name}\n" for name in tables[1]["utterance"])
    (out / "enroll.txt").write_text((LIBRI / "enroll.txt").read_text() + own_models)


if __name__ == "__main__":
    (out := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    both_sets(out)
    points = WITHOUT | {f"{label}, alone": f"{change}, bank_share = 0" for label, change in list(WITHOUT.items())[3:]}
    lines = "".join(f'"{label}" = {{{change}}}\n' for label, change in points.items())
    (out / "grid.toml").write_text(f'system = "bbf-net"\n[settings]\nn_epochs = 15\n[grid.without]\n{lines}')
    found = bbfdask.sweep(
        out / "grid.toml", out / "manifest.csv", out / "work", background=write_background(out),
        enroll=out / "enroll.txt", trials=[LIBRI / "cross-dev.trials", CROWD / "dev.trials"],
        cluster=Local(int(sys.argv[2]) if sys.argv[2:] else None),
    )  # fmt: skip

    def cells(label):
        if label not in points:
            return ["", ""]
        own = found.sel(without=label)
        return [
            f"{100 * eer:.1f} / {cllr:.3f}" for eer, cllr in zip(own["eer"].values, own["min_cllr"].values, strict=True)
        ]

    row("Without", "Setting", "libri", "crowd", "libri, the network alone", "crowd, the network alone")
    for label, change in WITHOUT.items():
        alone = "The bank" if label == "Nothing" else f"{label}, alone"
        row(label, change and "`" + change.replace(" ", "").replace('"', "") + "`", *cells(label), *cells(alone))
