"""From a corpus and its lists to an experiment, stopping at whatever is wrong before any training."""

import math
import shutil
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from bbfdask.corpus.leaks import Overlaps
from bbfdask.corpus.phones import with_vowels
from bbfdask.errors import InputError
from bbfdask.files import file_hash
from bbfdask.pipeline.audio import choose_rate, find_clips, no_speech, refuse_bad
from bbfdask.pipeline.describing import of_recordings
from bbfdask.pipeline.engine import Engine
from bbfdask.pipeline.experiment import Experiment
from bbfdask.pipeline.needs import Needs
from bbfdask.pipeline.protocols import Planner
from bbfdask.pipeline.runner import Runner
from bbfdask.pipeline.settings import Options
from bbfdask.pipeline.supplied import find_vectors, stand_ins
from bbfdask.store.workspace import Workspace
from bbfdask.systems.base import System
from bbfdask.systems.stages import PerUtterance, upstream


@dataclass(frozen=True)
class Preparation:
    systems: Collection[System]
    options: Options
    needs: Needs
    planner: Planner
    workspace: Workspace
    runner: Runner
    skip_bad: bool
    allow_overlap: bool

    def _bound(self) -> Experiment:
        """The protocol, bound to the utterances that can be read."""
        needed, options, files = self.planner.needed, self.options, {str(p): file_hash(p) for p in self.needs.files}
        found = {path: find_vectors(path, needed.index) for path in self.needs.vectors}
        vectors = {path: usable for path, (usable, _) in found.items()}
        clips, problems = (
            find_clips(self.workspace, self.runner, needed, options) if self.needs.audio else (stand_ins(vectors), {})
        )
        problems |= {name: line for _, faults in found.values() for name, line in faults.items()}
        clips = {name: with_vowels(c) if self.needs.phones else c for name, c in clips.items() if name not in problems}
        try:
            refuse_bad({} if clips else problems)
            protocol, rate = self.planner.complete(Overlaps(clips)), choose_rate(clips, options.sample_rate)
            experiment = Experiment(self.planner.utterances, protocol, clips, problems, rate, options, files, vectors)
            experiment.leaks(self.allow_overlap)
            for system in self.systems:
                experiment.divide(experiment.suited(system))
        except InputError:
            refuse_bad({} if self.skip_bad else problems)  # the likelier cause
            raise
        return experiment

    def _state_size(self, experiment: Experiment) -> None:
        recipes, say = [system.recipe(experiment.context) for system in self.systems], self.runner.progress.say
        stages = {stage for recipe in recipes for stage in upstream(recipe) if isinstance(stage, PerUtterance)}
        seconds = [clip.seconds for clip in experiment.used.values()]
        n_trials = sum(len(each) for each in experiment.protocol.lists)
        needed = sum(stage.nbytes(float(np.mean(seconds))) for stage in stages) * len(seconds)
        audio = f" ({sum(seconds) / 3600:.2f} h at {experiment.rate} Hz)" if self.needs.audio else ""
        say(
            f"{len(seconds):,} utterances{audio}, {len(experiment.clients):,} models, {n_trials:,} trials, "
            f"{experiment.context.n_speakers:,} background speakers."
        )
        say(
            f"Disk: needs up to about {(needed + 100 * n_trials * len(recipes)) / 1e9:.2f} GB in all; "
            f"{shutil.disk_usage(self.workspace.root).free / 1e9:.1f} GB is free."
        )

    def _unusable(self, experiment: Experiment) -> dict[str, str]:
        """The utterances that a system cannot take, or in which the detector or a front end finds no speech."""
        most, used, faults = min(system.max_seconds for system in self.systems), experiment.used, {}
        cut_to = max(self.options.enroll_seconds or math.inf, self.options.test_seconds or math.inf)
        for name in experiment.evaluated * self.needs.audio:
            if min((clip := used[name]).seconds, cut_to) > most:
                faults[name] = f"{clip.source}: utterance {name} is over the {most:g} s that a system of this run takes"
            elif experiment.context.phones and experiment.background and clip.vowels is None:
                faults[name] = f"{clip.source} has no .phn file beside it, as the background's recordings have"
        refuse_bad({} if self.skip_bad or not faults else {**experiment.problems, **faults})
        engine = Engine(self.workspace, self.runner, self.options, {}, experiment.supplied)
        fronts, clips = experiment.front_ends(self.systems), list(used.values())
        if self.needs.audio:
            found = zip(used.items(), of_recordings(engine, experiment.rate, clips, fronts).seconds, strict=True)
            faults |= {name: no_speech(name, clip) for (name, clip), seconds in found if not seconds}
        for stage in fronts:
            items = zip(used.items(), engine.utterances(stage, clips), strict=True)
            faults |= {name: no_speech(name, clip) for (name, clip), item in items if not item.n_rows}
        return faults

    def experiment(self) -> Experiment:
        self._state_size(experiment := self._bound())
        faults = self._unusable(experiment)
        refuse_bad({} if self.skip_bad else {**experiment.problems, **faults})
        return experiment.without(faults) if faults else experiment
