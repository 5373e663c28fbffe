"""One system on one experiment: planning all that it needs, and then reading its scores and what it learnt."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bbfdask.engine.alterations import Decoy, altered
from bbfdask.engine.cohorts import CohortPlanner
from bbfdask.engine.keys import ModelSpec
from bbfdask.engine.planner import Boosting, Planner
from bbfdask.engine.scoring import ScoreTable
from bbfdask.engine.tasks import read_moments
from bbfdask.engine.trained import Cohort
from bbfdask.evaluation.normalization import NEEDS, normalize
from bbfdask.experiment.experiment import Experiment
from bbfdask.experiment.pairing import Pairing
from bbfdask.experiment.pretrained import Pretrained
from bbfdask.experiment.records import keep_background
from bbfdask.keys import digest
from bbfdask.stages.coverage import learnt_from
from bbfdask.stages.describing import Describe, DescribeEnrolment
from bbfdask.stages.kinds import PerModel, Stepwise, resources, upstream
from bbfdask.stages.system import System
from bbfdask.store.model_names import keep_names
from bbfdask.store.packs import Places
from bbfdask.store.records import CohortRecord, ContextRecord, SystemRecord
from bbfdask.systems import kind_of


class Scores(NamedTuple):
    """Of each trial. `decoy` is NaN where no decoys were asked for."""

    normalized: np.ndarray
    raw: np.ndarray
    decoy: np.ndarray


class Request(NamedTuple):
    """The trials of `pairing`, for the `system` of this `name`. With `decoys`, each test's decoy is scored too."""

    name: str
    system: System
    experiment: Experiment
    pairing: Pairing
    decoys: bool = False


