"""Looking at a workspace."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from bbfdask.files import File, size_on_disk
from bbfdask.store.groups import DamagedError, read_attributes
from bbfdask.store.workspace import Workspace


def _attributes(folder: Path) -> list[dict[str, Any]]:
    found = []
    for path in folder.glob("*.zarr"):
        with suppress(DamagedError):
            found.append(read_attributes(path))
    return found


def _count(root: Path, part: dict[str, Any]) -> dict[str, int]:
    groups = _attributes(root / part["folder"])
    if "keys" in part:
        whole = {
            key
            for each in groups
            for i, key in enumerate(each["keys"])
            if each["offsets"][i + 1] - each["offsets"][i] >= part.get("rows", 0)
        }
        done, total = len(whole.intersection(part["keys"])), len(part["keys"])
    else:
        # The folder may hold the scores of other lists too, so count from what it held when the plan was made.
        total = part["total"]
        done = min(total, part["done"] + sum(each["n_trials"] for each in groups) - part["stored"])
    return {"done": max(done, 0), "left": total - max(done, 0)}


def status(folder: File) -> dict[str, Any]:
    """The last run's state, what each of its systems has done and has left, and the bytes used. Changes nothing."""
    workspace = Workspace.open(Path(folder))
    record = workspace.recall("run")
    state = record.get("state", "none")
    if state not in ("finished", "none"):
        state = f"running: {state}" if workspace.is_busy() else f"stopped while {state}; the same command resumes it"
    systems = {
        name: {part: _count(workspace.root, each) for part, each in plan.items()}
        for name, plan in record.get("systems", {}).items()
    }
    sizes = {name: size_on_disk(workspace.store / name) for name in ("features", "fits", "cohorts", "models", "scores")}
    sizes["score files"] = size_on_disk(workspace.root / "scores")
    total = size_on_disk(workspace.root)
    return {
        "state": state,
        "systems": systems,
        "bytes": sizes | {"other": max(total - sum(sizes.values()), 0), "total": total},
    }
