"""Where a run's workers come from: this machine, a running scheduler, or the caller's own client."""

import logging
import os
import signal
import socket
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import psutil

from bbfdask.errors import ClusterError, InputError

if TYPE_CHECKING:
    from distributed import Client

Say = Callable[[str], None]
# Left to itself, Dask serves its pages on every interface.
PAGES = "127.0.0.1:0"
WORKER_ENVIRONMENT = {
    # Dask's own setting hands each freed array back to the system, and its pages then fault in again.
    "MALLOC_TRIM_THRESHOLD_": 2**27,
    "MALLOC_MMAP_THRESHOLD_": 2**25,
    # A network trains on several threads. If they spun while waiting, sharing their cores would slow them many times.
    "OMP_WAIT_POLICY": "PASSIVE",
}


class Cluster:
    """A source of workers. `size` is how many tasks it can run at once, where that is known before connecting."""

    size: int | None = None
    is_local = False  # its processes have the driver's own code and files
    workers_a_job = 1
    worker_memory: int | None = None  # the bytes that a worker may use, where that is known
    memory_remedy = "Start them with a higher --memory-limit."

    def connect(self, say: Say) -> AbstractContextManager["Client"]:
        raise NotImplementedError

    def script(self) -> str | None:
        """Return a job's script, with stand-ins for what is known only once the run starts, if there are jobs."""
        return None

    def advice(self) -> str:
        """Return what to tell a user who is waiting for a worker."""
        return "Start workers for this scheduler."

    def autoscale(self, n_tasks: int, workers: Mapping[str, str]) -> None:
        """Called every second, with the number of tasks that could run now, and each worker's name by its address."""


@contextmanager
def own_scheduler() -> Iterator[None]:
    """Dask's configuration while a cluster of our own runs."""
    import dask
    import distributed  # noqa: F401 - sets up the logger that is quietened below

    config = {
        # At Dask's own rates, watching an idle cluster takes a fifth of a core from the work.
        "distributed.worker.profile.interval": "500ms",
        "distributed.worker.profile.cycle": "5s",
        "distributed.admin.tick.interval": "500ms",
        "distributed.admin.system-monitor.interval": "2s",
        "distributed.admin.system-monitor.gil.enabled": False,
        "distributed.scheduler.work-stealing-interval": "200ms",
        **{f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in WORKER_ENVIRONMENT.items()},
        "distributed.deploy.lost-worker-timeout": "1h",  # or a worker that is slow to restart is given up for good
    }
    log = logging.getLogger("distributed")
    level = log.level
    log.setLevel(logging.CRITICAL)  # lost workers are routine, and what matters comes back as an error
    try:
        with dask.config.set(config):
            yield
    finally:
        log.setLevel(level)


def announce(link: str, say: Say) -> None:
    port, user = urlsplit(link).port, psutil.Process().username()
    say(f"Dashboard: http://127.0.0.1:{port}/status")
    say(f"  from another machine: ssh -N -L {port}:127.0.0.1:{port} {user}@{socket.gethostname()}")


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """The threads that start in the block never get SIGINT, and nor do the processes that they start.

    A terminal sends it to the workers too. It is for the driver to stop them.
    """
    if sys.platform == "win32":
        yield
        return
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # which, when it starts, would let the signal through again
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class Local(Cluster):
    """Single-threaded worker processes on this machine, on loopback, under TLS keys that last for the run."""

    is_local = True

    def __init__(self, workers: int | None = None) -> None:
        from dask.system import CPU_COUNT
        from distributed.system import MEMORY_LIMIT

        if workers is not None and workers < 1:
            raise InputError("--workers must be at least 1.")
        self.size = workers or max(min(CPU_COUNT, MEMORY_LIMIT // 2**31), 1)

    def advice(self) -> str:
        return "The worker processes do not start; a script that calls run() needs `if __name__ == '__main__':`."

    @contextmanager
    def connect(self, say: Say) -> Iterator["Client"]:
        from distributed import Client, LocalCluster

        options: dict[str, Any] = {
            "n_workers": self.size, "threads_per_worker": 1, "host": "127.0.0.1", "protocol": "tls://",
            "security": True,
            "dashboard_address": PAGES, "silence_logs": logging.CRITICAL,
            "memory_limit": 0,  # one long recording may need more than an even share
        }  # fmt: skip
        with own_scheduler(), ExitStack() as stack:
            with _deaf_to_ctrl_c():
                cluster = stack.enter_context(LocalCluster(**options))
            client = stack.enter_context(Client(cluster, set_as_default=False))
            announce(cluster.dashboard_link, say)
            yield client


@dataclass
class Remote(Cluster):
    """A scheduler that is already running, with the PEM files that it asks of clients."""

    address: str
    ca_file: Path | None = None
    cert: Path | None = None
    key: Path | None = None

    @contextmanager
    def connect(self, say: Say) -> Iterator["Client"]:
        from distributed import Client, Security

        files = {"tls_ca_file": self.ca_file, "tls_client_cert": self.cert, "tls_client_key": self.key}
        files_given = {name: os.fspath(path) for name, path in files.items() if path}
        client = Client.__new__(Client)  # one that fails to connect must be closed too, or it stalls the exit
        try:
            security = Security(require_encryption=True, **files_given) if files_given else None
            address = f"tls://{self.address}" if files_given and "://" not in self.address else self.address
            Client.__init__(client, address, security=security, timeout=15, set_as_default=False)
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            with suppress(AttributeError):
                client.close()
            remedy = "Check the address, and for a tls:// scheduler give --tls-ca-file, --tls-cert and --tls-key."
            raise ClusterError(f"Cannot join the scheduler at {self.address}: {error}. {remedy}") from None
        with client:
            say(f"Dashboard: {client.dashboard_link}")
            yield client


@dataclass
class Borrowed(Cluster):
    """The caller's own client, which stays open."""

    client: "Client"

    def connect(self, say: Say) -> AbstractContextManager["Client"]:
        return nullcontext(self.client)
