"""A system that is trained already, as a run takes it among its others."""

from collections.abc import Collection
from typing import Any

from pydantic import Field

from bbfdask.engine.panel import for_band
from bbfdask.engine.trained import TrainedSystem
from bbfdask.experiment.records import calibration_record
from bbfdask.experiment.trained.portable import Portable
from bbfdask.keys import arrays_key, digest
from bbfdask.stages.data import Utterance
from bbfdask.stages.kinds import Scorer
from bbfdask.stages.system import Context, System

_ADAPTING = {"nuisance_rank": 300, "nuisance_prior": 100}
_LEAST_REPEATS = 5  # utterances besides each speaker's first, to show how a voice varies


class Pretrained(System):
    """Has `versions`, each a `TrainedSystem` for one bandwidth, and a `key` that stands for them all.

    If it `adapts`, the run's background joins its cohort and refines its back end. It has no settings for users.
    """

    versions: list[Any] = Field(exclude=True, repr=False)
    key: str
    adapts: bool

    @classmethod
    def of(cls, portable: Portable, *, adapts: bool) -> dict[str, "Pretrained"]:
        """Return each member of `portable`, by its name."""
        members = {}
        for name, versions in zip(portable.member_names, portable.members, strict=True):
            norm = versions[0].system.model_dump(include=set(System.model_fields))
            calibrations = [calibration_record(each.calibrated, arrays_key) for each in versions if each.calibrated]
            key = digest([each.key for each in versions], [each.model_dump() for each in calibrations])
            members[name] = cls(**norm, versions=list(versions), key=key, adapts=adapts)
        return members

    def at(self, rate: int) -> TrainedSystem:
        """Return the version for a run at `rate` Hz, which may itself have another rate."""
        return for_band(self.versions, narrowband=rate < 16000)

    def rate_in(self, run_rate: int) -> int:
        return self.at(run_rate).rate

    def other_band(self, rate: int, asked_rate: int | None) -> "Pretrained | None":
        """Return the version for those trials of a run at `rate` Hz whose audio has the other bandwidth.

        There is none if the user has `asked` for a rate that makes all audio telephone speech. Any background can
        adapt a telephone version, but that of a telephone run cannot adapt a wideband one.
        """
        others = [each for each in self.versions if each is not self.at(rate)]
        if not others or (asked_rate and asked_rate < 16000):
            return None
        return self.model_copy(update={"versions": others, "adapts": self.adapts and rate >= 16000})

    def adapted(self, rate: int, background: Collection[Utterance]) -> System:
        """Return the version for `rate` as settings, with a back end that is to learn from `background`, if it can."""
        system, n_speakers = self.at(rate).system, len({each.speaker for each in background})
        can_learn = n_speakers >= 2 and len(background) - n_speakers >= _LEAST_REPEATS
        return system.model_copy(update=_ADAPTING) if can_learn else system

    @property
    def is_calibrated(self) -> bool:
        return self.versions[0].calibrated is not None

    @property
    def learns(self) -> bool:
        return self.adapts

    @property
    def origin(self) -> str | None:
        return self.versions[0].origin

    @property
    def reads_phones(self) -> bool:
        return any(each.context.phones and each.system.reads_phones for each in self.versions)

    @property
    def text_dependent(self) -> bool:  # type: ignore[override]
        return self.versions[0].system.text_dependent

    @property
    def rejects_wrong_phrases(self) -> bool:  # type: ignore[override]
        return self.versions[0].system.rejects_wrong_phrases

    @property
    def max_seconds(self) -> float:  # type: ignore[override]
        return self.versions[0].system.max_seconds

    def recipe(self, context: Context) -> Scorer:
        return self.at(context.rate).scorer
