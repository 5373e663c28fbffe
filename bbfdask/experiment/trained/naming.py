"""From what a user gives as --model to the trained system that it names."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from bbfdask import hub
from bbfdask.config import build
from bbfdask.engine.trained import Cohort, TrainedSystem
from bbfdask.errors import InputError
from bbfdask.experiment.trained.portable import Portable, read_portable
from bbfdask.experiment.trained.stored_panel import StoredPanel
from bbfdask.files import File, file_hash
from bbfdask.stages.data import Learnt
from bbfdask.stages.kinds import Imported, resources
from bbfdask.stages.networks import USUAL_RATE
from bbfdask.stages.system import Context
from bbfdask.store.workspace import Workspace
from bbfdask.systems import BUILTIN, SHIPPED, system_class

# The settings of `onnx` that say how a network is fed. No other model takes any.
NETWORK_SETTINGS = ("preset", "model_rate", "model_window", "model_scale", "model_norm", "vad", "length_tolerance")
_PLAIN_COSINE = {"centre": False, "norm": "none"}


def _network(path: Path, settings: Mapping[str, Any], origin: str | None) -> Portable:
    """Return the network in an ONNX file as a system that compares its vectors by their cosine."""
    system = build(system_class("onnx"), {**settings, **_PLAIN_COSINE, "model": path})
    context = Context(USUAL_RATE, seed=0, n_speakers=0, seconds=0, files={str(path): file_hash(path)})
    system = type(system)(**system.resolved(context))
    trained = TrainedSystem(
        name=path.stem,
        system=system,
        context=context,
        fitted={
            stage: Learnt(stage.parse(path.read_bytes()) if isinstance(stage, Imported) else {})
            for stage in resources(system.recipe(context))
        },
        read_cohort=Cohort.empty,
        calibrated=None,
        wideband=False,  # such networks have heard telephones, or at least still rank them
        origin=origin or system.origin,
    )
    return Portable(path.stem, [[trained]])


@lru_cache(2)
def _recent_file(path: Path, *stamp: int) -> Portable:
    """Return the system in a model file, which is read again only if its `stamp` has changed."""
    return read_portable(path)


def _with_origin(portable: Portable, changed: Callable[[str | None], str]) -> Portable:
    members = [[replace(each, origin=changed(each.origin)) for each in versions] for versions in portable.members]
    return replace(portable, members=members)


def is_network(model: File) -> bool:
    """Say whether `model` may name an ONNX file, which takes the `NETWORK_SETTINGS`."""
    return str(model).lower().endswith(".onnx") or str(model).startswith(hub.PREFIX)


def open_model(model: File, settings: Mapping[str, Any] | None = None) -> Portable:
    """Find the trained system that `model` names.

    Parameters
    ----------
    model : str or path
        "builtin", a .bbf file, a workspace, an ONNX file, or ``hf:OWNER/REPO[/FILE][@REVISION]``.
    settings : mapping, optional
        For an ONNX file, any of the `NETWORK_SETTINGS`.

    Returns
    -------
    Portable
    """
    path, origin = Path(model), None
    if model == BUILTIN:
        path = SHIPPED / f"{BUILTIN}.bbf"
    elif str(model).startswith(hub.PREFIX):
        path, origin = hub.download(str(model))
    elif not (model and path.exists()):
        raise InputError(
            f"There is no model {str(model)!r}. Give {BUILTIN}, a workspace, a .bbf or .onnx file, or hf:OWNER/REPO."
        )
    is_onnx = path.suffix.lower() == ".onnx"
    if strange := [key for key in settings or {} if not (is_onnx and key in NETWORK_SETTINGS)]:
        taken = f"An ONNX file takes only {', '.join(NETWORK_SETTINGS)}" if is_onnx else "It is trained already"
        raise InputError(f"The setting {strange[0]} would have no effect on {model}. {taken}.")
    if is_onnx:
        return _network(path, settings or {}, origin)
    if path.is_dir():
        portable = StoredPanel.open(Workspace.open(path), None).portable()
        return _with_origin(portable, lambda own: own or "from another run")
    portable = _recent_file(path.absolute(), path.stat().st_size, path.stat().st_ctime_ns)
    return _with_origin(portable, lambda own: origin) if origin else portable
