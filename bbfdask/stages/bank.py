"""One bank of binary features for all speakers: choosing it, and an utterance's firing rates on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import Field

from bbfdask.auto import Auto
from bbfdask.bbf import bank
from bbfdask.bbf.bank import Bank
from bbfdask.models import Arrays, backend
from bbfdask.models.passes import Pass, Sums
from bbfdask.stages.data import Background, Utterance
from bbfdask.stages.features import Bands, BandSettings
from bbfdask.stages.kinds import Derived, Fitted, InPasses
from bbfdask.stages.sampling import all_sessions, choose_sessions, picked, sessions_of, some_speakers, spread
from bbfdask.stages.system import Context, changed
from bbfdask.stages.variants import Variants, VariantSettings
from bbfdask.stages.vectors import Backend
from bbfdask.stages.workload import FitCost, Workload

_MOST_UTTERANCES, _SAMPLE_FRAMES = 3000, 40_000
BACK_END_UTTERANCES = 8000
_MOST_SESSIONS, _SESSION_BYTES = 8192, 2**28
FIRING_SECONDS = 4e-10  # for one feature on one frame


@dataclass(frozen=True)
class FeatureBank(InPasses):
    """Drawn on a sample of frames, and chosen on sessions, among which is a pair from each speaker whom it takes."""

    name = "bank"
    version = 2

    n_bins: int
    n_features: int
    n_classes: int
    reach: int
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
        n_drawn = self.n_features * self.candidates
        drawn = bank.draw(np.concatenate(sums["frames"]), self.n_bins, n_drawn, self.n_classes, self.seed, self.reach)
        if self.candidates == 1:
            return drawn
        return drawn | {"sessions": choose_sessions(np.array(sums["speakers"]), self._most_sessions, self.seed)}

    def _try(self, state: Arrays, data: Background) -> Sums:
        candidates, chosen = Bank(state), picked(all_sessions(self.source, data), state["sessions"])
        return {"vectors": [candidates.vector(frames).astype(np.float16) for _, frames in chosen]}

    def _choose(self, state: Arrays, sums: Sums) -> Arrays:
        drawn, (speaker, _) = {name: state[name] for name in state if name != "sessions"}, state["sessions"].T
        return bank.subset(drawn, bank.select(np.array(sums["vectors"]), speaker, self.n_features, self.seed))

    def passes(self, fitted: Fitted) -> list[Pass[Background]]:
        drawing = Pass(self._sample, self._draw)
        return [drawing] if self.candidates == 1 else [drawing, Pass(self._try, self._choose)]

    def cost(self, given: Workload) -> FitCost:
        n_drawn, n_sessions = self.n_features * self.candidates, min(given.n_sessions, self._most_sessions)
        n_tried = given.n_frames * n_sessions / max(given.n_sessions, 1)
        drawing, choosing = 3e-9 * min(given.n_frames, _SAMPLE_FRAMES) * n_drawn, 5e-8 * n_sessions * n_drawn
        trying = n_tried * n_drawn * FIRING_SECONDS
        return FitCost(trying, drawing + choosing, nbytes=40 * self.n_features, held=8 * n_sessions * n_drawn)

    def backend(self, recipe: backend.Recipe) -> Backend:
        """Return the back end that learns from the rates of the bank's own training sessions."""
        return Backend(Rates(self.source, self), recipe, BACK_END_UTTERANCES)

    def ready(self, fitted: Fitted) -> Bank:
        return fitted[self].prepared(Bank)


@dataclass(frozen=True)
class Rates(Derived):
    name = "rates"
    dims = ("session", "feature")

    bank: FeatureBank

    @property
    def _dtype(self) -> type:
        return np.float16 if isinstance(self.source, Variants) else np.float32  # the former are only learnt from

    def compute(self, data: np.ndarray, content: str, fitted: Fitted) -> np.ndarray:
        vectors = [self.bank.ready(fitted).vector(frames) for frames in self.source.pieces(data)]
        return np.array(vectors, self._dtype).reshape(-1, self.bank.n_features)

    def nbytes(self, seconds: float) -> float:
        return 4 * self.bank.n_features * self.source.n_pieces(seconds)

    def work(self, seconds: float) -> float:
        return self.n_frames(seconds) * self.bank.n_features * FIRING_SECONDS


class BankSettings(BandSettings, VariantSettings):
    window_ms: Auto[float] = Field(  # type: ignore[assignment]
        None, ge=4, le=500, description="The length of a frame; auto means 16, or 25 under 16 kHz."
    )
    context_step: Auto[int] = Field(  # type: ignore[assignment]
        None, ge=1, le=100, description="How many frames apart those lie; auto means 2, or 3 under 16 kHz."
    )
    augment: Auto[int] = changed(VariantSettings, "augment", 2)
    round_bands: bool = changed(BandSettings, "round_bands", True)
    n_features: int = Field(4096, ge=16, le=32768, description="The bank's size.")
    n_classes: Auto[int] = Field(
        None, ge=1, le=16, description="Sound classes, each with features of its own; auto means 4, or 2 under 16 kHz."
    )
    reach: Auto[int] = Field(
        None, ge=1, description="How many bands apart a feature's two may lie; auto means 4, or any under 16 kHz."
    )
    candidates: int = Field(
        1, ge=1, le=16, description="Random features drawn for each one that is kept; above 1, boosting chooses."
    )

    def _by_rate(self, rate: int) -> dict[str, Any]:
        """Return those of the settings above that may be "auto", as they are at a sample rate of `rate` hertz."""
        wideband = {"window_ms": 16.0, "context_step": 2, "n_classes": 4, "reach": 4}
        narrowband = {"window_ms": 25.0, "context_step": 3, "n_classes": 2, "reach": self.mels(rate)}
        return {key: getattr(self, key) or usual for key, usual in (wideband if rate >= 16000 else narrowband).items()}

    def bands(self, rate: int) -> Bands:
        chosen = self._by_rate(rate)
        return replace(super().bands(rate), window_ms=chosen["window_ms"], context_step=chosen["context_step"])

    def in_effect(self, context: Context) -> dict[str, Any]:
        return super().in_effect(context) | self._by_rate(context.rate)

    def bank(self, context: Context) -> FeatureBank:
        bands, chosen = self.bands(context.rate), self._by_rate(context.rate)
        return FeatureBank(
            source=self.variants(bands, context),
            n_bins=bands.n_mels,
            n_features=self.n_features,
            n_classes=chosen["n_classes"],
            reach=chosen["reach"],
            candidates=self.candidates,
            seed=context.seed,
        )
