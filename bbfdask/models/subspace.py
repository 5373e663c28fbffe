"""Factor analysis of a mixture's means: total variability, eigenvoices and eigenchannels are all this model.

The whitened means of C Gaussians in F features move by ``w @ loadings``, where the R factors w are standard normal and
`loadings` is (R, C * F). Data are rows of statistics (C + C * F,), as `gmm.Mixture.statistics` gives them. Symmetric
R x R matrices are kept *packed*, as their lower triangles.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from bbfdask.models import Arrays
from bbfdask.models.gmm import split_statistics

_BLOCK_VALUES = 2**24  # in any temporary array: Gaussians and utterances go in blocks of this size


@cache
def _packing(rank: int) -> np.ndarray:
    """Return the positions of the lower triangle in a flattened matrix, so that `take` packs it."""
    i, j = np.tril_indices(rank)
    return i * rank + j


@cache
def _unpacking(rank: int) -> np.ndarray:
    """Return the position (rank, rank) of each cell in the packed triangle, so that `take` unpacks it."""
    i, j = np.tril_indices(rank)
    positions = np.empty((rank, rank), np.intp)
    positions[i, j] = positions[j, i] = np.arange(len(i))
    return positions


def _add_to_diagonal(matrix: np.ndarray, value: float) -> None:
    matrix.flat[:: len(matrix) + 1] += value


def _blocks(n: int, values_each: int) -> Iterator[slice]:
    size = max(_BLOCK_VALUES // values_each, 1)
    return (slice(start, start + size) for start in range(0, n, size))


def _batched(matrices: Iterable[np.ndarray], n_rows: int = 256) -> Iterator[np.ndarray]:
    """Yield the rows of `matrices` in arrays of `n_rows` or a little more."""
    waiting: list[np.ndarray] = []
    for matrix in matrices:
        waiting.append(matrix)
        if sum(map(len, waiting)) >= n_rows:
            yield np.concatenate(waiting)
            waiting = []
    if waiting:
        yield np.concatenate(waiting)


class _Posterior(NamedTuple):
    """What one row of statistics says about the factors."""

    cholesky: np.ndarray  # the upper factor (R, R) of the precision
    projection: np.ndarray  # the row's sums on the loadings (R,), which is the precision times the mean
    mean: np.ndarray


class Subspace:
    """Loadings that are ready for inference.

    Parameters
    ----------
    loadings : ndarray (R, C * F)
        R may be 0, for a subspace that explains nothing.
    n_gaussians : int

    Examples
    --------
    >>> Subspace(np.array([[1.0]]), n_gaussians=1).factors(np.array([[3.0, 6.0]]))  # 3 frames, 2 deviations away
    array([[1.5]], dtype=float32)
    """

    def __init__(self, loadings: np.ndarray, n_gaussians: int) -> None:
        self.loadings = loadings.astype(np.float32, copy=False)
        self.n_gaussians, self.rank = n_gaussians, len(loadings)
        # What one frame of each Gaussian adds to the precision, packed.
        self._precision_gains = np.empty((n_gaussians, len(_packing(self.rank))), np.float32)
        if self.rank:
            by_gaussian = self.loadings.reshape(self.rank, n_gaussians, -1).transpose(1, 0, 2)
            for block in _blocks(n_gaussians, self.rank**2):
                products = by_gaussian[block] @ by_gaussian[block].mT
                self._precision_gains[block] = products.reshape(-1, self.rank**2)[:, _packing(self.rank)]

    def _posteriors(self, statistics: np.ndarray) -> Iterator[_Posterior]:
        counts, sums = split_statistics(statistics.astype(np.float32, copy=False), self.n_gaussians)
        for packed, projection in zip(counts @ self._precision_gains, sums @ self.loadings.T, strict=True):
            precision = packed.take(_unpacking(self.rank)).astype(np.float64)
            _add_to_diagonal(precision, 1)
            cholesky, _ = lapack.dpotrf(precision.T, overwrite_a=True)  # transposed, LAPACK needs no copy of it
            mean, _ = lapack.dpotrs(cholesky, projection)
            yield _Posterior(cholesky, projection, mean)

    def factors(self, statistics: np.ndarray) -> np.ndarray:
        """Return the posterior means (n, R) for n rows of `statistics`. With total variability, these are i-vectors."""
        if not self.rank:
            return np.empty((len(statistics), 0), np.float32)
        means = [posterior.mean for posterior in self._posteriors(statistics)]
        return np.reshape(means, (len(statistics), self.rank)).astype(np.float32)

    def remove(self, statistics: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
        """Return rows of `statistics` without what `factors` (n, R) explain. By default those are the rows' own."""
        if factors is None:
            factors = self.factors(statistics)
        return shifted(statistics, factors @ self.loadings, self.n_gaussians)

    def expect(self, statistics: Iterable[np.ndarray]) -> Arrays:
        """Take the E step of EM.

        Parameters
        ----------
        statistics : iterable of ndarray (n, C + C * F)

        Returns
        -------
        dict of ndarray
            Sums over the rows, to which those of other rows can be added: `second`, each Gaussian's count times the
            packed E[w w']; `cross`, E[w] times the row's sums; `prior`, the packed E[w w']; `n`, the number of rows;
            and `log_likelihood`, up to a constant.
        """
        packing = _packing(self.rank)
        second, cross, prior = (
            np.zeros_like(self._precision_gains),
            np.zeros_like(self.loadings),
            np.zeros(len(packing)),
        )
        n_rows, log_likelihood = np.zeros(1), np.zeros(1)
        for rows in _batched(statistics):
            means = np.empty((len(rows), self.rank), np.float32)
            moments = np.empty((len(rows), len(packing)), np.float32)
            for i, (cholesky, projection, mean) in enumerate(self._posteriors(rows)):
                log_likelihood += 0.5 * projection @ mean - np.log(np.diagonal(cholesky)).sum()
                covariance, _ = lapack.dpotri(cholesky, overwrite_c=True)  # it fills only the upper triangle
                means[i], moments[i] = mean, (covariance.T + np.outer(mean, mean)).take(packing)
            counts, sums = split_statistics(rows, self.n_gaussians)
            for block in _blocks(self.n_gaussians, len(packing)):
                second[block] += counts[:, block].T @ moments
            for block in _blocks(self.rank, sums.shape[1]):
                cross[block] += means[:, block].T @ sums
            prior += moments.sum(axis=0)
            n_rows += len(rows)
        return {"second": second, "cross": cross, "prior": prior, "n": n_rows, "log_likelihood": log_likelihood}


