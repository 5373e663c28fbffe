"""Training a run's systems and scoring all their trials, with all that calibration needs to know of each trial."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from bbfdask.engine.planner import Engine
from bbfdask.evaluation.evidence import Evidence
from bbfdask.experiment import describing
from bbfdask.experiment.entries import Entry
from bbfdask.experiment.job import Job
from bbfdask.experiment.system_run import SystemRun
from bbfdask.frontend.description import Descriptions
from bbfdask.stages.describing import Describe, DescribeEnrolment

_BACKGROUND_DESCRIBED = 5000  # recordings, which is plenty to show how usual ones differ


class Outcome(NamedTuple):
    """Of one system: the `evidence` of its trials, its `record` for later use, and what its fits learnt from.

    `background` describes some of its background's recordings, if its calibration can use that.
    """

    evidence: Evidence
    record: dict[str, Any]
    learnt_from: dict[str, dict[str, Any]]
    background: Descriptions


class _Described(NamedTuple):
    models: Descriptions
    tests: Descriptions
    background: Descriptions
    record: dict[str, str]


def _has_conditions(entry: Entry) -> bool:
    return len(entry.pairing.model) > entry.n_listed


def _described(job: Job, entry: Entry) -> _Described:
    experiment, pairing, unknown = entry.experiment, entry.pairing, describing.unknown
    if not entry.reads_audio:
        return _Described(unknown(len(pairing.clients)), unknown(len(pairing.tests)), unknown(0), {})
    engine, rate = Engine(job.workspace, job.runner, experiment.options, {}, {}), experiment.rate
    tests = describing.of_recordings(engine, rate, pairing.tests, experiment.front_ends(entry.systems.values()))
    models, background = describing.of_enrolments(engine, rate, pairing.clients), unknown(0)
    if _has_conditions(entry):
        by_content = {each.content: experiment.clips[name] for name, each in experiment.background.items()}
        sample = [by_content[content] for content in sorted(by_content)[:_BACKGROUND_DESCRIBED]]
        background = describing.of_recordings(engine, rate, sample)
    folder = job.workspace.relative(engine.folder(DescribeEnrolment(Describe(rate))))
    return _Described(models, tests, background, {"descriptions_folder": folder})


def train_and_score(job: Job, entries: Sequence[Entry]) -> dict[str, Outcome]:
    runs = {
        name: SystemRun(
            system, entry.experiment, entry.pairing, job.workspace, job.runner, decoys=_has_conditions(entry)
        )
        for entry in entries
        for name, system in entry.systems.items()
    }
    plans = {name: each.plan() for name, each in runs.items()}
    job.workspace.record("run", {"state": "training and scoring", "systems": plans})
    outcomes = {}
    for entry in entries:
        found, pairing = _described(job, entry), entry.pairing
        for name in entry.systems:
            evidence = Evidence(*runs[name].scores(), pairing.model, pairing.test, found.models, found.tests)
            record = runs[name].trained() | found.record
            outcomes[name] = Outcome(evidence, record, runs[name].learnt_from(), found.background)
    return outcomes
