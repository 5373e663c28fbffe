"""The thesis's proposals, each in several settings, against the plain system on cross-dev.

    python proposals.py PHONE OUT [SYSTEM]

SYSTEM is bbf-classic, or bbf. The masks come from models of libri's background speakers, at each set's sample rate.
"""

import sys
import tomllib
from pathlib import Path

from common import LIBRI, ROOT, libri, lists_of, row

import bbfdask
from bbfdask.report.sweep_summary import sweep_rows
from bbfdask.stages.recognizers import SPHINX, WAV2VEC2

MASK_SPEAKERS = 12, 48


def learn_mask(out, n_speakers, system, settings):
    utterances, background, _ = libri()
    names = utterances.loc[background].drop_duplicates("speaker").index[: n_speakers + 1]
    out.mkdir(parents=True, exist_ok=True)
    (out / "pairs.trials").write_text("".join(f"{name} {names[0]}\n" for name in names[1:]))
    bbfdask.run(
        LIBRI / "manifest.csv", out, systems=[system], trials=out / "pairs.trials", settings=settings,
        background=LIBRI / "background.txt", allow_overlap=True, quiet=True,
    )  # fmt: skip
    bbfdask.inspect(out, out=out / f"maps-{n_speakers}")
    return str(out / f"maps-{n_speakers}/pairs.npz")


if __name__ == "__main__":
    (phone, out), grid = map(Path, sys.argv[1:3]), tomllib.loads((ROOT / "sweeps/proposals.toml").read_text())
    grid["system"], points = sys.argv[3] if sys.argv[3:] else grid["system"], grid["grid"]["proposal"]
    points["vowels by PocketSphinx"] = {"sound_classes": True, "recognizer": SPHINX}
    points["vowels by wav2vec 2.0"] = {"sound_classes": True, "recognizer": WAV2VEC2}
    for name, folder, rate in (("libri", LIBRI, 16000), ("phone", phone, 8000)):
        settings = {"sample_rate": rate, "n_rounds": max(grid["grid"]["n_rounds"])}
        for n in MASK_SPEAKERS:
            points[f"mask of {n}"] = {"mask": learn_mask(out / f"clean-{rate}", n, grid["system"], settings)}
        for n_rounds in grid["grid"]["n_rounds"]:  # apart, so that each is compared with the plain system of its size
            own = grid | {"grid": {"proposal": points}, "settings": {"n_rounds": n_rounds}}
            found = bbfdask.sweep(own, folder / "manifest.csv", out / name, **lists_of(folder, "cross-dev"))
            for cells in sweep_rows(found):
                row(name, n_rounds, *cells)
