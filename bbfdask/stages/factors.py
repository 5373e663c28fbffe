"""Training a subspace of the UBM's means on the cluster, and the i-vectors that it gives."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from bbfdask.auto import Auto
from bbfdask.models import Arrays, subspace
from bbfdask.models.passes import Pass, Sums
from bbfdask.stages.data import Background
from bbfdask.stages.kinds import Derived, Fitted, InPasses, Scorer, front_end
from bbfdask.stages.system import Context, Norm, System, changed
from bbfdask.stages.ubm import SessionSettings, Statistics, Ubm
from bbfdask.stages.vectors import BackendSettings
from bbfdask.stages.workload import PRODUCT_SECONDS, FitCost, Workload


def _subspace(arrays: Arrays, n_gaussians: int) -> subspace.Subspace:
    return subspace.Subspace(arrays["loadings"], n_gaussians)


@dataclass(frozen=True)
class Loadings(InPasses):
    """A subspace in which every session has factors of its own."""

    name = "total-variability"

    source: Statistics
    n_iterations: int
    rank: int
    minimum_divergence: bool

    @property
    def learns(self) -> bool:
        return self.n_iterations > 0

    @property
    def sums_bytes(self) -> int:
        return 4 * self.rank * (self.source.size + self.source.ubm.n_gaussians * self.rank // 2)

    @property
    def session_seconds(self) -> float:
        """About how long it takes to find one session's factors."""
        return self.sums_bytes / 2 * PRODUCT_SECONDS + 5e-11 * self.rank**3 + 3e-5

    def n_units(self, given: Workload) -> float:
        """Return how many things have factors."""
        return given.n_sessions

    def cost(self, given: Workload) -> FitCost:
        expecting = 3 * self.n_units(given) * self.session_seconds
        maximizing = 4e-11 * self.source.ubm.n_gaussians * self.rank**3 + 1e-9 * self.sums_bytes
        n_bytes = 4 * self.rank * self.source.size
        return FitCost(self.n_iterations * expecting, self.n_iterations * maximizing, n_bytes, 4 * self.sums_bytes)

    def ready(self, fitted: Fitted) -> subspace.Subspace:
        return fitted[self].prepared(_subspace, self.source.ubm.n_gaussians)

    def units(self, data: Background, fitted: Fitted) -> Iterable[np.ndarray]:
        """Return matrices with a row of statistics for each thing that has factors."""
        return (rows for _, rows in data)

    def start(self, data: Background, fitted: Fitted) -> Arrays:
        return {"loadings": subspace.start(self.rank, self.source.size, self.source.ubm.seed)}

    def passes(self, fitted: Fitted) -> list[Pass[Background]]:
        def expect(state: Arrays, data: Background) -> Sums:
            return _subspace(state, self.source.ubm.n_gaussians).expect(self.units(data, fitted))

        def maximize(state: Arrays, sums: Sums) -> Arrays:
            return {"loadings": subspace.maximize(sums, minimum_divergence=self.minimum_divergence)}

        return [Pass(expect, maximize)] * self.n_iterations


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


class IvectorSystem(System, SessionSettings, BackendSettings):
    """An utterance's factors in the total variability space (Dehak et al., 2011), compared by PLDA."""

    norm: Norm = changed(System, "norm", "s")
    n_factors: Auto[int] = Field(
        None, ge=1, le=1000, description="An i-vector's length; auto means up to 400, by the background's size."
    )
    factor_iterations: int = Field(5, ge=1, le=100, description="EM iterations of the subspace.")
    minimum_divergence: bool = Field(True, description="Keep the factors standard normal, which speeds EM up.")

    def in_effect(self, context: Context) -> dict[str, Any]:
        rank = self.n_factors or min(max(10 * round(context.seconds**0.5 / 7.5), 10), 400)
        return super().in_effect(context) | {"n_factors": rank}

    def ivectors(self, ubm: Ubm, context: Context) -> Scorer:
        """Return the stages that make i-vectors of the statistics of `ubm`, and compare them."""
        whole, sessions = self.statistics(ubm, context)
        rank = min(self.in_effect(context)["n_factors"], whole.size)
        loadings = Loadings(sessions, self.factor_iterations, rank, self.minimum_divergence)
        return self.vector_scorer(Extract(whole, loadings), Extract(sessions, loadings))
