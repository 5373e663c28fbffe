"""A run's one plan: training all its systems and scoring all their trials, with all that calibration needs of each."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from bbfdask.corpus.ids import release_spare_memory
from bbfdask.engine.planner import Planner
from bbfdask.engine.stored import NoSpeechError, Readable
from bbfdask.errors import InputError
from bbfdask.evaluation.calibrated import Calibrated
from bbfdask.evaluation.evidence import Evidence, Ratios
from bbfdask.experiment import describing
from bbfdask.experiment.calibrating import calibrate
from bbfdask.experiment.detours import Detour, detours
from bbfdask.experiment.entries import Entry
from bbfdask.experiment.forecast import DriverWork
from bbfdask.experiment.job import Job
from bbfdask.experiment.listening import comes_calibrated, wants_decoys
from bbfdask.experiment.pairing import Pairing
from bbfdask.experiment.records import keep_calibration, keep_system
from bbfdask.experiment.system_run import Request, SystemRun, plan_systems
from bbfdask.frontend.description import Descriptions
from bbfdask.stages.system import System
from bbfdask.store.records import RUN, RunRecord, SystemRecord
from bbfdask.store.workspace import Workspace


class OtherBand(NamedTuple):
    """The `rows` of the trials that a pretrained system leaves to its other bandwidth's version, and their `ratios`."""

    rows: np.ndarray
    ratios: Ratios


class Outcome(NamedTuple):
    """Of one `system`: the `evidence` of its trials, its `record` for later use, and what its fits learnt from.

    `background` describes some of its background's recordings, if its calibration can use that. `earlier` is the
    calibration that it came with, if it is pretrained. `costs` says what one of its models took.
    """

    system: System
    evidence: Evidence
    record: SystemRecord
    learnt_from: dict[str, dict[str, Any]]
    background: Descriptions
    earlier: Calibrated | None
    costs: Callable[[], dict[str, float]]
    other_band: OtherBand | None = None


class _Described(NamedTuple):
    """Where the descriptions of an entry's models will lie, and any of its tests and of its background."""

    models: Readable
    tests: Readable
    background: Readable


def _plan_descriptions(planner: Planner, entry: Entry) -> _Described:
    experiment, pairing, rate = entry.experiment, entry.pairing, entry.experiment.rate
    are_judged = entry.dev or any(map(comes_calibrated, entry.systems.values()))
    sample = describing.background_sample(experiment) if entry.has_conditions else []
    return _Described(
        models=describing.plan_enrolments(planner, rate, pairing.specs),
        tests=describing.plan_recordings(planner, rate, pairing.tests if are_judged else []),
        background=describing.plan_recordings(planner, rate, sample),
    )


def _read_descriptions(planned: _Described | None, pairing: Pairing) -> list[Descriptions]:
    sizes = len(pairing.specs), len(pairing.tests), 0
    return [
        describing.read_descriptions(each) if each else describing.unknown(size)
        for each, size in zip(planned or [None] * 3, sizes, strict=True)
    ]


def _outcome(run: SystemRun, pairing: Pairing, described: Sequence[Descriptions]) -> Outcome:
    (normalized, raw, decoy), (models, tests, background) = run.scores(), described
    evidence = Evidence(normalized, raw, decoy, pairing.model, pairing.test, models, tests)
    earlier = run.pretrained.calibrated if run.pretrained else None
    return Outcome(run.system, evidence, run.record(), run.learnt_from(), background, earlier, run.costs)


def _joined(workspace: Workspace, own: Outcome, detour: Detour, other: Outcome | None) -> Outcome:
    """Return a system's `own` outcome, with the record of its `other` version, and that one's trials."""
    if other is None:
        return own._replace(
            record=own.record.model_copy(update={"other_band": keep_system(workspace, *detour.version.versions)})
        )
    found = calibrate(other, detour.entry.dev, detour.entry.lessons, detour.entry.experiment.options)
    assert found  # a system of two versions comes calibrated
    calibrated, ratios = found
    other_record = other.record.model_copy(update={"calibration": keep_calibration(workspace, calibrated)})
    scores, positions = own.evidence.score.copy(), np.searchsorted(detour.scored, detour.rows)
    scores[detour.rows] = other.evidence.score[positions]
    return own._replace(
        evidence=own.evidence._replace(score=scores),
        record=own.record.model_copy(update={"other_band": other_record}),
        other_band=OtherBand(detour.rows, ratios.part(positions)),
    )


@contextmanager
def naming_silent_clips(pairings: Iterable[Pairing]) -> Iterator[None]:
    """Name the file of a clip in which a worker found no speech."""
    try:
        yield
    except NoSpeechError as error:
        sources = (clip.source for pairing in pairings for clip in pairing.clips if clip.content == error.content)
        source = next(sources, "A recording of the cohort, or a test's decoy,")
        raise InputError(f"{source} has no speech in the part that is used. Trim its silence, or use more.") from None


class _Planned(NamedTuple):
    """Where the descriptions of each of `entries` will lie, each system's run and any detour, and the driver's work."""

    entries: Sequence[Entry]
    descriptions: list[_Described | None]
    runs: dict[str, SystemRun]
    detours: dict[str, Detour]
    after: DriverWork


def plan_entries(planner: Planner, entries: Sequence[Entry]) -> _Planned:
    """Add all the work that is left of `entries` to the plan of `planner`."""
    aside = dict(detours(entries))
    entries = [*entries, *(detour.entry for detour in aside.values() if detour.has_work)]
    descriptions = [_plan_descriptions(planner, entry) if entry.reads_audio else None for entry in entries]
    requests = [
        Request(
            name,
            system,
            entry.experiment,
            entry.pairing,
            wants_decoys(system, entry.experiment.rate, has_conditions=entry.has_conditions),
        )
        for entry in entries
        for name, system in entry.systems.items()
    ]
    runs = {request.name: run for request, run in zip(requests, plan_systems(planner, requests), strict=True)}
    trials = entries[0].lists[0].trials
    after = DriverWork.of(
        (request.pairing for request in requests),
        line_bytes=len(f"{trials.model[0]} {trials.test[0]} -0.123456\n"),
        calibrates=any(entry.dev for entry in entries),
    )
    return _Planned(entries, descriptions, runs, aside, after)


def train_and_score(job: Job, entries: Sequence[Entry]) -> Mapping[str, Outcome]:
    """Plan all the work that is left, run it, and read each system's outcome."""
    release_spare_memory()
    with job.progress.timing("plan"):
        all_entries, places, runs, aside, after = plan_entries(planner := job.planner(), entries)
    groups = {name: run.groups() for name, run in runs.items()}
    job.workspace.record(RUN, RunRecord(state="training and scoring", systems=groups))
    job.progress.remaining.expect(0, after.seconds)

    with naming_silent_clips(entry.pairing for entry in entries):
        job.executor.run(planner.plan)

    outcomes: dict[str, Outcome] = {}
    for entry, planned in zip(all_entries, places, strict=True):
        described = _read_descriptions(planned, entry.pairing)
        outcomes |= {name: _outcome(runs[name], entry.pairing, described) for name in entry.systems}
    for name, detour in aside.items():
        outcomes[name] = _joined(job.workspace, outcomes[name], detour, outcomes.pop(detour.name, None))
    return outcomes
