"""What a process has lately read from the store."""

import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Protocol, TypeVar

from cachetools import LRUCache, cached

from bbfdask.store.groups import identity


class _Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T = TypeVar("T", bound=_Sized)
MOST_BYTES = 2**29


def _key(group: Path, part: Hashable, read: object) -> Hashable:
    return group, identity(group), part


@cached(LRUCache(MOST_BYTES, getsizeof=lambda value: value.nbytes), key=_key, lock=threading.Lock())
def remembered(group: Path, part: Hashable, read: Callable[[], T]) -> T:
    """Return what `read` gave before for this `part` of a `group`, or else call it.

    What was used longest ago is forgotten first. A group never changes, but another may take its path.
    """
    return read()
