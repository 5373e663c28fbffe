"""What the figures of binary features are drawn from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class FeatureMaps(NamedTuple):
    """For each two bins, at `hertz`: how often the models chose them, and the mean size of the weight they got."""

    hertz: np.ndarray
    counts: np.ndarray
    weights: np.ndarray
    thresholds: np.ndarray

    @classmethod
    def of(cls, models: Sequence[np.ndarray], hertz: np.ndarray) -> "FeatureMaps":
        rows, n = np.concatenate(models), len(hertz)
        cells = rows[:, :2].astype(int) % n @ [n, 1]
        counts, sums = (np.bincount(cells, each, n * n).reshape(n, n) for each in (None, np.abs(rows[:, 3])))
        return cls(hertz, counts, sums / counts.clip(1), rows[:, 2])


class TrialView(NamedTuple):
    """For every frame: its `evidence` by bin, NaN outside speech; its level; and the `masks` of several ways
    to find speech, by name, of which one is `used`.
    """

    times: np.ndarray
    hertz: np.ndarray
    evidence: np.ndarray
    levels: np.ndarray
    masks: dict[str, np.ndarray]
    used: str
