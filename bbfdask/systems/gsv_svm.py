"""Support vector machines on Gaussian supervectors, with NAP (Campbell et al., 2006)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from bbfdask.models import Arrays, linear, svm
from bbfdask.models.passes import Pass, Sums
from bbfdask.models.sums import Blocks, Shape, direction_passes, require_sessions, within_speakers
from bbfdask.stages.data import Background, Enrolment, Utterance
from bbfdask.stages.kinds import Fitted, InPasses, PerModel, Scorer
from bbfdask.stages.products import ProductScorer
from bbfdask.stages.sampling import by_turn, drawn, picked, some_speakers, spread
from bbfdask.stages.system import Context, Norm, System, changed
from bbfdask.stages.ubm import SessionSettings, Statistics, Ubm
from bbfdask.stages.vectors import in_blocks, over_background
from bbfdask.stages.workload import PRODUCT_SECONDS, FitCost, Workload

_MOST_IMPOSTORS, _IMPOSTOR_BYTES = 2000, 2**28


@dataclass(frozen=True)
class Impostors(InPasses):
    """The nuisance directions of the whole background, and the supervectors that every speaker is trained against.

    Those are held in memory, so they are a sample: of every speaker if they fit, or else one each of as many as do.
    """

    name = "impostors"
    holds = "voiceprints of the background's speakers, without their names"
    version = 3

    source: Statistics
    ubm: Ubm
    relevance: float
    nap_rank: int

    def supervectors(self, statistics: np.ndarray, fitted: Fitted) -> np.ndarray:
        return svm.supervectors(statistics, fitted[self.ubm]["weights"], self.relevance)

    @property
    def _most_impostors(self) -> int:
        return min(_MOST_IMPOSTORS, _IMPOSTOR_BYTES // (4 * self.source.size))

    def _pool(self, background: Sequence[Utterance]) -> list[Utterance]:
        return spread(some_speakers(background, self._most_impostors, self.ubm.seed), self._most_impostors)

    def select(self, background: Sequence[Utterance]) -> Sequence[Utterance]:
        return background if self.nap_rank else self._pool(background)

    def learnt_from(self, background: Sequence[Utterance]) -> dict[str, list[Utterance]]:
        pool = {self.name: self._pool(background)}
        return {"nap": list(background)} | pool if self.nap_rank else pool

    @property
    def _rank(self) -> int:
        return min(self.nap_rank, self.source.size // 2)

    @property
    def sums_bytes(self) -> int:
        return 4 * self.source.size * min(self.source.size, self._rank + 100)

    def cost(self, given: Workload) -> FitCost:
        size, n_impostors = self.source.size, min(given.n_sessions, self._most_impostors)
        rank = min(given.n_sessions, size, 4096) if self._rank else 0
        shared = 2 * given.n_sessions * size * rank * PRODUCT_SECONDS
        alone = 7e-11 * rank**3 + n_impostors**2 * size * PRODUCT_SECONDS
        n_bytes = 4 * (n_impostors * (size + n_impostors) + size * self._rank)
        return FitCost(shared, alone, n_bytes, held=3 * max(n_bytes, 4 * rank * size))

    def start(self, data: Background, fitted: Fitted) -> Arrays:
        """Choose the impostors among the rows of the pool's utterances."""
        pool = set(self._pool(data.utterances))
        speaker = np.repeat(data.speakers, data.sizes)
        if self._rank:
            require_sessions(len(speaker), len(np.unique(speaker)))
        candidates = np.flatnonzero(np.repeat([utterance in pool for utterance in data.utterances], data.sizes))
        random_keys = np.random.default_rng(self.ubm.seed).permutation(len(candidates)).argsort()
        chosen = candidates[drawn(speaker[candidates], random_keys, self._most_impostors)]
        return {
            "chosen": by_turn(speaker, chosen),
            "n_vectors": np.array([len(speaker)]),
            "directions": np.empty((self.source.size, 0), np.float32),
        }

    def _nap_passes(self, fitted: Fitted) -> list[Pass[Background]]:
        """Find the directions in which one speaker's supervectors vary most."""

        def blocks_of(data: Background) -> Blocks:
            return in_blocks(data, lambda rows: self.supervectors(rows, fitted))

        passes = direction_passes(
            rows_of=lambda state, blocks: (block.vectors for block in within_speakers(blocks())),
            shape_of=lambda state: Shape(state["n_vectors"].item(), self.source.size, self._rank),
            finish=lambda state, deviations, _: state | {"directions": linear.principal(deviations, self._rank)},
        )
        return [over_background(each, blocks_of) for each in passes]

    def passes(self, fitted: Fitted) -> list[Pass[Background]]:
        def collect(state: Arrays, data: Background) -> Sums:
            every_row = ((utterance.speaker, row) for utterance, rows in data for row in rows)
            return {"vectors": [self.supervectors(row[None], fitted) for _, row in picked(every_row, state["chosen"])]}

        def project(state: Arrays, sums: Sums) -> Arrays:
            directions, (speaker, _) = state["directions"], state["chosen"].T
            vectors = svm.project_out(np.concatenate(sums["vectors"]), directions)
            return {"directions": directions, "vectors": vectors, "gram": vectors @ vectors.T, "speaker": speaker}

        return [*(self._nap_passes(fitted) if self._rank else []), Pass(collect, project)]

    def project(self, statistics: np.ndarray, fitted: Fitted) -> np.ndarray:
        return svm.project_out(self.supervectors(statistics, fitted), fitted[self]["directions"])


@dataclass(frozen=True)
class Machine(PerModel):
    name = "svm"

    ubm: Ubm
    impostors: Impostors
    cost: float

    def train(self, enrolment: Enrolment, fitted: Fitted) -> np.ndarray:
        pool, sessions = fitted[self.impostors], np.concatenate(enrolment.data)
        own = self.impostors.project(np.vstack([sessions, sessions.sum(axis=0)]), fitted)
        others = enrolment.others(pool["speaker"])
        return svm.one_against_all(own, pool["vectors"], pool["gram"], others, self.cost)[None]

    def work(self, seconds: float, n_background_speakers: int) -> float:
        n_impostors = min(25 * n_background_speakers, _MOST_IMPOSTORS)
        return n_impostors * (1e-8 * n_impostors + 3e-9 * self.impostors.source.size)

    def nbytes(self, seconds: float) -> float:
        return self.source.nbytes(seconds)


@dataclass(frozen=True)
class Margin(ProductScorer):
    name = "margin"
    version = 2

    ubm: Ubm
    impostors: Impostors

    def weights_and_offsets(self, models: np.ndarray, fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
        return models[:, :-1], models[:, -1]

    def terms(self, tests: np.ndarray, fitted: Fitted) -> np.ndarray:
        return np.concatenate([self.impostors.project(statistics[None], fitted) for statistics in tests])


class GsvSvm(System, SessionSettings):
    """A linear SVM for each speaker, on adapted means without their nuisance directions."""

    norm: Norm = changed(System, "norm", "t")
    relevance: float = Field(4, gt=0, description="The frames that move a mean half way.")
    nap_rank: int = Field(32, ge=0, description="Nuisance directions to remove; 0 turns NAP off.")
    svm_cost: float = Field(1, gt=0, description="The SVM's C.")

    def recipe(self, context: Context) -> Scorer:
        whole, sessions = self.statistics(ubm := self.ubm(context), context)
        impostors = Impostors(sessions, ubm, self.relevance, self.nap_rank)
        return Margin(whole, Machine(whole, ubm, impostors, self.svm_cost), ubm, impostors)
