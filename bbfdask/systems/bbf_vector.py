"""One bank of binary features for all speakers, with the shared back end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from bbfdask.auto import Auto
from bbfdask.bbf.evidence import attribute, by_class
from bbfdask.bbf.model import BoostedModel
from bbfdask.matrices import Matrices
from bbfdask.models import Arrays, backend, linear
from bbfdask.models.passes import Pass, Sums
from bbfdask.stages.data import Background, Enrolments, Utterance
from bbfdask.stages.explaining import Explaining
from bbfdask.stages.features import BandSettings
from bbfdask.stages.kinds import Derived, Fitted, InPasses, Scorer
from bbfdask.stages.sampling import all_sessions, choose_sessions, picked, sessions_of, some_speakers, spread
from bbfdask.stages.system import Context, changed
from bbfdask.stages.variants import VariantSettings
from bbfdask.stages.vectors import Backend, CosineSystem, MeanVector, Similarity
from bbfdask.stages.workload import FitCost, Workload

if TYPE_CHECKING:
    from bbfdask.bbf.bank import Bank

_MOST_UTTERANCES, _SAMPLE_FRAMES = 3000, 40_000
_BACK_END_UTTERANCES = 8000
_MOST_SESSIONS, _SESSION_BYTES = 8192, 2**28
_FIRING_SECONDS = 4e-10  # for one feature on one frame


@dataclass(frozen=True)
class FeatureBank(InPasses):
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

    def start(self, data: Background, fitted: Fitted) -> Arrays:
        return {"sample_share": np.array([_SAMPLE_FRAMES / data.sizes.sum()])}

    def _sample(self, state: Arrays, data: Background) -> Sums:
        """Take a share of the frames, and note the speaker of every session."""
        frames, speakers = [], []
        for utterance, rows in data:
            is_taken = utterance.random_keys(self.seed, len(rows)) < state["sample_share"]
            frames.append(self.source.frames(rows[is_taken]))
            speakers += [utterance.speaker] * len(sessions_of(self.source, rows))
        return {"frames": [np.concatenate(frames)], "speakers": speakers}

    def _draw(self, state: Arrays, sums: Sums) -> Arrays:
        """Draw the candidate features, and the sessions that they will be tried on."""
        from bbfdask.bbf import bank

        n_drawn = self.n_features * self.candidates
        drawn = bank.draw(np.concatenate(sums["frames"]), self.n_bins, n_drawn, self.n_classes, self.seed)
        if self.candidates == 1:
            return drawn
        return drawn | {"sessions": choose_sessions(np.array(sums["speakers"]), self._most_sessions, self.seed)}

    def _try(self, state: Arrays, data: Background) -> Sums:
        from bbfdask.bbf.bank import Bank

        candidates, chosen = Bank(state), picked(all_sessions(self.source, data), state["sessions"])
        return {"vectors": [candidates.vector(frames).astype(np.float16) for _, frames in chosen]}

    def _choose(self, state: Arrays, sums: Sums) -> Arrays:
        from bbfdask.bbf import bank

        drawn, (speaker, _) = {name: state[name] for name in state if name != "sessions"}, state["sessions"].T
        return bank.subset(drawn, bank.select(np.array(sums["vectors"]), speaker, self.n_features, self.seed))

    def passes(self, fitted: Fitted) -> list[Pass[Background]]:
        drawing = Pass(self._sample, self._draw)
        return [drawing] if self.candidates == 1 else [drawing, Pass(self._try, self._choose)]

    def cost(self, given: Workload) -> FitCost:
        n_drawn, n_sessions = self.n_features * self.candidates, min(given.n_sessions, self._most_sessions)
        n_tried = given.n_frames * n_sessions / max(given.n_sessions, 1)
        drawing, choosing = 3e-9 * min(given.n_frames, _SAMPLE_FRAMES) * n_drawn, 5e-8 * n_sessions * n_drawn
        trying = n_tried * n_drawn * _FIRING_SECONDS
        return FitCost(trying, drawing + choosing, nbytes=40 * self.n_features, held=8 * n_sessions * n_drawn)

    def ready(self, fitted: Fitted) -> "Bank":
        from bbfdask.bbf.bank import Bank

        return fitted[self].prepared(Bank)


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

    def work(self, seconds: float) -> float:
        return self.n_frames(seconds) * self.bank.n_features * _FIRING_SECONDS


@dataclass(frozen=True)
class PooledVector(MeanVector):
    """The vector of all a speaker's frames together, which is less noisy than the mean of short utterances' vectors."""

    name = "pooled-vector"

    bank: FeatureBank

    def vectors(self, enrolments: Enrolments, fitted: Fitted) -> Matrices:
        bank = self.bank.ready(fitted)
        return Matrices.of_rows(np.array([bank.vector(frames) for frames in enrolments.pooled]))

    def nbytes(self, seconds: float) -> float:
        return 8 * self.bank.n_features

    def work(self, seconds: float, n_background_speakers: int) -> float:
        return self.source.n_frames(seconds) * self.bank.n_features * _FIRING_SECONDS + 5e-4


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
        return np.column_stack([features, backend.pulled_back(fitted[self.backend], linear.unit(mean))])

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
        bank = FeatureBank(
            source=variants,
            n_bins=bands.n_mels,
            n_features=self.n_features,
            n_classes=self.n_classes,
            candidates=self.candidates,
            seed=context.seed,
        )
        fit = Backend(Rates(variants, bank), self.steps, _BACK_END_UTTERANCES)
        return RateSimilarity(Rates(bands, bank), PooledVector(bands, fit, bank), fit)
