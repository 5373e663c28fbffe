"""One bank of binary features for all speakers, with the shared back end."""

from dataclasses import dataclass

import numpy as np

from bbfdask.bbf.evidence import attribute, by_class
from bbfdask.bbf.model import BoostedModel
from bbfdask.matrices import Matrices
from bbfdask.models import backend, linear
from bbfdask.stages.bank import FIRING_SECONDS, BankSettings, FeatureBank, Rates
from bbfdask.stages.data import Enrolments
from bbfdask.stages.explaining import Explaining
from bbfdask.stages.kinds import Fitted, Scorer
from bbfdask.stages.system import Context, changed
from bbfdask.stages.vectors import CosineSystem, MeanVector, Similarity


@dataclass(frozen=True)
class PooledVector(MeanVector):
    """The vector of all a speaker's frames together, which is less noisy than the mean of short utterances' vectors."""

    name = "pooled-vector"

    bank: FeatureBank

    @property
    def of_one_utterance(self) -> MeanVector:
        return MeanVector(Rates(self.source, self.bank), self.backend)

    def vectors(self, enrolments: Enrolments, fitted: Fitted) -> Matrices:
        bank = self.bank.ready(fitted)
        return Matrices.of_rows(np.array([bank.vector(frames) for frames in enrolments.pooled]))

    def nbytes(self, seconds: float) -> float:
        return 8 * self.bank.n_features

    def work(self, seconds: float, n_background_speakers: int) -> float:
        return self.source.n_frames(seconds) * self.bank.n_features * FIRING_SECONDS + 5e-4


@dataclass(frozen=True)
class RateSimilarity(Similarity, Explaining):
    """A cosine is a weighted sum of the test's rates, so a model is a weight for each of the bank's features."""

    name = "rate-similarity"

    models: PooledVector

    def sounds(self, fitted: Fitted) -> list[str]:
        return [f"class {c + 1}" for c in range(len(fitted[self.models.bank]["centres"]))]

    def features(self, model: np.ndarray, fitted: Fitted) -> np.ndarray:
        bank = fitted[self.models.bank]
        features = bank["features"] + np.outer(bank["sound"] * self.spectral.width, [1, 1, 0])
        _, (mean,) = MeanVector.counts_and_means(model)
        return np.column_stack(
            [features, backend.pulled_back(fitted[self.backend], linear.unit(mean).astype(np.float32))]
        )

    def evidence(self, model: np.ndarray, frames: np.ndarray, fitted: Fitted) -> np.ndarray:
        bank, usual = self.models.bank.ready(fitted), fitted[self.models.bank]["rates"]
        (fired, seen), vector = bank.counts(frames), bank.vector(frames)
        length = np.linalg.norm(self.backend.transform(fitted).projected(vector[None]))
        # Each entry of the vector is shared among the frames on which its feature fired more, or less, than usual.
        excess = fired - seen * usual
        per_frame = np.divide(vector, excess * length, out=np.zeros(len(vector)), where=np.abs(excess) > 1e-6)
        features = BoostedModel(self.features(model, fitted))
        classed = by_class(frames, bank.sounds(frames), len(self.sounds(fitted)))
        return attribute(classed, features.with_weights(features.weights * per_frame), usual, len(self.spectral.hertz))


class BbfVector(CosineSystem, BankSettings):
    """An utterance's firing rates on one bank of features, compared by their cosine. Enrolment needs no training."""

    cohort_size: int = changed(CosineSystem, "cohort_size", 1500)
    cohort_top: int = changed(CosineSystem, "cohort_top", 100)
    nuisance_rank: int = changed(CosineSystem, "nuisance_rank", 600)
    shrinkage: float = changed(CosineSystem, "shrinkage", 0.03)

    def recipe(self, context: Context) -> Scorer:
        bands, bank = self.bands(context.rate), self.bank(context)
        fit = bank.backend(self.steps)
        return RateSimilarity(Rates(bands, bank), PooledVector(bands, fit, bank), fit)
