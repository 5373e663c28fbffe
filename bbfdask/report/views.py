"""What the figures of binary features are drawn from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class FeatureMaps(NamedTuple):
    """Which frequencies the binary features of some models compare.

    Attributes
    ----------
    hertz : (n_bins,) array
        The frequency of each bin.
    counts, weights : (n_bins, n_bins) arrays
        How many features compare each two bins, and the mean size of their weights.
    thresholds : (n_features,) array
    """

    hertz: np.ndarray
    counts: np.ndarray
    weights: np.ndarray
    thresholds: np.ndarray

    @classmethod
    def of(cls, models: Sequence[np.ndarray], hertz: np.ndarray) -> "FeatureMaps":
        """Pool `models`, each with a row of two positions, a threshold and a weight for each feature."""
        first, second, thresholds, weights = np.concatenate(models).T
        n_bins = len(hertz)
        # A position also says which frame of the context, and which sound class, the bin is in.
        cells = first.astype(int) % n_bins, second.astype(int) % n_bins
        counts, weight_sums = np.zeros((n_bins, n_bins), np.int64), np.zeros((n_bins, n_bins))
        np.add.at(counts, cells, 1)
        np.add.at(weight_sums, cells, np.abs(weights).astype(np.float64))
        return cls(hertz, counts, weight_sums / counts.clip(1), thresholds)


class TrialView(NamedTuple):
    """What made the score of one test.

    Attributes
    ----------
    times, hertz : (n_frames,) and (n_bins,) arrays
    evidence : (n_frames, n_bins) array
        What each frame and bin adds to the score. It is NaN outside speech.
    levels : (n_frames,) array
        In dBFS.
    masks : dict of (n_frames,) arrays
        The frames that each of several ways to find speech would keep, by its name.
    used : str
        The name of the way that the system uses.
    """

    times: np.ndarray
    hertz: np.ndarray
    evidence: np.ndarray
    levels: np.ndarray
    masks: dict[str, np.ndarray]
    used: str
