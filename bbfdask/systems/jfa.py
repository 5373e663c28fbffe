"""Joint factor analysis (Kenny et al., 2008). Its three parts are trained one after another."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field

from bbfdask.auto import Auto
from bbfdask.errors import InputError
from bbfdask.models import Arrays, jfa, subspace
from bbfdask.models.passes import Pass, Sums
from bbfdask.stages.data import Background, Enrolment
from bbfdask.stages.factors import Loadings
from bbfdask.stages.kinds import Fitted, InPasses, PerModel, Scorer
from bbfdask.stages.products import ProductScorer
from bbfdask.stages.system import Context, Norm, System, changed
from bbfdask.stages.ubm import SessionSettings, by_speaker
from bbfdask.stages.workload import FitCost, Workload


@dataclass(frozen=True)
class Eigenvoices(Loadings):
    name = "eigenvoices"

    def units(self, data: Background, fitted: Fitted) -> Iterable[np.ndarray]:
        return (sessions.sum(axis=0, keepdims=True) for sessions in by_speaker(data))

    def n_units(self, given: Workload) -> float:
        return given.n_speakers


@dataclass(frozen=True)
class Eigenchannels(Loadings):
    """Learnt on how sessions differ from their speaker, who is eigenvoices plus a MAP residual for now."""

    name = "eigenchannels"

    voices: Eigenvoices
    relevance: float

    def units(self, data: Background, fitted: Fitted) -> Iterable[np.ndarray]:
        voices = self.voices.ready(fitted)
        model = jfa.Jfa(
            voices, subspace.Subspace(voices.loadings[:0], voices.n_gaussians), np.array(self.relevance**-0.5)
        )
        return (subspace.shifted(rows, model.speaker(rows), voices.n_gaussians) for rows in by_speaker(data))


@dataclass(frozen=True)
class Diagonal(InPasses):
    """The diagonal term, which starts as `first` everywhere."""

    name = "diagonal"

    n_iterations: int
    voices: Eigenvoices
    channels: Eigenchannels
    first: float

    @property
    def learns(self) -> bool:
        return self.n_iterations > 0

    def model(self, fitted: Fitted, state: Arrays | None = None) -> jfa.Jfa:
        return jfa.Jfa(self.voices.ready(fitted), self.channels.ready(fitted), (state or fitted[self])["d"])

    @property
    def session_seconds(self) -> float:
        """About how long it takes to find the factors of a speaker with one session."""
        return 3 * (self.voices.session_seconds + self.channels.session_seconds)

    def cost(self, given: Workload) -> FitCost:
        return FitCost(shared=self.n_iterations * given.n_sessions * self.session_seconds)

    def start(self, data: Background, fitted: Fitted) -> Arrays:
        return {"d": np.full(self.voices.source.size, self.first, np.float32)}

    def passes(self, fitted: Fitted) -> list[Pass[Background]]:
        def expect(state: Arrays, data: Background) -> Sums:
            return self.model(fitted, state).expect_diagonal(by_speaker(data))

        def maximize(state: Arrays, sums: Sums) -> Arrays:
            return {"d": (sums["cross"] / np.maximum(sums["second"], 1e-6)).astype(np.float32)}

        return [Pass(expect, maximize)] * self.n_iterations


@dataclass(frozen=True)
class SpeakerOffsets(PerModel):
    name = "speaker-offsets"

    parts: Diagonal

    def train(self, enrolment: Enrolment, fitted: Fitted) -> np.ndarray:
        return self.parts.model(fitted).speaker(np.concatenate(enrolment.data))[None]

    def work(self, seconds: float, n_background_speakers: int) -> float:
        return 4 * self.parts.session_seconds

    def nbytes(self, seconds: float) -> float:
        return self.source.nbytes(seconds)


@dataclass(frozen=True)
class Linear(ProductScorer):
    name = "linear-scores"
    version = 2

    parts: Diagonal

    def weights_and_offsets(self, models: np.ndarray, fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
        return models, np.zeros(len(models))

    def terms(self, tests: np.ndarray, fitted: Fitted) -> np.ndarray:
        model = self.parts.model(fitted)
        return np.array([model.evidence(statistics[None]) for statistics in tests])

    def test_seconds(self, seconds: float) -> float:
        return self.parts.session_seconds


class Jfa(System, SessionSettings):
    """Speaker and channel as separate subspaces of the means, scored linearly."""

    norm: Norm = changed(System, "norm", "zt")
    n_eigenvoices: Auto[int] = Field(
        None, ge=0, le=1000, description="Eigenvoices; auto means up to 300, by the speakers."
    )
    n_eigenchannels: Auto[int] = Field(
        None, ge=0, le=1000, description="Eigenchannels; auto means up to 100, by the size."
    )
    diagonal: Literal["trained", "map", "none"] = Field(
        "map", description="The diagonal term: by EM, or as MAP has it."
    )
    relevance: float = Field(8, gt=0, description="The frames that move a mean half way.")
    factor_iterations: int = Field(5, ge=1, le=100, description="EM iterations of each part.")

    def in_effect(self, context: Context) -> dict[str, Any]:
        n_voices, n_channels = min(context.n_speakers // 4, 300), min(round(context.seconds**0.5 / 2), 100)
        return super().in_effect(context) | {
            "n_eigenvoices": n_voices if self.n_eigenvoices is None else self.n_eigenvoices,
            "n_eigenchannels": n_channels if self.n_eigenchannels is None else self.n_eigenchannels,
        }

    def recipe(self, context: Context) -> Scorer:
        whole, sessions = self.statistics(self.ubm(context), context)
        sizes = self.in_effect(context)
        n_eigenvoices, n_eigenchannels = sizes["n_eigenvoices"], sizes["n_eigenchannels"]
        if not n_eigenvoices and self.diagonal == "none":
            raise InputError(
                "With no eigenvoices and no diagonal term, JFA has no speaker. Set n_eigenvoices or diagonal."
            )
        n_iterations = self.factor_iterations
        voices = Eigenvoices(
            source=sessions,
            n_iterations=n_iterations if n_eigenvoices else 0,
            rank=n_eigenvoices,
            minimum_divergence=True,
        )
        channels = Eigenchannels(
            source=sessions,
            n_iterations=n_iterations if n_eigenchannels else 0,
            rank=n_eigenchannels,
            minimum_divergence=True,
            voices=voices,
            relevance=self.relevance,
        )
        parts = Diagonal(
            source=sessions,
            n_iterations=n_iterations if self.diagonal == "trained" else 0,
            voices=voices,
            channels=channels,
            first=0.0 if self.diagonal == "none" else self.relevance**-0.5,
        )
        return Linear(whole, SpeakerOffsets(whole, parts), parts)
