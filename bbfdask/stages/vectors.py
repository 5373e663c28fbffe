"""The stages and settings of the back end, for any system that turns an utterance into a vector."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from bbfdask.errors import InputError
from bbfdask.models import backend, linear, plda
from bbfdask.models.sums import Block, Blocks
from bbfdask.stages.kinds import (
    Arrays,
    Background,
    Enrolment,
    Fit,
    Fitted,
    PerModel,
    PerUtterance,
    Scorer,
    Tests,
    Utterance,
    front_end,
)
from bbfdask.stages.sampling import spread
from bbfdask.stages.system import Norm, Settings, System, changed
from bbfdask.stages.variants import Variants

_HELD_BYTES, _HELD_ROWS = 2**29, 8000
_BLOCK_BYTES = 2**25
_UTTERANCES_EACH = 4  # enough to show how a speaker varies


def in_blocks(
    data: Background,
    transform: Callable[[np.ndarray], np.ndarray] = np.array,
    shifts: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Blocks:
    """All of the background's rows, as `transform` leaves them, with the `shifts` of each utterance's.

    They are held if they fit in half a gigabyte. Otherwise each pass reads them again, a small block at a time.
    """
    row_bytes = next((transform(rows)[0].nbytes for _, rows in data if len(rows)), None)
    if row_bytes is None:
        raise InputError("The background has no speech to learn from. Give other speakers with --background.")
    held = data.n_rows * row_bytes <= _HELD_BYTES
    most_rows = _HELD_ROWS if held and data.n_rows <= _HELD_ROWS else _BLOCK_BYTES // row_bytes

    def joined(matrices: list[np.ndarray], speakers: list[int]) -> Block:
        moved = np.concatenate([shifts(rows) for rows in matrices]) if shifts else None
        return Block(np.concatenate(matrices), np.array(speakers), moved)

    def read() -> Iterator[Block]:
        matrices, speakers = list[np.ndarray](), list[int]()
        for utterance, rows in data:
            if not len(rows):
                continue
            if matrices and len(speakers) + len(rows) > most_rows:
                yield joined(matrices, speakers)
                matrices, speakers = [], []
            matrices.append(transform(rows))
            speakers += [utterance.speaker] * len(rows)
        yield joined(matrices, speakers)

    return list(read()).__iter__ if held else read


@dataclass(frozen=True)
class Backend(Fit):
    """Learns from sums over every speaker. Past `most_utterances`, it takes only a few utterances of each."""

    name = "back-end"
    version = 3

    recipe: backend.Recipe
    most_utterances: int | None

    @property
    def learns(self) -> bool:
        return self.recipe.learns

    def select(self, background: Sequence[Utterance]) -> Sequence[Utterance]:
        if not self.learns:
            return []
        return spread(background, self.most_utterances or len(background), least_each=_UTTERANCES_EACH)

    def fit(self, data: Background, fitted: Fitted) -> Arrays:
        if not self.learns:
            return {}
        front, shifts = front_end(self.source), None
        if self.recipe.nuisance_rank and isinstance(front, Variants) and front.n_copies:
            shifts = front.shifts
        return backend.train(in_blocks(data, shifts=shifts), self.recipe)

    def apply(self, vectors: np.ndarray, fitted: Fitted) -> np.ndarray:
        return backend.apply(fitted[self], vectors, self.recipe)


@dataclass(frozen=True)
class MeanVector(PerModel):
    """The number of a speaker's vectors, then their mean."""

    name = "mean-vector"

    backend: Backend

    def train(self, enrolment: Enrolment, fitted: Fitted) -> np.ndarray:
        vectors = self.backend.apply(np.concatenate(enrolment.data), fitted)
        return np.append(len(vectors), vectors.mean(axis=0))[None]


@dataclass(frozen=True)
class Similarity(Scorer):
    name = "similarity"

    backend: Backend

    def score(self, models: Sequence[np.ndarray], tests: Tests, fitted: Fitted) -> Iterator[np.ndarray]:
        rows = np.concatenate(models)
        vectors = ((self.backend.apply(vector, fitted)[0], chosen) for vector, chosen in tests)
        if self.backend.recipe.scoring == "plda":
            enrolled = plda.Enrolled(fitted[self.backend]["spreads"], rows[:, 1:], rows[:, 0])
            return (enrolled.score(vector, chosen) for vector, chosen in vectors)
        means = linear.unit(rows[:, 1:])
        return (linear.dots(means, chosen, linear.unit(vector)) for vector, chosen in vectors)


class BackendSettings(Settings):
    centre: bool = Field(True, description="Subtract the background's mean vector.")
    nuisance_rank: int = Field(0, ge=0, description="First damp this many directions in which a voice varies most.")
    pca_dim: int | None = Field(None, ge=1, description="Keep this many principal directions.")
    whiten: bool = Field(False, description="Scale them to unit variance.")
    lda_dim: int | None = Field(None, ge=1, description="Reduce by LDA; at most the background's speakers less one.")
    wccn: bool = Field(True, description="Whiten the covariance within speakers.")
    shrinkage: float = Field(0.1, ge=0, le=1, description="How far learnt covariances are moved toward a sphere.")
    length_norm: bool = Field(True, description="Scale each vector to length one.")
    scoring: Literal["plda", "cosine"] = Field("plda", description="How vectors are compared.")
    speaker_rank: int | None = Field(None, ge=1, description="PLDA's speaker subspace; none means full.")
    channel_rank: int | None = Field(None, ge=0, description="PLDA's channel subspace; none means full.")

    @property
    def steps(self) -> backend.Recipe:
        return backend.Recipe(**self.model_dump(include=set(backend.Recipe._fields)))

    def compared(self, vectors: PerUtterance, training: PerUtterance) -> Scorer:
        """Score `vectors`, with a back end learnt on the rows of `training`."""
        fit = Backend(training, self.steps, None)
        return Similarity(vectors, MeanVector(vectors, fit), fit)


class CosineSystem(System, BackendSettings):
    """The defaults for vectors that need little training: their cosine, under adaptive S-norm on all the background."""

    norm: Norm = changed(System, "norm", "as")
    cohort_size: int = changed(System, "cohort_size", 250)
    cohort_top: int = changed(System, "cohort_top", 60)
    cohort_apart: bool = changed(System, "cohort_apart", False)
    wccn: bool = changed(BackendSettings, "wccn", False)
    scoring: Literal["plda", "cosine"] = changed(BackendSettings, "scoring", "cosine")