def shifted(statistics: np.ndarray, offsets: np.ndarray, n_gaussians: int) -> np.ndarray:
    """Return n rows of `statistics` as they would be about means moved by `offsets`: (C * F,) or (n, C * F)."""
    counts, sums = split_statistics(statistics, n_gaussians)
    n_features = sums.shape[1] // n_gaussians
    return np.hstack([counts, sums - np.repeat(counts, n_features, axis=1) * offsets], dtype=np.float32)


def start(rank: int, size: int, seed: int) -> np.ndarray:
    """Return small random loadings (rank, size) for EM to start from, where `size` is C * F."""
    return np.random.default_rng(seed).standard_normal((rank, size), np.float32) * np.float32(0.1 / max(rank, 1) ** 0.5)


def maximize(sums: Arrays, *, minimum_divergence: bool = True) -> np.ndarray:
    """Take the M step of EM.

    Parameters
    ----------
    sums : dict of ndarray
        What `Subspace.expect` returned, added up over all the data.
    minimum_divergence : bool
        Also rescale the loadings so that the factors stay standard normal, which speeds EM up.

    Returns
    -------
    ndarray (R, C * F)
        The next loadings.
    """
    rank, size = sums["cross"].shape
    n_gaussians = len(sums["second"])
    cross = sums["cross"].reshape(rank, n_gaussians, -1)
    loadings: np.ndarray = np.empty_like(cross)
    for c in range(n_gaussians):
        second = sums["second"][c].take(_unpacking(rank)).astype(np.float64)
        _add_to_diagonal(second, 1e-6 * (1 + np.trace(second) / rank))  # a Gaussian without frames gets no loadings
        _, loadings[:, c], _ = lapack.dposv(second.T, cross[:, c], overwrite_a=True)
    loadings = loadings.reshape(rank, size)
    if minimum_divergence:
        factor_covariance = sums["prior"].take(_unpacking(rank)) / sums["n"]
        loadings = np.linalg.cholesky(factor_covariance).T.astype(np.float32) @ loadings
    return loadings
