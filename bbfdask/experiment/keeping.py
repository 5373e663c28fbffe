"""Recording a run's systems in its workspace, for single answers."""

from collections.abc import Container, Mapping

from bbfdask.evaluation.calibrated import Calibrated
from bbfdask.experiment.fusing import Fused
from bbfdask.experiment.job import Job
from bbfdask.experiment.records import keep_calibration, keep_first
from bbfdask.experiment.trained.portable import Portable
from bbfdask.experiment.trained.stored_panel import StoredPanel
from bbfdask.experiment.training import Outcome
from bbfdask.store.records import SYSTEMS, CalibrationRecord, FusionRecord, SystemRecord, TrainedSystems

AnyRecord = SystemRecord | FusionRecord
Calibrations = dict[int | None, CalibrationRecord]  # by sample rate; a fusion has none


def _versions(record: AnyRecord) -> dict[int | None, AnyRecord]:
    """Return a system's versions by their sample rates. Which comes first depends on the run that recorded it."""
    if isinstance(record, FusionRecord):
        return {None: record}
    return {version.context.rate: version for version in (record, record.other_band) if version}


def _latest_calibrations(old: AnyRecord, new: AnyRecord, came_with: Container[CalibrationRecord]) -> Calibrations:
    """Return each version's calibration: the `new` one if that was learnt, and not one that the model `came_with`."""
    latest = {rate: version.calibration for rate, version in _versions(old).items() if version.calibration}
    for rate, version in _versions(new).items():
        if version.calibration and (rate not in latest or version.calibration not in came_with):
            latest[rate] = version.calibration
    return latest


def _with_calibrations(record: AnyRecord, calibrations: Calibrations) -> AnyRecord:
    first, *other = (
        version.model_copy(update={"calibration": calibrations.get(rate)})
        for rate, version in _versions(record).items()
    )
    return first.model_copy(update={"other_band": other[0]}) if other else first


def _keeping_learnt_calibrations(job: Job, records: TrainedSystems, model: Portable) -> TrainedSystems:
    """Return `records`, changed so that `model` displaces nothing that the workspace has learnt under its name."""
    if model.name not in (there := job.workspace.recall(SYSTEMS) or {}):
        return records
    names = dict.fromkeys([model.name, *model.member_names])
    if (stored := StoredPanel.open(job.workspace, model.name).portable()).keys != model.keys:
        job.note(f"The workspace keeps the other system that it has as {model.name}, for enroll, verify and identify.")
        return {name: record for name, record in records.items() if name not in names}
    given = [model.fusion, *(version.calibrated for versions in model.members for version in versions)]
    came_with = [keep_calibration(job.workspace, each) for each in given if each]
    spared = dict(records)
    for name in names:
        record = there[name] if stored.heard else records[name]  # only the earlier one knows its background
        spared[name] = _with_calibrations(record, _latest_calibrations(there[name], records[name], came_with))
    return spared


def keep_run(
    job: Job,
    outcomes: Mapping[str, Outcome],
    calibrated: Mapping[str, Calibrated],
    fused: Fused | None,
    model: Portable | None,
) -> None:
    """Record the systems that had these `outcomes`, and their fusion. `model` is what --model named."""
    calibrations = {name: keep_calibration(job.workspace, each) for name, each in calibrated.items()}
    records: TrainedSystems = {
        name: each.record.model_copy(update={"calibration": calibrations.get(name)}) for name, each in outcomes.items()
    }
    if fused:
        fusion: TrainedSystems = {fused.name: FusionRecord(members=fused.members, calibration=calibrations[fused.name])}
        records = fusion | records if fused.given else records | fusion
    if model:
        records = _keeping_learnt_calibrations(job, records, model)
    keep_first(job.workspace, records)
