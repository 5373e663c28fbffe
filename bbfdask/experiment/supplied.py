"""Utterances that come as vectors from another toolkit."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.ids import locate
from bbfdask.corpus.vectors import read_vectors
from bbfdask.errors import InputError

_RATE, _SECONDS = 16000, 5  # what a vector counts as when lists are made


def find_vectors(path: Path, names: pd.Index) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The vector of each utterance that has a usable one, and a line about each of the others."""
    stored = read_vectors(path)
    ids, rows = pd.Index(list(stored)), list(stored.values())
    if (places := locate(names, ids)).max() < 0:
        raise InputError(
            f"{path} has no vector for any utterance. Its ids are like {ids[0]!r}, the corpus's like {names[0]!r}."
        )
    found, problems = {}, {}
    for name, place in zip(names, places, strict=True):
        if place < 0:
            problems[name] = f"{path} has no vector for {name}"
        elif not (np.isfinite(rows[place]).all() and rows[place].any()):
            problems[name] = f"{path}: the vector of {name} is all zero, or not finite"
        else:
            found[name] = rows[place]
    return found, problems


def fingerprint(vector: np.ndarray) -> str:
    return hashlib.sha256(vector.tobytes()).hexdigest()[:32]


def stand_ins(path: Path, vectors: Mapping[str, np.ndarray]) -> dict[str, Clip]:
    """Clips that are named by their vectors, from the file `path`, and never by any audio that the run also reads."""
    return {
        name: Clip(
            source=path, stamp=(), rate=_RATE, channels=(0,), hashes=(fingerprint(vector),),
            start=0, stop=_RATE * _SECONDS, bandwidth=_RATE // 2,
        )
        for name, vector in vectors.items()
    }  # fmt: skip
