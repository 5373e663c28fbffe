"""Freeing space in a workspace."""

import shutil
from pathlib import Path

from bbfdask.errors import WorkspaceError
from bbfdask.files import File, size_on_disk
from bbfdask.store.workspace import Workspace


def clean(folder: File) -> int:
    """Delete a workspace's stored features. A later run computes them again from the audio.

    Parameters
    ----------
    folder : path
        The workspace. Its trained systems, scores and enrolled speakers stay.

    Returns
    -------
    int
        The bytes freed.

    Examples
    --------
    >>> freed = bbfdask.clean("work")  # doctest: +SKIP
    """
    workspace = Workspace.open(Path(folder))
    if workspace.is_busy():
        raise WorkspaceError(f"A run is using {workspace.root}. Clean it when that has ended.")
    before = size_on_disk(workspace.store)
    with workspace.locked(lambda _: None):
        shutil.rmtree(workspace.store / "features", ignore_errors=True)
    return before - size_on_disk(workspace.store)
