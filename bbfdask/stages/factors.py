"""Training a subspace of the UBM's means on the cluster."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bbfdask.models import Arrays, subspace
from bbfdask.models.passes import Pass, Sums
from bbfdask.stages.data import Background
from bbfdask.stages.kinds import Fitted, InPasses
from bbfdask.stages.ubm import Statistics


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
