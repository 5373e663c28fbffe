"""Scoring MAP-adapted means on each frame's best few Gaussians of the background model (Reynolds et al., 2000)."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from bbfdask.jit import kernel
from bbfdask.models.gmm import Mixture, exponentiate


@partial(kernel, any_order=True)
def _gains(
    offsets: np.ndarray, halves: np.ndarray, best: np.ndarray, deviations: np.ndarray, densities: np.ndarray
) -> np.ndarray:
    """One model's log densities, from the background's `densities` (M, n) on the Gaussians `best`."""
    result = np.empty_like(densities)
    for m in range(best.shape[0]):
        for t in range(best.shape[1]):
            offset, deviation, total = offsets[best[m, t]], deviations[m, t], np.float32(0)
            for k in range(len(offset)):
                total += offset[k] * deviation[k]
            result[m, t] = densities[m, t] + total - halves[best[m, t]]
    return result


class AdaptedModels:
    """Models that are whitened `offsets` (C, F) from the means of a diagonal `ubm`."""

    def __init__(self, ubm: Mixture, offsets: Sequence[np.ndarray], top: int) -> None:
        self._ubm, self._top = ubm, min(top, len(ubm.means))
        self._offsets = [np.ascontiguousarray(each, np.float32) for each in offsets]
        self._halves = [0.5 * np.square(each).sum(axis=1) for each in self._offsets]

    def score(self, frames: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The mean log-likelihood ratio of `frames` for each `chosen` model."""
        ubm, totals = self._ubm, np.zeros(len(chosen))
        for terms, densities in ubm.tiles(frames):
            best = np.ascontiguousarray(np.argpartition(densities.T, -self._top, axis=1)[:, -self._top :].T)
            densities = np.ascontiguousarray(np.take_along_axis(densities, best, axis=0))
            centred = terms[1 : 1 + ubm.n_features].T
            deviations = np.ascontiguousarray(
                (centred - (ubm.means - ubm.centre)[best]) * ubm.whiteners[best], np.float32
            )
            background = exponentiate(densities.copy())[1]
            for i, model in enumerate(chosen):
                adapted = _gains(self._offsets[model], self._halves[model], best, deviations, densities)
                totals[i] += (exponentiate(adapted)[1] - background).sum(dtype=np.float64)
        return totals / len(frames)
