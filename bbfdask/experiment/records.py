"""Writing and finding the workspace's record of its trained systems."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from bbfdask.config import unknown
from bbfdask.engine.trained import Cohort, TrainedSystem
from bbfdask.errors import WorkspaceError
from bbfdask.evaluation.calibrated import Calibrated
from bbfdask.evaluation.calibration import Calibration
from bbfdask.evaluation.conditional import ConditionalCalibration
from bbfdask.evaluation.false_alarms import FalseAlarms
from bbfdask.evaluation.judging import Judge
from bbfdask.keys import arrays_key, digest
from bbfdask.matrices import Matrices
from bbfdask.models import Arrays
from bbfdask.stages.kinds import PerModel, PerUtterance, resources
from bbfdask.store.fits import FIT_NAME, is_stored
from bbfdask.store.groups import discarding_damage, read_group, write_group
from bbfdask.store.packs import PackIndex, pack_path, write_pack
from bbfdask.store.records import (
    BACKGROUND,
    SYSTEMS,
    CalibrationRecord,
    CohortRecord,
    ContextRecord,
    FusionRecord,
    SystemRecord,
    TrainedSystems,
)
from bbfdask.store.workspace import Workspace
from bbfdask.systems import kind_of

FUSION = "fusion"


def calibration_record(calibrated: Calibrated, keep: Callable[[Arrays], str]) -> CalibrationRecord:
    """Return the record of a calibration. `keep` stores a group of arrays, and returns its name."""
    judge = calibrated.judge
    return CalibrationRecord.model_validate(
        {
            "linear": judge.linear,
            "conditional": keep(judge.conditional.arrays) if judge.conditional else None,
            "false_alarms": calibrated.false_alarms,
            "checks_decoy": calibrated.checks_decoy,
            "of_ratios": calibrated.of_ratios,
            "earlier": calibration_record(Calibrated(judge.earlier, None), keep) if judge.earlier else None,
            "share": judge.share,
        }
    )


def calibration_of(record: CalibrationRecord, read: Callable[[str], Arrays]) -> Calibrated:
    """Return the calibration that `record` describes. `read` gives the group of arrays of some name."""
    return Calibrated(
        judge=Judge(
            linear=Calibration(*record.linear),
            conditional=ConditionalCalibration(read(record.conditional)) if record.conditional else None,
            earlier=calibration_of(record.earlier, read).judge if record.earlier else None,
            share=record.share,
        ),
        false_alarms=FalseAlarms(*record.false_alarms) if record.false_alarms else None,
        checks_decoy=record.checks_decoy,
        of_ratios=Calibration(*record.of_ratios) if record.of_ratios else None,
    )


def _keep_arrays(workspace: Workspace, name: str, arrays: Arrays) -> str:
    """Store `arrays` among the fits, under `name` and a key of their content, and return the path."""
    path = workspace.folder("fits", name, arrays_key(arrays)) / FIT_NAME
    if not is_stored(path):
        write_group(path, arrays)
    return workspace.relative(path)


def keep_calibration(workspace: Workspace, calibrated: Calibrated) -> CalibrationRecord:
    return calibration_record(calibrated, partial(_keep_arrays, workspace, "calibration"))


def read_calibration(workspace: Workspace, record: CalibrationRecord) -> Calibrated:
    with discarding_damage():
        return calibration_of(record, lambda path: read_group(workspace.path_of(path)))


def keep_background(workspace: Workspace, speakers_by_audio: Mapping[str, list[int]]) -> str:
    """Record the background's speakers by their audio, by which `enroll` knows a person's own speech there.

    Returns the record's name.
    """
    kind = BACKGROUND.named(f"{BACKGROUND.name}-{digest(speakers_by_audio)[:16]}")
    workspace.record(kind, dict(speakers_by_audio))
    return kind.name


def _keep_matrices(
    workspace: Workspace, stage: PerUtterance | PerModel, cohort: Cohort, matrices: Matrices
) -> tuple[str, list[str]]:
    """Store a cohort's segments or models, and return their folder and their keys."""
    folder, keys = workspace.folder("cohorts", stage.name, cohort.key), cohort.speaker_keys[: len(matrices)]
    if PackIndex(folder).lacking(keys):
        write_pack(pack_path(folder, keys), keys, matrices, stage.dims)
    return workspace.relative(folder), keys


def keep_system(workspace: Workspace, trained: TrainedSystem) -> SystemRecord:
    """Store a copy of a system that was trained elsewhere, and return its record. It has no models of a run."""
    scorer, cohort = trained.scorer, trained.cohort
    folder, segments = _keep_matrices(workspace, scorer.source, cohort, cohort.segments)
    models_folder, models = _keep_matrices(workspace, scorer.models, cohort, cohort.models)
    means, spreads = cohort.moments or (np.empty(0), np.empty(0))
    return SystemRecord(
        kind=kind_of(trained.system),
        origin=trained.origin,
        wideband=trained.wideband,
        settings=trained.system.resolved(trained.context),
        context=ContextRecord(**trained.context._asdict()),
        enrolment_key=trained.enrolment_key,
        fits=[_keep_arrays(workspace, stage.name, trained.fitted[stage]) for stage in resources(scorer)],
        models_folder="",
        models={},
        cohort=CohortRecord(
            speakers=Cohort.strangers(len(cohort.speakers)),
            folder=folder,
            segments=segments,
            models_folder=models_folder,
            models=models,
            means=means.tolist(),
            spreads=spreads.tolist(),
        ),
        background=keep_background(workspace, {}),
        channel=None,
        calibration=keep_calibration(workspace, trained.calibrated) if trained.calibrated else None,
    )


def keep_first(workspace: Workspace, records: TrainedSystems) -> None:
    """Record these systems ahead of those that were there. A fusion whose members they replace is forgotten."""
    systems = dict(records)
    for name, record in (workspace.recall(SYSTEMS) or {}).items():
        is_outdated = isinstance(record, FusionRecord) and not records.keys().isdisjoint(record.members)
        if name not in systems and not is_outdated:
            systems[name] = record
    workspace.record(SYSTEMS, systems)


def trained_systems(workspace: Workspace, system: str | None) -> tuple[str, TrainedSystems]:
    """Return the name of `system`, by default the last run's first, and the records of all that are trained."""
    if not (records := workspace.recall(SYSTEMS)):
        raise WorkspaceError(
            f"{workspace.root} has no trained system yet. Use `bbfdask init`, or finish a `bbfdask run` in it."
        )
    if (name := system or next(iter(records))) not in records:
        raise unknown(f"trained system in {workspace.root} named", name, records)
    return name, records
