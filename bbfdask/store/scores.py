"""Stored scores, found trial by trial through the keys of their model and test."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bbfdask.keys import digest
from bbfdask.store.groups import intact_groups, read_array, write_group


class KeyedTrials(NamedTuple):
    """Trial i sets the model ``models[model[i]]`` against the test ``tests[test[i]]``. Both are named by their keys."""

    models: Sequence[str]
    tests: Sequence[str]
    model: np.ndarray
    test: np.ndarray

    @property
    def pairs(self) -> np.ndarray:
        return np.column_stack([self.model, self.test]).astype(np.int32)

    def path_in(self, folder: Path) -> Path:
        """Return the path of the group that holds the scores of just these trials."""
        return folder / f"{digest(self.models, self.tests, hashlib.sha256(self.pairs.data).hexdigest())}.zarr"


def write_scores(path: Path, trials: KeyedTrials, scores: np.ndarray) -> None:
    attributes = {"models": list(trials.models), "tests": list(trials.tests), "n_trials": len(scores)}
    dims = {"pair": ("trial", "side"), "score": ("trial",)}
    write_group(path, {"pair": trials.pairs, "score": scores}, dims=dims, attributes=attributes)


class StoredScores(NamedTuple):
    """Some of the scores in the group at `path`, with the numbers of their models and tests."""

    path: Path
    model: np.ndarray
    test: np.ndarray
    scores: np.ndarray


def find_scores(folder: Path, models: Mapping[str, int], tests: Mapping[str, int]) -> Iterator[StoredScores]:
    """Yield the scores in `folder` whose model and test are both among these numbered keys, group by group."""
    for path, attributes in intact_groups(folder):
        model = np.array([models.get(key, -1) for key in attributes["models"]])
        test = np.array([tests.get(key, -1) for key in attributes["tests"]])
        if model.max() >= 0 and test.max() >= 0:
            model_position, test_position = read_array(path, "pair").T
            model, test = model[model_position], test[test_position]
            known = (model >= 0) & (test >= 0)
            yield StoredScores(path, model[known], test[known], read_scores(path)[known])


def read_scores(path: Path) -> np.ndarray:
    """Return the scores of one group, in the order of its trials."""
    return read_array(path, "score")
