"""Noticing that a run cannot go on, and saying why. Left to itself, Dask would wait in each of these states."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from bbfdask.cluster.clusters import Cluster, Say
from bbfdask.errors import ClusterError

_NOTICE_SECONDS = 10  # without a worker, until the first word of it
_IDLE_NOTICE_SECONDS = 60
_PAUSED_SECONDS = 15
_MOST_FRUITLESS_RESTARTS = 2
_UNREACHABLE_REMEDY = (
    "The workers' ports must be open to the driver and to each other: see 'Behind a firewall' in docs/clusters.md."
)


class _Wait:
    """A state that lasts, and that the user hears of after `first_notice` seconds and then ever more rarely."""

    def __init__(self, first_notice: float) -> None:
        self._first_notice = first_notice
        self.restart()

    def restart(self) -> None:
        self._began, self._next_notice = time.monotonic(), self._first_notice

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def is_notice_due(self) -> bool:
        if is_due := self.seconds > self._next_notice:
            self._next_notice = 3 * self.seconds
        return is_due


class Health:
    """Of the workers of `cluster`. It gives up once no work has been possible for `timeout` seconds."""

    def __init__(self, cluster: Cluster, say: Say, timeout: float) -> None:
        self._cluster, self._say, self._timeout = cluster, say, timeout
        self._no_worker, self._idle = _Wait(_NOTICE_SECONDS), _Wait(_IDLE_NOTICE_SECONDS)
        self._have_worked: set[str] = set()
        self._restarted: dict[str, int] = {}  # the bytes that each held when it reached its memory limit
        self._unanswered = defaultdict[str, set[float]](set)

    def begin_waiting(self) -> None:
        """Note that the driver starts to wait for the workers, after work of its own."""
        self._no_worker.restart()
        self._idle.restart()

    def task_ended(self, worker: str) -> None:
        self._have_worked.add(worker)
        self._idle.restart()

    def reached_memory_limit(self, worker: str | None, n_bytes: int) -> None:
        """Note that Dask restarts `worker`. That is harmless if its memory held only what earlier tasks had read."""
        self._restarted[worker or f"unborn {len(self._restarted)}"] = n_bytes

    def did_not_answer(self, worker: str, last_seen: float) -> None:
        """Note a failed call to `worker`. If it is heard from between such calls, it is alive and shut off."""
        self._unanswered[worker].add(last_seen)
        if len(self._unanswered[worker]) > 2:
            raise ClusterError(f"The worker at {worker} has joined, but cannot be reached. {_UNREACHABLE_REMEDY}")

    def _out_of_memory(self, n_bytes: int) -> NoReturn:
        raise ClusterError(
            f"The workers have too little memory: one was stopped at {n_bytes / 1e6:,.0f} MB. "
            f"{self._cluster.memory_remedy} --dry-run tells how much a worker needs. Finished work is kept."
        )

    def blame_memory(self, worker: str) -> None:
        """Raise `ClusterError` if `worker`, the last on which Dask tried a task, died for want of memory."""
        if worker in self._restarted:
            self._out_of_memory(self._restarted[worker])

    def _complain(self, wait: _Wait, state: str, advice: Callable[[], str]) -> None:
        if wait.seconds > self._timeout:
            raise ClusterError(f"{state} in {wait.seconds:.0f} s. {advice()} To wait longer, set worker_timeout.")
        if wait.is_notice_due():
            self._say(f"{state} in {wait.seconds:.0f} s; still waiting. {advice()}")

    def check(self, workers: Mapping[str, Mapping[str, Any]]) -> None:
        """Given what the scheduler knows of each worker, tell the user of a long wait, or raise `ClusterError`."""
        fruitless = [n_bytes for worker, n_bytes in self._restarted.items() if worker not in self._have_worked]
        if len(fruitless) >= _MOST_FRUITLESS_RESTARTS:
            self._out_of_memory(max(fruitless))
        if not workers:
            self._idle.restart()
            return self._complain(self._no_worker, "No worker arrived", self._cluster.advice)
        self._no_worker.restart()
        if any(each["metrics"].get("task_counts", {}).get("executing") for each in workers.values()):
            return self._idle.restart()
        paused = [each["metrics"]["memory"] for each in workers.values() if each["status"] == "paused"]
        if paused and self._idle.seconds > _PAUSED_SECONDS:
            self._out_of_memory(max(paused))
        if self._idle.seconds > _IDLE_NOTICE_SECONDS:
            self._complain(self._idle, "No worker began a task", lambda: _UNREACHABLE_REMEDY)
