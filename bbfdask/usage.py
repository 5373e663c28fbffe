"""What work takes of a machine: the forecast of it, and what this process has used."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    """What a task is expected to take: `seconds` on one core, and bytes.

    `written` stay on disk, `held` are in memory at once, and `remembered` are kept there for later tasks.
    """

    seconds: float = 0
    written: float = 0
    held: float = 0
    remembered: float = 0

    def share(self, part: float) -> "Cost":
        """Return the cost of a task that does this `part` of the work, and holds as much."""
        return Cost(self.seconds * part, self.written * part, self.held, self.remembered * part)

    def then(self, other: "Cost") -> "Cost":
        """Return the cost of a task that does this, and then the `other`."""
        held = max(self.held, other.held)
        return Cost(
            self.seconds + other.seconds, self.written + other.written, held, self.remembered + other.remembered
        )


class Stopwatch:
    seconds = 0.0


COMPILING = Stopwatch()  # the time that this process has spent on compiling kernels, or on loading compiled ones


IS_BRIEF = ContextVar("is_brief", default=False)


@contextmanager
def brief() -> Iterator[None]:
    """Say that the process ends after this block. NumPy then takes small arrays, sooner than Numba would load."""
    token = IS_BRIEF.set(True)
    try:
        yield
    finally:
        IS_BRIEF.reset(token)


def peak_memory() -> int:
    """Return the most bytes that this process has held."""
    if sys.platform == "linux":  # where `getrusage` would count what the parent held when it started this process
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
