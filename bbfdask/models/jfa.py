"""Joint factor analysis (Kenny et al., 2008): a session's whitened means move by ``y @ V + x @ U + d * z``.

y and z belong to the speaker, x to the session. V and U are each a `Subspace`, and either may have rank 0. Sessions
are rows of statistics (C + C * F,), as `gmm.Mixture.statistics` gives them for C Gaussians in F features.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bbfdask.models import Arrays
from bbfdask.models.gmm import split_statistics
from bbfdask.models.subspace import Subspace, shifted

_SWEEPS = 3


def _totals(statistics: np.ndarray, n_gaussians: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the counts and the sums of all rows together, both (C * F,): a count is repeated for each feature."""
    counts, sums = split_statistics(statistics.sum(axis=0), n_gaussians)
    return np.repeat(counts, len(sums) // n_gaussians), sums


class Jfa(NamedTuple):
    """A model of how speakers and sessions move a mixture's means.

    Parameters
    ----------
    voices, channels : Subspace
        The eigenvoices V and the eigenchannels U.
    diagonal : ndarray (C * F,) or ()
        d, for each value of the means or for all.
    """

    voices: Subspace
    channels: Subspace
    diagonal: np.ndarray

    def parts(self, sessions: np.ndarray, n_sweeps: int = _SWEEPS) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Explain one speaker's sessions, by estimating y, x and z in turn, each with the others held (Gauss-Seidel).

        Parameters
        ----------
        sessions : ndarray (n_sessions, C + C * F)
        n_sweeps : int

        Returns
        -------
        voice, residual : ndarray (C * F,)
            ``y @ V`` and ``d * z``.
        compensated : ndarray (n_sessions, C + C * F)
            The sessions without their ``x @ U``.
        """
        n_gaussians, compensated = self.voices.n_gaussians, sessions
        residual = np.zeros(self.voices.loadings.shape[1], np.float32)
        for _ in range(n_sweeps):
            pooled = compensated.sum(axis=0, keepdims=True)
            (speaker_factors,) = self.voices.factors(shifted(pooled, residual, n_gaussians))
            voice = speaker_factors @ self.voices.loadings
            channel_factors = self.channels.factors(shifted(sessions, voice + residual, n_gaussians))
            compensated = self.channels.remove(sessions, channel_factors)
            counts, sums = _totals(compensated, n_gaussians)
            residual = (sums - counts * voice) * self.diagonal**2 / (1 + counts * self.diagonal**2)
        return voice, residual, compensated

    def speaker(self, sessions: np.ndarray) -> np.ndarray:
        """Return the speaker model for one speaker's `sessions`: how far the whitened means move, (C * F,)."""
        voice, residual, _ = self.parts(sessions)
        return (voice + residual).astype(np.float32)

    def evidence(self, test: np.ndarray) -> np.ndarray:
        """Turn a `test` (1, C + C * F) into the vector (C * F,) whose product with a speaker model is their score.

        This is linear scoring (Glembek et al., 2009).
        """
        counts, sums = split_statistics(self.channels.remove(test)[0], self.voices.n_gaussians)
        return sums / counts.sum()

    def expect_diagonal(self, speakers: Iterable[np.ndarray]) -> Arrays:
        """Take EM's E step for d, on each speaker's sessions. Of the sums that it returns, d is ``cross / second``."""
        cross, second = np.zeros((2, self.voices.loadings.shape[1]))
        for sessions in speakers:
            voice, _, compensated = self.parts(sessions, n_sweeps=1)
            counts, sums = _totals(compensated, self.voices.n_gaussians)
            unexplained = sums - counts * voice
            z_variance = 1 / (1 + counts * self.diagonal**2)
            z_mean = z_variance * self.diagonal * unexplained
            cross += unexplained * z_mean
            second += counts * (z_variance + z_mean**2)
        return {"cross": cross, "second": second}
