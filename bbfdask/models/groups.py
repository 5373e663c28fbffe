"""Sorting voiceprints by speaker, by SciPy's clustering with average linkage.

No one threshold suits all piles: strangers in one room score far higher than others do. So it is the one that leaves
the clearest groups, by their silhouette (Rousseeuw, 1987), among those that a calibration allows.
"""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from bbfdask.models.neighbours import blocks_of_neighbours
from bbfdask.models.voiceprints import Voiceprints

DOUBTFUL = -1
ALL_PAIRS = 4000  # voiceprints, up to which all pairs are scored
_N_TRIED = 24  # thresholds
_LEAST_RATIO = 1.5  # an LLR. The more groups there are, the more a match may take: up to their logarithm and this.
_MOST_ROUNDS, _LEAST_PROGRESS = 6, 0.005  # of clustering in blocks; the share of the groups that a round must join
_TINY = 0.2  # of the mean size. With the number of speakers known, a smaller group is first taken for strays.
_CLEAR = 0.1  # of the usual lead of a voiceprint's own group over the next, which each must have


class _Distances(NamedTuple):
    """How far the score of each pair lies under the `top` one."""

    matrix: np.ndarray
    top: float


def _distances(prints: Voiceprints) -> _Distances:
    scores = prints.scores(prints)
    top = float(scores.max())
    np.fill_diagonal(scores, top)
    return _Distances(np.subtract(top, scores, out=scores), top)


class _Tree:
    """The order in which average linkage joins some voiceprints, and the mean score at each of those `joins`."""

    def __init__(self, distances: _Distances) -> None:
        pairs = squareform(distances.matrix, checks=False)
        self._tree = linkage(pairs, "average") if len(pairs) else np.empty((0, 4))
        self.joins = distances.top - self._tree[:, 2]
        self._tree[:, 2] = np.arange(1, len(distances.matrix))  # so that no two tie

    def after(self, n_joins: int) -> np.ndarray:
        """Return the group of each voiceprint after so many joins."""
        return fcluster(self._tree, n_joins, "distance") - 1 if len(self.joins) else np.zeros(1, int)


