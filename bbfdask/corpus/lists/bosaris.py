"""Keys, indexes and scores in the HDF5 files of BOSARIS and SIDEKIT: matrices of models by tests."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bbfdask.corpus.lists.trials import Trials, used
from bbfdask.corpus.streams import open_bytes
from bbfdask.errors import InputError
from bbfdask.files import replacing

_MOST_CELLS = 2**29


def _read_datasets(path: Path, scores: bool) -> tuple[pd.Index, pd.Index, dict[str, np.ndarray]]:
    """Return the names of the models, those of the tests, and the matrices by name."""
    import h5py

    with open_bytes(path) as content, h5py.File(content) as file:
        ids = ("ID/row_ids", "ID/column_ids") if "ID" in file else ("modelset", "segset")  # BOSARIS, or SIDEKIT
        masks = ["target_mask", "nontarget_mask"] if "target_mask" in file else ["trial_mask"]
        matrices = ["score_mask", "scores"] if scores else masks
        if missing := [name for name in (*ids, *matrices) if not isinstance(file.get(name), h5py.Dataset)]:
            raise InputError(f"{path} is not a BOSARIS {'score file' if scores else 'key'}: it lacks {missing[0]}.")
        if not all(h5py.check_string_dtype(file[name].dtype) and file[name].ndim == 1 for name in ids):
            raise InputError(f"{path}: {' and '.join(ids)} must be lists of text.")
        models, tests = (pd.Index(file[name].asstr("utf-8")[:], dtype="str") for name in ids)
        for name in matrices:
            is_matrix = file[name].shape == (len(models), len(tests)) and file[name].dtype.kind in "biuf"
            if not (is_matrix and models.is_unique and tests.is_unique):
                raise InputError(
                    f"{path}: {name} needs a row for each distinct model and a column for each distinct test."
                )
        return models, tests, {name: file[name][:] for name in matrices}


def read_bosaris(path: Path, *, scores: bool, limit: int) -> Trials:
    """Read a key or an index or, with `scores`, a score file. More than `limit` trials are refused."""
    models, tests, matrices = _read_datasets(path, scores)
    cells: Any = matrices.get("score_mask", matrices.get("trial_mask"))
    if cells is None:
        targets, nontargets = matrices["target_mask"] != 0, matrices["nontarget_mask"] != 0
        if (targets & nontargets).any():
            raise InputError(f"{path} marks {(targets & nontargets).sum():,} trial(s) as both target and nontarget.")
        cells = np.select([targets, nontargets], [np.int8(1), np.int8(-1)], np.int8(0))  # as in a trial_mask
    if np.count_nonzero(cells) > limit:
        raise InputError(f"{path} has more than the limit of {limit:,} trials. Split it.")
    rows, columns = np.nonzero(cells)
    model, test = used(pd.Categorical.from_codes(rows, models)), used(pd.Categorical.from_codes(columns, tests))
    if scores:
        return replace(Trials.of(path, model, test), score=matrices["scores"][rows, columns].astype(np.float64))
    is_key = "target_mask" in matrices or (cells < 0).any()  # an index marks every trial with 1
    return Trials.of(path, model, test, cells[rows, columns] > 0 if is_key else None)


def write_bosaris(path: Path, trials: Trials) -> None:
    """Write the scores of `trials` to the HDF5 file `path`, as a matrix of models by tests with its mask."""
    import h5py

    n_models, n_tests = len(trials.model.categories), len(trials.test.categories)
    if n_models * n_tests > _MOST_CELLS:
        raise InputError(
            f"BOSARIS stores a full matrix, and {n_models:,} by {n_tests:,} is too large. Use --format kaldi."
        )
    scores, mask = np.zeros((n_models, n_tests)), np.zeros((n_models, n_tests), np.int8)
    scores[trials.model.codes, trials.test.codes] = trials.score
    mask[trials.model.codes, trials.test.codes] = 1
    with replacing(path) as scratch, h5py.File(scratch, "w") as file:
        for name, side in (("row_ids", trials.model), ("column_ids", trials.test)):
            file[f"ID/{name}"] = np.array([each.encode() for each in side.categories])
        file["file_format"] = np.array([b"2.0"])
        file.create_dataset("scores", data=scores, compression="gzip")
        file.create_dataset("score_mask", data=mask, compression="gzip")
