"""Means adapted from a universal background model (Reynolds et al., 2000)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from bbfdask.models import gmm
from bbfdask.systems.base import Context, Norm, Settings, System, changed
from bbfdask.systems.stages import Enrolment, Fitted, PerModel, Scorer, Tests
from bbfdask.systems.ubm import Statistics, Ubm, UbmSettings


@dataclass(frozen=True)
class Adapt(PerModel):
    name = "adapt"
    dims = ("gaussian", "feature")

    n_gaussians: int
    relevance: float

    def train(self, enrolment: Enrolment, fitted: Fitted) -> np.ndarray:
        return gmm.map_offsets(np.concatenate(enrolment.data).sum(axis=0), self.n_gaussians, self.relevance)


@dataclass(frozen=True)
class TopGaussians(Scorer):
    name = "top-gaussians"

    ubm: Ubm
    top: int

    def score(self, models: Sequence[np.ndarray], tests: Tests, fitted: Fitted) -> Iterator[np.ndarray]:
        from bbfdask.models.adapted import AdaptedModels

        ready = AdaptedModels(gmm.Mixture(fitted[self.ubm]), models, self.top)
        return (ready.score(frames, chosen) for frames, chosen in tests)


class AdaptationSettings(Settings):
    relevance: float = Field(16, gt=0, description="The frames that move a mean half way.")
    top_gaussians: int = Field(5, ge=1, description="The Gaussians that each frame is scored on.")

    def adapted(self, ubm: Ubm) -> Scorer:
        models = Adapt(Statistics(ubm.source, ubm), ubm.n_gaussians, self.relevance)
        return TopGaussians(ubm.source, models, ubm, self.top_gaussians)


class GmmUbm(System, UbmSettings, AdaptationSettings):
    """MAP-adapted means, scored on each frame's best Gaussians."""

    norm: Norm = changed(System, "norm", "s")

    def recipe(self, context: Context) -> Scorer:
        return self.adapted(self.ubm(context))
