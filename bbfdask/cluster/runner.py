"""Handing tasks to a Dask cluster and waiting for them, whatever happens to the workers."""

import pickle
import queue
import socket
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bbfdask.cluster.clusters import Cluster, Local
from bbfdask.errors import ClusterError, InputError
from bbfdask.progress import Progress
from bbfdask.version import build_id

if TYPE_CHECKING:
    from distributed import Client, Future

_NOTICE_SECONDS = 10
_REMEDY = (
    "Give them more memory or a longer walltime or, for boosting, lower checkpoint_seconds. Finished work is kept."
)


class WorkersLostError(ClusterError):
    """Dask gave up on a task because the workers that held it died."""


class UnseenFileError(InputError):
    """A process on `host` did not find the audio file `path`. Only the driver can tell whether it is really gone."""

    def __init__(self, path: str, host: str) -> None:
        super().__init__(path, host)
        self.path, self.host = path, host

    @classmethod
    def here(cls, path: str) -> "UnseenFileError":
        return cls(path, socket.gethostname())

    def __str__(self) -> str:
        return f"{self.path} is missing: it was there a moment ago. Put it back, or run again without it."


def _entry_point() -> Callable[..., tuple[Any, Any]]:
    # A nested function travels by value, so it runs even where bbfdask is missing, and can say so.
    def call(build: str, marker: str, payload: bytes) -> tuple[Any, Any]:
        import importlib
        import pathlib
        import pickle
        import socket

        worker = f"The worker on {socket.gethostname()}"
        try:
            found = importlib.import_module("bbfdask.version").build_id()
        except ImportError as error:
            return f"{worker} cannot import bbfdask ({error}). Start it from the driver's environment.", None
        if found != build:
            return f"{worker} runs another version of bbfdask: {found}, not {build}. Install the same one.", None
        if not pathlib.Path(marker).exists():
            return f"{worker} cannot see the workspace ({marker}). Put --out on a shared file system.", None
        function, args = pickle.loads(payload)
        try:
            return None, function(*args)
        except (importlib.import_module("bbfdask.errors").BbfdaskError, OSError) as error:
            return error, None  # the user's to read, so not for the worker's log of crashes

    return call


class Runner:
    """Runs functions on `cluster`, which starts when the first task needs it. Use it as a context manager."""

    def __init__(
        self, cluster: Cluster, marker: Path, progress: Progress, *, timeout: float, report: Path | None = None
    ) -> None:
        self.cluster, self.progress = cluster, progress
        self._marker, self._timeout, self._report = marker, timeout, report
        self._stack, self._call = ExitStack(), _entry_point()
        self._client: Client | None = None
        self._checked = self._staffed = self._noticed = 0.0

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def close(self) -> None:
        """Let the workers go, once there is nothing more for them."""
        self._stack.close()

    @property
    def client(self) -> "Client":
        if self._client is None:
            with self.progress.timing("cluster"):
                self._client = self._stack.enter_context(self.cluster.connect(self.progress.say))
            if self._report:
                from distributed import performance_report

                self._stack.enter_context(self._client.as_current())
                self._stack.enter_context(performance_report(str(self._report)))
        return self._client

    @property
    def n_workers(self) -> int:
        """How many tasks can run at once, when all workers have come."""
        return max(self.cluster.size or sum(self.client.nthreads().values()), 1)

    def workers(self) -> list[str]:
        return sorted(self.client.nthreads())

    def submit(
        self, label: str, name: object, function: Callable[..., Any], *args: Any, worker: str | None = None
    ) -> "Future":
        where = {"workers": [worker], "allow_other_workers": True} if worker else {}
        key, payload = (f"{label}-{uuid.uuid4().hex}", str(name)), pickle.dumps((function, args))
        return self.client.submit(self._call, build_id(), str(self._marker), payload, key=key, **where)

    def _tend(self, n_left: int) -> None:
        """Keep enough workers for the tasks that are left, and notice when there are none."""
        now = time.monotonic()
        if now - self._checked < 1:
            return
        self._checked = now
        if self.client.status != "running":
            raise ClusterError("The connection to the Dask scheduler was lost. Run again; finished work is kept.")
        self.cluster.tend(n_left)
        if self.workers():
            self._staffed, self._noticed = now, 0
        elif (waited := now - self._staffed) > self._timeout:
            raise ClusterError(
                f"No worker arrived in {waited:.0f} s. {self.cluster.advice} To wait longer, set worker_timeout."
            )
        elif waited > max(_NOTICE_SECONDS, 3 * self._noticed):
            self._noticed = waited
            self.progress.say(f"No worker has arrived in {waited:.0f} s; still waiting. {self.cluster.advice}")

    def require_shared(self, unseen: UnseenFileError) -> None:
        """Raise `ClusterError` if the file that a worker did not find is there for the driver."""
        if not isinstance(self.cluster, Local) and Path(unseen.path).exists():
            remedy = "The audio must be on a shared file system, under the same path."
            raise ClusterError(f"The worker on {unseen.host} cannot see the audio ({unseen.path}). {remedy}")

    def _result(self, future: "Future") -> Any:
        from distributed import KilledWorker

        try:
            # A result dies with its worker, and then has to be computed again.
            while True:
                try:
                    problem, value = future.result(timeout=2)
                    break
                except TimeoutError:
                    self._tend(1)
        except (KilledWorker, CancelledError) as error:
            self._tend(1)
            raise WorkersLostError(f"Workers keep dying in the task {future.key}. {_REMEDY}") from error
        if isinstance(problem, UnseenFileError):
            self.require_shared(problem)
        if problem:
            raise ClusterError(problem) if isinstance(problem, str) else problem
        return value

    def gather(
        self, futures: Iterable["Future"], total: int, window: int, pinned: Collection[str] = (), ordered: bool = False
    ) -> Iterator[tuple[int, Any]]:
        """Positions and results as they come, or `ordered`, with at most `window` of `futures` under way.

        Dask leaves a task waiting for good if its worker has gone, so the loss of a `pinned` one is an error.
        """
        from distributed import as_completed

        running: dict[Future, int] = {}
        arrived: set[Future] = set()
        numbered, done = enumerate(futures), as_completed(loop=self.client.loop)
        self._staffed = time.monotonic()
        try:
            for n_left in range(total, 0, -1):
                for position, future in islice(numbered, window - len(running)):
                    running[future] = position
                    done.add(future)
                while not arrived or (future := next(iter(running if ordered else arrived))) not in arrived:
                    self._tend(total if pinned else n_left)
                    try:
                        arrived.add(done.queue.get(timeout=0.5))
                    except queue.Empty:
                        if pinned and not set(pinned) <= set(self.workers()):
                            raise WorkersLostError(f"Workers keep dying in a split search. {_REMEDY}") from None
                arrived.remove(future)
                value = self._result(future)
                yield running.pop(future), value
        finally:
            if running and self.client.status == "running":
                self.client.cancel(list(running))

    def map(
        self, label: str, function: Callable[..., Any], jobs: Iterable[tuple[object, tuple]], total: int
    ) -> Iterator[tuple[int, Any]]:
        """Run ``function(*args)`` for each of `total` (name, args) in `jobs`. Yields positions and results."""
        if total:
            futures = (self.submit(label, name, function, *args) for name, args in jobs)
            self.client  # noqa: B018 - start the cluster outside the stage's clock
            with self.progress.stage(label, total) as advance:
                for outcome in self.gather(futures, total, window=4 * self.n_workers + 16):
                    advance()
                    yield outcome
