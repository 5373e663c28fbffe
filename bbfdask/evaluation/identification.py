"""Identification, read off a trial list in which each test meets a whole gallery of models."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bbfdask.corpus.lists.trials import Trials

_FALSE_ALARM_RATES = (0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
_RANKS = 20


def _has_galleries(trials: Trials) -> bool:
    """Say whether the list falls into blocks, such as the sexes, in which every test meets every model once."""
    n_models, n_tests = len(trials.model.categories), len(trials.test.categories)
    ends = (trials.model.codes.astype(np.int32), n_models + trials.test.codes.astype(np.int32))
    graph = coo_array((np.ones(len(trials), bool), ends), shape=(n_models + n_tests,) * 2).tocsr()
    n_blocks, block = connected_components(graph, directed=False)
    models_in_block = np.bincount(block[:n_models], minlength=n_blocks)
    tests_in_block = np.bincount(block[n_models:], minlength=n_blocks)
    has_no_repeats, is_complete = graph.nnz == len(trials), models_in_block @ tests_in_block == len(trials)
    return bool(has_no_repeats and is_complete and models_in_block.min() > 1)


def _best_of_each_test(test: np.ndarray, scores: np.ndarray, n_tests: int) -> np.ndarray:
    best = np.full(n_tests, -np.inf)
    np.maximum.at(best, test, scores)
    return best


def _open_set_rates(is_first: np.ndarray, target_scores: np.ndarray, impostor_scores: np.ndarray) -> dict[str, float]:
    """Return the share of tests that rank first and pass the threshold, at each false-alarm rate in reach."""
    falling, rates = np.sort(impostor_scores)[::-1], {}
    for false_alarm_rate in _FALSE_ALARM_RATES:
        n_alarms = int(false_alarm_rate * len(falling))
        if n_alarms:
            is_found = is_first if n_alarms == len(falling) else is_first & (target_scores > falling[n_alarms])
            rates[f"{false_alarm_rate:g}"] = float(is_found.mean())
    return rates


def identify(trials: Trials, scores: np.ndarray) -> dict[str, Any] | None:
    """Return the closed-set and open-set identification rates, or None if the list has no galleries.

    A tie with a wrong model counts as a miss. For the open set, every test also searches the gallery without its own
    speaker's models, which gives the false alarms.
    """
    assert trials.label is not None
    if not _has_galleries(trials):
        return None
    test, is_target, n_tests = trials.test.codes, trials.label, len(trials.test.categories)
    best_target = _best_of_each_test(test[is_target], scores[is_target], n_tests)
    best_nontarget = _best_of_each_test(test[~is_target], scores[~is_target], n_tests)
    has_target = np.bincount(test[is_target], minlength=n_tests) > 0
    has_nontarget = np.bincount(test[~is_target], minlength=n_tests) > 0
    outranks_target = ~is_target & (scores >= best_target[test])
    rank = 1 + np.bincount(test[outranks_target], minlength=n_tests)[has_target]
    gallery_sizes = np.bincount(test)[has_target]
    within_rank = {k: float((rank <= k).mean()) for k in range(1, _RANKS + 1)}
    return {
        "tests": int(has_target.sum()),
        "gallery": [int(gallery_sizes.min()), int(gallery_sizes.max())],
        "top1": within_rank[1],
        "top5": within_rank[5],
        "cmc": [share for k, share in within_rank.items() if k <= gallery_sizes.max()],
        "open_set": _open_set_rates(rank == 1, best_target[has_target], best_nontarget[has_nontarget]),
    }
