"""New weights for a boosted model's features, chosen for whole utterances where boosting chose them for frames.

Boosting cannot see that a channel moves many firing rates together. A linear discriminant on the rates can.
"""

import numpy as np
import scipy

from bbfdask.bbf.model import FeatureTable, RefittedModel
from bbfdask.bbf.scoring import scaled_rms

TILE_FRAMES = 128
_LEAST_RIVALS = 100  # background sessions that set the scale of a model's scores


def as_tile(frames: np.ndarray) -> tuple[np.ndarray, int]:
    """Lay out a sample of a session's frames bin by bin, as `Features.count_tiles` takes them.

    Parameters
    ----------
    frames : ndarray (n_frames, n_bins)

    Returns
    -------
    tile : ndarray (n_bins, TILE_FRAMES)
        Evenly spaced frames, and then NaN if there are too few.
    n_kept : int
        The number of frames in the tile.
    """
    n_kept = min(len(frames), TILE_FRAMES)
    tile = np.full((frames.shape[1], TILE_FRAMES), np.nan, np.float32)
    tile[:, :n_kept] = frames[np.arange(n_kept) * len(frames) // n_kept].T
    return tile, n_kept


def discriminant(own_rates: np.ndarray, rates: np.ndarray, speaker: np.ndarray) -> np.ndarray:
    """Find Fisher's discriminant between one speaker's firing rates and the background's.

    Parameters
    ----------
    own_rates : ndarray (n_features,)
        The rates on the speaker's enrolment.
    rates : ndarray (n_sessions, n_features)
        The rates on the background's sessions.
    speaker : ndarray (n_sessions,)
        The speaker of each of those, in ascending order.

    Returns
    -------
    ndarray (n_features,)
        A weight for each feature.
    """
    n_sessions, n_features = rates.shape
    _, starts, counts = np.unique(speaker, return_index=True, return_counts=True)
    speaker_means = np.add.reduceat(rates, starts) / counts[:, None]
    deviations = rates - np.repeat(speaker_means, counts, axis=0)
    scatter = deviations.T @ deviations
    # The fewer sessions there are for each feature, the less their covariance is trusted.
    shrinkage = n_features / (n_features + 16 * (n_sessions - len(starts)))
    mean_scatter = np.trace(scatter) / n_features or 1
    scatter = (1 - shrinkage) * scatter + shrinkage * mean_scatter * np.eye(n_features)
    return scipy.linalg.solve(scatter, own_rates - rates.mean(axis=0), assume_a="pos")


def standardized(features: np.ndarray, weights: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Make a model on which the best-scoring tenth of the background's sessions have mean 0 and deviation 1.

    Parameters
    ----------
    features : ndarray (n_features, 3 or more)
        The rows of a `FeatureTable`.
    weights : ndarray (n_features,)
        Their weights, at any scale.
    rates : ndarray (n_sessions, n_features)
        Their firing rates on the background's sessions.

    Returns
    -------
    ndarray (n_features, 7)
        The rows of a `RefittedModel`.
    """
    mean_rates = rates.mean(axis=0)
    gains = 1 / np.maximum(rates.std(axis=0), 1 / TILE_FRAMES)
    deviations = rates - mean_rates
    scores = deviations @ weights / scaled_rms(deviations, gains)
    rivals = np.sort(scores)[-max(len(rates) // 10, _LEAST_RIVALS) :]
    scale = rivals.std() if rivals.std() > 1e-9 * np.abs(weights).sum() else 1
    model = RefittedModel.of(
        FeatureTable(features),
        weights=weights / scale,
        mean_rates=mean_rates,
        gains=gains,
        offset=-rivals.mean() / scale,
    )
    return model.rows
