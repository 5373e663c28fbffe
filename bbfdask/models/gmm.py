"""Gaussian mixtures: EM as steps over additive statistics, and the statistics that later models are built on.

A mixture is a dict of `weights` (C,), `means` (C, F) and `variances`: (C, F), or (C, F, F) if they are full.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from bbfdask.models import Arrays

_TILE_VALUES = 2**17  # posteriors at once: they stay in the cache between the two matrix products
_LEAST_LOG = -40  # further down, exp gives numbers that slow some processors' arithmetic a hundredfold
_LEAST_FRAMES = 3


def whiteners(gmm: Arrays) -> np.ndarray:
    """For each Gaussian, what takes deviations from its mean to unit variance: factors (C, F) or matrices (C, F, F)."""
    variances = gmm["variances"]
    return variances**-0.5 if variances.ndim == 2 else np.linalg.inv(np.linalg.cholesky(variances))


def _whiten(by: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    return by * deviations if by.ndim == 2 else (by @ deviations[..., None])[..., 0]


class Mixture:
    """A mixture made ready to evaluate: its log densities are linear in 1, x and the products of x."""

    def __init__(self, gmm: Arrays) -> None:
        self.means, self.whiteners = gmm["means"], whiteners(gmm)
        self.n_features, self.full = self.means.shape[1], self.whiteners.ndim == 3
        self.centre = (gmm["weights"] @ self.means).astype(np.float32)  # frames are centred, for float32's sake
        means = self.means - self.centre
        if self.full:
            precisions, (i, j) = self.whiteners.mT @ self.whiteners, np.triu_indices(self.n_features)
            quadratic, scales = precisions[:, i, j] * np.where(i == j, -0.5, -1), np.diagonal(self.whiteners, 0, 1, 2)
        else:
            precisions = self.whiteners**2
            quadratic, scales = -0.5 * precisions, self.whiteners
        linear = _whiten(precisions, means)
        constant = np.log(gmm["weights"]) + (np.log(scales) - 0.5 * (linear * means + np.log(2 * np.pi))).sum(axis=1)
        self.natural = np.column_stack([constant, linear, quadratic]).astype(np.float32)

    def expand(self, frames: np.ndarray) -> np.ndarray:
        """The terms (n_terms, n_frames) that the log densities are linear in."""
        n, full = self.n_features, self.full
        terms = np.empty((1 + n + (n * (n + 1) // 2 if full else n), len(frames)), np.float32)
        terms[0] = 1
        x = np.subtract(frames.T, self.centre[:, None], out=terms[1 : n + 1])
        if full:
            for i, at in enumerate(n + 1 + np.cumsum([0, *range(n, 1, -1)])):
                np.multiply(x[i], x[i:], out=terms[at : at + n - i])
        else:
            np.square(x, out=terms[n + 1 :])
        return terms

    def tiles(self, frames: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Runs of frames: their terms, and each Gaussian's weighted log density (C, n)."""
        size = max(_TILE_VALUES // len(self.natural), 256)
        for start in range(0, len(frames), size):
            terms = self.expand(frames[start : start + size])
            yield terms, self.natural @ terms

    def log_likelihoods(self, frames: np.ndarray) -> np.ndarray:
        return np.concatenate([exponentiate(densities)[1] for _, densities in self.tiles(frames)])

    def moments(self, frames: np.ndarray, n_terms: int | None = None) -> tuple[np.ndarray, float]:
        """Each Gaussian's posterior-weighted sum of the first `n_terms` terms, and the total log likelihood."""
        sums, total = np.zeros(self.natural[:, :n_terms].shape), 0.0
        for terms, densities in self.tiles(frames):
            scale, log_likelihoods = exponentiate(densities)
            terms = terms[:n_terms]
            terms /= scale
            sums += densities @ terms.T
            total += log_likelihoods.sum(dtype=np.float64)
        return sums, total

    def statistics(self, frames: np.ndarray) -> np.ndarray:
        """One row: each Gaussian's count, then its sum of whitened deviations (Baum-Welch statistics)."""
        sums = self.moments(frames, 1 + self.n_features)[0]
        first = _whiten(self.whiteners, sums[:, 1:] - sums[:, :1] * (self.means - self.centre))
        return np.concatenate([sums[:, 0], first.ravel()], dtype=np.float32)


def exponentiate(densities: Any) -> tuple[np.ndarray, np.ndarray]:
    """Turn log densities (C, n) into unscaled posteriors, in place. Returns each frame's scale and log likelihood."""
    top = densities.max(axis=0)
    densities -= top
    np.exp(np.maximum(densities, _LEAST_LOG, out=densities), out=densities)
    scale = densities.sum(axis=0)
    return scale, top + np.log(scale)


def split_statistics(rows: np.ndarray, n_gaussians: int) -> tuple[np.ndarray, np.ndarray]:
    """The counts (n, C) and the sums (n, C * F) in rows of statistics."""
    return rows[..., :n_gaussians], rows[..., n_gaussians:]


def map_offsets(statistics: np.ndarray, n_gaussians: int, relevance: float) -> np.ndarray:
    """How far MAP adaptation moves the whitened means, for each row of statistics: (..., C, F)."""
    counts, sums = split_statistics(statistics, n_gaussians)
    return sums.reshape(*counts.shape, -1) / (counts[..., None] + relevance)


def expect(gmm: Arrays, utterances: Iterable[np.ndarray]) -> Arrays:
    mixture = Mixture(gmm)
    sums, total = np.zeros(mixture.natural.shape), 0.0
    for frames in utterances:
        moments, log_likelihood = mixture.moments(frames)
        sums, total = sums + moments, total + log_likelihood
    return {"moments": sums, "log_likelihood": np.array([total])}


def _split(gmm: Arrays, sources: np.ndarray, targets: np.ndarray) -> None:
    """Halve each source Gaussian along its widest feature, relative to the floor, and put one half at its target."""
    spreads = gmm["variances"] if gmm["variances"].ndim == 2 else np.diagonal(gmm["variances"], 0, 1, 2)
    widest = (spreads[sources] / gmm["floor"]).argmax(axis=1)
    step = np.zeros((len(sources), spreads.shape[1]))
    step[np.arange(len(sources)), widest] = 0.7 * np.sqrt(spreads[sources, widest])
    if gmm["variances"].ndim == 3:  # follow the correlations, or both halves may land where no frame is
        step = _whiten(gmm["variances"][sources], step / spreads[sources])
    gmm["weights"][sources] /= 2
    for name in ("weights", "means", "variances"):
        gmm[name][targets] = gmm[name][sources]
    gmm["means"][sources] += step
    gmm["means"][targets] -= step


def maximize(gmm: Arrays, sums: Arrays) -> Arrays:
    """The next mixture. No variance falls under `floor`, and a Gaussian without frames takes half of a heavy one."""
    n, moments = gmm["means"].shape[1], sums["moments"]
    counts = np.maximum(moments[:, 0], 1e-10)
    means, products = moments[:, 1 : n + 1] / counts[:, None], moments[:, n + 1 :] / counts[:, None]
    if gmm["variances"].ndim == 2:
        variances = np.maximum(products - means**2, gmm["floor"])
    else:
        variances, (i, j) = np.empty((len(counts), n, n)), np.triu_indices(n)
        variances[:, i, j] = variances[:, j, i] = products - means[:, i] * means[:, j]
        scale = np.sqrt(np.outer(gmm["floor"], gmm["floor"]))
        values, vectors = np.linalg.eigh(variances / scale)
        variances = (vectors * np.maximum(values, 1)[:, None]) @ vectors.mT * scale
    means += (gmm["weights"] @ gmm["means"]).astype(np.float32)
    new = {"weights": counts / counts.sum(), "means": means, "variances": variances, "floor": gmm["floor"]}
    order = np.argsort(counts, kind="stable")
    dead = order[: min((counts < _LEAST_FRAMES).sum(), (counts > 4 * _LEAST_FRAMES).sum())]
    _split(new, order[::-1][: len(dead)], dead)
    new["weights"] /= new["weights"].sum()
    return new


def grow(frames: np.ndarray, n_gaussians: int, *, floor: float = 0.01, n_iterations: int = 3) -> Arrays:
    """A diagonal mixture, from one Gaussian by splitting the heaviest, with `n_iterations` of EM at each size.

    `floor` is the least variance, as a share of the frames' own. `frames` should be in no particular order.
    """
    mean, variance = frames.mean(axis=0, dtype=np.float64), np.maximum(frames.var(axis=0, dtype=np.float64), 1e-6)
    gmm = {"weights": np.ones(1), "means": mean[None], "variances": variance[None], "floor": floor * variance}
    while (size := len(gmm["weights"])) < n_gaussians:
        sources = np.argsort(-gmm["weights"], kind="stable")[: n_gaussians - size]
        gmm |= {name: np.concatenate([gmm[name], gmm[name][sources]]) for name in ("weights", "means", "variances")}
        _split(gmm, sources, size + np.arange(len(sources)))
        for _ in range(n_iterations):
            gmm = maximize(gmm, expect(gmm, [frames[: 600 * size + 5000]]))
    return gmm


def as_full(gmm: Arrays) -> Arrays:
    return gmm | {"variances": gmm["variances"][:, :, None] * np.eye(gmm["means"].shape[1])}
