"""A connection to a cluster, and the watch over its workers while tasks are awaited."""

import queue
import time
import uuid
from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bbfdask.cluster.clusters import Cluster
from bbfdask.cluster.workers import Terms, make_check
from bbfdask.errors import ClusterError, WorkersLostError
from bbfdask.keys import digest
from bbfdask.progress import Progress
from bbfdask.version import build_id

if TYPE_CHECKING:
    from distributed import Client, Future, as_completed

_NOTICE_SECONDS = 10
DEATHS_REMEDY = (
    "Give them more memory or a longer walltime or, for boosting, lower checkpoint_seconds. Finished work is kept."
)


class Connection:
    """A `client` of `cluster`, for the workspace whose file `marker` the workers must see.

    It gives up once there has been no worker for `timeout` seconds.
    """

    def __init__(self, client: "Client", cluster: Cluster, marker: Path, progress: Progress, timeout: float) -> None:
        self.client, self.terms = client, Terms(build_id(), str(marker), topic=f"bbfdask-{uuid.uuid4().hex}")
        self._cluster, self._progress, self._timeout = cluster, progress, timeout
        self._workers_seen: set[str] = set()
        self._times: deque[tuple[str, float]] = deque()  # filled from the client's own thread
        self._looked = self._staffed = self._noticed = 0.0

    @contextmanager
    def opened(self) -> Iterator["Connection"]:
        if not self._cluster.is_local:
            self._require(self.client.run_on_scheduler(make_check(), "scheduler", self.terms.build, None))
        self.client.subscribe_topic(self.terms.topic, lambda event: self._times.append(event[1]))
        try:
            yield self
        finally:
            if self.client.status == "running":
                self.client.unsubscribe_topic(self.terms.topic)

    def new_token(self) -> str:
        """Return a part of task keys that holds the workspace and the attempt, so that no stale future answers."""
        return f"{digest(self.terms.marker)[:8]}{uuid.uuid4().hex[:8]}"

    def count_times(self) -> None:
        """Add the seconds that the workers have reported to the progress."""
        while self._times:
            stage, seconds = self._times.popleft()
            self._progress.count(stage, seconds=seconds)

    def workers(self) -> list[str]:
        return sorted(self.client.nthreads())

    @staticmethod
    def _require(fault: object) -> None:
        if isinstance(fault, str):
            raise ClusterError(fault)

    def _check_new(self, workers: list[str]) -> None:
        if not self._cluster.is_local and (new := set(workers) - self._workers_seen):
            arguments = "worker", self.terms.build, self.terms.marker
            for fault in self.client.run(make_check(), *arguments, workers=list(new), on_error="ignore").values():
                self._require(fault)
        self._workers_seen.update(workers)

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
        self._cluster.autoscale(n_ready)
        if workers := self.workers():
            self._check_new(workers)
            self._staffed, self._noticed = moment, 0
        elif (waited := moment - self._staffed) > self._timeout:
            raise ClusterError(
                f"No worker arrived in {waited:.0f} s. {self._cluster.advice} To wait longer, set worker_timeout."
            )
        elif waited > max(_NOTICE_SECONDS, 3 * self._noticed):
            self._noticed = waited
            self._progress.say(f"No worker has arrived in {waited:.0f} s; still waiting. {self._cluster.advice}")
        return bool(workers)

    def wait_for_worker(self, n_ready: int) -> None:
        """Return once there is a worker that passes the check. One without bbfdask would die of its first task."""
        self._staffed = time.monotonic()
        while not self.watch(n_ready, now=True):
            time.sleep(0.2)

    def next_done(self, pending: "as_completed", n_ready: int) -> "Future | None":
        """Return one of the `pending` futures that has ended, or None if none does soon."""
        self.watch(n_ready)
        try:
            return pending.queue.get(timeout=0.5)
        except queue.Empty:
            return None

    def result(self, future: "Future") -> Any:
        """Return the result of a future that has ended, or raise its error."""
        from distributed import KilledWorker

        while True:
            try:
                return future.result(timeout=2)
            except TimeoutError:  # a result dies with its worker, and then has to be computed again
                self.watch(1)
            except (KilledWorker, CancelledError) as error:
                self.watch(1, now=True)
                raise WorkersLostError(f"Workers keep dying in the task {future.key}. {DEATHS_REMEDY}") from error
