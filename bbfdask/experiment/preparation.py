"""From a corpus and its lists to an experiment for each system, stopping at whatever is wrong before any training.

A system's experiment is the one that it would have alone: what only another system cannot use stays in it.
"""

import math
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bbfdask.cluster.executor import Executor
from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.audio.phones import with_vowels
from bbfdask.corpus.ids import release_spare_memory
from bbfdask.corpus.lists.leaks import Overlaps
from bbfdask.engine.planner import Planner
from bbfdask.errors import InputError
from bbfdask.evaluation.conditional import Kind
from bbfdask.experiment.describing import plan_speech, read_speech
from bbfdask.experiment.experiment import Experiment
from bbfdask.experiment.forecast import DriverWork
from bbfdask.experiment.listening import Listener, survey_lacking
from bbfdask.experiment.needs import Needs, needs_background
from bbfdask.experiment.options import Options
from bbfdask.experiment.pairing import Lessons, Pairing, count_conditions, with_conditions
from bbfdask.experiment.pretrained import Pretrained
from bbfdask.experiment.protocols import ListKeeper
from bbfdask.experiment.supplied import SuppliedVectors
from bbfdask.experiment.survey import choose_rate, find_clips, no_speech, refuse_bad, with_transcripts
from bbfdask.experiment.system_run import Request, plan_systems
from bbfdask.files import content_hash
from bbfdask.stages.kinds import PerUtterance, upstream
from bbfdask.stages.system import System
from bbfdask.store.workspace import Workspace

_MOST_PLANNED_TWICE = 100_000  # utterances, times systems


class _Source(NamedTuple):
    """The audio, or one file of `vectors`: a clip for each usable utterance, and a line about each of the others."""

    clips: dict[str, Clip]
    problems: dict[str, str]
    vectors: SuppliedVectors | None


class Prepared(NamedTuple):
    """`shared` is the experiment that the lists were made on, before any one system's limits.

    Systems that can use the same utterances have one and the same object in `experiments`.
    """

    shared: Experiment
    experiments: dict[str, Experiment]


def _all_problems(*parts: Mapping[str, str]) -> dict[str, str]:
    """For `refuse_bad`, which names each line: one utterance may be bad in several ways."""
    return {line: line for part in parts for line in part.values()}


def _likely_pairing(experiment: Experiment) -> tuple[Pairing, bool]:
    """Return about the trials that a run will score, and whether some of them are in random conditions."""
    lists = experiment.protocol.lists
    pairing, options, dev = Pairing.of(lists, experiment), experiment.options, lists[-1]
    if experiment.protocol.dev_trials is None or dev.label is None:
        return pairing, False
    rows = np.arange(len(pairing.model) - len(dev), len(pairing.model))
    lessons = Lessons(rows, dev.label, np.full(len(rows), Kind.AS_RECORDED))
    longer, _ = with_conditions(pairing, lessons, count_conditions(options, len(dev.model.unique())), options.seed)
    return longer, longer is not pairing


