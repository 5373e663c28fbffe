"""The trained systems that give one answer together, and which of them suit a pair of recordings."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar

from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine.applying import decoding_once
from bbfdask.engine.trained import Answer, ModelSet, TrainedSystem
from bbfdask.evaluation.calibrated import Calibrated


class _AtRate(Protocol):
    @property
    def rate(self) -> int: ...


T = TypeVar("T", bound=_AtRate)


def for_band(choices: Sequence[T], *, narrowband: bool) -> T:
    """Of a system's versions for different bandwidths, return the one for `narrowband` or for wideband audio."""
    return (min if narrowband else max)(choices, key=lambda each: each.rate)


class Panel(NamedTuple):
    """One system alone, or the `members` of a `fusion`."""

    members: Sequence[TrainedSystem]
    fusion: Calibrated | None

    @property
    def calibrated(self) -> Calibrated | None:
        return self.fusion or self.members[0].calibrated

    @decoding_once()
    def answer(self, models: Sequence[ModelSet], clip: Clip) -> Answer:
        """Compare a recording with some speakers, given each member's `models` of them."""
        answers = [member.answer(own, clip) for member, own in zip(self.members, models, strict=True)]
        if not self.fusion:
            return answers[0]
        scores, ratios = [each.scores for each in answers], [each.ratios for each in answers if each.ratios]
        return Answer(*self.fusion.fusion.apply(scores, ratios), answers[0].speech_seconds)
