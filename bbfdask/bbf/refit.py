"""New weights for a boosted model's features, chosen for whole utterances where boosting chose them for frames.

Boosting cannot see that a channel moves many firing rates together. A linear discriminant on the rates can.
"""

import numpy as np
from scipy import linalg

TILE_FRAMES = 128


def as_tile(frames: np.ndarray) -> tuple[np.ndarray, int]:
    """Evenly spaced `frames` (n, n_bins) as a tile (n_bins, TILE_FRAMES), and how many of them there are."""
    n = min(len(frames), TILE_FRAMES)
    tile = np.full((frames.shape[1], TILE_FRAMES), np.nan, np.float32)
    tile[:, :n] = frames[np.arange(n) * len(frames) // n].T
    return tile, n


def discriminant(client: np.ndarray, rates: np.ndarray, speaker: np.ndarray) -> np.ndarray:
    """Weights that tell the `client`'s firing rates (F,) from the background's `rates` (n, F), sorted by `speaker`."""
    _, starts, counts = np.unique(speaker, return_index=True, return_counts=True)
    deviations = rates - np.repeat(np.add.reduceat(rates, starts) / counts[:, None], counts, axis=0)
    within, n_features = deviations.T @ deviations, rates.shape[1]
    # The fewer sessions there are for each feature, the less their covariance is trusted.
    share = n_features / (n_features + 16 * (len(rates) - len(starts)))
    within = (1 - share) * within + share * (np.trace(within) / n_features or 1) * np.eye(n_features)
    return linalg.solve(within, client - rates.mean(axis=0), assume_a="pos")


def standardized(weights: np.ndarray, rates: np.ndarray) -> tuple[np.ndarray, float]:
    """`weights` scaled, and an offset, so that the scores of the background's `rates` have mean 0 and deviation 1."""
    scores = rates @ weights
    scale = scores.std() if scores.std() > 1e-9 * np.abs(weights).sum() else 1
    return weights / scale, float(-scores.mean() / scale)
