"""Planning score normalization. Each model and test is scored against the cohort once, and keeps only its moments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine import tasks
from bbfdask.engine.keys import ModelSpec
from bbfdask.engine.planner import Planner, model_bytes
from bbfdask.engine.sizing import HELD_BYTES, SCORING_SECONDS, seconds_of, shares
from bbfdask.engine.stored import ModelsToMake, Readable, StoredEnrolments
from bbfdask.engine.trained import Cohort
from bbfdask.keys import digest
from bbfdask.matrices import Matrices, stretches
from bbfdask.stages.kinds import PerModel, PerUtterance, Scorer
from bbfdask.stages.vectors import Similarity
from bbfdask.store.packs import PackIndex, Places, write_pack

_MOST_SCORES = 2**23  # that one task holds
_USUAL_SECONDS = 10.0  # of a recording in a pretrained cohort, which does not say


@dataclass(frozen=True)
class CohortPlanner:
    """Plans the moments of the `top` scores against a cohort, or of all of them.

    Its `segments` are what models are scored against, and its `specs` what tests are; either may be empty. The
    cohort of the planner's pretrained system, if it has one, comes before them.
    """

    planner: Planner
    scorer: Scorer
    segments: Sequence[Clip]
    specs: Sequence[ModelSpec]
    top: int | None

    def folder_of_copies(self, stage: PerUtterance | PerModel) -> Path:
        """Return where the cohort's own features or models lie, which single answers read and `clean` spares."""
        return self.planner.workspace.folder("cohorts", stage.name, self.planner.keys.whole(stage))

    def _copy(self, stage: PerUtterance | PerModel, keys: list[str], plan: Callable[[list[int]], Readable]) -> None:
        """`plan` is given the positions of the keys that have no copy yet, and plans the originals."""
        index = self.planner.index(self.folder_of_copies(stage))
        if lacking := index.lacking(keys):
            originals, step = plan(lacking), self.planner.plan.step("keep-cohort")
            seconds = np.array([each.seconds for each in self.segments or self.specs])[lacking]
            for part in stretches(np.array([stage.nbytes(each) for each in seconds.tolist()]), HELD_BYTES):
                some, its_keys = originals.part(part), [keys[i] for i in lacking[part]]
                cost = self.planner.estimator.copying(stage, seconds[part])
                self.planner.add_pack(step, index, its_keys, tasks.keep, some, stage.dims, reads=some.packs, cost=cost)

    @cached_property
    def _given(self) -> Cohort:
        return self.planner.pretrained.cohort if self.planner.pretrained else Cohort.empty()

    @cached_property
    def _given_keys(self) -> list[str]:
        return self._given.speaker_keys

    @cached_property
    def segment_keys(self) -> list[str]:
        return [*self._given_keys[: len(self._given.segments)], *(clip.content for clip in self.segments)]

    @cached_property
    def model_keys(self) -> list[str]:
        return [*self._given_keys[: len(self._given.models)], *(spec.key for spec in self.specs)]

    def _with_given(self, own: Sequence[Clip | ModelSpec], given: Matrices) -> np.ndarray:
        """Return about the seconds of each `given` segment or model, and then those of the run's `own`."""
        return np.array([*[_USUAL_SECONDS] * len(given), *(each.seconds for each in own)])

    def _copy_given(self, stage: PerUtterance | PerModel, matrices: Matrices) -> None:
        planner, keys = self.planner, self._given_keys[: len(matrices)]
        if not (index := planner.index(self.folder_of_copies(stage))).lacking(keys):
            return
        step, cost = planner.plan.step("keep-cohort"), planner.estimator.importing(matrices.rows.nbytes)
        assert planner.pretrained
        if isinstance(stage, PerModel) and stage != planner.pretrained.scorer.models:  # the back end is adapted
            assert isinstance(self.scorer, Similarity)
            vectors = self.kept_segments.part(slice(len(keys)))
            enrolments = StoredEnrolments(keys, vectors, np.ones(len(keys), int), [()] * len(keys))
            models = ModelsToMake(self.scorer.of_vectors, planner.fits(self.scorer.of_vectors), enrolments)
            planner.add_pack(step, index, keys, tasks.keep, models, stage.dims, reads=models.packs, cost=cost)
        else:
            planner.add_pack(step, index, keys, write_pack, matrices, stage.dims, runs_on="driver", cost=cost)

    @cached_property
    def kept_segments(self) -> Places:
        stage, keys = self.scorer.source, [clip.content for clip in self.segments]
        self._copy_given(stage, self._given.segments)
        self._copy(stage, keys, lambda some: self.planner.utterances(stage, [self.segments[i] for i in some]))
        return self.planner.index(self.folder_of_copies(stage)).places(self.segment_keys)

    @cached_property
    def kept_models(self) -> Places:
        stage, keys = self.scorer.models, [spec.key for spec in self.specs]
        self._copy_given(stage, self._given.models)
        self._copy(stage, keys, lambda some: self.planner.models(stage, [self.specs[i] for i in some]))
        return self.planner.index(self.folder_of_copies(stage)).places(self.model_keys)

    @cached_property
    def _model_bytes(self) -> np.ndarray:
        return np.array([self.scorer.models.nbytes(each) for each in self._with_given(self.specs, self._given.models)])

    def plan_copies(self) -> tuple[Places, Places]:
        """Plan the copies that single answers need, whether or not any moments are lacking."""
        return self.kept_segments, self.kept_models

    def _index(self, side: str, *against: object) -> PackIndex:
        key = digest(self.planner.keys.of(self.scorer), self.top, *against)
        return self.planner.index(self.planner.workspace.folder("moments", f"{self.scorer.name}-{side}", key))

    def _parts(self, seconds: np.ndarray, nbytes: np.ndarray, n_cohort: int) -> list[slice]:
        """Cut models or tests into tasks, given the `seconds` of scoring and the `nbytes` that each takes."""
        work = shares(seconds, SCORING_SECONDS, self.planner.count_workers())
        return stretches(np.maximum(np.maximum(work, nbytes / HELD_BYTES), n_cohort / _MOST_SCORES), 1)

    def _of_models(
        self,
        side: str,
        keys: list[str],
        sizes: Callable[[list[int]], np.ndarray],
        plan: Callable[[list[int]], Readable],
    ) -> Places:
        """Given the positions of some of the `keys`, `plan` plans those models and `sizes` gives their bytes."""
        planner, scorer, are_cohort = self.planner, self.scorer, side == "cohort"
        index = self._index(side, self.segment_keys)
        if lacking := index.lacking(keys):
            models, fits, segments = plan(lacking), planner.fits(scorer), self.kept_segments
            lengths = self._with_given(self.segments, self._given.segments)
            seconds = np.full(len(lacking), scorer.trial_seconds(lengths).sum())
            nbytes = sizes(lacking)
            step = planner.plan.step(f"{scorer.name}-cohort")
            for part in self._parts(seconds, nbytes, len(segments)):
                some, own_segment = models.part(part), np.array(lacking[part]) if are_cohort else None
                arguments = scorer, fits, some, segments, self.top, own_segment
                reads, its_keys = [*fits.values(), *some.packs, *segments.packs], [keys[i] for i in lacking[part]]
                cost = planner.estimator.moments(scorer, lengths, nbytes[part], len(its_keys))
                planner.add_pack(
                    step, index, its_keys, tasks.score_models_on_cohort, *arguments, reads=reads, cost=cost
                )
        return index.places(keys)

    def moments_of_models(self, specs: Sequence[ModelSpec]) -> Places:
        def plan(some: list[int]) -> Readable:
            return self.planner.models(self.scorer.models, [specs[i] for i in some])

        def sizes(some: list[int]) -> np.ndarray:
            return model_bytes(self.scorer.models, [specs[i] for i in some])

        return self._of_models("models", [spec.key for spec in specs], sizes, plan)

    def moments_of_cohort(self) -> Places:
        """Plan the moments of the cohort's own models, each against the other speakers' segments."""
        return self._of_models(
            "cohort", self.model_keys, self._model_bytes.take, lambda some: self.kept_models.part(np.array(some))
        )

    def moments_of_tests(self, clips: Sequence[Clip], of_cohort: Places | None) -> Places:
        """Plan the moments of `clips`. For ZT-norm, their scores are first standardized by those `of_cohort`."""
        planner, scorer, keys = self.planner, self.scorer, [clip.content for clip in clips]
        index = self._index("tests", self.model_keys, of_cohort is not None)
        if lacking := [clips[position] for position in index.lacking(keys)]:
            tests, fits, models = planner.utterances(scorer.source, lacking), planner.fits(scorer), self.kept_models
            on_disk = tests.disk_order()
            seconds = seconds_of(lacking)[on_disk]
            nbytes = np.array([scorer.source.nbytes(each) for each in seconds.tolist()])
            ready = planner.plan.joined([*fits.values(), *models.packs, *(of_cohort.packs if of_cohort else [])])
            step, sizes = planner.plan.step(f"{scorer.name}-cohort"), self._model_bytes
            for part in self._parts(scorer.trial_seconds(seconds) * len(models), nbytes, len(models)):
                some, its_keys = tests.part(on_disk[part]), [lacking[i].content for i in on_disk[part].tolist()]
                arguments = scorer, fits, some, models, self.top, of_cohort
                cost = planner.estimator.moments(scorer, seconds[part], sizes, len(its_keys))
                options = {"after": ready, "reads": some.packs, "cost": cost}
                planner.add_pack(step, index, its_keys, tasks.score_tests_on_cohort, *arguments, **options)
        return index.places(keys)
