"""Joint factor analysis (Kenny et al., 2008): a session's whitened means move by ``y @ V + x @ U + d * z``.

y and z belong to the speaker, x to the session. V and U are each a `Subspace`, and either may have rank 0.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bbfdask.models.gmm import Arrays, split_statistics
from bbfdask.models.subspace import Subspace, shifted

_SWEEPS = 3


def _per_value(statistics: np.ndarray, n_gaussians: int) -> tuple[np.ndarray, np.ndarray]:
    counts, sums = split_statistics(statistics.sum(axis=0), n_gaussians)
    return np.repeat(counts, len(sums) // n_gaussians), sums


class Jfa(NamedTuple):
    voices: Subspace
    channels: Subspace
    diagonal: np.ndarray  # d, (C * F,) or one value for all

    def parts(self, sessions: np.ndarray, n_sweeps: int = _SWEEPS) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One speaker's y @ V and d * z, and their statistics without the channels, by Gauss-Seidel sweeps."""
        n, clean, residual = self.voices.n_gaussians, sessions, np.zeros(self.voices.loadings.shape[1], np.float32)
        for _ in range(n_sweeps):
            voice = (
                self.voices.factors(shifted(clean.sum(axis=0, keepdims=True), residual, n))[0] @ self.voices.loadings
            )
            clean = self.channels.remove(sessions, self.channels.factors(shifted(sessions, voice + residual, n)))
            counts, sums = _per_value(clean, n)
            residual = (sums - counts * voice) * self.diagonal**2 / (1 + counts * self.diagonal**2)
        return voice, residual, clean

    def speaker(self, sessions: np.ndarray) -> np.ndarray:
        """The offsets (C * F,) of the speaker whose sessions have these statistics."""
        voice, residual, _ = self.parts(sessions)
        return (voice + residual).astype(np.float32)

    def evidence(self, test: np.ndarray) -> np.ndarray:
        """What a speaker's offsets are multiplied with, in linear scoring (Glembek et al., 2009)."""
        counts, sums = split_statistics(self.channels.remove(test)[0], self.voices.n_gaussians)
        return sums / counts.sum()

    def expect_diagonal(self, speakers: Iterable[np.ndarray]) -> Arrays:
        """EM's sums for d, whose next value is ``cross / second``."""
        cross, second = np.zeros((2, self.voices.loadings.shape[1]))
        for sessions in speakers:
            voice, _, clean = self.parts(sessions, 1)
            counts, sums = _per_value(clean, self.voices.n_gaussians)
            sums, variance = sums - counts * voice, 1 / (1 + counts * self.diagonal**2)
            mean = variance * self.diagonal * sums
            cross, second = cross + sums * mean, second + counts * (variance + mean**2)
        return {"cross": cross, "second": second}
