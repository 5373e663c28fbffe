"""Names for the columns of the matrices that hold binary features and speaker models.

A binary feature *fires* on a frame x if ``x[k1] - x[k2] >= threshold``. Each matrix is float64, has a row for each
feature, and starts with the columns k1, k2 and threshold. Workspaces store these matrices, so their layout is fixed.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bbfdask.errors import InputError

_K1, _K2, _THRESHOLD, _WEIGHT, _MEAN_RATE, _GAIN, _OFFSET = range(7)


class Round(NamedTuple):
    """One round of boosting: the feature that was chosen, and the weight of its vote."""

    k1: int
    k2: int
    threshold: float
    alpha: float

    @classmethod
    def from_row(cls, row: np.ndarray) -> Self:
        k1, k2, threshold, alpha = row.tolist()
        return cls(int(k1), int(k2), threshold, alpha)

    def as_row(self) -> np.ndarray:
        return np.array(self, np.float64)

    def shifted(self, n_columns: int) -> Self:
        """Return the same round for frames whose bins lie `n_columns` further right."""
        return self._replace(k1=self.k1 + n_columns, k2=self.k2 + n_columns)


@dataclass(frozen=True)
class FeatureTable:
    """Binary features, as `rows` (n_features, 3 or more) that start with k1, k2 and threshold."""

    rows: np.ndarray

    @property
    def k1(self) -> np.ndarray:
        return self.rows[:, _K1].astype(int)

    @property
    def k2(self) -> np.ndarray:
        return self.rows[:, _K2].astype(int)

    @property
    def thresholds(self) -> np.ndarray:
        """The thresholds in float32, which is how differences are compared with them."""
        return self.rows[:, _THRESHOLD].astype(np.float32)

    def sorted_by_k1(self) -> Self:
        return type(self)(self.rows[np.argsort(self.rows[:, _K1], kind="stable")])

    def with_weights(self, weights: np.ndarray) -> np.ndarray:
        """Return the rows (n_features, 4) of the `BoostedModel` that gives these features the `weights`."""
        return np.column_stack([self.rows[:, :_WEIGHT], weights])


class BoostedModel(FeatureTable):
    """A speaker model whose `rows` (n_features, 4) hold k1, k2, threshold and weight.

    As boosting leaves it, a row is a `Round` and its weight is the raw alpha, so that every prefix is a model too.

    Examples
    --------
    >>> model = BoostedModel(np.array([[7, 2, 0.5, 1.5], [0, 3, -1.0, 0.5]]))
    >>> model.k1, model.weights
    (array([7, 0]), array([1.5, 0.5]))
    """

    @property
    def weights(self) -> np.ndarray:
        return self.rows[:, _WEIGHT]


class RefittedModel(BoostedModel):
    """A speaker model whose `rows` (n_features, 7) go on with what the refit learnt of the background."""

    @classmethod
    def of(
        cls, features: FeatureTable, *, weights: np.ndarray, mean_rates: np.ndarray, gains: np.ndarray, offset: float
    ) -> Self:
        return cls(np.column_stack([features.with_weights(weights), mean_rates, gains, np.full(len(weights), offset)]))

    @property
    def mean_rates(self) -> np.ndarray:
        """The share of a background session's frames on which each feature fires, on average."""
        return self.rows[:, _MEAN_RATE]

    @property
    def gains(self) -> np.ndarray:
        """One over the standard deviation of each feature's rate among the background's sessions."""
        return self.rows[:, _GAIN]

    @property
    def offset(self) -> float:
        """What is added to every score. Each row holds a copy."""
        return self.rows[0, _OFFSET]


def normalized(model: np.ndarray, n_classes: int = 1) -> np.ndarray:
    """Scale a boosted model's alphas to a sum of one, so that its score is the strong classifier F(x), in [0, 1].

    Parameters
    ----------
    model : ndarray (n_rounds, 4)
        The rows of a `BoostedModel`.
    n_classes : int
        The sound classes that took the rounds in turn. The alphas of each are scaled on their own.

    Returns
    -------
    ndarray (n_rounds, 4)
    """
    boosted = BoostedModel(model)
    sound = np.arange(len(model)) % n_classes
    totals = np.bincount(sound, boosted.weights)
    if not totals.any():
        raise InputError("A model has no feature that beats chance. Its speech cannot be told from the background's.")
    totals[totals == 0] = 1  # a class without a vote keeps its zeros
    return boosted.with_weights(boosted.weights / totals[sound])
