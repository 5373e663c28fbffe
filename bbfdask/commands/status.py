"""Looking at a workspace."""

from pathlib import Path
from typing import Any

from bbfdask.files import File, size_on_disk
from bbfdask.store.records import RUN, RunRecord
from bbfdask.store.workspace import Workspace


def status(folder: File) -> dict[str, Any]:
    """Say how far a workspace's last run has come. Nothing is changed, so the run may be at work.

    Parameters
    ----------
    folder : path
        The workspace.

    Returns
    -------
    dict
        The run's `state`; under `systems`, how many models and scores each has done and left; and the `bytes` used.

    Examples
    --------
    >>> bbfdask.status("work")["state"]  # doctest: +SKIP
    'finished'
    """
    workspace = Workspace.open(Path(folder))
    record = workspace.recall(RUN) or RunRecord(state="none")
    state = record.state
    if state not in ("finished", "none"):
        state = f"running: {state}" if workspace.is_busy() else f"stopped while {state}; the same command resumes it"
    systems = {
        name: {part: workspace.count_done(each) for part, each in plan.items()} for name, plan in record.systems.items()
    }
    sizes = {name: size_on_disk(workspace.store / name) for name in ("features", "fits", "cohorts", "models", "scores")}
    sizes["score files"] = size_on_disk(workspace.root / "scores")
    total = size_on_disk(workspace.root)
    return {
        "state": state,
        "systems": systems,
        "bytes": sizes | {"other": max(total - sum(sizes.values()), 0), "total": total},
    }
