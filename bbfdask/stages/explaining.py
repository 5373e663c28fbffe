"""What a system of binary features tells `inspect` and the report."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from bbfdask.stages.features import Spectral
from bbfdask.stages.kinds import Fitted, Resource, Scorer, upstream


@dataclass(frozen=True)
class Explaining(Scorer):
    @property
    def described_by(self) -> list[Resource]:
        """What `sounds` and `features` read, besides the stage's own resources. `evidence` is handed all there are."""
        return []

    @property
    def spectral(self) -> Spectral:
        return next(stage for stage in upstream(self.source) if isinstance(stage, Spectral))

    @abstractmethod
    def sounds(self, fitted: Fitted) -> list[str]:
        """The names of the sound classes. Class c has the columns from ``c * spectral.width`` on."""

    @abstractmethod
    def features(self, model: np.ndarray, fitted: Fitted) -> np.ndarray:
        """A row of k1, k2, threshold and weight for each feature."""

    @abstractmethod
    def evidence(self, model: np.ndarray, frames: np.ndarray, fitted: Fitted) -> np.ndarray:
        """What each of the front end's `frames` and each bin adds to the raw score, beyond a background speaker's."""
