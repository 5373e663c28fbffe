"""The workspace's record of its trained systems."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from bbfdask.config import unknown
from bbfdask.errors import WorkspaceError
from bbfdask.evaluation.calibration import Calibration
from bbfdask.evaluation.conditional import ConditionalCalibration
from bbfdask.evaluation.false_alarms import FalseAlarms
from bbfdask.evaluation.judging import Fusion, Judge
from bbfdask.experiment.experiment import Experiment
from bbfdask.keys import digest
from bbfdask.store.groups import discarding_damage, intact_groups, read_group, write_group
from bbfdask.store.workspace import Workspace

FUSION = "fusion"


class Calibrated(NamedTuple):
    """A system's or a fusion's calibration, and its thresholds.

    With `checks_decoy`, single answers guard a calibration that could not learn about conditions, such as one of
    format 1. That has no thresholds either. `of_ratios` is a `Fusion`'s.
    """

    judge: Judge
    false_alarms: FalseAlarms | None
    checks_decoy: bool = False
    of_ratios: Calibration | None = None

    @property
    def fusion(self) -> Fusion:
        return Fusion(self.judge.linear, self.of_ratios)

    def summary(self) -> dict[str, Any]:
        """For metrics.json."""
        assert self.false_alarms
        sees_conditions = bool(self.judge.conditional or self.of_ratios)
        weights = {} if sees_conditions else self.judge.linear._asdict()
        return {"sees_conditions": sees_conditions, **weights, "far_thresholds": self.false_alarms.reported()}

    def kept(self, workspace: Workspace) -> dict[str, Any]:
        """Store its arrays, and return its record."""
        path = None
        if self.judge.conditional:
            arrays = self.judge.conditional.arrays
            key = hashlib.sha256(b"".join(array.tobytes() for array in arrays.values())).hexdigest()
            path = workspace.folder("fits", "calibration", key) / "fit.zarr"
            if not list(intact_groups(path.parent)):
                write_group(path, arrays)
        return {
            "linear": self.judge.linear,
            "conditional": path and workspace.relative(path),
            "false_alarms": self.false_alarms,
            "checks_decoy": self.checks_decoy,
            "of_ratios": self.of_ratios,
        }

    @classmethod
    def read(cls, workspace: Workspace, record: dict[str, Any]) -> "Calibrated":
        path, false_alarms = record["conditional"], record["false_alarms"]
        with discarding_damage():
            conditional = ConditionalCalibration(read_group(workspace.root / path)) if path else None
        judge = Judge(Calibration(*record["linear"]), conditional)
        of_ratios = Calibration(*record["of_ratios"]) if record["of_ratios"] else None
        return cls(judge, FalseAlarms(*false_alarms) if false_alarms else None, record["checks_decoy"], of_ratios)


def _keep_background(workspace: Workspace, experiment: Experiment) -> str:
    """Record the background's speakers by their audio, by which `enroll` knows a client's own speech there."""
    speakers = defaultdict(set)
    for name, utterance in experiment.background.items():
        for each in experiment.clips[name].hashes:
            speakers[each].add(utterance.speaker)
    by_audio = {each: sorted(found) for each, found in speakers.items()}
    workspace.record(name := f"background-{digest(by_audio)[:16]}", by_audio)
    return name


def keep_trained(
    workspace: Workspace,
    experiments: Mapping[str, Experiment],
    trained: Mapping[str, dict[str, Any]],
    calibrated: Mapping[str, Calibrated],
    fused: Sequence[str],
) -> None:
    """Record this run's systems, and the fusion of those `fused`, ahead of those that only earlier runs had."""
    distinct = {id(each): each for each in experiments.values()}
    backgrounds = {key: _keep_background(workspace, each) for key, each in distinct.items()}
    calibrations = {name: each.kept(workspace) for name, each in calibrated.items()}
    systems = {}
    for name, record in trained.items():
        experiment = experiments[name]
        facts = {"background": backgrounds[id(experiment)], "channel": experiment.options.channel}
        systems[name] = record | facts | {"calibration": calibrations.get(name)}
    if FUSION in calibrations:
        systems[FUSION] = {"members": list(fused), "calibration": calibrations[FUSION]}
    for name, record in workspace.recall("systems").items():
        if name not in systems and not set(record.get("members", ())) & set(trained):
            systems[name] = record
    workspace.record("systems", systems)


def trained_systems(workspace: Workspace, system: str | None) -> tuple[str, dict[str, Any]]:
    """The name of `system`, by default the last run's first, and the records of all that are trained."""
    if not (records := workspace.recall("systems")):
        raise WorkspaceError(f"{workspace.root} has no trained system yet. Finish a `bbfdask run` in it first.")
    if (name := system or next(iter(records))) not in records:
        raise unknown(f"trained system in {workspace.root} named", name, records)
    return name, records
