"""Trying work again after lost workers or damaged files."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from bbfdask.errors import WorkersLostError
from bbfdask.progress import Progress
from bbfdask.store.groups import DamagedError
from bbfdask.store.workspace import Workspace

T = TypeVar("T")
_FRUITLESS_TRIES = 3


def retry_while_progressing(attempt: Callable[[], T], workspace: Workspace, progress: Progress) -> T:
    """Try again after lost workers or damaged files, for as long as the tries add to the store or find new damage."""
    seen, damaged, n_fruitless = set[Path](), set[Path](), 0
    while True:
        try:
            return attempt()
        except (DamagedError, WorkersLostError) as error:
            stored = set(workspace.store.glob("*/*/*.zarr"))
            is_new_damage = isinstance(error, DamagedError) and error.path not in damaged
            n_fruitless = 0 if stored - seen or is_new_damage else n_fruitless + 1
            seen |= stored
            if n_fruitless >= _FRUITLESS_TRIES:
                raise
            if isinstance(error, DamagedError):
                damaged.add(error.path)
                error.discard()
                progress.say(f"{error.path} is damaged; computing it again.")
