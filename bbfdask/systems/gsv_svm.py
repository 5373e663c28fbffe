"""Support vector machines on Gaussian supervectors, with NAP (Campbell et al., 2006)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from bbfdask.models import svm
from bbfdask.stages.kinds import Arrays, Background, Enrolment, Fit, Fitted, PerModel, Scorer, Tests, Utterance
from bbfdask.stages.sampling import drawn, some_speakers, spread
from bbfdask.stages.system import Context, Norm, System, changed
from bbfdask.stages.ubm import SessionSettings, Statistics, Ubm
from bbfdask.stages.vectors import in_blocks

_MOST_IMPOSTORS, _IMPOSTOR_BYTES = 2000, 2**28


@dataclass(frozen=True)
class Impostors(Fit):
    """The nuisance directions of the whole background, and the supervectors that every client is trained against.

    Those are held in memory, so they are a sample: of every speaker if they fit, or else one each of as many as do.
    """

    name = "impostors"
    version = 2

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

    def _impostors(self, data: Background, fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
        """The sample's supervectors, and the speaker of each."""
        pool = set(self._pool(data.utterances))
        data = data.part(i for i, utterance in enumerate(data.utterances) if utterance in pool)
        speaker = np.array([utterance.speaker for utterance, rows in data for _ in rows], np.int64)
        lots = np.random.default_rng(self.ubm.seed).permutation(len(speaker)).argsort()
        kept = drawn(speaker, lots, self._most_impostors)
        wanted, every_row = set(kept), (row for _, rows in data for row in rows)
        vectors = [self.supervectors(row[None], fitted) for i, row in enumerate(every_row) if i in wanted]
        return np.concatenate(vectors), speaker[kept]

    def fit(self, data: Background, fitted: Fitted) -> Arrays:
        directions = np.empty((self.source.size, 0), np.float32)
        if rank := min(self.nap_rank, self.source.size // 2):
            directions = svm.nuisance_directions(in_blocks(data, lambda rows: self.supervectors(rows, fitted)), rank)
        vectors, speaker = self._impostors(data, fitted)
        vectors = svm.project_out(vectors, directions)
        return {"directions": directions, "vectors": vectors, "gram": vectors @ vectors.T, "speaker": speaker}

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
        return svm.one_against_all(own, pool["vectors"], pool["gram"], enrolment.others(pool["speaker"]), self.cost)[
            None
        ]


@dataclass(frozen=True)
class Margin(Scorer):
    name = "margin"

    ubm: Ubm
    impostors: Impostors

    def score(self, models: Sequence[np.ndarray], tests: Tests, fitted: Fitted) -> Iterator[np.ndarray]:
        for statistics, chosen in tests:
            vector = np.append(self.impostors.project(statistics, fitted), np.float32(1))
            yield np.array([models[i][0] @ vector for i in chosen])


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
