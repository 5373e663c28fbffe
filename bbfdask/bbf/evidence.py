"""Where in time and frequency a score comes from."""

import numpy as np

from bbfdask.bbf.model import BoostedModel

_FRAMES_AT_ONCE = 512


def by_class(frames: np.ndarray, sound: np.ndarray, n_classes: int) -> np.ndarray:
    """Give each sound class a block of columns, so that a feature's bins say which class it looks at.

    Parameters
    ----------
    frames : ndarray (n_frames, width)
    sound : ndarray (n_frames,)
        The number of each frame's class.
    n_classes : int

    Returns
    -------
    ndarray (n_frames, n_classes * width)
        Each frame in its own class's block. The other blocks hold NaN, on which no feature fires.

    Examples
    --------
    >>> by_class(np.array([[1.0], [2.0]]), np.array([1, 0]), 2).tolist()
    [[nan, 1.0], [2.0, nan]]
    """
    blocks = np.full((len(frames), n_classes, frames.shape[1]), np.nan, np.float32)
    blocks[np.arange(len(frames)), sound] = frames
    return blocks.reshape(len(frames), n_classes * frames.shape[1])


def attribute(frames: np.ndarray, model: np.ndarray, usual: np.ndarray, n_bins: int) -> np.ndarray:
    """Share the sum of a model's votes among the frames and bins. A feature's two bins get half of its part each.

    Parameters
    ----------
    frames : ndarray (n_frames, n_columns)
    model : ndarray (n_features, 4 or more)
        The rows of a `BoostedModel`.
    usual : ndarray (n_features,)
        The rate at which each feature fires on the background. Only what goes beyond it counts as evidence.
    n_bins : int
        The bins of one spectrum. The columns of later frames and of other sound classes are folded onto them.

    Returns
    -------
    ndarray (n_frames, n_bins)
    """
    boosted, one_hot = BoostedModel(model), np.eye(n_bins)
    k1, k2, thresholds = boosted.k1, boosted.k2, boosted.thresholds
    weight_by_bin = (one_hot[k1 % n_bins] + one_hot[k2 % n_bins]) * boosted.weights[:, None] / 2
    parts = []
    for start in range(0, len(frames), _FRAMES_AT_ONCE):
        block = frames[start : start + _FRAMES_AT_ONCE]
        differences = block[:, k1] - block[:, k2]
        excess = np.where(differences >= thresholds, 1 - usual, 0 - usual)
        excess[np.isnan(differences)] = 0  # the frame is of another sound class than the feature
        parts.append(excess @ weight_by_bin)
    return np.concatenate(parts)
