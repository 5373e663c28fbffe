"""Training a subspace of the UBM's means on the cluster."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bbfdask.models import subspace
from bbfdask.stages.kinds import Arrays, Background, Fitted, Iterative, prepared
from bbfdask.stages.ubm import Statistics


@dataclass(frozen=True)
class Loadings(Iterative):
    """A subspace in which every session has factors of its own."""

    name = "total-variability"

    source: Statistics
    rank: int
    minimum_divergence: bool

    @property
    def learns(self) -> bool:
        return self.n_iterations > 0

    @property
    def sums_bytes(self) -> int:
        return 4 * self.rank * (self.source.size + self.source.ubm.n_gaussians * self.rank // 2)

    def ready(self, state: Arrays) -> subspace.Subspace:
        return prepared(subspace.Subspace, state["loadings"], self.source.ubm.n_gaussians)

    def units(self, data: Background, fitted: Fitted) -> Iterable[np.ndarray]:
        """Matrices with a row of statistics for each thing that has factors."""
        return (rows for _, rows in data)

    def fit(self, data: Background, fitted: Fitted) -> Arrays:
        return {"loadings": subspace.start(self.rank, self.source.size, self.source.ubm.seed)}

    def expect(self, state: Arrays, data: Background, fitted: Fitted) -> Arrays:
        return subspace.Subspace(state["loadings"], self.source.ubm.n_gaussians).expect(self.units(data, fitted))

    def maximize(self, state: Arrays, sums: Arrays) -> Arrays:
        return {"loadings": subspace.maximize(sums, minimum_divergence=self.minimum_divergence)}
