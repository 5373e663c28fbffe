"""A workspace for enrolling and recognizing speakers, without a corpus."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bbfdask.errors import WorkspaceError
from bbfdask.experiment.records import keep_first
from bbfdask.experiment.trained.naming import open_model
from bbfdask.experiment.trained.stored_panel import keep_portable
from bbfdask.files import File
from bbfdask.progress import Progress
from bbfdask.store.records import SYSTEMS
from bbfdask.store.workspace import Workspace
from bbfdask.systems import BUILTIN


def init(folder: File, *, model: File = BUILTIN, settings: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Make a workspace in which `Speakers` works at once. It keeps its own copy of the model.

    Parameters
    ----------
    folder : path
        The workspace. In one that exists, the model becomes the first system, and speakers and other systems stay.
    model, settings
        As for `compare`.

    Returns
    -------
    dict
        The `system`'s name, its `origin`, and whether it is `calibrated`, without which it gives no decisions.

    Examples
    --------
    >>> bbfdask.init("team")  # doctest: +SKIP
    >>> bbfdask.Speakers("team").enroll("ann", "ann1.wav")  # doctest: +SKIP
    """
    portable = open_model(model, settings)
    workspace = Workspace.open(Path(folder), create=True)
    with workspace.locked(Progress().say):
        there, records = workspace.recall(SYSTEMS) or {}, keep_portable(workspace, portable)
        if taken := [name for name, record in records.items() if there.get(name, record) != record]:
            raise WorkspaceError(
                f"{folder} has another system named {taken[0]}, which would be lost. Use it as it is, choose another "
                "folder, or give a model file of another name."
            )
        keep_first(workspace, records)
    panel = portable.panel(narrowband=False)
    return {"system": portable.name, "origin": panel.members[0].origin, "calibrated": panel.calibrated is not None}
