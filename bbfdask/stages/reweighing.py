"""Giving a boosted model's features new weights."""

import io
import zipfile
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from bbfdask.errors import InputError
from bbfdask.stages.boosting import Boost
from bbfdask.stages.features import Spectral
from bbfdask.stages.kinds import Arrays, Enrolment, Fitted, Imported, Refined
from bbfdask.stages.negatives import Sessions


@dataclass(frozen=True)
class Mask(Imported):
    """How often each pair of `spectral`'s frequencies was chosen on other speech (Fér, 2012, section 4.3.3)."""

    name = "mask"

    spectral: Spectral

    def parse(self, data: bytes) -> Arrays:
        try:
            with np.load(io.BytesIO(data)) as stored:
                hertz, counts = stored["hertz"], stored["counts"].astype(float)
            nearest = np.abs(self.spectral.hertz[:, None] - hertz).argmin(axis=1)
            density = gaussian_filter(counts + counts.T, 1)[np.ix_(nearest, nearest)]
        except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile):
            density = np.zeros(1)
        if not (density.min() >= 0 and 0 < density.max() < np.inf):
            raise InputError(f"{self.path} is no map of pairs. Give the pairs.npz that `bbfdask inspect` writes.")
        return {"density": density / density.mean()}


@dataclass(frozen=True)
class Reweigh(Refined):
    """With `sessions`, the weights are a discriminant's, and the model is one for `CosineSet`."""

    name = "reweigh"
    dims = ("feature", "k1_k2_threshold_weights")

    base: Boost
    sessions: Sessions | None
    mask: Mask | None

    def _masking(self, model: np.ndarray, fitted: Fitted) -> np.ndarray | float:
        if self.mask is None:
            return 1.0
        density = fitted[self.mask]["density"]
        return density[*(model[:, :2].T.astype(int) % len(density))]

    def refine(self, model: np.ndarray, enrolment: Enrolment, fitted: Fitted) -> np.ndarray:
        from bbfdask.bbf import refit
        from bbfdask.bbf.scoring import Features, normalized

        masking = self._masking(model, fitted)
        if self.sessions is None:
            alphas = self.base.corrected(model, enrolment, fitted) if self.base.booster == "corrective" else model[:, 3]
            return normalized(np.column_stack([model[:, :3], alphas * masking]), self.base.n_classes)
        pool, features, client = fitted[self.sessions], Features(model), self.base.client(enrolment)
        others = enrolment.others(pool["speaker"])
        rates = (features.count_tiles(pool["tiles"]) / pool["n_frames"][:, None])[others]
        weights = refit.discriminant(features.count(client) / len(client), rates, pool["speaker"][others])
        return refit.standardized(model, weights * masking, rates)
