"""What each ingredient of bbf and bbf-vector is worth: EER % and minCllr on cross-dev without it.

    python ingredients.py PHONE OUT [SYSTEM]

PHONE is libri's simulated-telephone copy.
"""

import sys
from pathlib import Path

from common import LIBRI, lists_of, row

import bbfdask

SHARED = {
    "Nothing: the defaults": "",
    "Mean subtraction": "mean_share = 0",
    "Keeping part of the mean": "mean_share = 1",
    "Pairs that span frames": "n_context = 1",
    "Augmentation": "augment = 0",
}
WITHOUT = {
    "bbf": SHARED
    | {"Balanced classes": 'client_share = "none"', "The refit": "refit = false", "Rounds past 512": "n_rounds = 512"},
    "bbf-vector": SHARED
    | {
        "Near bands": "reach = 256",
        "Drawing at random": "candidates = 4",
        "Short frames": "window_ms = 25, context_step = 3",
        "Sound classes": "n_classes = 1",
        "Damping": "nuisance_rank = 0",
        "Adaptive S-norm": 'norm = "none"',
    },
}

if __name__ == "__main__":
    phone, out = map(Path, sys.argv[1:3])
    WITHOUT = {system: WITHOUT[system] for system in sys.argv[3:] or WITHOUT}
    out.mkdir(parents=True, exist_ok=True)
    sets, cells = {"libri": LIBRI, "phone": phone}, {}
    for system, changes in WITHOUT.items():
        points = "".join(f'"{label}" = {{{change}}}\n' for label, change in changes.items())
        (grid := out / f"{system}.toml").write_text(f'system = "{system}"\n[grid.without]\n{points}')
        for name, folder in sets.items():
            found = bbfdask.sweep(grid, folder / "manifest.csv", out / name, **lists_of(folder, "cross-dev"))
            for label, each in found.isel(list=0).to_dataframe().iterrows():
                clear = "*" * (each["change_low"] > 0 or each["change_high"] < 0)
                cells.setdefault((label, changes[label]), {})[system, name] = (
                    f"{100 * each['eer']:.1f}{clear} / {each['min_cllr']:.2f}"
                )
    columns = [(system, name) for system in WITHOUT for name in sets]
    row("Without", "Setting", *(f"`{system}` {name}" for system, name in columns))
    for (label, change), found in cells.items():
        setting = change and "`" + change.replace(" ", "").replace('"', "") + "`"
        row(label, setting, *(found.get(column, "") for column in columns))