def _clearest_threshold(prints: Voiceprints, *, are_ratios: bool) -> float:
    """Return the score down to which joins leave the clearest groups."""
    from sklearn.metrics import silhouette_score

    tree = _Tree(distances := _distances(prints))
    if are_ratios:
        n_groups = 1 + np.count_nonzero(tree.joins < _LEAST_RATIO)
        thresholds = _LEAST_RATIO + np.linspace(0, np.log(n_groups), _N_TRIED // 2)
    elif prints.size > 2:
        thresholds = np.linspace(tree.joins.min(), np.quantile(tree.joins, 0.9), _N_TRIED + 1)[1:]
    else:
        return np.inf

    def silhouette(n_joins: int) -> float:
        is_defined = 0 < n_joins < len(tree.joins)
        return silhouette_score(distances.matrix, tree.after(n_joins), metric="precomputed") if is_defined else 0

    counts = np.count_nonzero(tree.joins >= thresholds[:, None], axis=1)
    return float(np.median(thresholds[counts == max(np.unique(counts), key=silhouette)]))


def _blocks(prints: Voiceprints, seed: int) -> list[np.ndarray]:
    return blocks_of_neighbours(prints, ALL_PAIRS, seed) if prints.size > ALL_PAIRS else [np.arange(prints.size)]


def _joined_once(prints: Voiceprints, blocks: list[np.ndarray], threshold: float, least_groups: int) -> np.ndarray:
    """Return the groups after the best joins within `blocks`, down to the `threshold` or to so many groups."""
    trees = [_Tree(_distances(prints.part(rows))) for rows in blocks]
    joins = np.concatenate([tree.joins for tree in trees])
    best = np.argsort(-joins, kind="stable")[: min(np.count_nonzero(joins >= threshold), prints.size - least_groups)]
    counts = np.bincount(
        np.repeat(np.arange(len(trees)), [len(tree.joins) for tree in trees])[best], minlength=len(trees)
    )
    groups, n_before = np.empty(prints.size, int), 0
    for rows, tree, n_joins in zip(blocks, trees, counts.tolist(), strict=True):
        groups[rows] = n_before + tree.after(n_joins)
        n_before += len(rows) - n_joins
    return groups


def _joined(prints: Voiceprints, blocks: list[np.ndarray], threshold: float, least_groups: int = 1) -> np.ndarray:
    """Join within `blocks`. Then join the groups' means in new blocks, for the pairs that the last ones parted."""
    groups = _joined_once(prints, blocks, threshold, least_groups)
    must_reach_count = threshold == -np.inf
    for seed in range(1, prints.size if must_reach_count else _MOST_ROUNDS):
        n_groups = groups.max() + 1
        if len(blocks) == 1 or n_groups == least_groups:
            break
        blocks = _blocks(means := prints.means(groups), seed)
        groups = _joined_once(means, blocks, threshold, least_groups)[groups]
        if groups.max() + 1 > (1 - _LEAST_PROGRESS) * n_groups and not must_reach_count:
            break
    return groups


def _down_to(prints: Voiceprints, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Return `n_groups` made of more `groups`. The tiny ones go first, or each stray would stay a speaker."""
    sizes = np.bincount(groups)
    smallest = np.argsort(sizes, kind="stable")[: len(sizes) - n_groups]
    kept = np.setdiff1d(np.arange(len(sizes)), smallest[sizes[smallest] < _TINY * prints.size / n_groups])
    means = prints.means(groups)
    large = means.part(kept)
    nearest, _ = means.best_of(large, np.full(means.size, -1))
    nearest[kept] = np.arange(len(kept))
    return _joined(large, _blocks(large, 0), -np.inf, n_groups)[nearest][groups]


def _settled(prints: Voiceprints, groups: np.ndarray, threshold: float, *, keeps_all: bool) -> np.ndarray:
    """Move each voiceprint to the group that it fits best, or mark it DOUBTFUL. With `keeps_all`, no group is lost."""
    nearest, (other,) = prints.best_of(prints.means(groups), groups)
    own = prints.with_own_groups(groups)
    is_alone = np.isnan(own)
    if is_alone.all() or not groups.any():
        return groups
    clear = _CLEAR * max(np.median((own - other)[~is_alone]), 0)
    own[is_alone] = threshold  # one who is heard only once must clearly be no other
    settled = np.where(other > own, nearest, groups)
    settled[np.abs(own - other) < clear] = DOUBTFUL
    if keeps_all:
        by_fit = np.argsort(other - own, kind="stable")
        numbers, first = np.unique(groups[by_fit], return_index=True)
        settled[by_fit[first]] = numbers
    return settled


def find_groups(prints: Voiceprints, n_groups: int | None, *, are_ratios: bool) -> np.ndarray:
    """Sort voiceprints by speaker.

    Parameters
    ----------
    prints : Voiceprints
    n_groups : int, optional
        The number of speakers, if it is known.
    are_ratios : bool
        Whether the scores are log likelihood ratios.

    Returns
    -------
    ndarray of int (size,)
        A number for the group of each, or DOUBTFUL.

    Examples
    --------
    >>> prints = Voiceprints(np.eye(2)[[0, 0, 1, 1, 0]], np.full(5, 10.0), np.full(5, -2.0))
    >>> find_groups(prints, None, are_ratios=True).tolist()
    [0, 0, 1, 1, 0]
    """
    blocks = _blocks(prints, 0)
    threshold = _clearest_threshold(prints.part(max(blocks, key=len)), are_ratios=are_ratios)
    groups = _joined(prints, blocks, threshold, n_groups or 1)
    if n_groups and groups.max() >= n_groups:
        groups = _down_to(prints, groups, n_groups)
    return _settled(prints, groups, threshold, keeps_all=bool(n_groups))
