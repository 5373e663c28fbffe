"""What runs on the workers around each task, and the check that they are fit for this run."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from bbfdask.errors import ClusterError
from bbfdask.usage import COMPILING, peak_memory


class Terms(NamedTuple):
    """What a worker must have: the code `build`, and the workspace's file `marker`. Task times go to `topic`."""

    build: str
    marker: str
    topic: str


class TaskReport(NamedTuple):
    """What a worker sends to the topic when it has done a task. Its `seconds` are those besides `compiling`."""

    stage: str
    expected_seconds: float
    seconds: float
    compiling: float
    worker: str
    peak_memory: int


def make_check() -> Callable[[str, str, str | None], str | None]:
    """Return a function that says what is wrong with the process that calls it, if anything is.

    It is nested so that it travels by value. It then runs even where bbfdask is missing, and can say so.
    """

    def check(role: str, build: str, marker: str | None) -> str | None:
        import importlib
        import platform
        from pathlib import Path

        who = f"The {role} on {platform.node()}"
        try:
            found = importlib.import_module("bbfdask.version").build_id()
        except ImportError as error:
            return f"{who} cannot import bbfdask ({error}). Start it from the driver's environment."
        if found != build:
            return f"{who} runs another version of bbfdask: {found}, not {build}. Install the same one."
        if marker and not importlib.import_module("bbfdask.files").is_there(Path(marker)):
            return f"{who} cannot see the workspace ({marker}). Put --out on a shared file system."
        return None

    return check


@dataclass(frozen=True, eq=False, repr=False)
class Call:
    """One task, for a worker to do. It is called with the results of its dependencies.

    The first `n_inputs` of those go to its `function`, and the others only had to come before it.
    """

    terms: Terms
    stage: str
    function: Callable[..., Any]
    arguments: tuple
    n_inputs: int = 0
    expected_seconds: float = 0

    def __dask_tokenize__(self) -> tuple[str, int]:
        return self.terms.topic, id(self)  # or Dask would hash all the arguments, for a name that nothing uses

    def __call__(self, *dependencies: Any) -> Any:
        from distributed import get_worker

        if fault := make_check()("worker", self.terms.build, self.terms.marker):
            raise ClusterError(fault)
        began, compiled_before = time.monotonic(), COMPILING.seconds
        result = self.function(*self.arguments, *dependencies[: self.n_inputs])
        worker, compiling = get_worker(), COMPILING.seconds - compiled_before
        seconds = max(time.monotonic() - began - compiling, 0)
        report = TaskReport(self.stage, float(self.expected_seconds), seconds, compiling, worker.address, peak_memory())
        worker.log_event(self.terms.topic, list(report))
        return result
