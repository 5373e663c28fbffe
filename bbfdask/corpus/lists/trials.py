"""A list of trials in memory."""

import hashlib
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from bbfdask.corpus.ids import locate
from bbfdask.errors import InputError, listing

_DENSE = 4  # in a list with one in so many of all pairs, a table of them all is quicker than a search


@dataclass(frozen=True)
class Trials:
    """The rows of a trial list, key or score file, in its own order.

    Attributes
    ----------
    path
        The file, or a name for a list that was made.
    line
        Each row's line in the file, or its position in a file without lines.
    model, test
        The two sides of each trial. They are empty text in a file of labels and scores alone.
    label
        True for a target and False for a nontarget, if the list says.
    score
        Each trial's score, in a score file.
    flags
        A NIST key's common conditions, as booleans (n_trials, n_conditions).
    unscored
        The trials that such a key itself leaves out.
    written
        The models and tests as the file has them, where paths have been turned into a corpus's ids.
    header
        The file's header line.
    names
        What the file's columns were taken for, as --columns would name them.
    n_spoofs
        The number of rows that were left out as spoofs.
    notes
        Tell the user how the file was understood.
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
        """Make a list of trials that is not read from a file.

        Parameters
        ----------
        path
            What to call it in messages and results.
        model, test
            A sequence of names for each side.
        label
            Whether each trial is a target.

        Returns
        -------
        Trials

        Examples
        --------
        >>> trials = Trials.of(Path("made"), ["ann", "ann"], ["ann/2", "bob/1"], np.array([True, False]))
        >>> len(trials), trials.measurable, trials.line_of(1)
        (2, True, 'line 2: ann bob/1')
        """
        models = pd.Categorical(model)
        return cls(path, np.arange(1, len(models) + 1, dtype=np.int32), models, pd.Categorical(test), label)

    def __len__(self) -> int:
        return len(self.line)

    @property
    def named(self) -> bool:
        """Whether the rows have models and tests, as opposed to labels and scores alone."""
        return not (len(self.model.categories) == 1 and self.model.categories[0] == "")

    @property
    def measurable(self) -> bool:
        """Whether it is labelled, with both targets and nontargets."""
        return self.label is not None and bool(self.label.any()) and not self.label.all()

    @property
    def as_written(self) -> tuple[pd.Categorical, pd.Categorical]:
        """The models and tests in the list's own spelling, which score files and messages keep."""
        return self.written or (self.model, self.test)

    def __getitem__(self, rows: np.ndarray) -> "Trials":
        """Return the trials in `rows`, a mask or an array of positions, with only the categories that they use."""
        arrays = {name: getattr(self, name) for name in ("line", "label", "score", "flags")}
        arrays = {name: None if array is None else array[rows] for name, array in arrays.items()}
        written = None
        if self.written:
            models, tests = self.written
            written = used(models[rows]), used(tests[rows])
        return replace(self, model=used(self.model[rows]), test=used(self.test[rows]), written=written, **arrays)

    def line_of(self, row: int) -> str:
        """Return the line number, model and test of one row, for a message."""
        model, test = self.as_written
        return f"line {self.line[row]}: {model[row]} {test[row]}".rstrip()

    def describe(self, rows: np.ndarray) -> str:
        """Return the first few of `rows` as indented lines, for a message."""
        return listing(map(self.line_of, rows), len(rows))

    def swap_advice(self) -> str:
        """Return a last line for a message, on how to read this file with its models and tests swapped."""
        if not {"model", "test"} <= set(self.names):
            return ""
        names = ",".join({"model": "test", "test": "model"}.get(name, name) for name in self.names)
        return f"\nIts models and tests look swapped. If so, give it --columns {shlex.quote(f'{self.path}={names}')}"

    def pairs(self) -> np.ndarray:
        """Return a number for each row, which is equal for rows of the same model and test."""
        return self.model.codes.astype(np.int64) * len(self.test.categories) + self.test.codes

    def in_condition(self, condition: int | None) -> "Trials":
        """Return the trials of one of a NIST key's common conditions, counted from 1; all of them for None."""
        if condition is None:
            return self
        if self.flags is None:
            raise InputError(f"{self.path} marks no trials of condition {condition}. That needs a NIST key.")
        if not 1 <= condition <= self.flags.shape[1] or not self.flags[:, condition - 1].any():
            marked = ", ".join(map(str, np.flatnonzero(self.flags.any(axis=0)) + 1)) or "none"
            raise InputError(f"{self.path} marks no trials of condition {condition}. It has: {marked}.")
        return self[self.flags[:, condition - 1]]

    def fingerprint(self) -> str:
        """Return a hash of the models and tests in their order, which does not depend on the file's form."""
        running = hashlib.sha256()
        for column in (self.model, self.test):
            running.update(pd.util.hash_pandas_object(pd.Series(column), index=False).to_numpy().data)
        return running.hexdigest()[:16]

    def find(self, other: "Trials") -> np.ndarray:
        """Return the row of `other` that has the model and test of each trial, or -1. Names match as in `locate`."""
        model = locate(self.model.categories, other.model.categories)[self.model.codes]
        test = locate(self.test.categories, other.test.categories)[self.test.codes]
        wanted, known = np.where((model < 0) | (test < 0), -1, model * len(other.test.categories) + test), other.pairs()
        if np.array_equal(wanted, known):
            return np.arange(len(known))
        if (n_possible := len(other.model.categories) * len(other.test.categories)) <= _DENSE * len(known):
            row_of_pair = np.full(n_possible + 1, -1, np.int32)  # the last is for those that are not known
            row_of_pair[known] = np.arange(len(known), dtype=np.int32)
            return row_of_pair[wanted]
        order = np.argsort(known)
        rows = order[np.searchsorted(known[order], wanted).clip(max=len(known) - 1)]
        return np.where(known[rows] == wanted, rows, -1)


def used(column: pd.Categorical) -> pd.Categorical:
    """Return `column` without the categories that no row has."""
    present = np.bincount(column.codes, minlength=len(column.categories)) > 0
    if present.all():
        return column
    return pd.Categorical.from_codes((np.cumsum(present, dtype=np.int32) - 1)[column.codes], column.categories[present])
