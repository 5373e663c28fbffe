"""Boosting for each client, made to hold up when the channel changes."""

from bbfdask.systems.base import Context, System, changed
from bbfdask.systems.boosting import BoostingSettings
from bbfdask.systems.features import BandSettings
from bbfdask.systems.stages import Scorer
from bbfdask.systems.variants import VariantSettings


class Bbf(System, BoostingSettings, BandSettings, VariantSettings):
    """Boosted differences of mean-subtracted mel bands, trained in random conditions and weighed by a discriminant."""

    subset: float = changed(BoostingSettings, "subset", 0.007)
    client_share: float | None = changed(BoostingSettings, "client_share", 0.5)
    refit: bool = changed(BoostingSettings, "refit", True)

    def recipe(self, context: Context) -> Scorer:
        bands = self.bands(context.rate)
        return self.boosted(bands, self.variants(bands, context), context)