class SystemRun:
    """Adds to the plan of `planner` what a `request` lacks: fits, models, scores and moments.

    Its methods are for when that plan has run. `n_sharing` systems of that plan have models to boost.
    """

    def __init__(self, request: Request, planner: Planner, n_sharing: int) -> None:
        name, system, experiment, pairing, decoys = request
        planner.plan.system = name
        self._experiment, self._pairing, self._decoys = experiment, pairing, decoys
        training, cohort = experiment.divide(system)
        self.pretrained, self._context = None, experiment.context
        if isinstance(system, Pretrained):
            self.pretrained = system.at(experiment.rate)
            self._context, system = self.pretrained.context, system.adapted(experiment.rate, training)
        self.system = system
        self._scorer = scorer = system.recipe(self._context)
        options, needs = experiment.options, NEEDS[system.norm]
        vectors = experiment.vectors.of_contents if experiment.vectors else None
        boosting = Boosting(options.parallel, options.checkpoint_seconds, n_sharing)
        self._planner = planner = planner.on(training, vectors, boosting, self.pretrained)

        self._fits = [planner.fit(stage) for stage in resources(scorer)]
        self._models = planner.models(scorer.models, pairing.specs)
        self._table = self._trials()
        self._table.plan(planner, scorer)

        n_given = len(self.pretrained.cohort.speakers) if self.pretrained else 0
        self._cohort_speakers = [*Cohort.strangers(n_given), *(utterance.speaker for utterance in cohort)]
        cohort_specs = [
            ModelSpec("", (clip,), own=() if system.cohort_apart else (utterance.speaker,))
            for utterance, clip in cohort.items()
        ]
        self._cohort = CohortPlanner(
            planner=planner,
            scorer=scorer,
            segments=list(cohort.values()) if needs.models else [],
            specs=cohort_specs if needs.tests else [],
            top=system.adaptive_top,
        )
        self._cohort.plan_copies()
        self._of_cohort = self._cohort.moments_of_cohort() if needs.cohort else None
        self._of_models = self._cohort.moments_of_models(pairing.specs) if needs.models else None
        self._of_tests = self._cohort.moments_of_tests(pairing.tests, self._of_cohort) if needs.tests else None

    def _trials(self) -> ScoreTable:
        specs, tests, model, test = self._pairing
        if not self._decoys:
            return ScoreTable(specs, tests, model, test)
        decoy = Decoy.against(self._scorer)
        with_decoys = [*tests, *(altered(clip, decoy) for clip in tests)]
        return ScoreTable(specs, with_decoys, np.tile(model, 2), np.concatenate([test, len(tests) + test]))

    def groups(self) -> dict[str, dict[str, int]]:
        """Return, for `status`, how many of its models and of its scores lie in each group, or will."""
        relative, models = self._planner.workspace.relative, {}
        if isinstance(self._models, Places):
            pack, _ = np.unique([self._models.pack, self._models.position], axis=1)
            models = dict(zip(map(relative, self._models.packs), np.bincount(pack).tolist(), strict=True))
        return {"models": models, "scores": {relative(path): count for path, count in self._table.groups.items()}}

    def scores(self) -> Scores:
        raw, decoy = np.split(self._table.scores(), [len(self._pairing.model)])
        of_model = read_moments(self._of_models).part(self._pairing.model) if self._of_models else None
        of_test = read_moments(self._of_tests).part(self._pairing.test) if self._of_tests else None
        normalized = normalize(self.system.norm, raw, of_model, of_test)
        return Scores(normalized, raw, decoy if self._decoys else np.broadcast_to(np.nan, raw.shape))

    def learnt_from(self) -> dict[str, dict[str, Any]]:
        """Return, for each fit, the speakers, utterances and hours that it learns from. Vectors have no hours."""
        keys, given = self._planner.keys, self.pretrained.fitted if self.pretrained else ()
        learnt = learnt_from(self._scorer, keys.utterances, without=given)
        if self.pretrained and (added := self._cohort.segments):
            contents = {clip.content for clip in added}
            learnt["cohort"] = [each for each in keys.utterances if each.content in contents]
        return {
            name: {
                "speakers": len({each.speaker for each in chosen}),
                "utterances": len(chosen),
                "hours": None if self.system.supplied else sum(keys.clips[each].seconds for each in chosen) / 3600,
            }
            for name, chosen in learnt.items()
        }

    def costs(self) -> dict[str, float]:
        """Return what a speaker model took when it was trained, in the median: seconds on one worker, and bytes."""
        if not isinstance(self._models, Places):  # they are made as they are read, and all have one size
            return {"train_seconds": 0.0, "model_bytes": float(self._models.part(slice(1)).read().rows.nbytes)}
        stages = [stage for stage in upstream(self._scorer.models) if isinstance(stage, PerModel)]
        listed = np.flatnonzero(
            [bool(spec.name) for spec in self._pairing.specs]
        )  # the others only teach a calibration
        seconds = sum(self._planner.seconds_taken(stage, self._pairing.specs)[listed] for stage in stages)
        spans = self._models.part(listed).spans
        return {
            "train_seconds": float(np.median(seconds)),
            "model_bytes": float(np.median(spans.n_rows) * spans.row_bytes),
        }

    def _cohort_record(self) -> CohortRecord:
        cohort, relative = self._cohort, self._planner.workspace.relative
        means, spreads = read_moments(self._of_cohort) if self._of_cohort else (np.empty(0), np.empty(0))
        return CohortRecord(
            speakers=self._cohort_speakers,
            folder=relative(cohort.folder_of_copies(self._scorer.source)),
            segments=cohort.segment_keys,
            models_folder=relative(cohort.folder_of_copies(self._scorer.models)),
            models=cohort.model_keys,
            means=means.tolist(),
            spreads=spreads.tolist(),
        )

    def _origin(self) -> str | None:
        chosen = self.pretrained or type(self.system)(**self.system.resolved(self._context))
        origin, n_added = chosen.origin, len(self._cohort.segments)
        return f"{origin}, then adapted to {n_added:,} speakers of a run" if self.pretrained and n_added else origin

    def record(self) -> SystemRecord:
        """Store what single answers need besides the fits, and return the system's record, without a calibration."""
        planner, experiment, workspace = self._planner, self._experiment, self._planner.workspace
        describe, hears = Describe(experiment.rate), not experiment.vectors
        specs, pretrained = self._pairing.specs if hears else [], self.pretrained
        wideband = experiment.rate >= 16000 and not any(clip.narrowband for clip in experiment.clips.values())
        if pretrained:
            wideband = pretrained.wideband
        if pretrained and wideband:
            specs = [spec for spec in specs if not spec.narrowband]
        names = {spec.name: spec.key for spec in specs if spec.name}
        return SystemRecord(
            kind=kind_of(self.system),
            origin=self._origin(),
            wideband=wideband,
            settings=self.system.resolved(self._context),
            context=ContextRecord(**self._context._asdict()),
            enrolment_key=digest(planner.keys.whole(self._scorer.models), planner.keys.of(describe)),
            fits=[workspace.relative(path) for path in self._fits],
            models_folder=workspace.relative(planner.folder(self._scorer.models)),
            models=keep_names(workspace, names),
            descriptions_folder=workspace.relative(planner.folder(DescribeEnrolment(describe))) if hears else None,
            cohort=self._cohort_record(),
            background=keep_background(workspace, experiment.speakers_by_audio if planner.keys.clips else {}),
            channel=experiment.options.channel,
            calibration=None,
        )


def plan_systems(planner: Planner, requests: Sequence[Request]) -> list[SystemRun]:
    """Add `requests` to the plan of `planner`. Longer boosted models go first, since shorter ones are their starts."""
    recipes = [each.system.recipe(each.experiment.context) for each in requests]
    growing = [[stage for stage in upstream(recipe) if isinstance(stage, Stepwise)] for recipe in recipes]
    n_sharing = len({replace(stage, n_steps=0) for stages in growing for stage in stages})
    order = sorted(range(len(requests)), key=lambda position: -sum(stage.n_steps for stage in growing[position]))
    runs = {position: SystemRun(requests[position], planner, max(n_sharing, 1)) for position in order}
    return [runs[position] for position in range(len(requests))]
