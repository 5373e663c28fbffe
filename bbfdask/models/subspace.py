"""Factor analysis of a mixture's means: total variability, eigenvoices and eigenchannels are all this model.

The whitened means move by ``w @ loadings``, with w standard normal. `loadings` is (R, C * F), and data are rows of
statistics as `gmm.Mixture.statistics` gives them. Symmetric R x R matrices are kept as their lower triangles.
"""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
from scipy.linalg import lapack

from bbfdask.models.gmm import Arrays, split_statistics

_BLOCK_VALUES = 2**24  # in any temporary array: Gaussians and utterances go in blocks of this size


@cache
def _triangle(rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Where a matrix's lower triangle lies in it, and where each of its cells lies in that triangle."""
    i, j = np.tril_indices(rank)
    cells = np.empty((rank, rank), np.intp)
    cells[i, j] = cells[j, i] = np.arange(len(i))
    return i * rank + j, cells


def _blocks(n: int, values_each: int) -> Iterator[slice]:
    size = max(_BLOCK_VALUES // values_each, 1)
    return (slice(start, start + size) for start in range(0, n, size))


def batched(matrices: Iterable[np.ndarray], n_rows: int = 256) -> Iterator[np.ndarray]:
    """The rows of `matrices`, in arrays of `n_rows` or a little more."""
    waiting: list[np.ndarray] = []
    for matrix in matrices:
        waiting.append(matrix)
        if sum(map(len, waiting)) >= n_rows:
            yield np.concatenate(waiting)
            waiting = []
    if waiting:
        yield np.concatenate(waiting)


class Subspace:
    """`loadings` made ready for inference."""

    def __init__(self, loadings: np.ndarray, n_gaussians: int) -> None:
        self.loadings, self.n_gaussians, self.rank = loadings.astype(np.float32, copy=False), n_gaussians, len(loadings)
        shape = self.rank, n_gaussians, loadings.shape[1] // n_gaussians
        each, lower = self.loadings.reshape(shape).transpose(1, 0, 2), _triangle(self.rank)[0]
        self._products = np.empty((n_gaussians, len(lower)), np.float32)
        for block in _blocks(n_gaussians, self.rank**2) if self.rank else ():
            self._products[block] = (each[block] @ each[block].mT).reshape(-1, self.rank**2)[:, lower]

    def _factored(self, statistics: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each row: the Cholesky factor of its posterior precision, its linear term, and its posterior mean."""
        counts, sums = split_statistics(statistics.astype(np.float32, copy=False), self.n_gaussians)
        cells = _triangle(self.rank)[1]
        for packed, linear in zip(counts @ self._products, sums @ self.loadings.T, strict=True):
            precision = packed.take(cells).astype(np.float64)
            precision.flat[:: self.rank + 1] += 1
            factor = lapack.dpotrf(precision.T, overwrite_a=True)[0]
            yield factor, linear, lapack.dpotrs(factor, linear)[0]

    def factors(self, statistics: np.ndarray) -> np.ndarray:
        """The posterior means (n, R): i-vectors, if this is the total variability."""
        means = [mean for *_, mean in self._factored(statistics)] if self.rank else []
        return np.reshape(means, (len(statistics), self.rank)).astype(np.float32)

    def remove(self, statistics: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
        """The statistics without what `factors`, by default their own, explain."""
        return shifted(
            statistics, (self.factors(statistics) if factors is None else factors) @ self.loadings, self.n_gaussians
        )

    def expect(self, statistics: Iterable[np.ndarray]) -> Arrays:
        """EM's sums over matrices of statistics."""
        lower, second = _triangle(self.rank)[0], np.zeros_like(self._products)
        cross, prior, totals = np.zeros_like(self.loadings), np.zeros(len(lower)), np.zeros(2)
        for rows in batched(statistics):
            means, moments = np.empty((len(rows), self.rank), np.float32), np.empty((len(rows), len(lower)), np.float32)
            for i, (factor, linear, mean) in enumerate(self._factored(rows)):
                totals += 1, 0.5 * linear @ mean - np.log(np.diagonal(factor)).sum()
                covariance = lapack.dpotri(factor, overwrite_c=True)[0].T
                means[i], moments[i] = mean, (covariance + np.outer(mean, mean)).take(lower)
            counts, sums = split_statistics(rows, self.n_gaussians)
            for block in _blocks(self.n_gaussians, len(lower)):
                second[block] += counts[:, block].T @ moments
            for block in _blocks(self.rank, sums.shape[1]):
                cross[block] += means[:, block].T @ sums
            prior += moments.sum(axis=0)
        return {"second": second, "cross": cross, "prior": prior, "n": totals[:1], "log_likelihood": totals[1:]}


def shifted(statistics: np.ndarray, offsets: np.ndarray, n_gaussians: int) -> np.ndarray:
    """The statistics about means that are moved by `offsets` (C * F,) or (n, C * F)."""
    counts, sums = split_statistics(statistics, n_gaussians)
    return np.hstack(
        [counts, sums - np.repeat(counts, sums.shape[1] // n_gaussians, axis=1) * offsets], dtype=np.float32
    )


def start(rank: int, size: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((rank, size), np.float32) * np.float32(0.1 / max(rank, 1) ** 0.5)


def maximize(sums: Arrays, *, minimum_divergence: bool = True) -> np.ndarray:
    """The next loadings. Minimum divergence also rescales them so that the factors stay standard normal."""
    (rank, size), n_gaussians = sums["cross"].shape, len(sums["second"])
    cells, cross = _triangle(rank)[1], sums["cross"].reshape(rank, n_gaussians, -1)
    loadings: np.ndarray = np.empty_like(cross)
    for c in range(n_gaussians):
        second = sums["second"][c].take(cells).astype(np.float64)
        second.flat[:: rank + 1] += 1e-6 * (1 + np.trace(second) / rank)  # a Gaussian without frames gets no loadings
        loadings[:, c] = lapack.dposv(second.T, cross[:, c], overwrite_a=True)[1]
    loadings = loadings.reshape(rank, size)
    if minimum_divergence:
        loadings = np.linalg.cholesky(sums["prior"].take(cells) / sums["n"]).T.astype(np.float32) @ loadings
    return loadings
