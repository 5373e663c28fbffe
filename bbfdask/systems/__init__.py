"""The systems, by name. An entry is `module:Class`, which is imported when the system is asked for."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bbfdask.stages.system import System

SYSTEMS = {
    "bbf-vector": "bbfdask.systems.bbf_vector:BbfVector",
    "bbf-net": "bbfdask.systems.bbf_net:BbfNet",
    "bbf": "bbfdask.systems.bbf:Bbf",
    "bbf-classic": "bbfdask.systems.bbf_classic:BbfClassic",
    "gmm": "bbfdask.systems.gmm:Gmm",
    "gmm-ubm": "bbfdask.systems.gmm_ubm:GmmUbm",
    "gsv-svm": "bbfdask.systems.gsv_svm:GsvSvm",
    "jfa": "bbfdask.systems.jfa:Jfa",
    "ivector": "bbfdask.systems.ivector:Ivector",
    "xvector": "bbfdask.systems.xvector:Xvector",
    "onnx": "bbfdask.systems.onnx:Onnx",
    "embeddings": "bbfdask.systems.embeddings:Embeddings",
    "dtw": "bbfdask.systems.dtw:Dtw",
    "prosody": "bbfdask.systems.prosody:Prosody",
}
DEFAULT = "bbf-vector"  # of the systems that learn from a background
BUILTIN = "builtin"  # the bbf-net that comes trained, as a model file among the `SHIPPED` ones
SHIPPED = Path(__file__).parent / "data"


def system_class(name: str) -> "type[System]":
    return resolve_name(SYSTEMS[name])


def kind_of(system: "System") -> str:
    """Return the name under which `system`'s class is listed."""
    entry = f"{type(system).__module__}:{type(system).__qualname__}"
    return next(name for name, listed in SYSTEMS.items() if listed == entry)
