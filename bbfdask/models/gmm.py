"""Gaussian mixtures: EM as steps over additive statistics, and the statistics that later models are built on.

C is the number of Gaussians and F that of the features. A mixture is a dict of `weights` (C,), `means` (C, F) and
`variances`, which are (C, F) if they are diagonal and (C, F, F) if they are full. One that is in training also has the
`floor` (F,) of its variances.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from bbfdask.models import Arrays

_TILE_VALUES = 2**17  # posteriors at once: they stay in the cache between the two matrix products
_LEAST_LOG = -40  # further down, exp gives numbers that slow some processors' arithmetic a hundredfold
_LEAST_FRAMES = 3  # a Gaussian with fewer is given up
_PER_GAUSSIAN = ("weights", "means", "variances")


def _whiteners(variances: np.ndarray) -> np.ndarray:
    """Return what takes deviations from each Gaussian's mean to unit variance: factors or matrices, as `variances`."""
    return variances**-0.5 if variances.ndim == 2 else np.linalg.inv(np.linalg.cholesky(variances))


def _multiply(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Multiply each of `vectors` (C, F) by its own matrix, which is diagonal (C, F) or full (C, F, F)."""
    return matrices * vectors if matrices.ndim == 2 else (matrices @ vectors[..., None])[..., 0]


def _diagonals(matrices: np.ndarray) -> np.ndarray:
    return matrices if matrices.ndim == 2 else np.diagonal(matrices, axis1=1, axis2=2)


def _centre(gmm: Arrays) -> np.ndarray:
    """Return the mixture's overall mean. It is subtracted from all frames, so that float32 is precise enough."""
    return (gmm["weights"] @ gmm["means"]).astype(np.float32)


class Mixture:
    """A mixture that is ready to be evaluated on frames (n_frames, F).

    A Gaussian's log density is linear in a frame's *terms*: 1, the features x, and their squares or, if the variances
    are full, all their products. So one matrix product with `coefficients` (C, n_terms) gives all the densities.

    Parameters
    ----------
    gmm : dict of ndarray
        The mixture's `weights`, `means` and `variances`.

    Examples
    --------
    >>> normal = Mixture({"weights": np.ones(1), "means": np.zeros((1, 1)), "variances": np.ones((1, 1))})
    >>> round(float(np.exp(normal.log_likelihoods(np.zeros((1, 1)))[0])), 4)
    0.3989
    """

    def __init__(self, gmm: Arrays) -> None:
        self.means, self.centre, self.whiteners = gmm["means"], _centre(gmm), _whiteners(gmm["variances"])
        self.n_features = self.means.shape[1]
        self.is_full = self.whiteners.ndim == 3
        if self.is_full:
            precisions = self.whiteners.mT @ self.whiteners
            i, j = np.triu_indices(self.n_features)
            quadratic = precisions[:, i, j] * np.where(i == j, -0.5, -1)  # x[i] x[j] stands for x[j] x[i] too
        else:
            precisions = self.whiteners**2
            quadratic = -0.5 * precisions
        means = self.means - self.centre
        linear = _multiply(precisions, means)
        by_feature = np.log(_diagonals(self.whiteners)) - 0.5 * (linear * means + np.log(2 * np.pi))
        constant = np.log(gmm["weights"]) + by_feature.sum(axis=1)
        self.coefficients = np.column_stack([constant, linear, quadratic]).astype(np.float32)

    def expand(self, frames: np.ndarray) -> np.ndarray:
        """Return the terms (n_terms, n_frames) of the centred `frames`."""
        n_features = self.n_features
        terms = np.empty((self.coefficients.shape[1], len(frames)), np.float32)
        features, products = terms[1 : 1 + n_features], terms[1 + n_features :]
        terms[0] = 1
        np.subtract(frames.T, self.centre[:, None], out=features)
        if self.is_full:
            start = 0
            for i in range(n_features):
                stop = start + n_features - i
                np.multiply(features[i], features[i:], out=products[start:stop])
                start = stop
        else:
            np.square(features, out=products)
        return terms

    def tiles(self, frames: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, for each run of n frames, their terms (n_terms, n) and the weighted log densities (C, n)."""
        size = max(_TILE_VALUES // len(self.means), 256)
        for start in range(0, len(frames), size):
            terms = self.expand(frames[start : start + size])
            yield terms, self.coefficients @ terms

    def log_likelihoods(self, frames: np.ndarray) -> np.ndarray:
        """Return the natural logarithm of the mixture's density at each frame."""
        return np.concatenate([log_sum_exp(densities) for _, densities in self.tiles(frames)])

    def moments(self, frames: np.ndarray, n_terms: int | None = None) -> tuple[np.ndarray, float]:
        """Return each Gaussian's posterior-weighted sums of the first `n_terms` terms, and the total log likelihood."""
        sums, total = np.zeros(self.coefficients[:, :n_terms].shape), 0.0
        for terms, densities in self.tiles(frames):
            scale, log_likelihoods = exponentiate(densities)
            terms = terms[:n_terms]
            terms /= scale  # there are fewer terms to divide than posteriors
            sums += densities @ terms.T
            total += log_likelihoods.sum(dtype=np.float64)
        return sums, total

    def statistics(self, frames: np.ndarray) -> np.ndarray:
        """Collect the Baum-Welch statistics of one session.

        Parameters
        ----------
        frames : ndarray (n_frames, F)

        Returns
        -------
        ndarray (C + C * F,)
            Each Gaussian's count of frames, and then each one's sum of their whitened deviations from its mean.
            `split_statistics` takes the two apart.
        """
        moments, _ = self.moments(frames, n_terms=1 + self.n_features)
        counts, sums = np.hsplit(moments, [1])
        deviations = _multiply(self.whiteners, sums - counts * (self.means - self.centre))
        return np.concatenate([counts.ravel(), deviations.ravel()], dtype=np.float32)


def exponentiate(densities: Any) -> tuple[np.ndarray, np.ndarray]:
    """Turn log densities (C, n) into unscaled posteriors, in place. Return each frame's sum and log likelihood."""
    top = densities.max(axis=0)
    densities -= top
    np.exp(np.maximum(densities, _LEAST_LOG, out=densities), out=densities)
    scale = densities.sum(axis=0)
    return scale, top + np.log(scale)


def best_gaussians(densities: np.ndarray, top: int) -> np.ndarray:
    """Return the numbers (top, n_frames) of the Gaussians with the highest `densities` (C, n_frames)."""
    return np.ascontiguousarray(np.argpartition(densities.T, -top, axis=1)[:, -top:].T)


def log_sum_exp(densities: np.ndarray) -> np.ndarray:
    """Return each frame's log likelihood from the weighted log `densities` (C, n), which are overwritten."""
    _, log_likelihoods = exponentiate(densities)
    return log_likelihoods


def split_statistics(rows: np.ndarray, n_gaussians: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the counts (..., C) and the sums (..., C * F) that `rows` of statistics hold."""
    return rows[..., :n_gaussians], rows[..., n_gaussians:]


def map_offsets(statistics: np.ndarray, n_gaussians: int, relevance: float) -> np.ndarray:
    """Adapt a mixture's means to some speech, by maximum a posteriori estimation (Reynolds et al., 2000).

    Parameters
    ----------
    statistics : ndarray (..., C + C * F)
        As `Mixture.statistics` gives them.
    n_gaussians : int
    relevance : float
        The count of frames that moves a mean half way to theirs.

    Returns
    -------
    ndarray (..., C, F)
        How far each mean moves, in standard deviations.

    Examples
    --------
    >>> map_offsets(np.array([16.0, 32.0]), n_gaussians=1, relevance=16)  # 16 frames, 2 deviations away
    array([[1.]])
    """
    counts, sums = split_statistics(statistics, n_gaussians)
    return sums.reshape(*counts.shape, -1) / (counts[..., None] + relevance)


def expect(gmm: Arrays, utterances: Iterable[np.ndarray], prepare: Callable[[Arrays], Mixture] = Mixture) -> Arrays:
    """Take the E step of EM.

    Parameters
    ----------
    gmm : dict of ndarray
    utterances : iterable of ndarray (n_frames, F)
    prepare : callable, optional
        Makes `gmm` ready to be evaluated.

    Returns
    -------
    dict of ndarray
        The `moments` (C, n_terms) and the `log_likelihood` (1,). Those of other utterances can be added to them.
    """
    mixture = prepare(gmm)
    sums, total = np.zeros(mixture.coefficients.shape), 0.0
    for frames in utterances:
        moments, log_likelihood = mixture.moments(frames)
        sums, total = sums + moments, total + log_likelihood
    return {"moments": sums, "log_likelihood": np.array([total])}


def _split(gmm: Arrays, sources: np.ndarray, targets: np.ndarray) -> None:
    """Halve each source Gaussian along its widest feature, relative to the floor, and put one half at its target."""
    spreads = _diagonals(gmm["variances"])
    widest = (spreads[sources] / gmm["floor"]).argmax(axis=1)
    step = np.zeros((len(sources), spreads.shape[1]))
    step[np.arange(len(sources)), widest] = 0.7 * np.sqrt(spreads[sources, widest])
    if gmm["variances"].ndim == 3:  # follow the correlations, or both halves may land where no frame is
        step = _multiply(gmm["variances"][sources], step / spreads[sources])
    gmm["weights"][sources] /= 2
    for name in _PER_GAUSSIAN:
        gmm[name][targets] = gmm[name][sources]
    gmm["means"][sources] += step
    gmm["means"][targets] -= step


def _full_variances(means: np.ndarray, products: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Return covariances (C, F, F) from the mean `products` of the features, with no direction under the `floor`."""
    n_gaussians, n_features = means.shape
    i, j = np.triu_indices(n_features)
    variances = np.empty((n_gaussians, n_features, n_features))
    variances[:, i, j] = variances[:, j, i] = products - means[:, i] * means[:, j]
    scale = np.sqrt(np.outer(floor, floor))
    values, vectors = np.linalg.eigh(variances / scale)
    return (vectors * np.maximum(values, 1)[:, None]) @ vectors.mT * scale


def _replace_starved(gmm: Arrays, counts: np.ndarray) -> None:
    """Replace each Gaussian that has next to no frames by half of a heavy one, as long as there are heavy ones."""
    n_starved, n_heavy = np.count_nonzero(counts < _LEAST_FRAMES), np.count_nonzero(counts > 4 * _LEAST_FRAMES)
    n_replaced = min(n_starved, n_heavy)
    lightest_first = np.argsort(counts, kind="stable")
    _split(gmm, sources=lightest_first[::-1][:n_replaced], targets=lightest_first[:n_replaced])
    gmm["weights"] /= gmm["weights"].sum()


def maximize(gmm: Arrays, sums: Arrays, *, replaces_starved: bool = True) -> Arrays:
    """Take the M step of EM.

    Parameters
    ----------
    gmm : dict of ndarray
        The mixture that the E step was given.
    sums : dict of ndarray
        What `expect` returned, added up over all the data.
    replaces_starved : bool
        Whether a Gaussian without frames takes half of a heavy one. Otherwise it stays where it was.

    Returns
    -------
    dict of ndarray
        The next mixture. No variance is under the `floor`.
    """
    floor, n_features = gmm["floor"], gmm["means"].shape[1]
    counts, feature_sums, product_sums = np.hsplit(sums["moments"], [1, 1 + n_features])
    counts = np.maximum(counts.ravel(), 1e-10)
    means, products = feature_sums / counts[:, None], product_sums / counts[:, None]  # of the centred frames
    if gmm["variances"].ndim == 2:
        variances = np.maximum(products - means**2, floor)
    else:
        variances = _full_variances(means, products, floor)
    updated = {"weights": counts / counts.sum(), "means": means + _centre(gmm), "variances": variances, "floor": floor}
    if replaces_starved:
        _replace_starved(updated, counts)
    else:
        for name in ("means", "variances"):
            updated[name][counts < _LEAST_FRAMES] = gmm[name][counts < _LEAST_FRAMES]
    return updated


def grow(frames: np.ndarray, n_gaussians: int, *, floor: float = 0.01, n_iterations: int = 3) -> Arrays:
    """Train a diagonal mixture from one Gaussian, by splitting the heaviest until there are enough.

    Parameters
    ----------
    frames : ndarray (n_frames, F)
        They should be in no particular order, since a small mixture learns from the first ones only.
    n_gaussians : int
    floor : float
        The least variance, as a share of the frames' own.
    n_iterations : int
        Of EM, after each doubling.

    Returns
    -------
    dict of ndarray
    """
    mean, variance = frames.mean(axis=0, dtype=np.float64), np.maximum(frames.var(axis=0, dtype=np.float64), 1e-6)
    gmm = {"weights": np.ones(1), "means": mean[None], "variances": variance[None], "floor": floor * variance}
    while (size := len(gmm["weights"])) < n_gaussians:
        sources = np.argsort(-gmm["weights"], kind="stable")[: n_gaussians - size]
        gmm |= {name: np.concatenate([gmm[name], gmm[name][sources]]) for name in _PER_GAUSSIAN}
        _split(gmm, sources, targets=size + np.arange(len(sources)))
        enough_frames = frames[: 600 * size + 5000]
        for _ in range(n_iterations):
            gmm = maximize(gmm, expect(gmm, [enough_frames]))
    return gmm


def as_full(gmm: Arrays) -> Arrays:
    """Return a diagonal mixture with its variances as full matrices (C, F, F)."""
    return gmm | {"variances": gmm["variances"][:, :, None] * np.eye(gmm["means"].shape[1])}
