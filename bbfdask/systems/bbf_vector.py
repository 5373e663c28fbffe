"""One bank of binary features for all speakers, with the shared back end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from bbfdask.auto import Auto
from bbfdask.bbf.evidence import attribute, by_class
from bbfdask.models import backend, linear
from bbfdask.stages.explaining import Explaining
from bbfdask.stages.features import BandSettings
from bbfdask.stages.kinds import (
    Arrays,
    Background,
    Derived,
    Enrolment,
    Fit,
    Fitted,
    Resource,
    Scorer,
    Utterance,
    prepared,
)
from bbfdask.stages.sampling import sessions, some_speakers, spread
from bbfdask.stages.system import Context, changed
from bbfdask.stages.variants import VariantSettings
from bbfdask.stages.vectors import Backend, CosineSystem, MeanVector, Similarity

if TYPE_CHECKING:
    from bbfdask.bbf.bank import Bank

_MOST_UTTERANCES, _SAMPLE_FRAMES = 3000, 40_000
_BACK_END_UTTERANCES = 8000
_MOST_SESSIONS, _SESSION_BYTES = 8192, 2**28


@dataclass(frozen=True)
class FeatureBank(Fit):
    """Drawn on a sample of frames, and chosen on sessions, among which is a pair from each speaker whom it takes."""

    name = "bank"
    version = 2

    n_bins: int
    n_features: int
    n_classes: int
    candidates: int
    seed: int

    @property
    def _most_sessions(self) -> int:
        return min(_SESSION_BYTES // (2 * self.n_features * self.candidates), _MOST_SESSIONS)

    def select(self, background: Sequence[Utterance]) -> Sequence[Utterance]:
        return spread(some_speakers(background, self._most_sessions // 2, self.seed), _MOST_UTTERANCES, least_each=2)

    def fit(self, data: Background, fitted: Fitted) -> Arrays:
        from bbfdask.bbf import bank

        sample, n_drawn, share = [], self.n_features * self.candidates, _SAMPLE_FRAMES / data.n_rows
        for utterance, rows in data:
            lots = utterance.lots(self.seed, len(rows))
            sample.append(self.source.frames(rows[lots < share]))
        drawn = bank.draw(np.concatenate(sample), self.n_bins, n_drawn, self.n_classes, self.seed)
        if self.candidates == 1:
            return drawn
        ready, most = bank.Bank(drawn), self._most_sessions
        vectors, speakers = np.empty((most, n_drawn), np.float16), list[int]()
        for speaker, frames in sessions(self.source, data, most, self.seed):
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


@dataclass(frozen=True)
class RateSimilarity(Similarity, Explaining):
    """A cosine is a weighted sum of the test's rates, so a model is a weight for each of the bank's features."""

    models: PooledVector

    @property
    def described_by(self) -> list[Resource]:
        return [self.models.bank]

    def sounds(self, fitted: Fitted) -> list[str]:
        return [f"class {c + 1}" for c in range(len(fitted[self.models.bank]["centres"]))]

    def features(self, model: np.ndarray, fitted: Fitted) -> np.ndarray:
        bank = fitted[self.models.bank]
        features = bank["features"] + np.outer(bank["sound"] * self.spectral.width, [1, 1, 0])
        return np.column_stack([features, backend.pulled_back(fitted[self.backend], linear.unit(model[0, 1:]))])

    def evidence(self, model: np.ndarray, frames: np.ndarray, fitted: Fitted) -> np.ndarray:
        bank, usual = self.models.bank.ready(fitted), fitted[self.models.bank]["rates"]
        (fired, seen), vector, rows = bank.counts(frames), bank.vector(frames), self.features(model, fitted)
        length = np.linalg.norm(backend.projected(fitted[self.backend], vector[None]))
        excess = fired - seen * usual  # each entry of the vector is shared among the frames that made it
        rows[:, 3] *= np.divide(vector, excess * length, out=np.zeros(len(rows)), where=np.abs(excess) > 1e-6)
        classed = by_class(frames, bank.sounds(frames), len(self.sounds(fitted)))
        return attribute(classed, rows, usual, len(self.spectral.hertz))


class BbfVector(CosineSystem, BandSettings, VariantSettings):
    """An utterance's firing rates on one bank of features, compared by their cosine. Enrolment needs no training."""

    nuisance_rank: int = changed(CosineSystem, "nuisance_rank", 600)
    shrinkage: float = changed(CosineSystem, "shrinkage", 0.03)
    augment: Auto[int] = changed(VariantSettings, "augment", 2)
    n_features: int = Field(4096, ge=16, le=32768, description="The bank's size, which is a vector's length.")
    n_classes: int = Field(4, ge=1, le=16, description="Broad sound classes, each with features of its own.")
    candidates: int = Field(4, ge=1, le=16, description="Random features drawn for each one that boosting keeps.")

    def recipe(self, context: Context) -> Scorer:
        variants = self.variants(bands := self.bands(context.rate), context)
        bank = FeatureBank(variants, bands.n_mels, self.n_features, self.n_classes, self.candidates, context.seed)
        fit = Backend(Rates(variants, bank), self.steps, _BACK_END_UTTERANCES)
        return RateSimilarity(Rates(bands, bank), PooledVector(bands, fit, bank), fit)
