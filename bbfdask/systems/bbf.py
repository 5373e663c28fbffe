"""Boosting for each client, made to hold up when the channel changes."""

from bbfdask.systems.base import Context, changed
from bbfdask.systems.features import BandSettings
from bbfdask.systems.stages import Scorer
from bbfdask.systems.variants import VariantSettings
from bbfdask.systems.voting import BoostingSystem


class Bbf(BoostingSystem, BandSettings, VariantSettings):
    """Boosted differences of mean-subtracted mel bands, trained in random conditions and weighed by a discriminant."""

    n_rounds: int = changed(BoostingSystem, "n_rounds", 1024)
    subset: float = changed(BoostingSystem, "subset", 0.007)
    client_share: float | None = changed(BoostingSystem, "client_share", 0.5)
    augment: int | None = changed(VariantSettings, "augment", 2)
    refit: bool = changed(BoostingSystem, "refit", True)

    def recipe(self, context: Context) -> Scorer:
        return self.boosted(self.bands(context.rate), context, lambda frames: self.variants(frames, context))
