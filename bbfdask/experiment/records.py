"""Writing and finding the workspace's record of its trained systems."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence

from bbfdask.config import unknown
from bbfdask.errors import WorkspaceError
from bbfdask.evaluation.calibrated import Calibrated
from bbfdask.evaluation.calibration import Calibration
from bbfdask.evaluation.conditional import ConditionalCalibration
from bbfdask.evaluation.false_alarms import FalseAlarms
from bbfdask.evaluation.judging import Judge
from bbfdask.experiment.experiment import Experiment
from bbfdask.keys import digest
from bbfdask.store.groups import discarding_damage, intact_groups, read_group, write_group
from bbfdask.store.records import BACKGROUND, SYSTEMS, CalibrationRecord, FusionRecord, SystemRecord, TrainedSystems
from bbfdask.store.workspace import Workspace

FUSION = "fusion"


def _keep_calibration(workspace: Workspace, calibrated: Calibrated) -> CalibrationRecord:
    path = None
    if conditional := calibrated.judge.conditional:
        key = hashlib.sha256(b"".join(array.tobytes() for array in conditional.arrays.values())).hexdigest()
        path = workspace.folder("fits", "calibration", key) / "fit.zarr"
        if not list(intact_groups(path.parent)):
            write_group(path, conditional.arrays)
    return CalibrationRecord.model_validate(
        {
            "linear": calibrated.judge.linear,
            "conditional": workspace.relative(path) if path else None,
            "false_alarms": calibrated.false_alarms,
            "checks_decoy": calibrated.checks_decoy,
            "of_ratios": calibrated.of_ratios,
        }
    )


def read_calibration(workspace: Workspace, record: CalibrationRecord) -> Calibrated:
    conditional = None
    if record.conditional:
        with discarding_damage():
            conditional = ConditionalCalibration(read_group(workspace.root / record.conditional))
    return Calibrated(
        judge=Judge(Calibration(*record.linear), conditional),
        false_alarms=FalseAlarms(*record.false_alarms) if record.false_alarms else None,
        checks_decoy=record.checks_decoy,
        of_ratios=Calibration(*record.of_ratios) if record.of_ratios else None,
    )


def keep_background(workspace: Workspace, experiment: Experiment) -> str:
    """Record the background's speakers by their audio, by which `enroll` knows a person's own speech there.

    Returns the record's name. Supplied vectors have no audio, so their record is empty.
    """
    speakers = defaultdict[str, set[int]](set)
    if not experiment.vectors:
        for name, utterance in experiment.background.items():
            for each in experiment.clips[name].hashes:
                speakers[each].add(utterance.speaker)
    by_audio = {each: sorted(found) for each, found in speakers.items()}
    kind = BACKGROUND.named(f"{BACKGROUND.name}-{digest(by_audio)[:16]}")
    workspace.record(kind, by_audio)
    return kind.name


def keep_trained(
    workspace: Workspace,
    trained: Mapping[str, SystemRecord],
    calibrated: Mapping[str, Calibrated],
    fused: Sequence[str],
) -> None:
    """Record this run's systems, and the fusion of those `fused`, ahead of those that only earlier runs had."""
    calibrations = {name: _keep_calibration(workspace, each) for name, each in calibrated.items()}
    systems: TrainedSystems = {
        name: record.model_copy(update={"calibration": calibrations.get(name)}) for name, record in trained.items()
    }
    if FUSION in calibrations:
        systems[FUSION] = FusionRecord(members=list(fused), calibration=calibrations[FUSION])
    for name, record in (workspace.recall(SYSTEMS) or {}).items():
        is_outdated = isinstance(record, FusionRecord) and not trained.keys().isdisjoint(record.members)
        if name not in systems and not is_outdated:
            systems[name] = record
    workspace.record(SYSTEMS, systems)


def trained_systems(workspace: Workspace, system: str | None) -> tuple[str, TrainedSystems]:
    """Return the name of `system`, by default the last run's first, and the records of all that are trained."""
    if not (records := workspace.recall(SYSTEMS)):
        raise WorkspaceError(f"{workspace.root} has no trained system yet. Finish a `bbfdask run` in it first.")
    if (name := system or next(iter(records))) not in records:
        raise unknown(f"trained system in {workspace.root} named", name, records)
    return name, records
