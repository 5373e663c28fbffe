"""The back end that all vector systems share: damping, whitening, LDA, WCCN, length norm, and cosine or PLDA."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from bbfdask.errors import InputError
from bbfdask.models import Arrays, linear, plda

_PLDA_ITERATIONS = 10


class Recipe(NamedTuple):
    """The steps, in their order. A dimension or rank of None means no reduction."""

    centre: bool
    nuisance_rank: int
    pca_dim: int | None
    whiten: bool
    lda_dim: int | None
    wccn: bool
    shrinkage: float
    length_norm: bool
    scoring: str
    speaker_rank: int | None
    channel_rank: int | None

    @property
    def needs_sessions(self) -> bool:
        """Whether it learns how one speaker's vectors vary."""
        return bool(self.nuisance_rank or self.lda_dim or self.wccn or self.scoring == "plda")

    @property
    def projects(self) -> bool:
        return bool(self.pca_dim or self.whiten or self._replace(nuisance_rank=0).needs_sessions)

    @property
    def learns(self) -> bool:
        return self.centre or self.needs_sessions or self.projects


def _damped(backend: Arrays, vectors: np.ndarray) -> np.ndarray:
    if "nuisance" not in backend:
        return vectors
    return vectors + (vectors @ backend["nuisance"].T * (backend["gains"] - 1)) @ backend["nuisance"]


def train(vectors: np.ndarray, speaker: np.ndarray, recipe: Recipe, shifts: np.ndarray | None = None) -> Arrays:
    """Learn from `vectors` (n, D), which this changes. Dimensions and ranks shrink to what the data can support.

    `shifts` are what recording conditions did to some of the vectors, for the damping.
    """
    speaker = np.unique(speaker, return_inverse=True)[1]
    if speaker.max() < 1 or not np.ptp(vectors, axis=0).any():
        raise InputError("The back end needs a background of at least two speakers whose vectors differ.")
    backend = {"mean": vectors.mean(axis=0, dtype=np.float64) * recipe.centre}
    vectors -= backend["mean"].astype(vectors.dtype)
    if recipe.nuisance_rank:
        backend["nuisance"], backend["gains"] = linear.damping(
            vectors, speaker, recipe.nuisance_rank, recipe.shrinkage, shifts
        )
    if not recipe.projects:
        return backend
    vectors = _damped(backend, vectors)
    projection = linear.principal(vectors, max(min(recipe.pca_dim or vectors.shape[1], len(vectors) // 2), 1))
    vectors = (vectors @ projection).astype(np.float64)
    step = np.diag(1 / vectors.std(axis=0) if recipe.whiten else np.ones(vectors.shape[1]))
    if recipe.lda_dim or recipe.wccn:
        between, within = linear.scatter(vectors @ step, speaker)
        within = linear.shrunk(within, recipe.shrinkage)
        kept = (
            linear.lda(between, within, min(recipe.lda_dim, speaker.max())) if recipe.lda_dim else np.eye(len(within))
        )
        step = step @ kept @ linear.whitening(kept.T @ within @ kept) if recipe.wccn else step @ kept
    backend["projection"] = (projection @ step).astype(np.float32)
    if recipe.scoring == "plda":
        vectors = linear.unit(vectors @ step) if recipe.length_norm else vectors @ step
        ranks = recipe.speaker_rank or vectors.shape[1], recipe.channel_rank
        *_, model = islice(plda.improve(vectors, speaker, *ranks), _PLDA_ITERATIONS)
        basis, spreads = plda.diagonalize(
            model | {name: linear.shrunk(model[name], recipe.shrinkage) for name in ("between", "within")}
        )
        backend |= {"plda_mean": model["mean"], "basis": basis, "spreads": spreads}
    return backend


def projected(backend: Arrays, vectors: np.ndarray) -> np.ndarray:
    """`vectors` (n, D) after the steps that are linear."""
    vectors = _damped(backend, (vectors - backend.get("mean", 0)).astype(np.float32))
    return (vectors @ backend["projection"] if "projection" in backend else vectors).astype(np.float64)


def pulled_back(backend: Arrays, direction: np.ndarray) -> np.ndarray:
    """The weights of a vector's own entries in its product with a `direction` of the space where it is scored."""
    for name in ("basis", "projection"):
        direction = backend[name] @ direction if name in backend else direction
    return _damped(backend, direction)


def apply(backend: Arrays, vectors: np.ndarray, recipe: Recipe) -> np.ndarray:
    """`vectors` (n, D) in the space where they are scored."""
    vectors = projected(backend, vectors)
    vectors = linear.unit(vectors) if recipe.length_norm else vectors
    return (vectors - backend["plda_mean"]) @ backend["basis"] if recipe.scoring == "plda" else vectors
