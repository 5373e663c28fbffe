"""Identification, read off a trial list in which each test meets a whole gallery of models."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bbfdask.corpus.lists.trials import Trials

_FALSE_ALARM_RATES = (0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
_RANKS = 20


def _has_galleries(trials: Trials) -> bool:
    """Whether the list falls into blocks, such as the sexes, in which every test meets every model once."""
    n_models, n_tests = len(trials.model.categories), len(trials.test.categories)
    ends = (trials.model.codes.astype(np.int32), n_models + trials.test.codes.astype(np.int32))
    graph = coo_array((np.ones(len(trials), bool), ends), shape=(n_models + n_tests,) * 2).tocsr()
    n_blocks, block = connected_components(graph, directed=False)
    models, tests = (np.bincount(side, minlength=n_blocks) for side in (block[:n_models], block[n_models:]))
    return bool(graph.nnz == len(trials) == models @ tests and models.min() > 1)


def identify(trials: Trials, scores: np.ndarray) -> dict[str, Any] | None:
    """Closed- and open-set rates, or None if the list has no galleries. A tie with a wrong model counts as a miss.

    For the open set, every test also searches the gallery without its own speaker's models.
    """
    assert trials.label is not None
    if not _has_galleries(trials):
        return None
    test, n_tests = trials.test.codes, len(trials.test.categories)
    right, wrong = np.full(n_tests, -np.inf), np.full(n_tests, -np.inf)
    np.maximum.at(right, test[trials.label], scores[trials.label])
    np.maximum.at(wrong, test[~trials.label], scores[~trials.label])
    mated, rivalled = (np.bincount(test[rows], minlength=n_tests) > 0 for rows in (trials.label, ~trials.label))
    rank = 1 + np.bincount(test[~trials.label & (scores >= right[test])], minlength=n_tests)[mated]
    sizes = np.bincount(test)[mated]
    cmc = [float((rank <= k).mean()) for k in range(1, _RANKS + 1)]
    alarms = np.sort(wrong[rivalled])[::-1]
    open_set = {}
    for rate in _FALSE_ALARM_RATES:
        if allowed := int(rate * len(alarms)):
            above = right[mated] > alarms[allowed] if allowed < len(alarms) else True
            open_set[f"{rate:g}"] = float(((rank == 1) & above).mean())
    return {
        "tests": int(mated.sum()), "gallery": [int(sizes.min()), int(sizes.max())], "top1": cmc[0], "top5": cmc[4],
        "cmc": cmc[: sizes.max()], "open_set": open_set,
    }  # fmt: skip
