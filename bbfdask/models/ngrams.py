"""Counting the n-grams of phones or words, and weighting them against a background (Campbell et al., 2004).

An n-gram is known by a hash, its *bucket*, so that counts have one size and can be added up.
"""

import numpy as np

from bbfdask.models import Arrays

N_BUCKETS = 2**20
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def buckets(tokens: np.ndarray, order: int) -> np.ndarray:
    """Return the bucket of every run of up to `order` of the numbers in `tokens`.

    >>> found = buckets(np.array([7, 7, 7]), order=2)
    >>> len(found), len(set(found))
    (5, 2)
    """
    tokens = tokens.astype(np.uint64) + np.uint64(1)
    hashes, found = np.zeros(len(tokens), np.uint64), []
    for last in range(order):
        hashes = (hashes[: len(tokens[last:])] + tokens[last:]) * _MIXER
        hashes ^= hashes >> np.uint64(32)
        found.append(hashes % np.uint64(N_BUCKETS))
    return np.concatenate(found).astype(np.int64)


def vocabulary(counts: np.ndarray, size: int) -> Arrays:
    """Choose the `size` commonest n-grams by the background's `counts` (N_BUCKETS,).

    Returns
    -------
    dict of ndarray
        Their `buckets` in rising order, and their `weights`: one over the fourth root of each one's share of the
        background. Campbell's square root suits minutes of speech; in a few seconds, one rare n-gram would decide.
    """
    chosen = np.sort(np.argsort(-counts, kind="stable")[: min(size, max(np.count_nonzero(counts), 1))])
    return {"buckets": chosen, "weights": (max(counts.sum(), 1) / np.maximum(counts[chosen], 1)) ** 0.25}


def weighted_shares(found: np.ndarray, known: Arrays) -> np.ndarray:
    """Return the share that each `known` n-gram has of the buckets that were `found`, times its weight."""
    place = np.searchsorted(known["buckets"], found).clip(max=len(known["buckets"]) - 1)
    counts = np.bincount(place[known["buckets"][place] == found], minlength=len(known["buckets"]))
    return counts / max(len(found), 1) * known["weights"]
