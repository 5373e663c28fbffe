"""What a process has lately read from the store."""

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar

from cachetools import LRUCache

from bbfdask.store.groups import identity


class _Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T = TypeVar("T", bound=_Sized)
MOST_BYTES = 2**29
_remembered: LRUCache[Hashable, Any] = LRUCache(MOST_BYTES, getsizeof=lambda value: value.nbytes)
_lock = threading.Lock()


def remembered(group: Path, part: Hashable, read: Callable[[], T]) -> T:
    """Return what `read` gave before for this `part` of a `group`, or else call it.

    What was used longest ago is forgotten first. A group never changes, but another may take its path.
    """
    key = group, identity(group), part
    with _lock:
        if key in _remembered:
            return _remembered[key]
    value = read()
    with _lock, suppress(ValueError):  # it is larger than all the room
        _remembered[key] = value
    return value
