"""Stored scores, found trial by trial through the keys of their model and test."""

import hashlib
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from bbfdask.keys import digest
from bbfdask.store.groups import intact_groups, read_array, write_group

_TRIAL = ("trial",)


def write_scores(
    folder: Path, models: Sequence[str], tests: Sequence[str], pairs: np.ndarray, scores: np.ndarray
) -> Path:
    """Commit scores for `pairs` (n, 2), which are positions in the keys `models` and `tests`."""
    attributes = {"models": list(models), "tests": list(tests), "n_trials": len(pairs)}
    path = folder / f"{digest(attributes, hashlib.sha256(pairs.tobytes()).hexdigest())}.zarr"
    dims = {"pair": (*_TRIAL, "side"), "score": _TRIAL}
    write_group(path, {"pair": pairs, "score": scores}, dims=dims, attributes=attributes)
    return path


def read_scores(
    folder: Path, models: Mapping[str, int], tests: Mapping[str, int], skip: Container[Path] = ()
) -> Iterator[tuple[Path, np.ndarray, np.ndarray, np.ndarray]]:
    """For each group not in `skip`: its path, and the model, test and score of its trials among the numbered keys."""
    for path, attributes in intact_groups(folder):
        model = np.array([models.get(key, -1) for key in attributes["models"]])
        test = np.array([tests.get(key, -1) for key in attributes["tests"]])
        if path not in skip and model.max() >= 0 and test.max() >= 0:
            pairs = read_array(path, "pair")
            model, test = model[pairs[:, 0]], test[pairs[:, 1]]
            known = (model >= 0) & (test >= 0)
            yield path, model[known], test[known], read_array(path, "score")[known]
