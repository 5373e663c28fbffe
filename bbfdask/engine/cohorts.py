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
from bbfdask.engine.stored import Readable
from bbfdask.keys import digest
from bbfdask.matrices import stretches
from bbfdask.stages.kinds import PerModel, PerUtterance, Scorer
from bbfdask.store.packs import PackIndex, Places

_MOST_SCORES = 2**23  # that one task holds


@dataclass(frozen=True)
class CohortPlanner:
    """Plans the moments of the `top` scores against a cohort, or of all of them.

    Its `segments` are what models are scored against, and its `specs` what tests are; either may be empty.
    """

    planner: Planner
    scorer: Scorer
    segments: Sequence[Clip]
    specs: Sequence[ModelSpec]
    top: int | None

    def folder_of_copies(self, stage: PerUtterance | PerModel) -> Path:
        """Return where the cohort's own features or models lie, which single answers read and `clean` spares."""
        return self.planner.workspace.folder("cohorts", stage.name, self.planner.keys.whole(stage))

    def _copies(self, stage: PerUtterance | PerModel, keys: list[str], plan: Callable[[list[int]], Readable]) -> Places:
        """`plan` is given the positions of the keys that have no copy yet, and plans the originals."""
        index = self.planner.index(self.folder_of_copies(stage))
        if lacking := index.lacking(keys):
            originals, step = plan(lacking), self.planner.plan.step("keep-cohort")
            seconds = np.array([each.seconds for each in self.segments or self.specs])[lacking]
            for part in stretches(np.array([stage.nbytes(each) for each in seconds.tolist()]), HELD_BYTES):
                some, its_keys = originals.part(part), [keys[i] for i in lacking[part]]
                cost = self.planner.estimator.copying(stage, seconds[part])
                self.planner.add_pack(step, index, its_keys, tasks.keep, some, stage.dims, reads=some.packs, cost=cost)
        return index.places(keys)

    @cached_property
    def kept_segments(self) -> Places:
        stage, keys = self.scorer.source, [clip.content for clip in self.segments]
        return self._copies(stage, keys, lambda some: self.planner.utterances(stage, [self.segments[i] for i in some]))

    @cached_property
    def kept_models(self) -> Places:
        stage, keys = self.scorer.models, [spec.key for spec in self.specs]
        return self._copies(stage, keys, lambda some: self.planner.models(stage, [self.specs[i] for i in some]))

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
        self, side: str, specs: Sequence[ModelSpec], plan: Callable[[list[int]], Readable], *, are_cohort: bool
    ) -> Places:
        planner, scorer, keys = self.planner, self.scorer, [spec.key for spec in specs]
        index = self._index(side, [clip.content for clip in self.segments])
        if lacking := index.lacking(keys):
            models, fits, segments = plan(lacking), planner.fits(scorer), self.kept_segments
            lengths = seconds_of(self.segments)
            seconds = np.full(len(lacking), scorer.trial_seconds(lengths).sum())
            nbytes = model_bytes(scorer.models, [specs[i] for i in lacking])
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

        return self._of_models("models", specs, plan, are_cohort=False)

    def moments_of_cohort(self) -> Places:
        """Plan the moments of the cohort's own models, each against the other speakers' segments."""
        return self._of_models(
            "cohort", self.specs, lambda some: self.kept_models.part(np.array(some)), are_cohort=True
        )

    def moments_of_tests(self, clips: Sequence[Clip], of_cohort: Places | None) -> Places:
        """Plan the moments of `clips`. For ZT-norm, their scores are first standardized by those `of_cohort`."""
        planner, scorer, keys = self.planner, self.scorer, [clip.content for clip in clips]
        index = self._index("tests", [spec.key for spec in self.specs], of_cohort is not None)
        if lacking := [clips[position] for position in index.lacking(keys)]:
            tests, fits, models = planner.utterances(scorer.source, lacking), planner.fits(scorer), self.kept_models
            on_disk = tests.disk_order()
            seconds = seconds_of(lacking)[on_disk]
            nbytes = np.array([scorer.source.nbytes(each) for each in seconds.tolist()])
            ready = planner.plan.joined([*fits.values(), *models.packs, *(of_cohort.packs if of_cohort else [])])
            step, sizes = planner.plan.step(f"{scorer.name}-cohort"), model_bytes(scorer.models, self.specs)
            for part in self._parts(scorer.trial_seconds(seconds) * len(models), nbytes, len(models)):
                some, its_keys = tests.part(on_disk[part]), [lacking[i].content for i in on_disk[part].tolist()]
                arguments = scorer, fits, some, models, self.top, of_cohort
                cost = planner.estimator.moments(scorer, seconds[part], sizes, len(its_keys))
                options = {"after": ready, "reads": some.packs, "cost": cost}
                planner.add_pack(step, index, its_keys, tasks.score_tests_on_cohort, *arguments, **options)
        return index.places(keys)
