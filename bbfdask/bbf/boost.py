"""Discrete AdaBoost with weighted resampling (Fér, 2012, section 3.2.2).

A round has three steps: `propose` a feature, `weigh` it, and `add` it. The loop over the rounds is the caller's, so
that it can save a model on the way, or share each round's search among workers. The rows make a `BoostedModel`.
"""

import math

import numpy as np

from bbfdask.bbf import boost_kernels as kernels
from bbfdask.bbf.model import Round
from bbfdask.bbf.search import Search, Stump
from bbfdask.errors import InputError

_LEAST_DRAWN = 32  # any feature separates a handful of frames, which would say nothing about the rest
LEAST_ERRORS = 0.5  # what a faultless feature is charged, which keeps its alpha finite


class Booster:
    """The training of one speaker model: the frames, their weights, and the number of rounds so far.

    A round's draw depends on `seed` and the round's number alone. So boosters that are given the same rounds
    through `add` stay in step, whether they resume a model or share a search by `part`.

    Parameters
    ----------
    speaker, background : ndarray (n_frames, n_bins)
        The frames that the features should fire on, and those that they should not.
    subset : float
        The share of all frames that is drawn in each round (the thesis's N*_tr, as a share).
    client_share : float, optional
        The share of the weight that the speaker's frames start with. By default, all frames weigh alike.
    n_thresholds, part
        As for `Search`.
    seed : int

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> booster = Booster(rng.normal([9, 0, 0], size=(200, 3)), rng.normal(size=(800, 3)))
    >>> stump = booster.propose()
    >>> booster.add(booster.weigh(stump))
    >>> stump.k1, stump.errors, booster.n_rounds
    (0, 0, 1)
    """

    def __init__(
        self,
        speaker: np.ndarray,
        background: np.ndarray,
        *,
        subset: float = 0.05,
        client_share: float | None = None,
        n_thresholds: int | None = None,
        seed: int = 0,
        part: tuple[int, int] = (0, 1),
    ) -> None:
        if not len(speaker) or not len(background):
            raise InputError("Boosting needs speech frames of both the speaker and the background.")
        frames = np.concatenate([speaker, background], dtype=np.float32)
        self.n_frames = len(frames)
        self.n_drawn = max(round(self.n_frames * subset), _LEAST_DRAWN)
        self.n_rounds = 0
        self._seed = seed
        self._is_speaker = np.arange(self.n_frames) < len(speaker)
        self._search = Search(frames, self._is_speaker, n_thresholds=n_thresholds, part=part)
        self._bins = kernels.transpose(frames)  # drawing reads whole frames, reweighting whole bins
        n_blocks = math.ceil(self.n_frames / kernels.BLOCK)
        self._padded_weights = np.zeros(n_blocks * kernels.BLOCK)
        self._running_totals = np.empty(n_blocks)
        if client_share is None:
            self._set_weights(np.full(self.n_frames, 1 / self.n_frames))
        else:
            speaker_weight, background_weight = client_share / len(speaker), (1 - client_share) / len(background)
            self._set_weights(np.where(self._is_speaker, speaker_weight, background_weight))

    @property
    def weights(self) -> np.ndarray:
        """Each frame's weight, with the speaker's frames first. They need not add up to one."""
        return self._padded_weights[: self.n_frames]

    def draw(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the next round's subset: the positions of the distinct frames, and how often each was drawn."""
        gaps = np.random.default_rng([self._seed, self.n_rounds]).standard_exponential(self.n_drawn + 1)
        return kernels.draw(self._padded_weights, self._running_totals, self.n_frames, gaps)

    def propose(self) -> Stump:
        """Return the best feature for the next round, among this booster's part of the pairs."""
        return self._search.best(*self.draw())

    def weigh(self, stump: Stump) -> np.ndarray:
        """Return the model's row for a chosen feature. One that is no better than chance gets no vote."""
        errors = max(stump.errors, LEAST_ERRORS)
        alpha = math.log((self.n_drawn - errors) / errors) if errors < self.n_drawn / 2 else 0.0
        return Round(stump.k1, stump.k2, stump.threshold, alpha).as_row()

    def add(self, row: np.ndarray) -> None:
        """Take `row` as the next round, and shift weight to the frames that its feature gets wrong."""
        chosen = Round.from_row(row)
        self._reweight(chosen, chosen.alpha)
        self.n_rounds += 1

    @property
    def _total_weight(self) -> float:
        return self._running_totals[-1]

    def _set_weights(self, weights: np.ndarray) -> None:
        self.weights[:] = weights
        kernels.accumulate(self._padded_weights, self._running_totals)

    def _reweight(self, feature: Round, alpha: float) -> None:
        """Normalize the weights, and multiply those of the frames that `feature` gets right by exp(-alpha)."""
        first, second = self._bins[feature.k1], self._bins[feature.k2]
        beta, scale = math.exp(-alpha), 1 / self._total_weight
        kernels.reweight(self._padded_weights, first, second, feature.threshold, self._is_speaker, beta, scale)
        kernels.accumulate(self._padded_weights, self._running_totals)

    def _is_right(self, feature: Round) -> np.ndarray:
        """Return which frames `feature` gets right."""
        fires = self._bins[feature.k1] - self._bins[feature.k2] >= np.float32(feature.threshold)
        return fires == self._is_speaker

    def _error(self, feature: Round) -> float:
        """Return the share of the weight that lies on the frames that `feature` gets wrong."""
        first, second = self._bins[feature.k1], self._bins[feature.k2]
        missed = kernels.missed(self._padded_weights, first, second, feature.threshold, self._is_speaker)
        return missed / self._total_weight
