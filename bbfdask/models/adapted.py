"""Scoring MAP-adapted means on each frame's best few Gaussians of the background model (Reynolds et al., 2000)."""

from collections.abc import Sequence

import numpy as np

from bbfdask.models.adapted_kernels import adapted_densities
from bbfdask.models.gmm import Mixture, best_gaussians, log_sum_exp


class AdaptedModels:
    """Speaker models that differ from a universal background model in their means alone.

    Parameters
    ----------
    ubm : Mixture
        The background model, with C diagonal Gaussians in F features.
    offsets : sequence of ndarray (C, F)
        How far each speaker model moves the means, as `gmm.map_offsets` gives it.
    top : int
        The number of Gaussians that each frame is scored on.
    """

    def __init__(self, ubm: Mixture, offsets: Sequence[np.ndarray], top: int) -> None:
        self._ubm, self._top = ubm, min(top, len(ubm.means))
        self._offsets = [np.ascontiguousarray(each, np.float32) for each in offsets]
        self._half_squares = [0.5 * np.square(each).sum(axis=1) for each in self._offsets]

    def score(self, frames: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Return the mean log-likelihood ratio of `frames` (n_frames, F) for the models at the positions `chosen`."""
        ubm, totals = self._ubm, np.zeros(len(chosen))
        centred_means = ubm.means - ubm.centre
        for terms, all_densities in ubm.tiles(frames):
            best = best_gaussians(all_densities, self._top)
            densities = np.ascontiguousarray(np.take_along_axis(all_densities, best, axis=0))
            centred_frames = terms[1 : 1 + ubm.n_features].T
            deviations = np.ascontiguousarray((centred_frames - centred_means[best]) * ubm.whiteners[best], np.float32)
            background = log_sum_exp(densities.copy())
            for i, model in enumerate(chosen):
                adapted = adapted_densities(
                    self._offsets[model], self._half_squares[model], best, deviations, densities
                )
                totals[i] += (log_sum_exp(adapted) - background).sum(dtype=np.float64)
        return totals / len(frames)
