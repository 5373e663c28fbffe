"""The workspace's record of its trained systems."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from bbfdask.errors import WorkspaceError
from bbfdask.evaluation.calibration import Calibration
from bbfdask.keys import digest
from bbfdask.pipeline.config import unknown
from bbfdask.pipeline.experiment import Experiment
from bbfdask.store.workspace import Workspace

FUSION = "fusion"


def keep_trained(
    workspace: Workspace,
    experiment: Experiment,
    trained: Mapping[str, dict[str, Any]],
    calibrations: Mapping[str, Calibration],
    channel: str | None,
) -> None:
    """Record this run's systems for later use, ahead of those that only earlier runs had."""
    speakers = defaultdict(set)  # by which `enroll` knows a client's own speech in the background
    for name, utterance in experiment.background.items():
        for each in experiment.clips[name].hashes:
            speakers[each].add(utterance.speaker)
    by_audio = {each: sorted(found) for each, found in speakers.items()}
    common: dict[str, Any] = {"background": f"background-{digest(by_audio)[:16]}", "channel": channel}
    workspace.record(common["background"], by_audio)
    systems = {name: record | common | {"calibration": calibrations.get(name)} for name, record in trained.items()}
    if FUSION in calibrations:
        systems[FUSION] = {"members": list(trained), "calibration": calibrations[FUSION]}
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
