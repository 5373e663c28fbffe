"""Taking a trained network to other tools."""

from pathlib import Path

from bbfdask.errors import InputError
from bbfdask.experiment.trained.stored_system import StoredSystem
from bbfdask.files import File, replacing
from bbfdask.stages.networks import Exportable
from bbfdask.store.workspace import Workspace


def export_onnx(folder: File, out: File, *, system: str | None = None) -> None:
    """Write a network that a run has trained as an ONNX file, in WeSpeaker's convention.

    Parameters
    ----------
    folder : path
        The run's workspace.
    out : path
        The file to write.
    system : str, optional
        A trained system that has a network; by default, the last run's first.

    Examples
    --------
    >>> bbfdask.export_onnx("work", "xvector.onnx", system="xvector")  # doctest: +SKIP
    """
    stored = StoredSystem.open(Workspace.open(Path(folder)), system)
    if not (networks := [stage for stage in stored.fit_paths if isinstance(stage, Exportable)]):
        raise InputError(f"{stored.name} trains no network. Choose a --system that does, such as xvector.")
    with replacing(Path(out)) as scratch:
        scratch.write_bytes(networks[0].to_onnx(stored.trained.fitted))
