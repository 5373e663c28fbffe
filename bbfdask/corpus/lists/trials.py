"""A list of trials in memory."""

import hashlib
import shlex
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
    condition columns, and `unscored` the trials that such a key itself leaves out. Where paths have been turned
    into a corpus's ids, `written` has the models and tests as the file does. `header` is the file's header line,
    `names` say what its columns were taken for, `n_spoofs` counts the rows left out as spoofs, and `notes` tell the
    user how the file was understood.
    """

    path: Path
    line: np.ndarray
    model: pd.Categorical
    test: pd.Categorical
    label: np.ndarray | None = None
    score: np.ndarray | None = None
    flags: np.ndarray | None = None
    unscored: "Trials | None" = None
    written: tuple[pd.Categorical, pd.Categorical] | None = None
    header: str = ""
    names: tuple[str, ...] = ()
    n_spoofs: int = 0
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, path: Path, model: object, test: object, label: np.ndarray | None = None) -> "Trials":
        """Trials that were made rather than read."""
        models = pd.Categorical(model)
        return cls(path, np.arange(1, len(models) + 1, dtype=np.int32), models, pd.Categorical(test), label)

    def __len__(self) -> int:
        return len(self.line)

    @property
    def named(self) -> bool:
        return self.model.categories[:2].tolist() != [""]

    @property
    def measurable(self) -> bool:
        """Whether it is labelled, with both targets and nontargets."""
        return self.label is not None and bool(self.label.any()) and not self.label.all()

    @property
    def as_written(self) -> tuple[pd.Categorical, pd.Categorical]:
        """The models and tests in the list's own spelling, which score files and messages keep."""
        return self.written or (self.model, self.test)

    def __getitem__(self, rows: np.ndarray) -> "Trials":
        arrays = {name: getattr(self, name) for name in ("line", "label", "score", "flags")}
        arrays = {name: None if array is None else array[rows] for name, array in arrays.items()}
        written = self.written and (used(self.written[0][rows]), used(self.written[1][rows]))
        return replace(self, model=used(self.model[rows]), test=used(self.test[rows]), written=written, **arrays)

    def line_of(self, row: int) -> str:
        model, test = self.as_written
        return f"line {self.line[row]}: {model[row]} {test[row]}".rstrip()

    def describe(self, rows: np.ndarray) -> str:
        """The given rows, a line each, for a message."""
        return listing(map(self.line_of, rows), len(rows))

    def swap_advice(self) -> str:
        """A last line for a message, on how to read this file with its models and tests the other way round."""
        if not {"model", "test"} <= set(self.names):
            return ""
        names = ",".join({"model": "test", "test": "model"}.get(name, name) for name in self.names)
        return f"\nIts models and tests look swapped. If so, give it --columns {shlex.quote(f'{self.path}={names}')}"

    def pairs(self) -> np.ndarray:
        """A number for each row, equal for the same model and test."""
        return self.model.codes.astype(np.int64) * len(self.test.categories) + self.test.codes

    def in_condition(self, condition: int | None) -> "Trials":
        """The trials of one of a NIST key's common conditions, counted from 1; all of them for None."""
        if condition is None:
            return self
        if self.flags is None:
            raise InputError(f"{self.path} marks no trials of condition {condition}. That needs a NIST key.")
        if not 1 <= condition <= self.flags.shape[1] or not self.flags[:, condition - 1].any():
            marked = ", ".join(map(str, np.flatnonzero(self.flags.any(axis=0)) + 1)) or "none"
            raise InputError(f"{self.path} marks no trials of condition {condition}. It has: {marked}.")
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
    if present.all():
        return column
    return pd.Categorical.from_codes((np.cumsum(present, dtype=np.int32) - 1)[column.codes], column.categories[present])
