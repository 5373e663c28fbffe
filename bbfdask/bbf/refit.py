"""New weights for a boosted model's features, chosen for whole utterances where boosting chose them for frames.

Boosting cannot see that a channel moves many firing rates together. A linear discriminant on the rates can.
"""

import numpy as np
from scipy import linalg

from bbfdask.bbf.scoring import lengths

TILE_FRAMES = 128
_LEAST_CLOSE = 100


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


def standardized(features: np.ndarray, weights: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """A model for `CosineSet`, on which the closest tenth of the background's `rates` score 0, give or take 1."""
    mean, gains = rates.mean(axis=0), 1 / np.maximum(rates.std(axis=0), 1 / TILE_FRAMES)
    closest = np.sort((rates - mean) @ weights / lengths(rates - mean, gains))[-max(len(rates) // 10, _LEAST_CLOSE) :]
    scale = closest.std() if closest.std() > 1e-9 * np.abs(weights).sum() else 1
    return np.column_stack([features[:, :3], weights / scale, mean, gains, np.full(len(mean), -closest.mean() / scale)])
