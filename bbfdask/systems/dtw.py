"""Text-dependent matching to the nearest enrolled template."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bbfdask.matrices import Matrices
from bbfdask.stages.cepstral import CepstralSettings
from bbfdask.stages.data import Enrolment, TrialBlock
from bbfdask.stages.kinds import Fitted, PerModel, Scorer
from bbfdask.stages.pieces import Pieces
from bbfdask.stages.system import Context, System

_USUAL_SECONDS = 5  # of a model's templates


@dataclass(frozen=True)
class Templates(PerModel):
    """Makes a speaker model that is just the frames of each enrolled recording."""

    name = "templates"
    dims = ("frame", "template_features")

    def train(self, enrolment: Enrolment, fitted: Fitted) -> np.ndarray:
        return Pieces.of(enrolment.data).rows

    def nbytes(self, seconds: float) -> float:
        return self.source.nbytes(seconds)


@dataclass(frozen=True)
class Nearest(Scorer):
    """Scores a test by minus its warped distance to the nearest of a speaker model's templates."""

    name = "nearest-template"

    def score(self, models: Matrices, tests: TrialBlock, fitted: Fitted) -> Iterator[np.ndarray]:
        from bbfdask.models.warping import warp_distance  # Numba is slow to import

        templates = [[np.ascontiguousarray(each) for each in Pieces(model).apart()] for model in models]
        for frames, chosen in tests:
            distances = [min(warp_distance(template, frames) for template in templates[i]) for i in chosen]
            yield -np.array(distances)

    def trial_seconds(self, test_seconds: np.ndarray) -> np.ndarray:
        return 2e-11 * self.source.nbytes(_USUAL_SECONDS) * self.source.n_frames(1) * test_seconds

    def model_factor(self, model_bytes: float) -> float:
        return model_bytes / self.source.nbytes(_USUAL_SECONDS)


class Dtw(System, CepstralSettings):
    """Minus the distance to the nearest of a model's recordings, once they are aligned in time."""

    text_dependent = True
    min_enrolment_seconds = min_test_seconds = 0.1
    max_seconds = 30  # the work grows with the product of two lengths

    @property
    def learns(self) -> bool:
        return False

    def recipe(self, context: Context) -> Scorer:
        frames = self.front_end(context.rate)
        return Nearest(frames, Templates(frames))
