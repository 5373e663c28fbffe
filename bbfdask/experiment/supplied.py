"""Utterances that come as vectors from another toolkit."""

import hashlib
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.ids import locate
from bbfdask.corpus.vectors import read_vector_blocks
from bbfdask.errors import InputError

_RATE, _SECONDS = 16000, 5  # what a vector counts as when lists are made
_HELD_BYTES = 2**28  # of vectors in memory; any more wait in a scratch file


def stand_ins(path: Path, fingerprints: Iterable[str]) -> list[Clip]:
    """Return clips that are named by vectors from the file `path`, and never by any audio that the run also reads."""
    clip = partial(Clip, path, stamp=(), rate=_RATE, channels=(0,), start=0, stop=_RATE * _SECONDS)
    return [clip(hashes=(each,), bandwidth=_RATE // 2) for each in fingerprints]


class SuppliedVectors:
    """The vectors in the file at `path`, for the utterances `names`. Any scratch file goes in `folder`.

    Attributes
    ----------
    clips
        A stand-in for each utterance that has a usable vector.
    problems
        A line about each of the others.
    length
        The length of a vector.
    """

    def __init__(self, path: Path, names: pd.Index, folder: Path | None = None) -> None:
        self.path, self.length = path, 0
        self._values = tempfile.SpooledTemporaryFile(_HELD_BYTES, dir=str(folder) if folder else None)  # noqa: SIM115
        weakref.finalize(self, self._values.close)
        table = self._read()
        if (found := locate(names, table.index)).max() < 0:
            raise InputError(
                f"{path} has no vector for any utterance. "
                f"Its ids are like {table.index[0]!r}, the corpus's like {names[0]!r}."
            )
        is_there = found >= 0
        is_usable = is_there & table["is_usable"].to_numpy()[found]
        self.problems = {name: f"{path} has no vector for {name}" for name in names[~is_there]}
        for name in names[is_there & ~is_usable]:
            self.problems[name] = f"{path}: the vector of {name} is all zero, or not finite"
        usable = table.iloc[found[is_usable]]
        clips = stand_ins(path, usable["fingerprint"].tolist())
        self.clips = dict(zip(names[is_usable].tolist(), clips, strict=True))
        contents = np.array([clip.content for clip in clips], bytes)
        order = np.argsort(contents)
        self._contents, self._rows = contents[order], usable["row"].to_numpy()[order]

    def _read(self) -> pd.DataFrame:
        """Take in the file, and return by id each vector's row, its fingerprint, and whether it is usable."""
        blocks = []
        for ids, matrix in read_vector_blocks(self.path):
            self._values.write(matrix.data)
            self.length = matrix.shape[1]
            fingerprints = [hashlib.sha256(vector).hexdigest()[:32] for vector in matrix]
            is_usable = np.isfinite(matrix).all(axis=1) & matrix.any(axis=1)
            blocks.append(pd.DataFrame({"id": ids, "fingerprint": fingerprints, "is_usable": is_usable}))
        table = pd.concat(blocks, ignore_index=True).reset_index(names="row")
        if table["id"].duplicated().any():
            table = table.drop_duplicates(["id", "fingerprint"])
            if len(twice := table["id"][table["id"].duplicated()]):
                raise InputError(f"{self.path} has two different vectors for {twice.iloc[0][:60]}. Keep one.")
        return table.set_index("id")

    def of_contents(self, contents: Sequence[str]) -> np.ndarray:
        """Return the vectors (n, length) of the clips that have these `contents`."""
        vectors = np.empty((len(contents), self.length), np.float32)
        rows = self._rows[np.searchsorted(self._contents, np.array(contents, bytes))]
        for vector, row in zip(vectors, rows.tolist(), strict=True):
            self._values.seek(row * vector.nbytes)
            self._values.readinto(vector.data)
        return vectors
