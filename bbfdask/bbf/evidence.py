"""Where in time and frequency a score comes from."""

import numpy as np

_FRAMES_AT_ONCE = 512


def by_class(frames: np.ndarray, sound: np.ndarray, n_classes: int) -> np.ndarray:
    """`frames` in a block of columns for each sound class, NaN in all but their own, where no feature fires.

    >>> by_class(np.array([[1.0], [2.0]]), np.array([1, 0]), 2).tolist()
    [[nan, 1.0], [2.0, nan]]
    """
    blocks = np.full((len(frames), n_classes, frames.shape[1]), np.nan, np.float32)
    blocks[np.arange(len(frames)), sound] = frames
    return blocks.reshape(len(frames), n_classes * frames.shape[1])


def attribute(frames: np.ndarray, model: np.ndarray, usual: np.ndarray, n_bins: int) -> np.ndarray:
    """What each frame and bin (n, `n_bins`) adds to the sum of a model's votes, beyond the features' `usual` rates.

    A feature's part is shared evenly by its two bins.
    """
    k1, k2 = model[:, :2].astype(int).T
    halves = (np.eye(n_bins)[k1 % n_bins] + np.eye(n_bins)[k2 % n_bins]) * model[:, 3:4] / 2
    parts = []
    for start in range(0, len(frames), _FRAMES_AT_ONCE):
        block = frames[start : start + _FRAMES_AT_ONCE]
        differences = block[:, k1] - block[:, k2]
        parts.append(
            np.where(np.isnan(differences), 0, (differences >= model[:, 2].astype(np.float32)) - usual) @ halves
        )
    return np.concatenate(parts)
