"""Looking at a workspace, and freeing space in it."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from bbfdask.errors import WorkspaceError
from bbfdask.files import File
from bbfdask.store.groups import DamagedError, read_attributes
from bbfdask.store.workspace import Workspace


def _size(path: Path) -> int:
    total = 0
    for file in path.rglob("*") if path.is_dir() else [path]:
        with suppress(FileNotFoundError):  # a run may be at work
            total += file.stat().st_size * file.is_file()
    return total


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
    sizes = {name: _size(workspace.store / name) for name in ("features", "fits", "cohorts", "models", "scores")}
    sizes["score files"] = _size(workspace.root / "scores")
    total = _size(workspace.root)
    return {
        "state": state,
        "systems": systems,
        "bytes": sizes | {"other": max(total - sum(sizes.values()), 0), "total": total},
    }


def clean(folder: File) -> int:
    """Delete the per-utterance features, and return the bytes freed. A later run computes them again from the audio."""
    workspace = Workspace.open(Path(folder))
    if workspace.is_busy():
        raise WorkspaceError(f"A run is using {workspace.root}. Clean it when that has ended.")
    before = _size(workspace.store)
    with workspace.locked(lambda _: None):
        shutil.rmtree(workspace.store / "features", ignore_errors=True)
    return before - _size(workspace.store)
