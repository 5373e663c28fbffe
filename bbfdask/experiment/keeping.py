"""Recording a run's systems in its workspace, for single answers."""

from collections.abc import Mapping

from bbfdask.evaluation.calibrated import Calibrated
from bbfdask.experiment.fusing import Fused
from bbfdask.experiment.job import Job
from bbfdask.experiment.portable import Portable
from bbfdask.experiment.records import keep_calibration, keep_first
from bbfdask.experiment.stored_panel import StoredPanel
from bbfdask.experiment.training import Outcome
from bbfdask.store.records import SYSTEMS, FusionRecord, TrainedSystems


def _sparing(job: Job, records: TrainedSystems, model: Portable, *, calibrated_now: bool) -> TrainedSystems:
    """Return `records`, changed so that `model` displaces nothing that the workspace has learnt under its name."""
    if model.name not in (there := job.workspace.recall(SYSTEMS) or {}):
        return records
    names = dict.fromkeys([model.name, *model.member_names])
    if (stored := StoredPanel.open(job.workspace, model.name).portable()).keys != model.keys:
        job.note(f"The workspace keeps the other system that it has as {model.name}, for enroll, verify and identify.")
        return {name: record for name, record in records.items() if name not in names}
    spared = dict(records)
    for name in names:
        record = there[name] if stored.heard else records[name]  # only the earlier one knows its background
        spared[name] = record.model_copy(
            update={"calibration": (records if calibrated_now else there)[name].calibration}
        )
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
        records = _sparing(job, records, model, calibrated_now=job.tracks[0].shared.protocol.dev_trials is not None)
    keep_first(job.workspace, records)
