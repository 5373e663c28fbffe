"""Stored fits, and a note of each that outlasts it, by which a later run knows that one is lost."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from bbfdask.files import is_there
from bbfdask.store.groups import intact_groups, write_group

FIT_NAME = "fit.zarr"


def _note_of(path: Path) -> Path:
    store = path.parents[2]
    return store / "fits-made" / path.parent.name


def note_made(path: Path) -> None:
    note = _note_of(path)
    if not is_there(note.parent):
        note.parent.mkdir(exist_ok=True)
    note.touch()


def write_fit(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    write_group(path, arrays)
    note_made(path)


def is_stored(path: Path) -> bool:
    return any(intact_groups(path.parent, path.stem))


def is_lost(path: Path) -> bool:
    return is_there(_note_of(path)) and not is_stored(path)
