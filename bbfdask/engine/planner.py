"""Working out what the store lacks for a stage, and adding the tasks for that to a plan. Nothing is computed here."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine import fitting, split, tasks
from bbfdask.engine.applying import require_audio
from bbfdask.engine.estimates import Estimator
from bbfdask.engine.growing import Growing, grow
from bbfdask.engine.keys import ModelSpec, StageKeys
from bbfdask.engine.plan import Plan, Step
from bbfdask.engine.reading import Lacking, needing_recognition, plan_reading
from bbfdask.engine.sizing import HELD_BYTES, PACK_SECONDS, by_duration, seconds_of, shares
from bbfdask.engine.stored import FitPaths, ModelsToMake, Readable, StoredBackground, StoredEnrolments
from bbfdask.engine.trained import TrainedSystem
from bbfdask.files import size_on_disk
from bbfdask.matrices import stretches
from bbfdask.stages.data import Utterance
from bbfdask.stages.kinds import (
    Derived,
    Fit,
    FromAudio,
    Imported,
    InPasses,
    PerModel,
    PerUtterance,
    Refined,
    Resource,
    Stage,
    Stepwise,
    Supplied,
    finished_rows,
    front_end,
    resources,
)
from bbfdask.stages.recognizers import Recognizer, RecognizerWeights, recognizer_of
from bbfdask.store.fits import FIT_NAME, is_lost, is_stored
from bbfdask.store.groups import write_group
from bbfdask.store.packs import PackIndex, Places, pack_path
from bbfdask.store.workspace import Workspace

VectorReader = Callable[[Sequence[str]], np.ndarray]  # from the contents of some utterances to their vectors
_SUPPLIED_PACK_BYTES = 2**24


class Boosting(NamedTuple):
    """The run's settings that bear on `Stepwise` models, and how many such stages share the workers."""

    parallel: str = "auto"
    checkpoint_seconds: float = 30
    n_sharing: int = 1


