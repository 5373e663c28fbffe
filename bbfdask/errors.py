"""The exceptions that a user can act on. The command line prints them without a traceback."""

from collections.abc import Iterable
from importlib.util import find_spec
from itertools import islice


class BbfdaskError(Exception):
    """The root of this package's exceptions."""


class InputError(BbfdaskError):
    """A file, list or setting cannot be used as it is."""


class WorkspaceError(BbfdaskError):
    """The output folder cannot be read or written."""


class ClusterError(BbfdaskError):
    """The workers are missing, or unable to do this run's work."""


def require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise InputError(
            f"This needs {module}, from the extra '{extra}'. In bbfdask's folder: pip install '.[{extra}]'"
        )


def listing(items: Iterable[object], total: int, most: int = 20) -> str:
    """The first `most` of `total` items as indented lines, to follow a message's colon."""
    lines = [f"\n  {item}" for item in islice(items, most)]
    return "".join(lines) + (f"\n  ... and {total - most:,} more" if total > most else "")
