"""Giving a boosted model's features new weights."""

import io
import zipfile
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from bbfdask.bbf import refit
from bbfdask.bbf.model import BoostedModel, FeatureTable, normalized
from bbfdask.bbf.scoring import Features
from bbfdask.errors import InputError
from bbfdask.models import Arrays
from bbfdask.stages.boosting import Boost
from bbfdask.stages.data import Enrolment
from bbfdask.stages.features import Spectral
from bbfdask.stages.kinds import Fitted, Imported, Refined
from bbfdask.stages.negatives import Sessions
from bbfdask.stages.workload import PRODUCT_SECONDS


@dataclass(frozen=True)
class Mask(Imported):
    """How often each pair of `spectral`'s frequencies was chosen on other speech (Fér, 2012, section 4.3.3)."""

    name = "mask"

    spectral: Spectral

    def _density(self, data: bytes) -> np.ndarray:
        """Return the file's counts, made symmetric and smooth, at this front end's bins: (n_bins, n_bins)."""
        with np.load(io.BytesIO(data)) as stored:
            hertz, counts = stored["hertz"], stored["counts"].astype(float)
        nearest = np.abs(self.spectral.hertz[:, None] - hertz).argmin(axis=1)
        return gaussian_filter(counts + counts.T, sigma=1)[np.ix_(nearest, nearest)]

    def parse(self, data: bytes) -> Arrays:
        refusal = InputError(f"{self.path} is no map of pairs. Give the pairs.npz that `bbfdask inspect` writes.")
        try:
            density = self._density(data)
        except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile):
            raise refusal from None
        if not (density.min() >= 0 and 0 < density.max() < np.inf):
            raise refusal
        return {"density": density / density.mean()}


@dataclass(frozen=True)
class Reweigh(Refined):
    """Gives the features of the `base` model their final weights, which a `mask` scales if there is one.

    With `sessions`, the weights are a discriminant's and the result is a `RefittedModel`. Without, they are the
    booster's own, and the result is a normalized `BoostedModel`.
    """

    name = "reweigh"
    dims = ("feature", "k1_k2_threshold_weights")

    base: Boost
    sessions: Sessions | None
    mask: Mask | None

    def work(self, seconds: float, n_background_speakers: int) -> float:
        n_sessions = min(25 * n_background_speakers, 3000) if self.sessions else 0
        return n_sessions * self.base.n_steps * (4e-8 + 4 * self.base.n_steps * PRODUCT_SECONDS)

    def _mask_factors(self, features: FeatureTable, fitted: Fitted) -> np.ndarray | float:
        if self.mask is None:
            return 1.0
        density = fitted[self.mask]["density"]
        n_bins = len(density)  # the columns of later frames and other sound classes repeat these bins
        return density[features.k1 % n_bins, features.k2 % n_bins]

    def refine(self, model: np.ndarray, enrolment: Enrolment, fitted: Fitted) -> np.ndarray:
        boosted = BoostedModel(model)
        factors = self._mask_factors(boosted, fitted)
        if self.sessions is not None:
            return self._refitted(model, enrolment, fitted[self.sessions], factors)
        is_corrective = self.base.booster == "corrective"
        alphas = self.base.corrected(model, enrolment, fitted) if is_corrective else boosted.weights
        return normalized(boosted.with_weights(alphas * factors), self.base.n_classes)

    def _refitted(
        self, model: np.ndarray, enrolment: Enrolment, sessions: Arrays, factors: np.ndarray | float
    ) -> np.ndarray:
        features, own_frames = Features(model), self.base.own_frames(enrolment)
        own_rates = features.count(own_frames) / len(own_frames)
        others = enrolment.others(sessions["speaker"])
        rates = (features.count_tiles(sessions["tiles"]) / sessions["n_frames"][:, None])[others]
        weights = refit.discriminant(own_rates, rates, sessions["speaker"][others])
        return refit.standardized(model, weights * factors, rates)
