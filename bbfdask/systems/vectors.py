"""The stages and settings of the back end, for any system that turns an utterance into a vector."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from bbfdask.errors import InputError
from bbfdask.models import backend, linear, plda
from bbfdask.systems.base import Norm, Settings, System, changed
from bbfdask.systems.sampling import spread
from bbfdask.systems.stages import (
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
from bbfdask.systems.variants import Variants

_MOST_BYTES = 2**29
_SHIFT_ROWS = 6000


def stacked(
    data: Background, transform: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> tuple[np.ndarray, np.ndarray]:
    """The background's rows and the speaker of each; of as many utterances as fit in half a gigabyte."""
    vectors, speakers, n = None, np.empty(data.n_rows, np.int64), 0
    for utterance, rows in data:
        if len(rows):
            rows = transform(rows)
            if vectors is None:
                vectors = np.empty(
                    (min(data.n_rows, max(_MOST_BYTES // rows[0].nbytes, len(rows))), rows.shape[1]), rows.dtype
                )
            if n + len(rows) > len(vectors):
                break
            vectors[n : n + len(rows)], speakers[n : n + len(rows)] = rows, utterance.speaker
            n += len(rows)
    if vectors is None:
        raise InputError("The background has no speech to learn from. Give other speakers with --background.")
    return vectors[:n], speakers[:n]


@dataclass(frozen=True)
class Backend(Fit):
    name = "back-end"
    version = 2

    recipe: backend.Recipe
    most_utterances: int | None

    @property
    def learns(self) -> bool:
        return self.recipe.learns

    def select(self, background: Sequence[Utterance]) -> Sequence[Utterance]:
        return spread(background, self.most_utterances or len(background)) if self.learns else []

    def fit(self, data: Background, fitted: Fitted) -> Arrays:
        if not self.recipe.learns:
            return {}
        return backend.train(*stacked(data), self.recipe, self._shifts(data) if self.recipe.nuisance_rank else None)

    def _shifts(self, data: Background) -> np.ndarray | None:
        """The vectors of copies in random conditions, each less its original's, from all over the background."""
        variants = front_end(self.source)
        if not isinstance(variants, Variants) or not variants.n_copies:
            return None
        sample = data.part(range(0, len(data.utterances), -(-data.n_rows // _SHIFT_ROWS)))
        return np.concatenate([variants.shifts(rows) for _, rows in sample])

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