@dataclass(frozen=True)
class Planner:
    """Adds to `plan`. Each method returns where its results will lie once that has run.

    The fits of a `pretrained` system are copied, and not learnt. `count_workers` is called only when there is work
    to cut into tasks, since it may have to reach the cluster.
    """

    workspace: Workspace
    count_workers: Callable[[], int]
    estimator: Estimator = field(default_factory=Estimator)
    plan: Plan = field(default_factory=Plan)
    keys: StageKeys = field(default_factory=lambda: StageKeys({}, lambda stage, key: False))
    supplied: VectorReader | None = None
    boosting: Boosting = field(default_factory=Boosting)
    pretrained: TrainedSystem | None = None
    _indexes: dict[Path, PackIndex] = field(default_factory=dict)

    def on(
        self,
        background: Mapping[Utterance, Clip],
        supplied: VectorReader | None = None,
        boosting: Boosting | None = None,
        pretrained: TrainedSystem | None = None,
    ) -> "Planner":
        """Return a planner for the same plan, whose fits learn from `background`."""
        keys = StageKeys(background, self._is_lost, pretrained.fit_keys if pretrained else None)
        return replace(self, keys=keys, supplied=supplied, boosting=boosting or self.boosting, pretrained=pretrained)

    def following(self) -> "Planner":
        """Return a planner with a new plan, for which the packs of this one's count as stored."""
        return replace(self, plan=Plan(), _indexes=deepcopy(self._indexes))

    def _is_lost(self, stage: Fit, key: str) -> bool:
        return is_lost(self.workspace.folder(stage.kept_under, stage.name, key) / FIT_NAME)

    def folder(self, stage: Stage) -> Path:
        return self.workspace.folder(stage.kept_under, stage.name, self.keys.of(stage))

    def index(self, folder: Path) -> PackIndex:
        """Return what `folder` holds, or is planned to."""
        if folder not in self._indexes:
            self._indexes[folder] = PackIndex(folder)
        return self._indexes[folder]

    def add_pack(
        self, step: Step, index: PackIndex, keys: Sequence[str], function: Callable, *arguments: Any, **options: Any
    ) -> None:
        """Add the task ``function(path, keys, *arguments)``, which writes the pack of `keys`."""
        path = pack_path(index.folder, keys)
        index.add(path, keys)
        step.add(function, path, keys, *arguments, writes=[path], **options)

    def first_stored(self, stage: PerUtterance) -> PerUtterance:
        """Return the first stage on the way to `stage` whose matrices are stored.

        That is the front end, whose frames wait for the fits. A pretrained system has its fits, and so keeps no frames.
        """
        front = front_end(stage)
        return stage if self.pretrained and isinstance(front, FromAudio) else front

    def lacking(self, stage: PerUtterance, clips: Sequence[Clip]) -> Lacking:
        """Return what is still to be made of the audio of `clips`, on the way to `stage`."""
        stage = self.first_stored(stage)
        self.estimator.observe(front := require_audio(stage), clips)
        index = self.index(self.folder(stage))
        if not (clips := [clips[position] for position in index.lacking(clip.content for clip in clips)]):
            return Lacking(stage, index, {}, [])
        lacking = Lacking(stage, index, {fit: self.fit(fit) for fit in resources(stage)}, clips)
        if isinstance(stage, Recognizer):  # planned at once, since other front ends wait for it
            self.read_audio([lacking])
            return lacking._replace(clips=[])
        if recognizer := recognizer_of(front):
            return lacking._replace(recognized=self.lacking(recognizer, needing_recognition(stage, clips)).stored)
        return lacking

    def read_audio(self, lacking: Iterable[Lacking]) -> None:
        """Plan all that is `lacking`, with one decoding of each clip."""
        plan_reading(self.plan, lacking, self.estimator, self.count_workers)

    def _derive(self, stage: Derived, index: PackIndex, clips: Sequence[Clip]) -> None:
        sources, fits = self.utterances(stage.source, clips), self.fits(stage)
        order, step = sources.disk_order(), self.plan.step(stage.name)
        in_order = [clips[position] for position in order]
        for part in by_duration(in_order, self.count_workers()):
            places, contents = sources.part(order[part]), [clip.content for clip in in_order[part]]
            reads, cost = [*fits.values(), *places.packs], self.estimator.deriving(stage, in_order[part])
            self.add_pack(step, index, contents, tasks.derive, stage, fits, places, reads=reads, cost=cost)

    def _supply(self, stage: Supplied, index: PackIndex, clips: Sequence[Clip]) -> None:
        step = self.plan.step(stage.name)
        for part in stretches(np.full(len(clips), stage.nbytes(0)), _SUPPLIED_PACK_BYTES):
            contents = [clip.content for clip in clips[part]]
            cost = self.estimator.copying(stage, seconds_of(clips[part]))
            self.add_pack(step, index, contents, tasks.supply, self.supplied, runs_on="driver", cost=cost)

    def utterances(self, stage: PerUtterance, clips: Sequence[Clip]) -> Places:
        """Plan the matrix of each of `clips`."""
        index, contents = self.index(self.folder(stage)), [clip.content for clip in clips]
        if not isinstance(stage, Supplied) and self.first_stored(stage) is stage:
            self.read_audio([self.lacking(stage, clips)])
        elif lacking := [clips[position] for position in index.lacking(contents)]:
            if isinstance(stage, Derived):
                self._derive(stage, index, lacking)
            else:
                assert isinstance(stage, Supplied)
                self._supply(stage, index, lacking)
        return index.places(contents)

    def fit_path(self, stage: Resource) -> Path:
        return self.folder(stage) / FIT_NAME

    def lacks(self, stage: Resource) -> bool:
        """Return whether a resource is neither stored nor planned."""
        path = self.fit_path(stage)
        return path not in self.plan.writers and not is_stored(path)

    def fit(self, stage: Resource) -> Path:
        """Plan the arrays of a resource."""
        path = self.fit_path(stage)
        if not self.lacks(stage):
            return path
        if self.pretrained and stage in self.pretrained.fitted:
            arrays = self.pretrained.fitted[stage]
            cost = self.estimator.importing(arrays.nbytes)
            self.plan.step(stage.name).add(write_group, path, arrays, writes=[path], runs_on="driver", cost=cost)
            return path
        if isinstance(stage, Imported):
            cost = self.estimator.importing(size_on_disk(Path(stage.path)))
            self.plan.step(stage.name).add(fitting.import_file, path, stage, writes=[path], runs_on="driver", cost=cost)
            return path
        if isinstance(stage, RecognizerWeights):
            cost = self.estimator.importing(size_on_disk(stage.folder))
            self.plan.step(stage.name).add(
                fitting.import_weights, path, stage, writes=[path], runs_on="driver", cost=cost
            )
            return path
        assert isinstance(stage, Fit)
        chosen = stage.select(self.keys.utterances)
        clips = [self.keys.clips[utterance] for utterance in chosen]
        data = StoredBackground.of(chosen, self.utterances(stage.source, clips), keep=isinstance(stage, InPasses))
        nbytes = np.array([stage.source.nbytes(clip.seconds) for clip in clips])
        costs = self.estimator.fitting(stage, chosen, seconds_of(clips))
        fitting.plan_fit(self.plan, path, stage, self.fits(stage), data, nbytes, costs)
        return path

    def fits(self, stage: Stage) -> FitPaths:
        """Plan the resources that `stage` is handed."""
        return {fit: self.fit(fit) for fit in stage.fits()}

    def _enrolments(self, stage: PerModel, specs: Sequence[ModelSpec]) -> StoredEnrolments:
        clips_of_each = [spec.ordered for spec in specs]
        places = self.utterances(stage.source, [clip for clips in clips_of_each for clip in clips])
        counts = np.array([len(clips) for clips in clips_of_each])
        return StoredEnrolments([spec.key for spec in specs], places, counts, [spec.own for spec in specs])

    def _to_make(self, stage: PerModel, specs: Sequence[ModelSpec]) -> ModelsToMake:
        bases = self.models(stage.base, specs) if isinstance(stage, Refined) else None
        return ModelsToMake(stage, self.fits(stage), self._enrolments(stage, specs), bases)

    def _train(self, stage: PerModel, index: PackIndex, specs: Sequence[ModelSpec]) -> None:
        models, step = self._to_make(stage, specs), self.plan.step(stage.name)
        work = shares(np.array([spec.seconds for spec in specs]), 4 * PACK_SECONDS, self.count_workers())
        for part in stretches(np.maximum(work, model_bytes(stage, specs) / HELD_BYTES), 1):
            some, cost = models.part(part), self.estimator.training(stage, specs[part], self.keys.n_speakers)
            self.add_pack(step, index, some.enrolments.keys, tasks.keep, some, stage.dims, reads=some.packs, cost=cost)

    def _grow(self, stage: Stepwise, index: PackIndex, specs: Sequence[ModelSpec]) -> None:
        fits, every = self.fits(stage), self.boosting.checkpoint_seconds
        enrolments = self._enrolments(stage, specs)
        models = [
            Growing(stage, index.folder, fits, enrolments.part(slice(i, i + 1)), index.rows_with(spec.key), every)
            for i, spec in enumerate(specs)
        ]
        for model in models:
            # The shorter model would be replaced while other tasks read it.
            assert model.path(model.n_stored) not in self.plan.writers, "longer models must be planned first"
            index.add(model.final, [model.key], stage.n_steps)
        step_seconds = stage.step_seconds(max(spec.seconds for spec in specs), self.keys.n_speakers)
        # Split searches take turns, whereas whole models of all stages train side by side.
        n_models = len(models) * (self.boosting.n_sharing if self.boosting.parallel == "auto" else 1)
        if n_parts := split.n_parts(self.boosting.parallel, n_models, self.count_workers(), step_seconds):
            self.plan.step(f"{stage.name}-split").add(
                split.grow_split,
                models,
                n_parts,
                reads=[*fits.values(), *enrolments.places.packs],
                writes=[model.final for model in models],
                runs_on="crew",
                size=sum(stage.n_steps - model.n_stored for model in models),
                cost=self.estimator.training(stage, specs, self.keys.n_speakers),
            )
            return
        step = self.plan.step(stage.name)
        for spec, model in zip(specs, models, strict=True):
            cost = self.estimator.training(stage, [spec], self.keys.n_speakers)
            cost = cost._replace(seconds=cost.seconds * (1 - model.n_stored / stage.n_steps))
            step.add(grow, model, label=spec.name, reads=model.reads, writes=[model.final], cost=cost)

    def models(self, stage: PerModel, specs: Sequence[ModelSpec]) -> Readable:
        """Plan the speaker model of each of `specs`.

        Supplied vectors are in the store already, and a model is little more than a copy of them. So those models are
        made by the tasks that read them.
        """
        if isinstance(stage.source, Supplied):
            return self._to_make(stage, specs)
        index, keys = self.index(self.folder(stage)), [spec.key for spec in specs]
        n_rows = finished_rows(stage)
        if lacking := [specs[position] for position in index.lacking(keys, n_rows or 0)]:
            if isinstance(stage, Stepwise):
                self._grow(stage, index, lacking)
            else:
                for maker, own in by_maker(stage, lacking):
                    self._train(maker, index, own)
        return index.places(keys, n_rows)

    def seconds_taken(self, stage: PerModel, specs: Sequence[ModelSpec]) -> np.ndarray:
        """Return how long each of these models took to train, once the plan has run, or NaN if any is not stored."""
        index, keys = self.index(self.folder(stage)), [spec.key for spec in specs]
        n_rows = finished_rows(stage)
        if index.lacking(keys, n_rows or 0):
            return np.full(len(specs), np.nan)
        return index.places(keys, n_rows).spans.seconds


def by_maker(stage: PerModel, specs: Iterable[ModelSpec]) -> list[tuple[PerModel, list[ModelSpec]]]:
    """Divide `specs` between `stage` and any stage that is quicker to make its models of a single utterance."""
    of_one_utterance = stage.of_one_utterance
    groups: dict[PerModel, list[ModelSpec]] = {stage: [], of_one_utterance: []}
    for spec in specs:
        groups[of_one_utterance if len(spec.clips) == 1 else stage].append(spec)
    return [(maker, own) for maker, own in groups.items() if own]


def model_bytes(stage: PerModel, specs: Sequence[ModelSpec]) -> np.ndarray:
    """Return about how much the model of each of `specs` takes."""
    return np.array([stage.nbytes(spec.seconds) for spec in specs])
