"""Giving a trained system to someone else."""

from pathlib import Path
from typing import Any

from bbfdask.errors import InputError
from bbfdask.experiment.trained.portable import write_portable
from bbfdask.experiment.trained.stored_panel import StoredPanel
from bbfdask.files import File
from bbfdask.store.workspace import Workspace, explaining_disk_errors


def pack(folder: File, out: File, *, system: str | None = None) -> dict[str, Any]:
    """Write a trained system as one file, with all that scoring and calibration need.

    The file has no enrolled or evaluated speaker's model, and no name, path or audio.

    Parameters
    ----------
    folder : path
        The workspace.
    out : path
        The .bbf file to write.
    system : str, optional
        A trained system, or fusion; by default, the last run's first.

    Returns
    -------
    dict
        The `system`, the file's `bytes`, whether it is `calibrated`, and a line for each part of it that is still
        `derived` from people's voices.

    Examples
    --------
    >>> bbfdask.pack("work", "office.bbf")["derived"]  # doctest: +SKIP
    """
    if (path := Path(out)).suffix.lower() != ".bbf" or path.is_dir():
        raise InputError(f"--out {out} must end in .bbf, and not be a folder.")
    portable = StoredPanel.open(Workspace.open(Path(folder)), system).portable()
    with explaining_disk_errors(path):
        record = write_portable(path, portable)
    return {
        "system": portable.name,
        "bytes": path.stat().st_size,
        "calibrated": portable.panel(narrowband=False).calibrated is not None,
        "derived": record.derived,
    }
