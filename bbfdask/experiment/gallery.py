"""The speakers with whom one recording is compared, each by the systems that suit the bandwidth of that pair."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine.trained import Answer, SpeakerModel
from bbfdask.evaluation.evidence import Ratios
from bbfdask.experiment.deciding import Rule
from bbfdask.experiment.stored_panel import StoredPanel
from bbfdask.experiment.stored_system import is_narrowband
from bbfdask.store.voices import Voice, Voices


class _Group(NamedTuple):
    """The speakers whose pairs with the recording are `narrowband`, or are not, and each member's `models` of them."""

    narrowband: bool
    names: list[str]
    models: Sequence[Sequence[SpeakerModel]]


@dataclass(frozen=True)
class Gallery:
    """Speakers to compare `clip` with. Those who are not `enrolled` are the run's own."""

    stored: StoredPanel
    clip: Clip
    groups: list[_Group]
    enrolled: bool

    @classmethod
    def of_enrolled(cls, stored: StoredPanel, voices: Voices, clip: Clip, name: str | None = None) -> "Gallery":
        """Return all who are enrolled now, or only `name`."""

        def load(voice: Voice) -> tuple[bool, list[SpeakerModel]]:
            narrowband = stored.tells_bands_apart and (clip.narrowband or is_narrowband(voice))
            return narrowband, [member.model_of(voice) for member in stored.for_band(narrowband=narrowband)]

        with threadpool_limits(1):  # as on a worker, so that sums round alike
            found = voices.snapshot(load, name)
        by_band = defaultdict[bool, dict[str, list[SpeakerModel]]](dict)
        for voice, (narrowband, models) in found.items():
            by_band[narrowband][voice.name] = models
        groups = [_Group(band, list(own), list(zip(*own.values(), strict=True))) for band, own in by_band.items()]
        return cls(stored, clip, groups, enrolled=True)

    @classmethod
    def of_run(cls, stored: StoredPanel, clip: Clip, name: str | None = None) -> "Gallery":
        """Return the run's own models that every member has, or only the one called `name`.

        A model is sought in the clip's band first. One of a telephone enrolment is in the narrow band alone.
        """
        groups, found = list[_Group](), set[str]()
        for narrowband in (clip.narrowband, not clip.narrowband) if stored.tells_bands_apart else (False,):
            members = stored.for_band(narrowband=narrowband)
            keys = [each.run_names.all() if name is None else each.run_names.only(name) for each in members]
            if names := sorted(set.intersection(*map(set, keys)) - found):
                models = [each.models_of_run([own[n] for n in names]) for each, own in zip(members, keys, strict=True)]
                groups.append(_Group(narrowband, names, models))
                found.update(names)
        return cls(stored, clip, groups, enrolled=False)

    @property
    def names(self) -> list[str]:
        return [name for group in self.groups for name in group.names]

    def rules(self, cost: str | None, far: float | None) -> list[Rule]:
        """Return how to decide on each speaker. The thresholds for a false-alarm rate differ between the bands."""
        rules, n_compared = [], len(self.names)
        for group in self.groups:
            calibrated = self.stored.panel(narrowband=group.narrowband).calibrated
            rules += [Rule.of(cost, far, self.stored.name, calibrated, n_compared)] * len(group.names)
        return rules

    def answer(self) -> Answer:
        """Return the recording's scores and ratios, in the order of the `names`."""
        with threadpool_limits(1):
            answers = [self.stored.panel(narrowband=band).answer(models, self.clip) for band, _, models in self.groups]
        scores, ratios = np.concatenate([each.scores for each in answers]), [e.ratios for e in answers if e.ratios]
        joined = Ratios(*map(np.concatenate, zip(*ratios, strict=True))) if len(ratios) == len(answers) else None
        return Answer(scores, joined, answers[0].speech_seconds)
