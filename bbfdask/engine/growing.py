"""Models that grow by a row a step, and their checkpoints. A checkpoint is simply the shorter model."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bbfdask.engine.stored import FitPaths, StoredEnrolments, StoredFits
from bbfdask.files import is_there, write_text
from bbfdask.matrices import Matrices
from bbfdask.stages.data import Enrolment
from bbfdask.stages.kinds import Stepwise
from bbfdask.store.groups import discard, read_array, read_attributes
from bbfdask.store.packs import pack_path, write_pack


@dataclass(frozen=True)
class Growing:
    """One model to train in `folder`. It had `n_stored` rows there when the plan was made."""

    stage: Stepwise
    folder: Path
    fits: FitPaths
    enrolments: StoredEnrolments  # of just this model
    n_stored: int
    checkpoint_seconds: float

    @property
    def key(self) -> str:
        return self.enrolments.keys[0]

    def path(self, n_rows: int) -> Path:
        return pack_path(self.folder, [self.key], n_rows)

    @property
    def final(self) -> Path:
        return self.path(self.stage.n_steps)

    @property
    def reads(self) -> list[Path]:
        return [*self.fits.values(), *self.enrolments.places.packs]

    def enrolment(self) -> Enrolment:
        (only,) = self.enrolments.read()
        return only


class Checkpoints:
    """The `rows` of a model in training, from its latest checkpoint on.

    A small file notes that checkpoint's length, so that a task which is run again finds it without listing the folder.
    """

    def __init__(self, model: Growing) -> None:
        self._model, self._note = model, model.folder / f"{model.key}.rows"
        is_there(self._note)  # another machine may have trained this model since this one last looked
        lengths = [model.n_stored, model.stage.n_steps]
        with suppress(FileNotFoundError, ValueError):
            lengths.append(int(self._note.read_text()))
        self._n_stored = max((length for length in lengths if model.path(length).exists()), default=0)
        self.rows: list[np.ndarray] = []
        self._seconds, self._saved = 0.0, time.monotonic()
        if self._n_stored:
            stored = model.path(self._n_stored)
            self.rows, self._seconds = list(read_array(stored, "data")), read_attributes(stored)["seconds"]

    @property
    def is_whole(self) -> bool:
        return len(self.rows) >= self._model.stage.n_steps

    def add(self, row: np.ndarray) -> None:
        self.rows.append(row)
        if self.is_whole or time.monotonic() - self._saved >= self._model.checkpoint_seconds:
            self._commit()

    def _commit(self) -> None:
        model, n_rows = self._model, len(self.rows)
        self._seconds += time.monotonic() - self._saved
        write_pack(model.path(n_rows), [model.key], Matrices.of([np.array(self.rows)]), model.stage.dims, self._seconds)
        if self.is_whole:
            self._note.unlink(missing_ok=True)
        else:
            write_text(self._note, str(n_rows))
        if self._n_stored:
            discard(model.path(self._n_stored))
        self._n_stored, self._saved = n_rows, time.monotonic()


def grow(model: Growing) -> None:
    """Train `model` to its full length, with the whole search in this task."""
    if not model.final.exists():
        checkpoints = Checkpoints(model)
        for row in model.stage.steps(model.enrolment(), StoredFits(model.fits), checkpoints.rows[:]):
            checkpoints.add(row)
