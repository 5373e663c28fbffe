"""Linear maps of vectors (n, D): principal directions, damping, LDA and whitening."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import linalg

from bbfdask.models.sums import Blocks, Census, Rows, condensed, within_speakers

_EXACT_UP_TO = 1500
_SHIFT_WEIGHT = 2


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def dots(rows: np.ndarray, chosen: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """``rows[chosen] @ vector``, each rounded alike whichever others are chosen."""
    return np.vecdot(rows, vector)[chosen] if 3 * len(chosen) > len(rows) else np.vecdot(rows[chosen], vector)


def principal(rows: Rows, rank: int) -> np.ndarray:
    """Up to `rank` orthonormal directions (D, k) of the most variance in centred `rows`; none that has no variance."""
    centred = condensed(rows, rank)
    if min(centred.shape) > _EXACT_UP_TO:
        from sklearn.utils.extmath import randomized_svd

        _, spreads, directions = randomized_svd(centred, rank, n_iter=2, random_state=0)
    else:
        _, spreads, directions = linalg.svd(linalg.qr(centred, mode="r")[0][: min(centred.shape)], full_matrices=False)
    return directions[:rank][spreads[:rank] > 1e-5 * spreads[0]].T


def damping(blocks: Blocks, census: Census, rank: int, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Whitening for long vectors: the `rank` directions (k, D) that vary most within speakers, and their gains.

    The gains bring those directions down to twice the deviation of all the others, which stay as they are: that
    is measured on the vectors that chose the directions, and so reads too low.

    The blocks' shifts count extra, since two strangers who share a condition are both moved alike, where other
    variation only adds noise.
    """
    from sklearn.utils.extmath import randomized_svd

    width, total = len(census.mean), 0.0
    rank = max(min(rank, min(width, census.n_vectors - census.n_speakers) // 3), 1)

    def rows() -> Iterator[np.ndarray]:
        """Deviations and shifts. Each pass leaves their sum of squares in `total`."""
        nonlocal total
        total = 0.0
        for block, _, shifts in within_speakers(blocks()):
            if shifts is not None and len(shifts):
                block = np.vstack([block, shifts * (_SHIFT_WEIGHT * math.sqrt(census.n_vectors / census.n_shifts))])
            total += np.vecdot(block, block).sum(dtype=np.float64)
            yield block

    nuisance = condensed(rows, rank)
    directions = randomized_svd(nuisance, rank, n_iter=1, random_state=0)[2]
    spreads = np.square(nuisance @ directions.T).sum(axis=0, dtype=np.float64)
    rest = (total - spreads.sum()) / max(width - rank, 1)
    spreads = (1 - share) * spreads + share * spreads.mean()
    return directions, np.sqrt(np.clip(4 * rest / np.maximum(spreads, 1e-30), 0, 4)).astype(np.float32)


def shrunk(covariance: np.ndarray, share: float) -> np.ndarray:
    """`covariance`, moved by `share` toward a sphere of the same size. It is never singular."""
    size = max(np.trace(covariance) / len(covariance), 1e-12)
    return (1 - share) * covariance + max(share, 1e-6) * size * np.eye(len(covariance))


def whitening(covariance: np.ndarray) -> np.ndarray:
    values, directions = linalg.eigh(covariance)
    return directions / np.sqrt(values)


def lda(between: np.ndarray, within: np.ndarray, rank: int) -> np.ndarray:
    """An orthonormal basis (D, rank) of the directions that best tell speakers apart."""
    return linalg.qr(linalg.eigh(between, within)[1][:, ::-1][:, :rank], mode="economic")[0]
