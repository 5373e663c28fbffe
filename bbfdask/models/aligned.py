"""A mixture whose frames a recognizer aligns (Lei et al., 2014). Each of its units has Gaussians of its own.

A frame is shared between the units by the recognizer's posteriors, and within each unit by its Gaussians. Frames are
(n, F + 2 k): the features, the numbers of the k likeliest units, and their posteriors. Beside what any mixture has,
this one has the `unit` (C,) of each Gaussian, in rising order.
"""

from collections.abc import Iterator

import numpy as np

from bbfdask.models import Arrays, gmm

_LEAST_FRAMES = 30  # of a unit, and for each of its Gaussians
_LEAST_POSTERIOR = 1e-6  # so that a frame of units that the background lacks is spread over all the others


def _sizes(counts: np.ndarray, n_gaussians: int) -> np.ndarray:
    """Share out `n_gaussians` between units with these `counts` of frames, by the roots of those."""
    sizes = np.zeros(len(counts), int)
    for _ in range(n_gaussians):
        claims = np.sqrt(counts) / (sizes + 1e-3) * (counts >= (sizes + 1) * _LEAST_FRAMES)
        sizes[(claims if claims.any() else counts / (sizes + 1)).argmax()] += 1
    return sizes


def grow(frames: np.ndarray, n_features: int, n_gaussians: int, *, floor: float) -> Arrays:
    """Train a first mixture of `n_gaussians`, with each of the shuffled `frames` given to its likeliest unit."""
    features, likeliest = frames[:, :n_features], frames[:, n_features].astype(int)
    sizes = _sizes(np.bincount(likeliest), n_gaussians)
    parts = [gmm.grow(features[likeliest == unit], sizes[unit], floor=floor) for unit in np.flatnonzero(sizes)]
    mixture = {name: np.concatenate([part[name] for part in parts]) for name in ("weights", "means", "variances")}
    return mixture | {
        "weights": mixture["weights"] / len(parts),
        "floor": floor * np.maximum(features.var(axis=0, dtype=np.float64), 1e-6),
        "unit": np.repeat(np.arange(len(sizes)), sizes),
    }


def maximize(mixture: Arrays, sums: Arrays) -> Arrays:
    """Take the M step of EM. No Gaussian is replaced, since the new one might belong to another unit."""
    return gmm.maximize(mixture, sums, replaces_starved=False) | {"unit": mixture["unit"]}


class AlignedMixture(gmm.Mixture):
    """Gives the `moments` and `statistics` of frames with alignments."""

    def __init__(self, mixture: Arrays) -> None:
        super().__init__(mixture)
        self._units, self._firsts = np.unique(mixture["unit"], return_index=True)

    def _log_posteriors(self, alignment: np.ndarray) -> np.ndarray:
        """Return those of the mixture's units (n_units, n_frames)."""
        units, posteriors = np.split(alignment.T, 2)
        return np.log(((units == self._units[:, None, None]) * posteriors).sum(axis=1) + np.float32(_LEAST_POSTERIOR))

    def tiles(self, frames: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield what any mixture's does, with log posteriors in place of the densities."""
        start = 0
        for terms, densities in super().tiles(frames[:, : self.n_features]):
            of_units = self._log_posteriors(frames[start : start + terms.shape[1], self.n_features :])
            start += terms.shape[1]
            for own, log_posterior in zip(np.split(densities, self._firsts[1:]), of_units, strict=True):
                own += log_posterior - gmm.log_sum_exp(own.copy())
            yield terms, densities
