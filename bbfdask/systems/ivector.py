"""I-vectors (Dehak et al., 2011), with the shared back end."""

from typing import Any

from pydantic import Field

from bbfdask.auto import Auto
from bbfdask.stages.factors import IvectorSystem
from bbfdask.stages.kinds import Scorer
from bbfdask.stages.system import Context
from bbfdask.stages.ubm import FullUbm


class Ivector(IvectorSystem):
    """I-vectors of cepstra, whose frames a UBM aligns."""

    full_covariance: bool = Field(False, description="Give the UBM full covariances.")
    selected_gaussians: Auto[int] = Field(
        None,
        ge=1,
        description="With those, a frame meets so many, by their diagonals; auto means 20, or all under 512.",
    )

    def in_effect(self, context: Context) -> dict[str, Any]:
        sizes = super().in_effect(context)
        usual = 20 if sizes["n_gaussians"] >= 512 else sizes["n_gaussians"]  # among fewer, choosing costs what it saves
        return sizes | {"selected_gaussians": self.selected_gaussians or usual}

    def recipe(self, context: Context) -> Scorer:
        ubm = self.ubm(context)
        if self.full_covariance:
            ubm = FullUbm(**vars(ubm), diagonal=ubm, n_selected=self.in_effect(context)["selected_gaussians"])
        return self.ivectors(ubm, context)
