"""The stages and settings of the back end, for any system that turns an utterance into a vector."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from bbfdask.matrices import Matrices
from bbfdask.models import backend, linear, plda
from bbfdask.models.backend_training import backend_passes
from bbfdask.models.passes import Pass
from bbfdask.models.products import in_steps
from bbfdask.models.sums import FEW_VECTORS, Block, Blocks
from bbfdask.stages.data import Background, Enrolment, Enrolments, Utterance
from bbfdask.stages.kinds import Fitted, InPasses, PerModel, PerUtterance, Scorer, front_end
from bbfdask.stages.products import ProductScorer
from bbfdask.stages.sampling import spread
from bbfdask.stages.system import Norm, Settings, System, changed
from bbfdask.stages.variants import Variants
from bbfdask.stages.workload import PRODUCT_SECONDS, FitCost, Workload

_BLOCK_BYTES = 2**25
_MOST_SUMS_BYTES = 2**26
_UTTERANCES_EACH = 4  # enough to show how a speaker varies
RowFunction = Callable[[np.ndarray], np.ndarray]


def in_blocks(data: Background, transform: RowFunction = np.asarray, shifts: RowFunction | None = None) -> Blocks:
    """Return a reader of the background's rows, as `transform` leaves them, with the `shifts` of each utterance's."""

    def joined(matrices: list[np.ndarray], speakers: list[int]) -> Block:
        moved = np.concatenate([shifts(rows) for rows in matrices]) if shifts else None
        return Block(np.concatenate(matrices), np.repeat(speakers, [len(rows) for rows in matrices]), moved)

    def read() -> Iterator[Block]:
        is_small = data.sizes.sum() <= FEW_VECTORS
        matrices, speakers, n_bytes = list[np.ndarray](), list[int](), 0
        for utterance, rows in data:
            if len(rows):
                rows = rows.astype(np.promote_types(rows.dtype, np.float32), copy=False)
                matrices.append(transform(rows))
                speakers.append(utterance.speaker)
                n_bytes += rows.nbytes
            if n_bytes >= _BLOCK_BYTES and not is_small:
                yield joined(matrices, speakers)
                matrices, speakers, n_bytes = [], [], 0
        if matrices:
            yield joined(matrices, speakers)

    return read


def over_background(each: Pass[Blocks], read: Callable[[Background], Blocks]) -> Pass[Background]:
    """Return a pass over blocks of vectors as one over the background, from which `read` makes those."""
    return Pass(lambda state, data: each.gather(state, read(data)), each.update)


@dataclass(frozen=True)
class Backend(InPasses):
    """Learns from sums over every speaker. Past `most_utterances`, it takes only a few utterances of each."""

    name = "back-end"
    version = 4

    recipe: backend.Recipe
    most_utterances: int | None

    @property
    def learns(self) -> bool:
        return self.recipe.learns

    @property
    def _width(self) -> float:
        return self.source.nbytes(1) / front_end(self.source).n_pieces(1) / 4

    @property
    def sums_bytes(self) -> int:
        return int(min(4 * self._width**2, _MOST_SUMS_BYTES))

    def cost(self, given: Workload) -> FitCost:
        width, recipe = self._width, self.recipe
        n_decompositions = (1 if recipe.nuisance_rank else 0) + (4 if recipe.projects else 0)
        rank = min(2 * given.n_sessions, width)  # of the covariance
        n_directions = min(recipe.nuisance_rank, given.n_sessions / 3) + (3 * rank if recipe.projects else 0)
        is_few = given.n_sessions <= FEW_VECTORS  # then one task holds the vectors
        return FitCost(
            shared=n_decompositions * 2 * given.n_sessions * width * rank * PRODUCT_SECONDS,
            alone=n_decompositions * 7e-11 * rank**3,
            nbytes=4 * width * (n_directions + 2),
            held=min(n_decompositions, 1) * (16 * rank**2 + (4 * given.nbytes if is_few else 0)),
        )

    def select(self, background: Sequence[Utterance]) -> Sequence[Utterance]:
        if not self.learns:
            return []
        if self.most_utterances is None:
            return background
        return spread(background, self.most_utterances, least_each=_UTTERANCES_EACH)

    def _blocks(self, data: Background) -> Blocks:
        front = front_end(self.source)
        if self.recipe.nuisance_rank and isinstance(front, Variants) and front.n_copies:
            return in_blocks(data, shifts=front.shifts)
        return in_blocks(data)

    def passes(self, fitted: Fitted) -> list[Pass[Background]]:
        return [over_background(each, self._blocks) for each in backend_passes(self.recipe)] if self.learns else []

    def transform(self, fitted: Fitted) -> backend.Transform:
        return fitted[self].prepared(backend.Transform, self.recipe)


@dataclass(frozen=True)
class MeanVector(PerModel):
    """A speaker model of one row: the number of the speaker's vectors, then their mean."""

    name = "mean-vector"

    backend: Backend

    @staticmethod
    def counts_and_means(models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the two parts of the rows of some `models`."""
        return models[:, 0], models[:, 1:]

    def vectors(self, enrolments: Enrolments, fitted: Fitted) -> Matrices:
        """Return each enrolment's vectors, as they enter the back end."""
        return enrolments.pooled

    def train_all(self, enrolments: Enrolments, fitted: Fitted) -> Matrices:
        vectors, transform = self.vectors(enrolments, fitted), self.backend.transform(fitted)
        # Each vector is first made a model of its own, which is all that a model of one utterance needs.
        models = in_steps(lambda rows: np.column_stack([np.ones(len(rows)), transform.apply(rows)]), vectors.rows)
        if len(models) > len(vectors):
            counts, sums = self.counts_and_means(np.add.reduceat(models, vectors.offsets[:-1]))
            models = np.column_stack([counts, sums / counts[:, None]])
        return Matrices.of_rows(models)

    def train(self, enrolment: Enrolment, fitted: Fitted) -> np.ndarray:
        return self.train_all(Enrolments.of(enrolment), fitted).rows


@dataclass(frozen=True)
class Similarity(ProductScorer):
    """The cosine, or PLDA's likelihood ratio, of a test's vector and a speaker's mean."""

    name = "similarity"
    version = 2

    backend: Backend

    @property
    def of_vectors(self) -> MeanVector:
        """The stage that makes a speaker's model from the vectors that tests have."""
        return MeanVector(self.source, self.backend)

    def models_of(self, vectors: Matrices, fitted: Fitted) -> Matrices:
        """Return a speaker model of each of `vectors`."""
        n = len(vectors)
        return self.of_vectors.train_all(Enrolments([""] * n, vectors, np.ones(n, int), [()] * n), fitted)

    def weights_and_offsets(self, models: np.ndarray, fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
        counts, means = MeanVector.counts_and_means(models)
        if self.backend.recipe.scoring == "plda":
            return plda.enrolled_terms(fitted[self.backend]["spreads"], means, counts)
        return linear.unit(means), np.zeros(len(means))

    def terms(self, tests: np.ndarray, fitted: Fitted) -> np.ndarray:
        vectors, recipe = self.backend.transform(fitted).apply(tests), self.backend.recipe
        if recipe.scoring == "plda":
            return plda.terms_of_tests(vectors)
        return vectors if recipe.length_norm else linear.unit(vectors)


class BackendSettings(Settings):
    centre: bool = Field(True, description="Subtract the background's mean vector.")
    nuisance_rank: int = Field(0, ge=0, description="First damp this many directions in which a voice varies most.")
    nuisance_prior: int = Field(
        0, ge=0, description="Damp cautiously, as if so many more sessions had varied alike in all directions."
    )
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

    def vector_scorer(self, vectors: PerUtterance, training: PerUtterance) -> Scorer:
        """Return the scorer of `vectors`, with a back end learnt on the rows of `training`."""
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
