"""The thesis's proposals, masking included, each against the plain system on cross-dev.

    python proposals.py PHONE OUT [KEY=VALUE...]

The mask comes from models of 48 of libri's background speakers, at each set's sample rate.
"""

import sys
from pathlib import Path

from common import LIBRI, libri, lists_of, row

import bbfdask
from bbfdask.report.summary import sweep_rows

GRID = Path(__file__).parents[1] / "sweeps/proposals.toml"


def learn_mask(out, settings):
    utterances, background, _ = libri()
    names = utterances.loc[background].drop_duplicates("speaker").index[:49]
    out.mkdir(parents=True, exist_ok=True)
    (out / "pairs.trials").write_text("".join(f"{name} {names[0]}\n" for name in names[1:]))
    bbfdask.run(
        LIBRI / "manifest.csv", out, systems=[settings.get("system", "bbf")], trials=out / "pairs.trials",
        settings={key: value for key, value in settings.items() if key != "system"},
        background=LIBRI / "background.txt", allow_overlap=True, quiet=True,
    )  # fmt: skip
    bbfdask.inspect(out, out=out / "maps")
    return out / "maps/pairs.npz"


if __name__ == "__main__":
    (phone, out), settings = map(Path, sys.argv[1:3]), dict(word.split("=") for word in sys.argv[3:])
    for name, folder, rate in (("libri", LIBRI, 16000), ("phone", phone, 8000)):
        mask = learn_mask(out / f"clean-{rate}", settings | {"sample_rate": rate})
        (grid := out / "proposals.toml").write_text(f"{GRID.read_text()}masking = {{ mask = '{mask}' }}\n")
        found = bbfdask.sweep(
            grid, folder / "manifest.csv", out / name, settings=settings, **lists_of(folder, "cross-dev")
        )
        for cells in sweep_rows(found):
            row(name, *cells)
