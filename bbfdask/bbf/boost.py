"""Discrete AdaBoost with weighted resampling (Fér, 2012, section 3.2.2).

A model is a float64 matrix with a row for each round and the `COLUMNS` below. Alphas are kept raw, so that every
prefix of a model is a model.
"""

import math

import numpy as np

from bbfdask.bbf import boost_kernels as kernels
from bbfdask.bbf.search import Search, Stump
from bbfdask.errors import InputError

COLUMNS = ("k1", "k2", "threshold", "alpha")
MIN_DRAWN = 32  # any feature separates a handful of frames, which would say nothing about the rest


def subset_size(n_frames: int, subset: float) -> int:
    """The frames drawn in a round (the thesis's N*_tr)."""
    return max(round(n_frames * subset), MIN_DRAWN)


class Booster:
    """One client's training: the frames, their weights, and the rounds so far.

    A round's draw depends on `seed` and the round's number alone. So boosters that are given the same rounds
    through `add` stay in step, whether they resume a model or share a search by `part`. The client's frames start
    with `client_share` of the weight; by default, all frames weigh alike.
    """

    def __init__(
        self,
        client: np.ndarray,
        background: np.ndarray,
        *,
        subset: float = 0.05,
        client_share: float | None = None,
        n_thresholds: int | None = None,
        seed: int = 0,
        part: tuple[int, int] = (0, 1),
    ) -> None:
        if not len(client) or not len(background):
            raise InputError("Boosting needs speech frames of both the client and the background.")
        n_frames = len(client) + len(background)
        frames = np.concatenate([client, background], dtype=np.float32)
        self.search = Search(frames, np.arange(n_frames) < len(client), n_thresholds=n_thresholds, part=part)
        self.n_drawn, self.n_rounds, self._seed = subset_size(n_frames, subset), 0, seed
        self._bins = kernels.transpose(frames)  # drawing reads whole frames, reweighting whole bins
        self._ends = np.empty(-(-n_frames // kernels.BLOCK))
        self.weights = np.zeros(len(self._ends) * kernels.BLOCK)
        if client_share is None:
            self.set_weights(np.full(n_frames, 1 / n_frames))
        else:
            shares = client_share / len(client), (1 - client_share) / len(background)
            self.set_weights(np.where(self.search.is_client, *shares))

    def draw(self) -> tuple[np.ndarray, np.ndarray]:
        """The next round's subset: distinct rows, and how often each was drawn."""
        gaps = np.random.default_rng([self._seed, self.n_rounds]).standard_exponential(self.n_drawn + 1)
        return kernels.draw(self.weights, self._ends, len(self.search.frames), gaps)

    def propose(self) -> Stump:
        """The best feature for the next round, among this booster's part of the pairs."""
        return self.search.best(*self.draw())

    def weigh(self, stump: Stump) -> np.ndarray:
        """The model's row for a chosen feature.

        A faultless feature counts half an error, which keeps alpha finite. One no better than chance gets no vote.
        """
        errors = max(stump.errors, 0.5)
        alpha = math.log((self.n_drawn - errors) / errors) if 2 * errors < self.n_drawn else 0.0
        return np.array([stump.k1, stump.k2, stump.threshold, alpha])

    def add(self, row: np.ndarray) -> None:
        """Take `row` as the next round, and shift weight to the frames that it gets wrong."""
        self.reweight(row, row[3])
        self.n_rounds += 1

    def reweight(self, row: np.ndarray, alpha: float) -> None:
        first, second, beta = self._bins[int(row[0])], self._bins[int(row[1])], math.exp(-alpha)
        kernels.reweight(self.weights, first, second, row[2], self.search.is_client, beta, 1 / self._ends[-1])
        kernels.accumulate(self.weights, self._ends)

    def set_weights(self, weights: np.ndarray) -> None:
        self.weights[: len(weights)] = weights
        kernels.accumulate(self.weights, self._ends)

    def right(self, row: np.ndarray) -> np.ndarray:
        """The frames that a feature gets right."""
        return (self._bins[int(row[0])] - self._bins[int(row[1])] >= np.float32(row[2])) == self.search.is_client

    def error(self, row: np.ndarray) -> float:
        """The share of the weight that lies on all the others."""
        first, second = self._bins[int(row[0])], self._bins[int(row[1])]
        return kernels.missed(self.weights, first, second, row[2], self.search.is_client) / self._ends[-1]


def boost(
    client: np.ndarray,
    background: np.ndarray,
    *,
    n_rounds: int = 512,
    subset: float = 0.05,
    n_thresholds: int | None = None,
    seed: int = 0,
) -> np.ndarray:
    """Train a model (n_rounds, 4) that tells `client` frames (n, n_bins) from `background` frames.

    >>> rng = np.random.default_rng(0)
    >>> model = boost(rng.normal([9, 0, 0], size=(200, 3)), rng.normal(size=(800, 3)), n_rounds=5)
    >>> model.shape, int(model[0, 0])
    ((5, 4), 0)
    """
    booster = Booster(client, background, subset=subset, n_thresholds=n_thresholds, seed=seed)
    model = np.empty((n_rounds, len(COLUMNS)))
    for row in model:
        row[:] = booster.weigh(booster.propose())
        booster.add(row)
    return model
