"""Speaker-verification experiments with Boosted Binary Features, on Dask."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that the command line and the workers load only what they need.
_PUBLIC = {
    "compare": "commands.compare",
    "init": "commands.init",
    "pack": "commands.pack",
    "run": "commands.run",
    "sweep": "commands.sweep",
    "inspect": "commands.inspect",
    "embed": "commands.embed",
    "export_onnx": "commands.export_onnx",
    "demo": "commands.demo",
    "check": "commands.check",
    "status": "commands.status",
    "clean": "commands.clean",
    "Speakers": "commands.speakers",
    "search": "commands.search",
    "group": "commands.group",
    "audit": "commands.audit",
    "evaluate": "commands.evaluate",
    "calibrate": "commands.calibrate",
    "fuse": "commands.fuse",
    "export": "commands.export",
    "use_code": "commands.use_code",
    "BbfdaskError": "errors",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'bbfdask' has no attribute {name!r}")
    return getattr(import_module(f"bbfdask.{_PUBLIC[name]}"), name)
