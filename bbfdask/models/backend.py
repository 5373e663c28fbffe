"""The back end that all vector systems share: damping, whitening, LDA, WCCN, length norm, and cosine or PLDA."""

from typing import NamedTuple

import numpy as np

from bbfdask.models import Arrays, linear
from bbfdask.models.products import in_steps, rounded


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
    nuisance_prior: int = 0

    @classmethod
    def damping(cls, rank: int, shrinkage: float) -> "Recipe":
        """Return the recipe that only centres vectors and damps `rank` directions, for their cosine."""
        return cls(
            centre=True, nuisance_rank=rank, pca_dim=None, whiten=False, lda_dim=None, wccn=False, shrinkage=shrinkage,
            length_norm=True, scoring="cosine", speaker_rank=None, channel_rank=None,
        )  # fmt: skip

    @classmethod
    def lda(cls, n_dims: int, shrinkage: float) -> "Recipe":
        """Return the recipe that only reduces vectors to the `n_dims` which best tell speakers apart."""
        return cls.damping(0, shrinkage)._replace(lda_dim=n_dims, wccn=True, length_norm=False)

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


def damped(backend: Arrays, vectors: np.ndarray) -> np.ndarray:
    """Return `vectors` with the back end's nuisance directions scaled by their gains."""
    if "nuisance" not in backend:
        return vectors
    return vectors + (vectors @ backend["nuisance"].T * (backend["gains"] - 1)) @ backend["nuisance"]


def pulled_back(backend: Arrays, direction: np.ndarray) -> np.ndarray:
    """Return the weights of a vector's own entries in its product with a `direction` of the space of scoring."""
    for name in ("basis", "projection"):
        direction = backend[name] @ direction if name in backend else direction
    return damped(backend, direction)


class Transform:
    """The `arrays` that a back end learnt, ready to apply. A vector's result never depends on the other vectors."""

    def __init__(self, arrays: Arrays, recipe: Recipe) -> None:
        self._arrays, self._recipe = arrays, recipe
        # Each matrix has a row for each value that it gives.
        matrices: Arrays = {name: arrays[name].T for name in ("projection", "basis") if name in arrays}
        if "nuisance" in arrays:
            matrices |= {"nuisance": arrays["nuisance"], "damping": arrays["nuisance"].T * (arrays["gains"] - 1)}
        self._matrices = {name: rounded(matrix) for name, matrix in matrices.items()}

    def _times(self, vectors: np.ndarray, name: str) -> np.ndarray:
        return rounded(vectors) @ self._matrices[name].T

    def projected(self, vectors: np.ndarray) -> np.ndarray:
        """Return `vectors` (n, D) after the steps that are linear."""
        vectors = np.subtract(vectors, self._arrays.get("mean", 0), dtype=np.float64)
        if "nuisance" in self._matrices:
            vectors += self._times(self._times(vectors, "nuisance"), "damping")
        return self._times(vectors, "projection") if "projection" in self._matrices else vectors

    def _apply(self, vectors: np.ndarray) -> np.ndarray:
        vectors = self.projected(vectors)
        if self._recipe.length_norm:
            vectors = linear.unit(vectors)
        if self._recipe.scoring == "plda":
            vectors = self._times(vectors - self._arrays["plda_mean"], "basis")
        return vectors

    def apply(self, vectors: np.ndarray) -> np.ndarray:
        """Return `vectors` (n, D) in the space where they are scored."""
        return in_steps(self._apply, vectors)
