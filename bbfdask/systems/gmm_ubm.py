"""Means adapted from a universal background model (Reynolds et al., 2000)."""

from bbfdask.stages.adaptation import AdaptationSettings
from bbfdask.stages.kinds import Scorer
from bbfdask.stages.system import Context, Norm, System, changed
from bbfdask.stages.ubm import UbmSettings


class GmmUbm(System, UbmSettings, AdaptationSettings):
    """MAP-adapted means, scored on each frame's best Gaussians."""

    norm: Norm = changed(System, "norm", "s")

    def recipe(self, context: Context) -> Scorer:
        return self.adapted(self.ubm(context))
