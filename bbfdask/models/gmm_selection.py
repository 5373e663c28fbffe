"""Gaussian selection: a mixture with full covariances weighs each frame against only a few of its Gaussians."""

import numpy as np
from scipy.sparse import csc_array

from bbfdask.models import Arrays
from bbfdask.models.gmm import Mixture, best_gaussians, exponentiate
from bbfdask.models.gmm_selection_kernels import selected_products

_LEAST_POSTERIOR = 1e-5  # a Gaussian's share of a frame that is worth adding to its sums


class SelectingMixture(Mixture):
    """A mixture with full covariances. For each frame, their diagonals choose the `n_selected` that count."""

    def __init__(self, gmm: Arrays, n_selected: int) -> None:
        super().__init__(gmm)
        self._diagonal = Mixture(gmm | {"variances": np.diagonal(gmm["variances"], axis1=1, axis2=2)})
        self._n_selected = n_selected

    def moments(self, frames: np.ndarray, n_terms: int | None = None) -> tuple[np.ndarray, float]:
        sums, total, done = np.zeros(self.coefficients[:, :n_terms].shape), 0.0, 0
        for _, rough in self._diagonal.tiles(frames):
            best = best_gaussians(rough, self._n_selected)
            terms = np.ascontiguousarray(self.expand(frames[done : done + rough.shape[1]]).T)
            done += rough.shape[1]
            posteriors = selected_products(self.coefficients, terms, best)
            scale, log_likelihoods = exponentiate(posteriors)
            posteriors /= scale
            frame, rank = np.nonzero(posteriors.T > _LEAST_POSTERIOR)
            shares = csc_array((posteriors[rank, frame], (best[rank, frame], frame)), shape=(len(sums), len(terms)))
            sums += shares @ terms[:, :n_terms]
            total += log_likelihoods.sum(dtype=np.float64)
        return sums, total
