"""Speaker models whose means are adapted from a universal background model, and their scoring."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from bbfdask.matrices import Matrices
from bbfdask.models import gmm
from bbfdask.stages.data import Enrolment, TrialBlock
from bbfdask.stages.kinds import Fitted, PerModel, Scorer
from bbfdask.stages.system import Settings
from bbfdask.stages.ubm import Statistics, Ubm


@dataclass(frozen=True)
class Adapt(PerModel):
    """Makes a speaker model from the enrolment's statistics: how far MAP adaptation moves each whitened mean."""

    name = "adapt"
    dims = ("gaussian", "feature")

    n_gaussians: int
    relevance: float

    def train(self, enrolment: Enrolment, fitted: Fitted) -> np.ndarray:
        statistics = np.concatenate(enrolment.data).sum(axis=0)
        return gmm.map_offsets(statistics, self.n_gaussians, self.relevance)

    def nbytes(self, seconds: float) -> float:
        return self.source.nbytes(seconds)


@dataclass(frozen=True)
class TopGaussians(Scorer):
    """Scores a test by its mean log-likelihood ratio against the `ubm`, on each frame's `top` Gaussians."""

    name = "top-gaussians"

    ubm: Ubm
    top: int

    def score(self, models: Matrices, tests: TrialBlock, fitted: Fitted) -> Iterator[np.ndarray]:
        from bbfdask.models.adapted import AdaptedModels  # Numba is slow to import

        adapted = AdaptedModels(gmm.Mixture(fitted[self.ubm]), models, self.top)
        return (adapted.score(frames, chosen) for frames, chosen in tests)

    def trial_seconds(self, test_seconds: np.ndarray) -> np.ndarray:
        return self.ubm.source.n_frames(1) * test_seconds * self.top * (3e-10 * self.ubm.source.width + 2e-8)

    def test_seconds(self, seconds: float) -> float:
        return 3 * self.source.n_frames(seconds) * self.ubm.frame_seconds


class AdaptationSettings(Settings):
    relevance: float = Field(16, gt=0, description="The frames that move a mean half way.")
    top_gaussians: int = Field(5, ge=1, description="The Gaussians that each frame is scored on.")

    def adapted(self, ubm: Ubm) -> Scorer:
        """Return the stages that adapt `ubm` to each speaker, and score tests against the result."""
        models = Adapt(Statistics(ubm.source, ubm), n_gaussians=ubm.n_gaussians, relevance=self.relevance)
        return TopGaussians(ubm.source, models=models, ubm=ubm, top=self.top_gaussians)
