"""Training a run's systems and scoring all their trials, with all that calibration needs to know of each trial."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from bbfdask.evaluation.evidence import Evidence
from bbfdask.frontend.description import Descriptions
from bbfdask.pipeline import describing
from bbfdask.pipeline.calibrating import Development
from bbfdask.pipeline.engine import Engine
from bbfdask.pipeline.inspection import feature_maps
from bbfdask.pipeline.job import Job
from bbfdask.pipeline.pairing import Lessons, Pairing, with_conditions, without_silence
from bbfdask.pipeline.system_run import SystemRun
from bbfdask.report.views import FeatureMaps
from bbfdask.systems.base import System
from bbfdask.systems.describing import Describe, DescribeEnrolment

_LEAST_SECONDS = 0.09  # of speech in a cut: more than a frame
_BACKGROUND_DESCRIBED = 5000  # recordings, which is plenty to show how usual ones differ


class Outcome(NamedTuple):
    """For each system: its `evidence`, its record for later use, and the maps of its binary features if it has any."""

    evidence: dict[str, Evidence]
    records: dict[str, dict[str, Any]]
    maps: dict[str, FeatureMaps]
    background: Descriptions


def _engine(job: Job) -> Engine:
    """For stages that learn nothing from the background."""
    return Engine(job.workspace, job.runner, job.experiment.options, {}, {})


def in_conditions(
    job: Job, systems: Mapping[str, System], listed: Pairing, dev: Development
) -> tuple[Pairing, Lessons]:
    """`listed` followed by the trials in random conditions, and all that calibration learns from."""
    options = job.experiment.options
    if not job.needs.audio:
        return listed, dev.lessons
    whole, lessons = with_conditions(listed, dev.lessons, dev.n_conditions(options), options.seed)
    if not (made := [clip for clip in whole.clips if clip.alterations]):
        return whole, lessons
    fronts = job.experiment.front_ends(systems.values())
    seconds = describing.of_recordings(_engine(job), job.experiment.rate, made, fronts).seconds
    silent = {clip.content for clip, heard in zip(made, seconds, strict=True) if heard < _LEAST_SECONDS}
    return without_silence(whole, lessons, silent)


def train_and_score(job: Job, systems: Mapping[str, System], listed: Pairing, whole: Pairing) -> Outcome:
    """`whole` is `listed`, followed by any trials in random conditions. Only systems that read audio score those."""
    experiment, workspace, is_conditional = job.experiment, job.workspace, len(whole.model) > len(listed.model)
    runs = {
        name: SystemRun(system, experiment, listed, workspace, job.runner)
        if system.supplied
        else SystemRun(system, experiment, whole, workspace, job.runner, decoys=is_conditional)
        for name, system in systems.items()
    }
    workspace.record("run", {"state": "training and scoring", "systems": {n: each.plan() for n, each in runs.items()}})
    rate = experiment.rate
    models, tests = describing.unknown(len(whole.clients)), describing.unknown(len(whole.tests))
    background, common = describing.unknown(0), {}
    if job.needs.audio:
        engine = _engine(job)
        tests = describing.of_recordings(engine, rate, whole.tests, experiment.front_ends(systems.values()))
        models = describing.of_enrolments(engine, rate, whole.clients)
        common = {"descriptions_folder": workspace.relative(engine.folder(DescribeEnrolment(Describe(rate))))}
    if is_conditional:
        by_content = {each.content: experiment.clips[name] for name, each in experiment.background.items()}
        sample = [by_content[content] for content in sorted(by_content)[:_BACKGROUND_DESCRIBED]]
        background = describing.of_recordings(engine, rate, sample)
    evidence = {
        name: Evidence(*each.scores(), each.pairing.model, each.pairing.test, models, tests)
        for name, each in runs.items()
    }
    records = {name: each.trained() | common for name, each in runs.items()}
    return Outcome(evidence, records, feature_maps(workspace, records), background)
