"""A list of trials in memory."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from bbfdask.corpus.ids import locate
from bbfdask.errors import InputError, listing


@dataclass(frozen=True)
class Trials:
    """A list's rows in its own order. `model` and `test` are empty text in a file of labels and scores alone.

    `line` is each row's line in the file, or its position in a file without lines. `flags` holds a NIST key's
    condition columns, and `unscored` the trials that such a key itself leaves out.
    """

    path: Path
    line: np.ndarray
    model: pd.Categorical
    test: pd.Categorical
    label: np.ndarray | None = None
    score: np.ndarray | None = None
    flags: np.ndarray | None = None
    unscored: "Trials | None" = None

    @classmethod
    def of(cls, path: Path, model: object, test: object, label: np.ndarray | None = None) -> "Trials":
        """Trials that were made rather than read."""
        models = pd.Categorical(model)
        return cls(path, np.arange(1, len(models) + 1, dtype=np.int32), models, pd.Categorical(test), label)

    def __len__(self) -> int:
        return len(self.line)

    @property
    def named(self) -> bool:
        return list(self.model.categories) != [""]

    @property
    def measurable(self) -> bool:
        """Whether it is labelled, with both targets and nontargets."""
        return self.label is not None and bool(self.label.any()) and not self.label.all()

    def __getitem__(self, rows: np.ndarray) -> "Trials":
        arrays = {name: getattr(self, name) for name in ("line", "label", "score", "flags")}
        arrays = {name: None if array is None else array[rows] for name, array in arrays.items()}
        return replace(self, model=used(self.model[rows]), test=used(self.test[rows]), **arrays)

    def describe(self, rows: np.ndarray) -> str:
        """The given rows, a line each, for a message."""
        named = (f"line {self.line[i]}: {self.model[i]} {self.test[i]}".rstrip() for i in rows)
        return listing(named, len(rows))

    def pairs(self) -> np.ndarray:
        """A number for each row, equal for the same model and test."""
        return self.model.codes.astype(np.int64) * len(self.test.categories) + self.test.codes

    def in_condition(self, condition: int | None) -> "Trials":
        """The trials of one of a NIST key's common conditions, counted from 1; all of them for None."""
        if condition is None:
            return self
        if self.flags is None or not 1 <= condition <= self.flags.shape[1] or not self.flags[:, condition - 1].any():
            raise InputError(f"{self.path} marks no trials of condition {condition}. That needs a NIST key.")
        return self[self.flags[:, condition - 1]]

    def fingerprint(self) -> str:
        """A hash of the trials and their order, whatever the file's form."""
        running = hashlib.sha256()
        for column in (self.model, self.test):
            running.update(pd.util.hash_pandas_object(pd.Series(column), index=False).to_numpy().data)
        return running.hexdigest()[:16]

    def find(self, other: "Trials") -> np.ndarray:
        """For each trial, its row in `other`, or -1."""
        model = locate(self.model.categories, other.model.categories)[self.model.codes]
        test = locate(self.test.categories, other.test.categories)[self.test.codes]
        wanted, known = np.where((model < 0) | (test < 0), -1, model * len(other.test.categories) + test), other.pairs()
        if np.array_equal(wanted, known):
            return np.arange(len(known))
        order = np.argsort(known)
        rows = order[np.searchsorted(known[order], wanted).clip(max=len(known) - 1)]
        return np.where(known[rows] == wanted, rows, -1)


def used(column: pd.Categorical) -> pd.Categorical:
    """`column` without the categories that no row has."""
    present = np.bincount(column.codes, minlength=len(column.categories)) > 0
    return pd.Categorical.from_codes((np.cumsum(present, dtype=np.int32) - 1)[column.codes], column.categories[present])
