"""The exceptions that a user can act on. The command line prints them without a traceback."""

import platform
import re
from collections.abc import Iterable
from importlib.util import find_spec
from itertools import islice

_LONGEST_WORD, _LONGEST_LINE, _MOST_LINES = 400, 1200, 12
_MOST_ITEMS, _LONGEST_LISTING = 20, 1200


class BbfdaskError(Exception):
    """The root of this package's exceptions. Its message is short, whatever input it quotes."""

    def __str__(self) -> str:
        return shorten(super().__str__())


class InputError(BbfdaskError):
    """A file, list or setting cannot be used as it is."""


class WorkspaceError(BbfdaskError):
    """The output folder cannot be read or written."""


class ClusterError(BbfdaskError):
    """The workers are missing, or unable to do this run's work."""


class WorkersLostError(ClusterError):
    """Dask gave up on a task because the workers that held it died."""


class UnseenFileError(InputError):
    """A process on `host` did not find the audio file `path`. Only the driver can tell whether it is really gone."""

    def __init__(self, path: str, host: str) -> None:
        super().__init__(path, host)
        self.path, self.host = path, host

    @classmethod
    def here(cls, path: str) -> "UnseenFileError":
        return cls(path, platform.node())

    def __str__(self) -> str:
        return f"{self.path} is missing: it was there a moment ago. Put it back, or run again without it."


def require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise InputError(
            f"This needs {module}, from the extra '{extra}'. In bbfdask's folder: pip install '.[{extra}]'"
        )


def abridge(text: str, most: int) -> str:
    """`text`, without its middle if it has more than `most` characters."""
    return text if len(text) <= most else f"{text[: most // 2]} [...] {text[-(most // 2) :]}"


def shorten(message: str) -> str:
    """`message` without the middle of overlong words and lines. The end stays, since it has the remedy.

    The indented items of a `listing` are all kept. Control characters, which a terminal would obey, are escaped.
    """
    message = re.sub(r"[\x00-\x08\x0b-\x1f\x7f]", lambda found: ascii(found[0])[1:-1], message)
    parts = re.split(r"\n(?!  )", message)
    if len(parts) > _MOST_LINES:
        parts[_MOST_LINES // 2 : -_MOST_LINES // 2] = ["[...]"]
    message = re.sub(
        r"\S+", lambda word: abridge(word[0], 120) if len(word[0]) > _LONGEST_WORD else word[0], "\n".join(parts)
    )
    return "\n".join(abridge(line, _LONGEST_LINE) for line in message.split("\n"))


def listing(items: Iterable[object], total: int, most: int | None = None) -> str:
    """The first `most` of `total` items as indented lines, to follow a message's colon. By default, a screenful."""
    lines, length = list[str](), 0
    for item in islice(items, most or _MOST_ITEMS):
        lines.append(shorten(f"\n  {item}"))
        length += len(lines[-1])
        if most is None and length > _LONGEST_LISTING:
            break
    return "".join(lines) + (f"\n  ... and {total - len(lines):,} more" if total > len(lines) else "")
