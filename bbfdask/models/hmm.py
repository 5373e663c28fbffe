"""Left-to-right hidden Markov models, whose states are all adapted from one mixture of C Gaussians in F features.

A model has a row for each state: the weights (C,), and then how far each mean has moved (C * F,), in standard
deviations. Statistics have the same layout, with counts and sums.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bbfdask.models import Arrays
from bbfdask.models.gmm import exponentiate, split_statistics

_MOST_STATES = 60
_WEIGHT_RELEVANCE = 8  # the frames that move a state's weights half way


class Frames(NamedTuple):
    """An utterance's whitened `deviations` (C, n, F) from each Gaussian, and its log `densities` (C, n) in each."""

    deviations: np.ndarray
    densities: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, mixture: Arrays) -> "Frames":
        means, spreads = mixture["means"].astype(np.float32), np.sqrt(mixture["variances"], dtype=np.float32)
        deviations = (features - means[:, None]) / spreads[:, None]
        return cls(deviations, -0.5 * np.vecdot(deviations, deviations) - np.log(spreads).sum(axis=1)[:, None])

    @property
    def n_frames(self) -> int:
        return self.densities.shape[1]


def count_states(n_frames: float, frames_a_state: float) -> int:
    return int(np.clip(round(n_frames / frames_a_state), 1, _MOST_STATES))


def unadapted(mixture: Arrays, n_states: int) -> np.ndarray:
    """Return a model of which every state is the `mixture`."""
    return np.tile(np.append(mixture["weights"], np.zeros(mixture["means"].size)).astype(np.float32), (n_states, 1))


def _likelihoods(model: np.ndarray, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
    """Return the frames' log likelihoods (n, n_states), and the Gaussians' posteriors (C, n, n_states)."""
    weights, offsets = split_statistics(model, n_gaussians := len(frames.densities))
    offsets = offsets.reshape(len(model), n_gaussians, -1)
    densities = frames.deviations @ offsets.transpose(1, 2, 0)
    densities += (np.log(weights) - 0.5 * np.vecdot(offsets, offsets)).T[:, None] + frames.densities[..., None]
    totals, log_likelihoods = exponentiate(densities)
    return log_likelihoods.astype(np.float64), densities / totals


def _best_path(likelihoods: np.ndarray) -> tuple[float, np.ndarray]:
    from bbfdask.models.viterbi import best_path  # Numba is slow to import

    return best_path(likelihoods)


def log_likelihood(model: np.ndarray, frames: Frames) -> float:
    """Return that of the best path through `model`, up to a term that is the same for all models."""
    return _best_path(_likelihoods(model, frames)[0])[0]


def statistics(model: np.ndarray, frames: Frames, *, evenly: bool = False) -> np.ndarray:
    """Return those of each state, which gets the frames of the best path or, `evenly`, an equal share in time."""
    likelihoods, posteriors = _likelihoods(model, frames)
    path = np.arange(frames.n_frames) * len(model) // frames.n_frames if evenly else _best_path(likelihoods)[1]
    posteriors *= path[:, None] == np.arange(len(model))
    sums = (posteriors.mT @ frames.deviations).swapaxes(0, 1)
    return np.hstack([posteriors.sum(axis=1).T, sums.reshape(len(model), -1)])


def adapted(
    prior: np.ndarray, found: np.ndarray, n_gaussians: int, relevance: float, *, jointly: bool = False
) -> np.ndarray:
    """Move the model `prior` toward the statistics that were `found`, by maximum a posteriori estimation.

    `relevance` frames move a mean half way; if that is infinite, only the weights move. With `jointly`, each Gaussian
    first moves alike in all states, since a voice is the same throughout a phrase.
    """
    (weights, offsets), (counts, sums) = split_statistics(prior, n_gaussians), split_statistics(found, n_gaussians)
    counts_by_feature = np.repeat(counts, sums.shape[1] // n_gaussians, axis=1)
    if jointly:
        offsets = offsets + (sums - counts_by_feature * offsets).sum(axis=0) / (
            counts_by_feature.sum(axis=0) + relevance
        )
    offsets = offsets + (sums - counts_by_feature * offsets) / (counts_by_feature + relevance)
    weights = (counts + _WEIGHT_RELEVANCE * weights) / (counts.sum(axis=1, keepdims=True) + _WEIGHT_RELEVANCE)
    return np.hstack([weights, offsets], dtype=np.float32)


def of_a_new_phrase(mixture: Arrays, utterances: Sequence[Frames], frames_a_state: float) -> np.ndarray:
    """Return a model with the order of the sounds in `utterances`, and the `mixture`'s means in place of a voice."""
    n_states = count_states(float(np.mean([each.n_frames for each in utterances])), frames_a_state)
    model = prior = unadapted(mixture, n_states)
    for iteration in range(3):
        found = np.sum([statistics(model, each, evenly=not iteration) for each in utterances], axis=0)
        model = adapted(prior, found, len(mixture["weights"]), np.inf)
    return model


def of_a_speaker(phrase: np.ndarray, utterances: Sequence[Frames], relevance: float) -> np.ndarray:
    """Return the model of a `phrase`, adapted to one speaker's `utterances` of it."""
    model = phrase
    for _ in range(2):
        found = np.sum([statistics(model, each) for each in utterances], axis=0)
        model = adapted(phrase, found, len(utterances[0].densities), relevance, jointly=True)
    return model
