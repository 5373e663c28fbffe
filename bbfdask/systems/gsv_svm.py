"""Support vector machines on Gaussian supervectors, with NAP (Campbell et al., 2006)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from bbfdask.models import svm
from bbfdask.systems.base import Context, Norm, System, changed
from bbfdask.systems.stages import Arrays, Background, Enrolment, Fit, Fitted, PerModel, Scorer, Tests
from bbfdask.systems.ubm import SessionSettings, Ubm
from bbfdask.systems.vectors import stacked

_MOST_IMPOSTORS, _IMPOSTOR_BYTES = 2000, 2**28


@dataclass(frozen=True)
class Impostors(Fit):
    """The nuisance directions, and the supervectors that every client is trained against."""

    name = "impostors"

    ubm: Ubm
    relevance: float
    nap_rank: int

    def supervectors(self, statistics: np.ndarray, fitted: Fitted) -> np.ndarray:
        return svm.supervectors(statistics, fitted[self.ubm]["weights"], self.relevance)

    def fit(self, data: Background, fitted: Fitted) -> Arrays:
        vectors, speaker = stacked(data, lambda rows: self.supervectors(rows, fitted))
        directions = svm.nuisance_directions(
            vectors, np.unique(speaker, return_inverse=True)[1], min(self.nap_rank, vectors.shape[1] // 2)
        )
        n_kept = min(len(vectors), _MOST_IMPOSTORS, _IMPOSTOR_BYTES // vectors[0].nbytes)
        kept = np.sort(np.random.default_rng(self.ubm.seed).permutation(len(vectors))[:n_kept])
        vectors = svm.project_out(vectors[kept], directions)
        return {"directions": directions, "vectors": vectors, "gram": vectors @ vectors.T, "speaker": speaker[kept]}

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
