"""Probabilistic LDA (Prince and Elder, 2007): a vector is ``mean + voices @ y + noise``, with y the speaker's.

The noise's covariance is full, or ``channels @ channels.T`` plus a diagonal.
"""

from collections.abc import Iterator

import numpy as np
import scipy

from bbfdask.models import Arrays
from bbfdask.models.linear import shrunk
from bbfdask.models.sums import Scatter


def _factor_noise(residual: np.ndarray, channels: np.ndarray, diagonal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Steps of factor analysis toward the covariance `residual`. None lowers the likelihood."""
    for _ in range(5):
        gain = scipy.linalg.solve(channels @ channels.T + np.diag(diagonal), channels, assume_a="pos").T
        second = np.eye(len(gain)) - gain @ channels + gain @ residual @ gain.T
        channels = np.linalg.solve(second, gain @ residual).T
        diagonal = np.maximum(np.diagonal(residual - channels @ gain @ residual), 1e-6 * np.diagonal(residual))
    return channels, diagonal


def _leading(covariance: np.ndarray, rank: int) -> np.ndarray:
    values, directions = scipy.linalg.eigh(covariance)
    return (directions * np.sqrt(np.maximum(values, 0)))[:, ::-1][:, :rank]


def improve(scatter: Scatter, speaker_rank: int, channel_rank: int | None) -> Iterator[Arrays]:
    """The model after each iteration of EM, without end. A `channel_rank` of None means a full noise covariance."""
    mean, counts, total = scatter.mean, scatter.counts, scatter.total
    means, voices, noise = scatter.means - mean, _leading(scatter.between, speaker_rank), shrunk(scatter.within, 0)
    if factored := channel_rank is not None and channel_rank < len(noise):
        channels, diagonal = _leading(noise / 2, channel_rank or 0), np.diagonal(noise) / 2
        noise = channels @ channels.T + np.diag(diagonal)
    while True:
        # In this basis of y, every speaker's posterior covariance is diagonal.
        gains, basis = scipy.linalg.eigh(voices.T @ (weighted := scipy.linalg.solve(noise, voices, assume_a="pos")))
        variances = 1 / (1 + np.outer(counts, gains))
        y = variances * (counts[:, None] * means @ weighted @ basis)
        cross = (y.T * counts) @ means
        voices = np.linalg.solve(np.diag(counts @ variances) + (y.T * counts) @ y, cross).T
        noise = shrunk((total - voices @ cross) / counts.sum(), 0)
        if factored:
            channels, diagonal = _factor_noise(noise, channels, diagonal)
            noise = channels @ channels.T + np.diag(diagonal)
        voices = voices @ np.linalg.cholesky((np.diag(variances.sum(axis=0)) + y.T @ y) / len(y))  # minimum divergence
        yield {"mean": mean, "between": voices @ voices.T, "within": noise}


def diagonalize(model: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """A basis (D, D) in which the noise is white and the speakers' covariance diagonal, and that diagonal."""
    spreads, basis = scipy.linalg.eigh(model["between"], model["within"])
    return basis, np.maximum(spreads, 0)


def enrolled_terms(spreads: np.ndarray, means: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights (n, 2D) and the offsets (n,) that score tests against enrolled speakers.

    Each speaker is known by the mean of `counts` vectors in the diagonal basis. The exact log-likelihood ratio of a
    test being theirs is ``weights @ terms_of_tests(test) + offset``.
    """
    doubt = spreads / (1 + counts[:, None] * spreads)
    expected, precision = counts[:, None] * doubt * means, 1 / (1 + doubt)
    weights = np.hstack([precision * expected, (1 / (1 + spreads) - precision) / 2])
    return weights, (np.log(precision * (1 + spreads)) - precision * np.square(expected)).sum(axis=1) / 2


def terms_of_tests(tests: np.ndarray) -> np.ndarray:
    """Return the terms (n, 2D) of `tests` (n, D) in which the log-likelihood ratio is linear."""
    return np.hstack([tests, np.square(tests)])
