"""A connection to a cluster, and the watch over its workers while tasks are awaited."""

import queue
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bbfdask.cluster.clusters import Cluster
from bbfdask.cluster.health import Health
from bbfdask.cluster.workers import TaskReport, Terms, make_check
from bbfdask.errors import ClusterError, WorkersLostError
from bbfdask.keys import digest
from bbfdask.progress import Progress
from bbfdask.version import build_id

if TYPE_CHECKING:
    from distributed import Client, Future, as_completed

_MEMORY_TOPIC = "worker-restart-memory"  # Dask's own
DEATHS_REMEDY = (
    "Give them more memory or a longer walltime or, for boosting, lower checkpoint_seconds. Finished work is kept."
)


class Connection:
    """A `client` of `cluster`, for the workspace whose file `marker` the workers must see.

    It gives up once no work has been possible for `timeout` seconds.
    """

    def __init__(self, client: "Client", cluster: Cluster, marker: Path, progress: Progress, timeout: float) -> None:
        self.client, self.terms = client, Terms(build_id(), str(marker), topic=f"bbfdask-{uuid.uuid4().hex}")
        self._cluster, self._progress, self._health = cluster, progress, Health(cluster, progress.say, timeout)
        self._checked: set[str] = set()
        self._reports, self._restarts = deque[list](), deque[dict]()  # filled from the client's own thread
        self._looked = 0.0

    @contextmanager
    def opened(self) -> Iterator["Connection"]:
        if not self._cluster.is_local:
            self._require(self.client.run_on_scheduler(make_check(), "scheduler", self.terms.build, None))
        self.client.subscribe_topic(self.terms.topic, lambda event: self._reports.append(event[1]))
        self.client.subscribe_topic(_MEMORY_TOPIC, lambda event: self._restarts.append(event[1]))
        try:
            yield self
        finally:
            if self.client.status == "running":
                self.client.unsubscribe_topic(self.terms.topic)
                self.client.unsubscribe_topic(_MEMORY_TOPIC)

    def new_token(self) -> str:
        """Return a part of task keys that holds the workspace and the attempt, so that no stale future answers."""
        return f"{digest(self.terms.marker)[:8]}{uuid.uuid4().hex[:8]}"

    def take_reports(self) -> None:
        """Take in what the workers have reported."""
        progress = self._progress
        while self._reports:
            report = TaskReport(*self._reports.popleft())
            progress.count(report.stage, seconds=report.seconds)
            if report.compiling:
                progress.count("compile", seconds=report.compiling)
            if report.expected_seconds:
                progress.remaining.learn(report.stage, expected=report.expected_seconds, taken=report.seconds)
            progress.worker_memory = max(progress.worker_memory, report.peak_memory)
            self._health.task_ended(report.worker)
        while self._restarts:
            restart = self._restarts.popleft()
            self._health.reached_memory_limit(restart["worker"], restart["rss"])

    def workers(self) -> list[str]:
        return sorted(self.client.nthreads())

    @staticmethod
    def _require(fault: object) -> None:
        if isinstance(fault, str):
            raise ClusterError(fault)

    def _check_new(self, workers: Mapping[str, Mapping[str, Any]]) -> None:
        if self._cluster.is_local or not (new := set(workers) - self._checked):
            return
        arguments = "worker", self.terms.build, self.terms.marker
        for worker, fault in self.client.run(make_check(), *arguments, workers=list(new), on_error="return").items():
            self._require(fault)
            if isinstance(fault, OSError):
                self._health.did_not_answer(worker, workers[worker]["last_seen"])
            else:
                self._checked.add(worker)

    def watch(self, n_ready: int, *, now: bool = False) -> bool | None:
        """Keep enough workers for `n_ready` tasks, and notice unfit or missing ones. Return whether there are any.

        Unless told to look `now`, it does so once a second, and returns None in between.
        """
        moment = time.monotonic()
        if moment - self._looked < 1 and not now:
            return None
        self._looked = moment
        if self.client.status != "running":
            raise ClusterError("The connection to the Dask scheduler was lost. Run again; finished work is kept.")
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        self._cluster.autoscale(n_ready, {address: str(each["name"]) for address, each in workers.items()})
        self._check_new(workers)
        self.take_reports()
        self._health.check(workers)
        self._progress.n_workers = sum(each["nthreads"] for each in workers.values())
        self._progress.refresh()
        return bool(workers)

    def wait_for_worker(self, n_ready: int) -> None:
        """Return once there is a worker that passes the check. One without bbfdask would die of its first task."""
        self._health.begin_waiting()
        while not self.watch(n_ready, now=True):
            time.sleep(0.2)

    def next_done(self, pending: "as_completed", n_ready: int) -> "Future | None":
        """Return one of the `pending` futures that has ended, or None if none does soon."""
        self.watch(n_ready)
        try:
            return pending.queue.get(timeout=0.5)
        except queue.Empty:
            return None

    def result(self, future: "Future", check: Callable[[], None] = lambda: None) -> Any:
        """Return the result of a future that has ended, or raise its error. `check` may give up a wait, by raising."""
        from distributed import KilledWorker

        while True:
            try:
                return future.result(timeout=2)
            except TimeoutError:  # a result dies with its worker, and then has to be computed again
                if future.status == "error":  # the task's own, as from a file server
                    raise
                self.watch(1)
                check()
            except (KilledWorker, CancelledError) as error:
                self.watch(1, now=True)
                if isinstance(error, KilledWorker):
                    self._health.blame_memory(error.last_worker.address)
                raise WorkersLostError(f"Workers keep dying in the task {future.key}. {DEATHS_REMEDY}") from error
