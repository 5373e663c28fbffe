"""The systems, by name. An entry is `module:Class`, which is imported when the system is asked for."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from bbfdask.code import Code, code_of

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
    "dnn-ivector": "bbfdask.systems.dnn_ivector:DnnIvector",
    "bottleneck": "bbfdask.systems.bottleneck:Bottleneck",
    "xvector": "bbfdask.systems.xvector:Xvector",
    "onnx": "bbfdask.systems.onnx:Onnx",
    "embeddings": "bbfdask.systems.embeddings:Embeddings",
    "function": "bbfdask.systems.function:Function",
    "dtw": "bbfdask.systems.dtw:Dtw",
    "hmm": "bbfdask.systems.hmm:Hmm",
    "prosody": "bbfdask.systems.prosody:Prosody",
    "phonetic": "bbfdask.systems.phonetic:Phonetic",
    "idiolect": "bbfdask.systems.idiolect:Idiolect",
}
DEFAULT = "bbf-vector"  # of the systems that learn from a background
BUILTIN = "builtin"  # the bbf-net that comes trained, as a model file among the `SHIPPED` ones
SHIPPED = Path(__file__).parent / "data"


def plugins() -> dict[str, str]:
    """Return the `module:Class` of each system that another package has installed, by its name. None is imported."""
    from importlib.metadata import entry_points

    return {each.name: each.value for each in entry_points(group="bbfdask.systems") if each.name not in SYSTEMS}


def system_class(kind: str) -> "type[System]":
    """Return the class of which `kind_of` gives `kind`. One of the user's must have been named in this process."""
    return resolve_name(SYSTEMS[kind]) if kind in SYSTEMS or "@" not in kind else Code.stored(kind).load()


def kind_of(system: "System") -> str:
    """Return the name under which `system`'s class is listed or, for one of the user's, the text of its code."""
    if code := code_of(type(system)):
        return code.text
    entry = f"{type(system).__module__}:{type(system).__qualname__}"
    return next(name for name, listed in SYSTEMS.items() if listed == entry)
