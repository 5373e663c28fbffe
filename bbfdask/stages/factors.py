"""Training a subspace of the UBM's means on the cluster."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bbfdask.models import Arrays, subspace
from bbfdask.models.passes import Pass, Sums
from bbfdask.stages.data import Background
from bbfdask.stages.kinds import Fitted, InPasses
from bbfdask.stages.ubm import Statistics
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
