"""Learning in passes over data that is too large to hold.

In each pass, every block of the data gives its sums. These are added up, and turn the state into the next one.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from bbfdask.models import Arrays

Data = TypeVar("Data")
Sums = dict[str, Any]  # numbers and arrays, which add; and lists, which join


class Pass(NamedTuple, Generic[Data]):
    """`gather` takes the state and one block, and `update` the state and the sums of all blocks."""

    gather: Callable[[Arrays, Data], Sums]
    update: Callable[[Arrays, Sums], Arrays]


def added(parts: Iterable[Sums]) -> Sums:
    """Add up sums in their order. None of them is changed.

    >>> added([{"n": 2, "sample": ["a"]}, {}, {"n": 3, "sample": ["b"]}])
    {'n': 5, 'sample': ['a', 'b']}
    """
    total: Sums = {}
    for sums in parts:
        for name, value in sums.items():
            total[name] = total[name] + value if name in total else value
    return total


def run_passes(state: Arrays, passes: Iterable[Pass[Data]], blocks: Sequence[Data]) -> Arrays:
    """Return the state after all `passes` over `blocks`, in this process."""
    for gather, update in passes:
        state = update(state, added(gather(state, block) for block in blocks))
    return state
