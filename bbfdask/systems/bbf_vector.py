"""One bank of binary features for all speakers, with the shared back end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from bbfdask.keys import number
from bbfdask.systems.base import Context, Norm, System, changed
from bbfdask.systems.features import BandSettings
from bbfdask.systems.stages import Arrays, Background, Derived, Enrolment, Fit, Fitted, Scorer, Utterance, prepared
from bbfdask.systems.variants import VariantSettings, sessions, spread
from bbfdask.systems.vectors import BackendSettings, MeanVector, Similarity

if TYPE_CHECKING:
    from bbfdask.bbf.bank import Bank

_MOST_UTTERANCES, _SAMPLE_FRAMES = 3000, 40_000
_MOST_SESSIONS, _SESSION_BYTES = 6000, 2**28


@dataclass(frozen=True)
class FeatureBank(Fit):
    name = "bank"

    n_bins: int
    n_features: int
    n_classes: int
    candidates: int
    seed: int

    def select(self, background: Sequence[Utterance]) -> Sequence[Utterance]:
        return spread(background, _MOST_UTTERANCES)

    def fit(self, data: Background, fitted: Fitted) -> Arrays:
        from bbfdask.bbf import bank

        sample, n_drawn = [], self.n_features * self.candidates
        for utterance, rows in data:
            lots = np.random.default_rng(number(self.seed, utterance.content)).random(len(rows))
            sample += self.source.pieces(rows[lots < _SAMPLE_FRAMES / data.n_rows])
        drawn = bank.draw(np.concatenate(sample), self.n_bins, n_drawn, self.n_classes, self.seed)
        if self.candidates == 1:
            return drawn
        ready, most = bank.Bank(drawn), min(_MOST_SESSIONS, _SESSION_BYTES // (2 * n_drawn))
        vectors, speakers = np.empty((most, n_drawn), np.float16), list[int]()
        for speaker, frames in sessions(self.source, data, most, 500, self.seed):
            vectors[len(speakers)] = ready.vector(frames)
            speakers.append(speaker)
        return bank.subset(drawn, bank.select(vectors[: len(speakers)], np.array(speakers), self.n_features, self.seed))

    def ready(self, fitted: Fitted) -> "Bank":
        from bbfdask.bbf.bank import Bank

        return prepared(Bank, fitted[self])


@dataclass(frozen=True)
class Rates(Derived):
    name = "rates"
    dims = ("session", "feature")

    bank: FeatureBank

    def compute(self, data: np.ndarray, content: str, fitted: Fitted) -> np.ndarray:
        vectors = [self.bank.ready(fitted).vector(frames) for frames in self.source.pieces(data)]
        return np.array(vectors, np.float32).reshape(-1, self.bank.n_features)

    def nbytes(self, seconds: float) -> float:
        return 4 * self.bank.n_features * self.source.n_pieces(seconds)


@dataclass(frozen=True)
class PooledVector(MeanVector):
    """The vector of all a speaker's frames together, which is less noisy than the mean of short utterances' vectors."""

    name = "pooled-vector"

    bank: FeatureBank

    def train(self, enrolment: Enrolment, fitted: Fitted) -> np.ndarray:
        vector = self.bank.ready(fitted).vector(np.concatenate(enrolment.data))
        return super().train(enrolment._replace(data=[vector[None]]), fitted)


class BbfVector(System, BandSettings, VariantSettings, BackendSettings):
    """An utterance's firing rates on one bank of features, compared by their cosine. Enrolment needs no training."""

    norm: Norm = changed(System, "norm", "as")
    cohort_size: int = changed(System, "cohort_size", 250)
    cohort_top: int = changed(System, "cohort_top", 60)
    cohort_apart: bool = changed(System, "cohort_apart", False)
    nuisance_rank: int = changed(BackendSettings, "nuisance_rank", 600)
    wccn: bool = changed(BackendSettings, "wccn", False)
    shrinkage: float = changed(BackendSettings, "shrinkage", 0.03)
    scoring: Literal["plda", "cosine"] = changed(BackendSettings, "scoring", "cosine")
    n_features: int = Field(4096, ge=16, le=32768, description="The bank's size, which is a vector's length.")
    n_classes: int = Field(4, ge=1, le=16, description="Broad sound classes, each with features of its own.")
    candidates: int = Field(4, ge=1, le=16, description="Random features drawn for each one that boosting keeps.")

    def recipe(self, context: Context) -> Scorer:
        variants = self.variants(bands := self.bands(context.rate), context)
        bank = FeatureBank(variants, bands.n_mels, self.n_features, self.n_classes, self.candidates, context.seed)
        backend = self.backend(Rates(variants, bank), _MOST_UTTERANCES)
        return Similarity(Rates(bands, bank), PooledVector(bands, backend, bank), backend)
