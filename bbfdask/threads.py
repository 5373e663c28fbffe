"""Work that the driver spreads over a few threads, where the libraries let go of the interpreter."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")
_N_THREADS = 3


def in_threads(function: Callable[[T], U], things: Iterable[T]) -> Iterator[U]:
    """Yield what `map` does. Unlike an executor's own `map`, it takes only a few of `things` ahead.

    The first is done in this thread, so that the others do not race to import and load what they need.

    >>> list(in_threads(abs, range(-3, 3)))
    [3, 2, 1, 0, 1, 2]
    """
    things = iter(things)
    yield from map(function, islice(things, 1))
    with ThreadPoolExecutor(_N_THREADS) as pool:
        started = deque[Future[U]]()
        for thing in things:
            started.append(pool.submit(function, thing))
            if len(started) > _N_THREADS:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
