"""I-vectors (Dehak et al., 2011), with the shared back end."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from bbfdask.auto import Auto
from bbfdask.stages.factors import Loadings
from bbfdask.stages.kinds import Derived, Fitted, Scorer, front_end
from bbfdask.stages.system import Context, Norm, System, changed
from bbfdask.stages.ubm import FullUbm, SessionSettings
from bbfdask.stages.vectors import BackendSettings


@dataclass(frozen=True)
class Extract(Derived):
    name = "i-vectors"
    dims = ("session", "factor")

    loadings: Loadings

    def compute(self, data: np.ndarray, content: str, fitted: Fitted) -> np.ndarray:
        return self.loadings.ready(fitted).factors(data)

    def nbytes(self, seconds: float) -> float:
        return 4 * self.loadings.rank * front_end(self).n_pieces(seconds)

    def work(self, seconds: float) -> float:
        return front_end(self).n_pieces(seconds) * self.loadings.session_seconds + 0.5e-10 * self.loadings.sums_bytes


class Ivector(System, SessionSettings, BackendSettings):
    """An utterance's factors in the total variability space, compared by PLDA."""

    norm: Norm = changed(System, "norm", "s")
    n_factors: Auto[int] = Field(
        None, ge=1, le=1000, description="An i-vector's length; auto means up to 400, by the background's size."
    )
    factor_iterations: int = Field(5, ge=1, le=100, description="EM iterations of the subspace.")
    minimum_divergence: bool = Field(True, description="Keep the factors standard normal, which speeds EM up.")
    full_covariance: bool = Field(False, description="Give the UBM full covariances.")
    selected_gaussians: Auto[int] = Field(
        None,
        ge=1,
        description="With those, a frame meets so many, by their diagonals; auto means 20, or all under 512.",
    )

    def in_effect(self, context: Context) -> dict[str, Any]:
        rank = self.n_factors or min(max(10 * round(context.seconds**0.5 / 7.5), 10), 400)
        sizes = super().in_effect(context)
        usual = 20 if sizes["n_gaussians"] >= 512 else sizes["n_gaussians"]  # among fewer, choosing costs what it saves
        return sizes | {"n_factors": rank, "selected_gaussians": self.selected_gaussians or usual}

    def recipe(self, context: Context) -> Scorer:
        ubm = self.ubm(context)
        if self.full_covariance:
            ubm = FullUbm(**vars(ubm), diagonal=ubm, n_selected=self.in_effect(context)["selected_gaussians"])
        whole, sessions = self.statistics(ubm, context)
        rank = min(self.in_effect(context)["n_factors"], whole.size)
        loadings = Loadings(sessions, self.factor_iterations, rank, self.minimum_divergence)
        return self.vector_scorer(Extract(whole, loadings), Extract(sessions, loadings))
