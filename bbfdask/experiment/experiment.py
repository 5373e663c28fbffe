"""An experiment that is ready to run: its protocol bound to usable audio, and checked for leaks."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.ids import is_among, positions
from bbfdask.corpus.lists.implied import evaluated
from bbfdask.corpus.lists.leaks import Overlaps, resolve
from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.model import Protocol
from bbfdask.engine.keys import ModelSpec, distinct
from bbfdask.errors import InputError, listing
from bbfdask.experiment.options import Options
from bbfdask.experiment.pretrained import Pretrained
from bbfdask.experiment.supplied import SuppliedVectors
from bbfdask.keys import digest, number
from bbfdask.stages.data import Utterance
from bbfdask.stages.system import Context, System

_LEAST_COHORT, _LEAST_SECONDS = 3, 0.5


class _FoundOverlaps(NamedTuple):
    """Pairs of a background and an evaluated utterance that share audio; and for each list, the trials that test a
    model on audio from its own enrolment.
    """

    with_background: pd.DataFrame
    self_tests: list[np.ndarray]


def _longest_of(speakers: list[int], background: Mapping[Utterance, Clip], system: System) -> dict[Utterance, Clip]:
    """Return the longest utterance of each of `speakers`, as far as `system` takes it."""
    members = set(speakers)
    theirs = [each for each in background if each.speaker in members]
    longest = {each.speaker: each for each in sorted(theirs, key=lambda each: (background[each].seconds, each))}
    return {longest[speaker]: background[longest[speaker]].head(system.max_seconds) for speaker in speakers}


@dataclass(frozen=True)
class Experiment:
    """`protocol` is whole. `clips` has the usable utterances, and `problems` a line about each of the others.

    `files` has the hash of each file that a setting names, and `vectors` stand in for the audio, if any do.
    """

    utterances: pd.DataFrame
    protocol: Protocol
    clips: Mapping[str, Clip]
    problems: Mapping[str, str]
    rate: int
    options: Options
    files: Mapping[str, str]
    vectors: SuppliedVectors | None

    def on(self, protocol: Protocol) -> "Experiment":
        return self if protocol is self.protocol else replace(self, protocol=protocol)

    def at(self, rate: int) -> "Experiment":
        return self if rate == self.rate else replace(self, rate=rate)

    def with_lists_of(self, saved: Protocol) -> "Experiment":
        """With the trial lists as they were `saved`, which gives them their paths."""
        if all(ours is theirs for ours, theirs in zip(self.protocol.lists, saved.lists, strict=True)):
            return self
        return self.on(
            replace(self.protocol, trials=saved.trials, dev_trials=saved.dev_trials, wrong_phrases=saved.wrong_phrases)
        )

    def without(self, problems: Mapping[str, str]) -> "Experiment":
        clips = {name: clip for name, clip in self.clips.items() if name not in problems}
        return replace(self, clips=clips, problems={**self.problems, **problems})

    @cached_property
    def enrolment(self) -> pd.DataFrame:
        """The usable enrolment of the models that some list tests."""
        rows = self.protocol.enrolment
        assert rows is not None
        tested = (resolve(each, rows, self.utterances.index)[0] for each in self.protocol.lists)
        is_tested = np.any([is_among(rows["model"], models) for models in tested], axis=0)
        return rows[is_tested & ~is_among(rows["utterance"], self.problems)]

    def speakers_of(self, names: Iterable[str]) -> pd.Series:
        return self.utterances["speaker"].iloc[positions(names, self.utterances.index)]

    @cached_property
    def evaluated(self) -> list[str]:
        names = evaluated(replace(self.protocol, enrolment=self.enrolment), self.utterances)
        return [name for name in names.tolist() if name in self.clips]

    @cached_property
    def tests(self) -> list[Clip]:
        """The usable tests of all lists, as far as they are heard."""
        names = evaluated(replace(self.protocol, enrolment=None), self.utterances)
        return [self.test(name) for name in names.tolist() if name in self.clips]

    @cached_property
    def background(self) -> dict[str, Utterance]:
        assert self.protocol.background is not None
        speakers: dict[str, list[str]] = defaultdict(list)
        names = self.protocol.background
        for name, speaker in zip(names.tolist(), self.speakers_of(names).tolist(), strict=True):
            if name in self.clips:
                speakers[speaker].append(name)
        found: dict[str, Utterance] = {}
        for own in speakers.values():
            token = number(sorted({self.clips[name].content for name in own}))
            found |= {name: Utterance(self.clips[name].content, token) for name in own}
        return found

    @property
    def speakers_by_audio(self) -> dict[str, list[int]]:
        """For each hash of audio in the background, its speakers. Supplied vectors have no audio."""
        if self.vectors:
            return {}
        speakers = defaultdict[str, set[int]](set)
        for name, utterance in self.background.items():
            for each in self.clips[name].hashes:
                speakers[each].add(utterance.speaker)
        return {each: sorted(found) for each, found in speakers.items()}

    @cached_property
    def _background_clips(self) -> dict[Utterance, Clip]:
        return {utterance: self.clips[name] for name, utterance in self.background.items()}

    def _background_by_phrase(self) -> list[list[Utterance]]:
        """Return its utterances of each phrase, in an order that depends on their audio alone."""
        phrases, groups = self.utterances["phrase"], defaultdict[str, set[Utterance]](set)
        for name, phrase in phrases[phrases != ""].items():
            if name in self.background:
                groups[phrase].add(self.background[name])
        return sorted(map(sorted, groups.values()))

    @cached_property
    def context(self) -> Context:
        background, files, phones = self._background_clips, dict(self.files), ""
        if self.vectors:
            files[str(self.vectors.path)] = digest(self.vectors.length)  # each clip's own key has its vector
        elif all(clip.vowels is not None for clip in background.values()):
            phones = digest({clip.content: clip.vowels for clip in self.used_clips})
        transcripts = {clip.content: clip.transcript for clip in self.clips.values() if clip.transcript is not None}
        keeps_transcripts = bool(transcripts) and not self.options.splits_tests
        return Context(
            rate=self.rate,
            seed=self.options.seed,
            n_speakers=len({utterance.speaker for utterance in background}),
            seconds=round(sum(sorted(clip.seconds for clip in background.values()))),
            files=files,
            phones=phones,
            vector_length=self.vectors.length if self.vectors else 0,
            transcripts=digest(transcripts) if transcripts else "",
            all_transcribed=keeps_transcripts and all(clip.transcript for clip in self.used_clips),
            phrases=self._background_by_phrase(),
        )

    @cached_property
    def used(self) -> list[str]:
        """The names of the usable utterances that are evaluated or in the background."""
        return sorted({*self.evaluated, *self.background})

    @property
    def used_clips(self) -> list[Clip]:
        return [self.clips[name] for name in self.used]

    def test(self, name: str) -> Clip:
        return self.clips[name].head(self.options.test_seconds)

    def _enrolled(self, names: list[str]) -> tuple[Clip, ...]:
        if (left := self.options.enroll_seconds) is None:
            return tuple(map(self.clips.__getitem__, names))
        clips = []
        for clip in distinct([self.clips[name] for name in names]):
            if left >= _LEAST_SECONDS:
                clips.append(clip.head(left))
                left -= clip.seconds
        return tuple(clips)

    @cached_property
    def _overlaps(self) -> _FoundOverlaps:
        overlaps, enrolment, known = Overlaps(self.clips), self.protocol.enrolment, self.utterances.index
        assert enrolment is not None
        self_tests = [np.flatnonzero(overlaps.self_tests(trials, enrolment, known)) for trials in self.protocol.lists]
        return _FoundOverlaps(overlaps.between(self.background, self.evaluated), self_tests)

    @cached_property
    def _shared_speakers(self) -> dict[str, int]:
        """The evaluation speakers who are in the background, with their numbers there."""
        names = self.speakers_of(self.background).tolist()
        tokens = dict(zip(names, (each.speaker for each in self.background.values()), strict=True))
        evaluated_names = set(self.speakers_of(self.evaluated).unique()) - {""}
        return {name: tokens[name] for name in sorted(evaluated_names & tokens.keys())}

    def _own_speakers(self) -> dict[str, set[int]]:
        """Return, for each enrolled utterance that has any, the background speakers who are the same person."""
        own = defaultdict[str, set[int]](set)
        for theirs, name in self._overlaps.with_background.itertuples(index=False):
            own[name].add(self.background[theirs].speaker)
        speakers = self.speakers_of(self.enrolment["utterance"])
        for name, speaker in speakers[is_among(speakers, self._shared_speakers)].items():
            own[name].add(self._shared_speakers[speaker])
        return own

    @cached_property
    def specs(self) -> dict[str, ModelSpec]:
        """The speaker model that each usable name of the enrolment stands for."""
        members, own = defaultdict[str, list[str]](list), self._own_speakers()
        for model, name in zip(self.enrolment["model"].tolist(), self.enrolment["utterance"].tolist(), strict=True):
            members[model].append(name)

        def own_of(names: list[str]) -> tuple[int, ...]:
            return tuple(sorted({speaker for name in names for speaker in own.get(name, ())})) if own else ()

        return {model: ModelSpec(model, self._enrolled(names), own_of(names)) for model, names in members.items()}

    def usable(self, trials: Trials) -> np.ndarray:
        """Which trials have both a model and a test."""
        if not self.problems:
            return np.ones(len(trials), bool)
        assert self.protocol.enrolment is not None
        models, tests = resolve(trials, self.protocol.enrolment, self.utterances.index)
        return is_among(models, self.specs)[trials.model.codes] & ~is_among(tests, self.problems)[trials.test.codes]

    def leaks(self, *, allowed: bool) -> dict[str, Any] | None:
        """Refuse what would flatter the results or, if `allowed`, count it."""
        found, n_self_tests = [], 0
        for trials, rows in zip(self.protocol.lists, self._overlaps.self_tests, strict=True):
            if len(rows):
                n_self_tests += len(rows)
                found.append(
                    f"{trials.path}: {len(rows):,} trial(s) test a model on audio from its own enrolment:"
                    + trials.describe(rows)
                )
        if speakers := self._shared_speakers:
            found.append(
                f"{len(speakers):,} evaluation speaker(s) are in the background, by name:"
                + listing(speakers, len(speakers))
            )
        if len(audio := self._overlaps.with_background):
            pairs = (f"{theirs} (background) overlaps {ours}" for theirs, ours in audio.itertuples(index=False))
            found.append(f"Evaluation audio is in the background:{listing(pairs, len(audio))}")
        if found and not allowed:
            remedy = "The results would be too good. Correct the lists, or add --allow-overlap to have it recorded."
            raise InputError("\n".join([*found, remedy]))
        counts = {"trials_in_own_enrolment": n_self_tests, "speakers_in_background": len(speakers)}
        return counts | {"utterances_in_background": audio["second"].nunique()} if found else None

    @cached_property
    def _impostors(self) -> list[int]:
        """The background speakers who are not evaluated, in a random order."""
        barred = {
            *self._shared_speakers.values(),
            *(self.background[name].speaker for name in self._overlaps.with_background["first"]),
        }
        free = {each.speaker for each in self.background.values()} - barred
        return sorted(free, key=lambda speaker: number(self.options.seed, "cohort", speaker))

    def _cohort(self, system: System) -> list[int]:
        n_spare = self.context.n_speakers // 2 if system.cohort_apart else self.context.n_speakers
        return self._impostors[: min(system.cohort_size, n_spare)]

    def with_feasible_norm(self, system: System) -> System:
        """`system`, without its default normalization if the background is too small for one."""
        if "norm" in system.model_fields_set or len(self._cohort(system)) >= _LEAST_COHORT:
            return system
        return system.model_copy(update={"norm": "none"})

    def _for_adapting(self, system: Pretrained) -> tuple[dict[Utterance, Clip], dict[Utterance, Clip]]:
        """Return the background of the bandwidth that `system` hears, and the part that joins its cohort."""
        refuses_telephone = system.at(self.rate).wideband
        heard = {
            each: clip for each, clip in self._background_clips.items() if not (clip.narrowband and refuses_telephone)
        }
        speakers = {each.speaker for each in heard}
        chosen = [speaker for speaker in self._impostors if speaker in speakers][: system.cohort_size]
        return heard, _longest_of(chosen, heard, system)

    def divide(self, system: System) -> tuple[dict[Utterance, Clip], dict[Utterance, Clip]]:
        """The background that `system` trains on, and its cohort: the longest utterance of some other speakers."""
        everything = self._background_clips
        if isinstance(system, Pretrained):
            return self._for_adapting(system) if system.adapts else ({}, {})
        if not everything and system.learns:
            raise InputError("The background has no usable speech. Give other speakers with --background.")
        if system.norm == "none":
            return everything, {}
        if len(chosen := self._cohort(system)) < _LEAST_COHORT:
            n_needed = 2 * _LEAST_COHORT if system.cohort_apart else _LEAST_COHORT
            raise InputError(
                f"Score normalization needs {n_needed} background speakers who are "
                f"not evaluated; there are {len(self._impostors)}. Add speakers, or use --set norm=none."
            )
        members, cohort = set(chosen), _longest_of(chosen, everything, system)
        if not system.cohort_apart:
            return everything, cohort
        return {each: clip for each, clip in everything.items() if each.speaker not in members}, cohort
