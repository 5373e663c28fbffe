"""The speech and sounds that the shipped weights may learn from."""

import os
from pathlib import Path

import pandas as pd
import soundfile as sf
import soxr

SPEECH = Path(os.environ.get("BBFDASK_SHARED", Path(__file__).parents[2] / "shared")) / "speech"
SHIPPED = Path(__file__).parents[1] / "bbfdask/frontend/data"
# The other four kinds of ESC-10 are left for benchmarks/, which needs sounds that training never heard.
SOUND_KINDS = ("baby-cry", "dog-bark", "fire-crackling", "helicopter", "person-sneeze", "rain")


def read(path, rate):
    samples, own_rate = sf.read(path, dtype="float32", always_2d=True)
    return soxr.resample(samples[:, 0], own_rate, rate)


def sounds(rate):
    return [read(path, rate) for kind in SOUND_KINDS for path in sorted((SPEECH / "sounds" / kind).iterdir())]


def utterances(rate):
    """Yield the samples of each utterance of `voices`, and of libri's background."""
    for path, rows in pd.read_csv(SPEECH / "voices/manifest.csv").groupby("path"):
        samples = read(SPEECH / "voices" / path, rate)
        yield from (samples[round(row.start * rate) : round(row.end * rate)] for row in rows.itertuples())
    yield from (read(path, rate) for path in sorted((SPEECH / "libri/background").rglob("*.ogg")))


def write_background(folder, libri=SPEECH / "libri"):
    """Write a manifest of `voices` and libri's background in `folder`, and return its path."""
    voices, read_books = (pd.read_csv(each / "manifest.csv", dtype=str) for each in (SPEECH / "voices", libri))
    read_books = read_books[read_books["utterance"].isin((libri / "background.txt").read_text().split())]
    voices["path"], read_books["path"] = f"{SPEECH}/voices/" + voices["path"], f"{libri}/" + read_books["path"]
    folder.mkdir(parents=True, exist_ok=True)
    pd.concat([voices, read_books]).to_csv(folder / "background.csv", index=False)
    return folder / "background.csv"