@dataclass(frozen=True)
class Preparation:
    systems: Mapping[str, System]
    options: Options
    own_options: Mapping[str, Options]
    needs: Needs
    lists: ListKeeper
    workspace: Workspace
    executor: Executor
    new_planner: Callable[[], Planner]
    has_given_background: bool
    skip_bad: bool
    allow_overlap: bool

    def _sources(self) -> dict[Path | None, _Source]:
        """By the file of vectors, with the audio first, under None."""
        needed, sources = self.lists.needed, dict[Path | None, _Source]()
        if self.needs.audio:
            clips, problems = find_clips(self.workspace, self.executor, needed, self.options)
            if self.needs.phones:
                clips = {name: with_vowels(clip) for name, clip in clips.items()}
            if self.needs.transcripts:
                clips = with_transcripts(clips, needed)
            sources[None] = _Source(clips, problems, None)
        for path in dict.fromkeys(system.supplied for system in self.systems.values() if system.supplied):
            vectors = SuppliedVectors(path, needed.index, None if self.workspace.is_dry else self.workspace.store)
            sources[path] = _Source(vectors.clips, vectors.problems, vectors)
        release_spare_memory()
        return sources

    def _rate(self, source: _Source) -> int:
        """Return the rate that suits the audio, unless all systems keep one other."""
        rate = choose_rate(source.clips, self.options.sample_rate)
        first, *others = {system.rate_in(rate) for system in self.systems.values()}
        return rate if others else first

    def _experiments_by_source(self) -> dict[Path | None, Experiment]:
        """For each source, the protocol bound to its usable utterances. Missing lists are made on the first."""
        sources, files = self._sources(), {str(path): content_hash(path) for path in self.needs.files}
        problems = _all_problems(*(source.problems for source in sources.values()))
        try:
            if not all(source.clips for source in sources.values()):
                refuse_bad(problems)
            protocol = self.lists.complete(Overlaps(next(iter(sources.values())).clips))
            bound = {
                key: Experiment(
                    self.lists.utterances, protocol, source.clips, source.problems,
                    self._rate(source), self.options, files, source.vectors,
                )
                for key, source in sources.items()
            }  # fmt: skip
            for experiment in bound.values():
                experiment.leaks(allowed=self.allow_overlap)
            for system in self.systems.values():
                experiment = bound[system.supplied]
                experiment.divide(experiment.with_feasible_norm(system))
        except InputError:
            if not self.skip_bad:
                refuse_bad(problems)  # the likelier cause
            raise
        return bound

    def _state_size(self, bound: Mapping[Path | None, Experiment]) -> None:
        experiment = next(iter(bound.values()))
        seconds = [clip.seconds for clip in experiment.used_clips]
        n_trials = sum(len(each) for each in experiment.protocol.lists)
        audio = f" ({sum(seconds) / 3600:.2f} h at {experiment.rate} Hz)" if self.needs.audio else ""
        self.executor.progress.say(
            f"{len(seconds):,} utterances{audio}, {len(experiment.specs):,} models, {n_trials:,} trials, "
            f"{experiment.context.n_speakers:,} background speakers."
        )
        if self.executor.is_dry:
            return
        recipes = [system.recipe(bound[system.supplied].context) for system in self.systems.values()]
        stages = {stage for recipe in recipes for stage in upstream(recipe) if isinstance(stage, PerUtterance)}
        needed = sum(stage.nbytes(float(np.mean(seconds))) for stage in stages) * len(seconds)
        self.executor.progress.say(
            f"Disk: needs up to about {(needed + 100 * n_trials * len(recipes)) / 1e9:.2f} GB in all; "
            f"{shutil.disk_usage(self.workspace.root).free / 1e9:.1f} GB is free."
        )

    def _past_limits(self, label: str, experiment: Experiment) -> dict[str, str]:
        """Return a line on each evaluated utterance that the system with this `label` cannot take."""
        system, options = self.systems[label], self.own_options.get(label, self.options)
        cut_to = max(options.enroll_seconds or math.inf, options.test_seconds or math.inf)
        needs_labels = system.reads_phones and experiment.context.phones and experiment.background
        refuses_telephone = isinstance(system, Pretrained) and all(each.wideband for each in system.versions)
        if cut_to <= system.max_seconds and not needs_labels and not refuses_telephone:
            return {}
        faults = {}
        for utterance in experiment.evaluated:
            clip = experiment.clips[utterance]
            if min(clip.seconds, cut_to) > system.max_seconds:
                limit = f"the {system.max_seconds:g} s that a system of this run takes"
                faults[utterance] = f"{clip.source}: utterance {utterance} is over {limit}"
            elif refuses_telephone and clip.narrowband:
                faults[utterance] = f"{clip.source} is narrowband (telephone) audio, but the model heard only wideband"
            elif needs_labels and clip.vowels is None:
                faults[utterance] = f"{clip.source} has no .phn file beside it, as the background's recordings have"
        return faults

    def _unusable_audio(self, heard: Experiment, known: Mapping[str, str]) -> dict[str, dict[str, str]]:
        """For each system that reads audio, the utterances that are past its limits or have no speech for it."""
        systems = {name: system for name, system in self.systems.items() if not system.supplied}
        faults = {name: self._past_limits(name, heard) for name in systems}
        if any(faults.values()) and not self.skip_bad:
            refuse_bad(_all_problems(known, *faults.values()))
        planner, used_clips = self.new_planner(), heard.used_clips
        planner.read_audio(survey_lacking(planner, systems.values(), heard))
        planned = plan_speech(planner, heard.rate, used_clips)
        self._expect_the_rest(planner, heard, faults)
        self.executor.run(planner.plan)
        if self.executor.is_dry:  # only a sample was listened to
            silent = dict.fromkeys(systems, planner.estimator.silent)
        else:
            speech = zip(used_clips, read_speech(planned), strict=True)
            for_all = frozenset(clip.content for clip, seconds in speech if not seconds)
            silent = {
                name: for_all | Listener(planner, system, heard).silent(heard.specs.values(), heard.tests)
                for name, system in systems.items()
            }
        for name, own in faults.items():
            own |= {
                each: no_speech(each, clip)
                for each, clip in zip(heard.used, used_clips, strict=True)
                if clip.content in silent[name]
            }
        return faults

    def _expect_the_rest(self, survey: Planner, heard: Experiment, faults: Mapping[str, Mapping[str, str]]) -> None:
        """Plan the run as if all its audio held speech, so that the progress can show the whole job from here on."""
        n_trials = sum(map(len, heard.protocol.lists))
        is_large = len(faults) * (len(heard.clips) + n_trials / 10) > _MOST_PLANNED_TWICE
        if self.executor.is_dry or not survey.plan.tasks or is_large or heard.problems or any(faults.values()):
            return
        pairing, has_conditions = _likely_pairing(heard)
        systems = {name: heard.with_feasible_norm(self.systems[name]) for name in faults}
        requests = [Request(name, system, heard, pairing, has_conditions) for name, system in systems.items()]
        plan_systems(planner := survey.following(), requests)
        later = sum(task.cost.seconds for task in planner.plan.tasks)
        self.executor.progress.remaining.expect(later, DriverWork.of([pairing] * len(requests)).seconds)

    def _experiment_for(self, system: System, experiment: Experiment, faults: Mapping[str, str]) -> Experiment:
        if not (needs_background(system) or self.has_given_background) and experiment.background:
            # That background was made for other systems.
            experiment = experiment.on(replace(experiment.protocol, background=experiment.utterances.index[:0]))
        experiment = experiment.at(system.rate_in(experiment.rate))
        return experiment.without(faults) if faults else experiment

    def prepared(self) -> Prepared:
        self._state_size(bound := self._experiments_by_source())
        known = _all_problems(*(each.problems for each in bound.values()))
        faults = self._unusable_audio(bound[None], known) if self.needs.audio else {}
        if not self.skip_bad:
            refuse_bad(_all_problems(known, *faults.values()))
        distinct, experiments = dict[tuple, Experiment](), {}
        for name, system in self.systems.items():
            own_faults = faults.get(name, {})
            rate = system.rate_in(bound[system.supplied].rate)
            likeness = (system.supplied, needs_background(system), rate, frozenset(own_faults.items()))
            if likeness not in distinct:
                distinct[likeness] = self._experiment_for(system, bound[system.supplied], own_faults)
            experiments[name] = distinct[likeness]
        return Prepared(next(iter(bound.values())), experiments)
