"""A mixture for each speaker, by maximum likelihood (Reynolds, 1995)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from bbfdask.keys import number
from bbfdask.matrices import Matrices
from bbfdask.models import gmm
from bbfdask.stages.data import Enrolment, TrialBlock
from bbfdask.stages.features import Framed
from bbfdask.stages.kinds import Fitted, PerModel, Scorer
from bbfdask.stages.system import Context, Norm, System, changed
from bbfdask.stages.ubm import Ubm, UbmSettings

_FRAMES_A_GAUSSIAN = 50


@dataclass(frozen=True)
class OwnMixture(PerModel):
    name = "own-mixture"
    dims = ("gaussian", "weight_means_variances")

    source: Framed
    n_gaussians: int
    variance_floor: float
    seed: int

    def train(self, enrolment: Enrolment, fitted: Fitted) -> np.ndarray:
        frames = np.random.default_rng(number(self.seed, enrolment.key)).permutation(np.concatenate(enrolment.data))
        size = min(self.n_gaussians, len(frames) // _FRAMES_A_GAUSSIAN + 1)
        model = gmm.grow(frames, size, floor=self.variance_floor, n_iterations=6)
        return np.column_stack([model["weights"], model["means"], model["variances"]])

    def nbytes(self, seconds: float) -> float:
        return 8 * self.n_gaussians * (1 + 2 * self.source.width)

    def work(self, seconds: float, n_background_speakers: int) -> float:
        return 5e-3 + 5e-6 * self.source.n_frames(seconds)

    @staticmethod
    def mixture(model: np.ndarray) -> gmm.Mixture:
        means, variances = np.hsplit(model[:, 1:], 2)
        return gmm.Mixture({"weights": model[:, 0], "means": means, "variances": variances})


@dataclass(frozen=True)
class LikelihoodRatio(Scorer):
    name = "likelihood-ratio"

    ubm: Ubm

    def score(self, models: Matrices, tests: TrialBlock, fitted: Fitted) -> Iterator[np.ndarray]:
        mixtures = [OwnMixture.mixture(model) for model in models]
        for frames, chosen in tests:
            background = fitted[self.ubm].prepared(gmm.Mixture).log_likelihoods(frames)
            yield np.array([(mixtures[i].log_likelihoods(frames) - background).mean(dtype=np.float64) for i in chosen])

    def trial_seconds(self, test_seconds: np.ndarray) -> np.ndarray:
        return 3e-5 + 2e-7 * self.source.n_frames(1) * test_seconds

    def test_seconds(self, seconds: float) -> float:
        return self.source.n_frames(seconds) * self.ubm.frame_seconds


class Gmm(System, UbmSettings):
    """A mixture trained on each speaker alone, scored against the background's."""

    norm: Norm = changed(System, "norm", "t")
    speaker_gaussians: int = Field(16, ge=1, le=1024, description="A speaker's mixture; fewer for little speech.")
    speaker_floor: float = Field(0.1, gt=0, lt=1, description="Its least variance, as a share of the speaker's own.")

    def recipe(self, context: Context) -> Scorer:
        ubm = self.ubm(context)
        return LikelihoodRatio(
            ubm.source, OwnMixture(ubm.source, self.speaker_gaussians, self.speaker_floor, context.seed), ubm
        )
