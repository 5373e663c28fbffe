"""An experiment that is ready to run: its protocol bound to usable audio, and checked for leaks."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.lists.design import evaluated
from bbfdask.corpus.lists.leaks import Overlaps, resolve
from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.model import Protocol
from bbfdask.engine.planner import Enrollee
from bbfdask.errors import InputError, listing
from bbfdask.experiment.options import Options
from bbfdask.experiment.supplied import fingerprint
from bbfdask.keys import digest, number
from bbfdask.stages.kinds import PerUtterance, Utterance, front_end
from bbfdask.stages.system import Context, System

_LEAST_COHORT, _LEAST_SECONDS = 3, 0.5


@dataclass(frozen=True)
class Experiment:
    """`protocol` is whole. `clips` has the usable utterances, and `problems` a line about each of the others.

    `files` has the hash of each file that a setting names, and `vectors` the content of those that hold vectors.
    """

    utterances: pd.DataFrame
    protocol: Protocol
    clips: Mapping[str, Clip]
    problems: Mapping[str, str]
    rate: int
    options: Options
    files: Mapping[str, str]
    vectors: Mapping[Path, Mapping[str, np.ndarray]]

    def on(self, protocol: Protocol) -> "Experiment":
        return self if protocol is self.protocol else replace(self, protocol=protocol)

    def with_lists_of(self, saved: Protocol) -> "Experiment":
        """With the trial lists as they were `saved`, which gives them their paths."""
        if all(ours is theirs for ours, theirs in zip(self.protocol.lists, saved.lists, strict=True)):
            return self
        return self.on(replace(self.protocol, trials=saved.trials, dev_trials=saved.dev_trials))

    def without(self, problems: Mapping[str, str]) -> "Experiment":
        clips = {name: clip for name, clip in self.clips.items() if name not in problems}
        return replace(self, clips=clips, problems={**self.problems, **problems})

    @cached_property
    def enrolment(self) -> pd.DataFrame:
        """The usable enrolment of the models that some list tests."""
        rows = self.protocol.enrolment
        assert rows is not None
        tested = np.concatenate([resolve(each, rows, self.utterances.index)[0] for each in self.protocol.lists])
        return rows[rows["model"].isin(tested) & ~rows["utterance"].isin(list(self.problems))]

    @cached_property
    def evaluated(self) -> list[str]:
        names = evaluated(replace(self.protocol, enrolment=self.enrolment), self.utterances)
        return [name for name in names.tolist() if name in self.clips]

    @cached_property
    def background(self) -> dict[str, Utterance]:
        assert self.protocol.background is not None
        speakers: dict[str, list[str]] = defaultdict(list)
        for name, speaker in self.utterances.loc[self.protocol.background, "speaker"].items():
            if name in self.clips:
                speakers[speaker].append(name)
        found: dict[str, Utterance] = {}
        for names in speakers.values():
            token = number(sorted({self.clips[name].content for name in names}))
            found |= {name: Utterance(self.clips[name].content, token) for name in names}
        return found

    @cached_property
    def context(self) -> Context:
        distinct = {utterance: self.clips[name].seconds for name, utterance in self.background.items()}
        n_speakers = len({utterance.speaker for utterance in distinct})
        files = dict(self.files)
        for path, vectors in self.supplied.items():
            files[path] = digest({content: fingerprint(vector) for content, vector in vectors.items()})
        labels = {clip.content: clip.vowels for clip in self.used.values()}
        phones = "" if any(self.clips[name].vowels is None for name in self.background) else digest(labels)
        return Context(self.rate, self.options.seed, n_speakers, round(sum(sorted(distinct.values()))), files, phones)

    @cached_property
    def used(self) -> dict[str, Clip]:
        return {name: self.clips[name] for name in sorted({*self.evaluated, *self.background})}

    @cached_property
    def supplied(self) -> dict[str, dict[str, np.ndarray]]:
        """Each file's vectors, by the content of their utterances."""
        return {
            str(path): {clip.content: vectors[name] for name, clip in self.used.items()}
            for path, vectors in self.vectors.items()
        }

    def test(self, name: str) -> Clip:
        return self.clips[name].head(self.options.test_seconds)

    def _enrolled(self, names: list[str]) -> tuple[Clip, ...]:
        if (left := self.options.enroll_seconds) is None:
            return tuple(self.clips[name] for name in names)
        clips = []
        for clip in Enrollee("", tuple(self.clips[name] for name in names)).ordered:
            if left >= _LEAST_SECONDS:
                clips.append(clip.head(left))
                left -= clip.seconds
        return tuple(clips)

    @cached_property
    def _overlaps(self) -> Overlaps:
        return Overlaps(self.clips)

    @cached_property
    def _shared_audio(self) -> pd.DataFrame:
        return self._overlaps.between(self.background, self.evaluated)

    @cached_property
    def _shared_speakers(self) -> dict[str, int]:
        """The evaluation speakers who are in the background, with their numbers there."""
        speaker = self.utterances["speaker"]
        tokens = dict(
            zip(speaker.loc[list(self.background)], (each.speaker for each in self.background.values()), strict=True)
        )
        return {name: tokens[name] for name in sorted(set(speaker.loc[self.evaluated]) & set(tokens) - {""})}

    @cached_property
    def clients(self) -> dict[str, Enrollee]:
        own: dict[str, set[int]] = defaultdict(set)
        for theirs, name in self._shared_audio.itertuples(index=False):
            own[name].add(self.background[theirs].speaker)
        members: dict[str, list[str]] = defaultdict(list)
        for model, name, speaker in self.enrolment.join(self.utterances["speaker"], on="utterance").itertuples(
            index=False
        ):
            members[model].append(name)
            if speaker in self._shared_speakers:
                own[name].add(self._shared_speakers[speaker])
        return {
            model: Enrollee(model, self._enrolled(names), tuple(sorted({s for n in names for s in own.get(n, ())})))
            for model, names in members.items()
        }

    def usable(self, trials: Trials) -> np.ndarray:
        """Which trials have both a model and a test."""
        if not self.problems:
            return np.ones(len(trials), bool)
        assert self.protocol.enrolment is not None
        models, tests = resolve(trials, self.protocol.enrolment, self.utterances.index)
        return models.isin(list(self.clients))[trials.model.codes] & ~tests.isin(list(self.problems))[trials.test.codes]

    def leaks(self, allowed: bool) -> dict[str, Any] | None:
        """Refuse what would flatter the results or, if `allowed`, count it."""
        assert self.protocol.enrolment is not None
        found, n_self_tests = [], 0
        for trials in self.protocol.lists:
            rows = np.flatnonzero(self._overlaps.self_tests(trials, self.protocol.enrolment, self.utterances.index))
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
        if len(audio := self._shared_audio):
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
            *(self.background[name].speaker for name in self._shared_audio["first"]),
        }
        free = {each.speaker for each in self.background.values()} - barred
        return sorted(free, key=lambda speaker: number(self.options.seed, "cohort", speaker))

    def _cohort(self, system: System) -> list[int]:
        return self._impostors[: min(system.cohort_size, self.context.n_speakers // (1 + system.cohort_apart))]

    def front_ends(self, systems: Iterable[System]) -> list[PerUtterance]:
        """The distinct stages by which `systems` read audio or supplied vectors."""
        return list(dict.fromkeys(front_end(system.recipe(self.context).source) for system in systems))

    def suited(self, system: System) -> System:
        """`system`, without its default normalization if the background is too small for one."""
        if "norm" in system.model_fields_set or len(self._cohort(system)) >= _LEAST_COHORT:
            return system
        return system.model_copy(update={"norm": "none"})

    def divide(self, system: System) -> tuple[dict[Utterance, Clip], dict[Utterance, Clip]]:
        """The background that `system` trains on, and its cohort: the longest utterance of some other speakers."""
        everything = {utterance: self.clips[name] for name, utterance in self.background.items()}
        if not everything and system.learns:
            raise InputError("The background has no usable speech. Give other speakers with --background.")
        if system.norm == "none":
            return everything, {}
        longest = {each.speaker: each for each in sorted(everything, key=lambda each: (everything[each].seconds, each))}
        if len(chosen := self._cohort(system)) < _LEAST_COHORT:
            raise InputError(
                f"Score normalization needs {_LEAST_COHORT * (1 + system.cohort_apart)} background speakers who are "
                f"not evaluated; there are {len(self._impostors)}. Add speakers, or use --set norm=none."
            )
        cohort = {longest[speaker]: everything[longest[speaker]].head(system.max_seconds) for speaker in chosen}
        apart = set(chosen) if system.cohort_apart else ()
        return {each: clip for each, clip in everything.items() if each.speaker not in apart}, cohort
