"""The speakers with whom one recording is compared, each by the systems that suit the bandwidth of that pair."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine.applying import decoding_once
from bbfdask.engine.trained import Answer, SpeakerModel
from bbfdask.evaluation.evidence import Doubt, Ratios
from bbfdask.experiment.trained.deciding import Rule
from bbfdask.experiment.trained.gallery_index import Group, keep_index, read_index
from bbfdask.experiment.trained.mixed import has_several_voices
from bbfdask.experiment.trained.stored_panel import StoredPanel
from bbfdask.experiment.trained.stored_system import is_narrowband
from bbfdask.keys import digest
from bbfdask.store.voices import EnrolledSpeaker, EnrolledSpeakers

_LEAST_INDEXED = 100  # with fewer speakers outside an index, reading them one by one is quick


def _read_groups(
    stored: StoredPanel,
    voices: EnrolledSpeakers,
    *,
    narrowband_test: bool,
    names: Sequence[str] = (),
    without: Set[str] = frozenset(),
) -> tuple[list[Group], list[EnrolledSpeaker]]:
    """Read the models of the speakers of these `names`, or of all whose homes are not among those `without`."""

    def load(voice: EnrolledSpeaker) -> tuple[bool, list[SpeakerModel]]:
        narrowband = stored.tells_bands_apart and (narrowband_test or is_narrowband(voice))
        return narrowband, [member.model_of(voice) for member in stored.for_band(narrowband=narrowband)]

    found, groups = voices.snapshot(load, names, without), []
    for narrowband in sorted({band for band, _ in found.values()}):
        own = {voice.name: models for voice, (band, models) in found.items() if band == narrowband}
        by_member = zip(stored.panel(narrowband=narrowband).members, zip(*own.values(), strict=True), strict=True)
        sets = [member.set_of(models, condensed=len(found) >= _LEAST_INDEXED) for member, models in by_member]
        groups.append(Group(narrowband, list(own), sets))
    return groups, list(found)


def _everyone(stored: StoredPanel, voices: EnrolledSpeakers, *, narrowband_test: bool) -> list[Group]:
    """Read the models of all who are enrolled, as far as can be from an index, which is made if it would help."""
    key = digest([each.key for member in stored.members for each in member.versions], narrowband_test)
    if index := read_index(voices, key):
        n_new = len(voices.homes() - index.homes)
        if n_new < _LEAST_INDEXED:
            others, _ = _read_groups(stored, voices, narrowband_test=narrowband_test, without=index.homes)
            if voices.index_path(key).exists():  # so no one was replaced or removed before the others were read
                return [*index.groups, *others]
    groups, everyone = _read_groups(stored, voices, narrowband_test=narrowband_test)
    if len(everyone) >= _LEAST_INDEXED and stored.may_index:
        keep_index(voices, key, groups, everyone)
    return groups


def enrolled_groups(
    stored: StoredPanel, voices: EnrolledSpeakers, *, narrowband_test: bool, names: Sequence[str]
) -> list[Group]:
    """Return the models of the speakers of these `names` or, without any, of all who are enrolled now."""
    narrowband_test &= stored.tells_bands_apart
    with threadpool_limits(1):  # as on a worker, so that sums round alike
        if names:
            return _read_groups(stored, voices, narrowband_test=narrowband_test, names=names)[0]
        return _everyone(stored, voices, narrowband_test=narrowband_test)


@dataclass(frozen=True)
class Gallery:
    """Speakers to compare `clip` with. Those who are not `enrolled` are the run's own."""

    stored: StoredPanel
    clip: Clip
    groups: list[Group]
    enrolled: bool

    @classmethod
    def of_enrolled(
        cls, stored: StoredPanel, voices: EnrolledSpeakers, clip: Clip, name: str | None = None
    ) -> "Gallery":
        """Return all who are enrolled now, or only `name`."""
        groups = enrolled_groups(stored, voices, narrowband_test=clip.narrowband, names=[] if name is None else [name])
        return cls(stored, clip, groups, enrolled=True)

    @classmethod
    def of_run(cls, stored: StoredPanel, clip: Clip, name: str | None = None) -> "Gallery":
        """Return the run's own models that every member has, or only the one called `name`.

        A model is sought in the clip's band first. One of a telephone enrolment is in the narrow band alone.
        """
        groups, found = list[Group](), set[str]()
        for narrowband in (clip.narrowband, not clip.narrowband) if stored.tells_bands_apart else (False,):
            members = stored.for_band(narrowband=narrowband)
            keys = [each.run_names.all() if name is None else each.run_names.only(name) for each in members]
            if names := sorted(set.intersection(*map(set, keys)) - found):
                models = [
                    member.trained.set_of(member.models_of_run([own[each] for each in names]))
                    for member, own in zip(members, keys, strict=True)
                ]
                groups.append(Group(narrowband, names, models))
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
        with decoding_once(), threadpool_limits(1):
            answers = [self.stored.panel(narrowband=band).answer(models, self.clip) for band, _, models in self.groups]
            doubt = Doubt.MIXED_TEST if has_several_voices(self.clip) else Doubt.NONE
        scores, ratios = np.concatenate([each.scores for each in answers]), [e.ratios for e in answers if e.ratios]
        joined = Ratios(*map(np.concatenate, zip(*ratios, strict=True))) if len(ratios) == len(answers) else None
        return Answer(scores, joined, answers[0].speech_seconds).doubting(doubt)
