"""The trained systems that give one answer together, and which of them suit a pair of recordings."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine.applying import decoding_once
from bbfdask.engine.trained import Answer, ModelSet, TrainedSystem
from bbfdask.evaluation.calibrated import Calibrated
from bbfdask.evaluation.evidence import Ratios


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

    def fault(self, clip: Clip) -> str | None:
        """Return why some member cannot take `clip`, or None if all can."""
        return next(filter(None, (member.fault(clip) for member in self.members)), None)

    def fused(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        """Return the panel's scores, given each member's, in any shape."""
        if not self.fusion:
            return scores[0]
        return self.fusion.judge.linear.apply(np.column_stack([own.ravel() for own in scores])).reshape(scores[0].shape)

    def joined(self, scores: Sequence[np.ndarray], ratios: Sequence[Ratios | None]) -> tuple[np.ndarray, Ratios | None]:
        """Return the panel's scores and ratios of some trials, given each member's."""
        if not self.fusion:
            return scores[0], ratios[0]
        return self.fusion.fusion.apply(scores, [own for own in ratios if own])

    @decoding_once()
    def answer(self, models: Sequence[ModelSet], clip: Clip) -> Answer:
        """Compare a recording with some speakers, given each member's `models` of them."""
        answers = [member.answer(own, clip) for member, own in zip(self.members, models, strict=True)]
        scores, ratios = self.joined([each.scores for each in answers], [each.ratios for each in answers])
        return Answer(scores, ratios, answers[0].speech_seconds)
