"""Boosting for each speaker, made to hold up when the channel changes."""

from bbfdask.auto import Auto
from bbfdask.stages.features import BandSettings
from bbfdask.stages.kinds import Scorer
from bbfdask.stages.system import Context, changed
from bbfdask.stages.variants import VariantSettings
from bbfdask.stages.voting import BoostingSystem


class Bbf(BoostingSystem, BandSettings, VariantSettings):
    """Boosted differences of mean-subtracted mel bands, trained in random conditions and weighed by a discriminant."""

    n_rounds: int = changed(BoostingSystem, "n_rounds", 1024)
    subset: float = changed(BoostingSystem, "subset", 0.007)
    client_share: float | None = changed(BoostingSystem, "client_share", 0.5)
    augment: Auto[int] = changed(VariantSettings, "augment", 2)
    refit: bool = changed(BoostingSystem, "refit", True)

    def recipe(self, context: Context) -> Scorer:
        return self.boosted(self.bands(context.rate), context, vary=lambda frames: self.variants(frames, context))
