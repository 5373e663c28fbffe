"""What a system of binary features tells `inspect` and the report."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from bbfdask.stages.features import Spectral
from bbfdask.stages.kinds import Fitted, Scorer, upstream


@dataclass(frozen=True)
class Explaining(Scorer):
    """A scorer whose speaker models can be shown as weighted binary features, and its scores as their votes."""

    @property
    def spectral(self) -> Spectral:
        """The front end, which knows each bin's frequency."""
        return next(stage for stage in upstream(self.source) if isinstance(stage, Spectral))

    @abstractmethod
    def sounds(self, fitted: Fitted) -> list[str]:
        """Return the names of the sound classes. Class c has the columns from ``c * spectral.width`` on."""

    @abstractmethod
    def features(self, model: np.ndarray, fitted: Fitted) -> np.ndarray:
        """Return a stored speaker `model` as the rows (n_features, 4) of a `BoostedModel`."""

    @abstractmethod
    def evidence(self, model: np.ndarray, frames: np.ndarray, fitted: Fitted) -> np.ndarray:
        """Say where in a test its raw score comes from.

        Parameters
        ----------
        model : ndarray
            A speaker model, as it is stored.
        frames : ndarray (n_frames, n_columns)
            The test, as the front end gives it.
        fitted : mapping
            The arrays of all the system's resources.

        Returns
        -------
        ndarray (n_frames, n_bins)
            What each frame and bin adds to the score, beyond what a background speaker's would.
        """
