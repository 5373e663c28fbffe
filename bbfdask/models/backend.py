"""The back end that all vector systems share: damping, whitening, LDA, WCCN, length norm, and cosine or PLDA."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np

from bbfdask.errors import InputError
from bbfdask.models import Arrays, linear, plda
from bbfdask.models.sums import Block, Blocks, Census, Scatter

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


def train(blocks: Blocks, recipe: Recipe) -> Arrays:
    """Learn from all of `blocks`, in a pass or two a step. Dimensions and ranks shrink to what the data can support."""
    census = Census.of(blocks())
    if census.n_speakers < 2 or not census.varied:
        raise InputError("The back end needs a background of at least two speakers whose vectors differ.")
    backend = {"mean": census.mean if recipe.centre else np.zeros_like(census.mean)}
    if recipe.nuisance_rank:
        backend["nuisance"], backend["gains"] = linear.damping(blocks, census, recipe.nuisance_rank, recipe.shrinkage)
    if not recipe.projects:
        return backend

    def damped(block: Block) -> np.ndarray:
        return _damped(backend, block.vectors - backend["mean"].astype(block.vectors.dtype))

    rank = max(min(recipe.pca_dim or len(census.mean), census.n_vectors // 2), 1)
    projection = linear.principal(lambda: map(damped, blocks()), rank)

    def reduced(block: Block) -> np.ndarray:
        return (damped(block) @ projection).astype(np.float64)

    def scatter_of(mapped: Callable[[Block], np.ndarray]) -> Scatter:
        return Scatter.of(Block(mapped(block), block.speaker) for block in blocks())

    step = np.eye(projection.shape[1])
    if recipe.whiten:
        centre = _damped(backend, census.mean - backend["mean"]) @ projection
        squares = sum(np.square(reduced(block) - centre).sum(axis=0) for block in blocks())
        step /= np.sqrt(squares / census.n_vectors)
    if recipe.lda_dim or recipe.wccn:
        scatter = scatter_of(lambda block: reduced(block) @ step)
        within, kept = linear.shrunk(scatter.within, recipe.shrinkage), np.eye(len(step))
        if recipe.lda_dim:
            kept = linear.lda(scatter.between, within, min(recipe.lda_dim, census.n_speakers - 1))
        step = step @ kept @ linear.whitening(kept.T @ within @ kept) if recipe.wccn else step @ kept
    backend["projection"] = (projection @ step).astype(np.float32)
    if recipe.scoring == "plda":
        scaled = linear.unit if recipe.length_norm else np.asarray
        scatter = scatter_of(lambda block: scaled(reduced(block) @ step))
        models = plda.improve(scatter, recipe.speaker_rank or step.shape[1], recipe.channel_rank)
        *_, model = islice(models, _PLDA_ITERATIONS)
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
