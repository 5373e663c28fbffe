"""Workers as batch jobs. dask-jobqueue writes and submits each job; this module decides when.

Dask's own scaling does not replace a job that dies in the queue, or one that has several processes.
"""

import asyncio
import getpass
import logging
import math
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from bbfdask.cluster.clusters import PAGES, Cluster, Say, announce, own_scheduler
from bbfdask.config import build, read_toml
from bbfdask.errors import ClusterError, InputError

if TYPE_CHECKING:
    from distributed import Client

_MOST_STILLBORN = 10  # jobs that end before any worker has ever connected, beyond the first round of them
_KEY_FILES = {"ca_file": "--tls-ca-file", "cert": "--tls-cert", "key": "--tls-key"}
_OURS = ("security", "protocol", "name", "shared_temp_directory", "scheduler_options")


class _Dialect(NamedTuple):
    job_class: str
    listing: str  # a command whose lines start with the ids of the user's jobs
    no_log: list[str]


_DIALECTS = {
    "slurm": _Dialect("SLURMCluster", "squeue -h -o %i -u", ["-o /dev/null"]),
    "sge": _Dialect("SGECluster", "qstat -u", ["-o /dev/null", "-j y"]),
    "pbs": _Dialect("PBSCluster", "qstat -u", ["-o /dev/null", "-j oe"]),
    "lsf": _Dialect("LSFCluster", "bjobs -u", ["-o /dev/null"]),
}


@cache
def _jobqueue() -> ModuleType:
    # Importing it makes Ctrl-C exit with status 0, which would pass for a finished run.
    handler = signal.getsignal(signal.SIGINT)
    import dask_jobqueue

    if signal.getsignal(signal.SIGINT) != handler:
        signal.signal(signal.SIGINT, handler)
    return dask_jobqueue


class Profile(BaseModel):
    """A cluster file. Keys besides these go to dask-jobqueue."""

    model_config = ConfigDict(extra="allow", frozen=True, allow_inf_nan=False)

    scheduler: Literal["slurm", "sge", "pbs", "lsf"]
    jobs: int = Field(ge=1, description="The most jobs at once.")
    cores: int = Field(1, ge=1, description="Workers in a job.")
    memory: str = Field(description="For the whole job.")
    host: str | None = Field(None, description="The address at which workers reach the driver.")
    idle_seconds: float = Field(30, ge=0, description="How long spare jobs are kept.")


@dataclass
class _Job:
    name: str
    job: Any
    submitted: Future
    had_worker: bool = False


class Jobs(Cluster):
    """Keeps as many jobs in the queue as there is work for. Their keys and logs go in `folder`."""

    advice = (
        "Look at the queue, and check that the nodes can reach this machine (`host` or `interface` in the profile)."
    )

    def __init__(self, path: Path, folder: Path) -> None:
        self._path, self._folder = path, folder.absolute()
        self._profile = build(Profile, read_toml(path), f"in {path}: ")
        self._dialect, self._extra = _DIALECTS[self._profile.scheduler], dict(self._profile.model_extra or {})
        if taken := [key for key in _OURS if key in self._extra]:
            raise InputError(f"{path}: bbfdask sets {taken[0]} itself. Delete it.")
        self.size = self._profile.jobs * self._profile.cores
        self._jobs: list[_Job] = []
        self._n_stillborn, self._any_worker = 0, False
        self._needed = self._changed = self._listed = time.monotonic()
        self.script()

    def _make(self, name: str, address: str, keys: Path) -> Any:
        extra: dict[str, Any] = {
            "job_name": "bbfdask",
            "death_timeout": 60,
            "python": shlex.quote(sys.executable),
        } | self._extra
        tls = [word for key, flag in _KEY_FILES.items() for word in (flag, shlex.quote(str(keys / key)))]
        ours = {
            "worker_extra_args": ["--dashboard-address", PAGES, *tls],
            "job_script_prologue": [f"exec >>{shlex.quote(str(self._log(name)))} 2>&1 || exit 1"],
            "job_extra_directives": [] if "log_directory" in extra else self._dialect.no_log,
        }
        try:
            for key, values in ours.items():
                extra[key] = [*values, *([given] if isinstance(given := extra.get(key, []), str) else given)]
            job_class = getattr(_jobqueue(), self._dialect.job_class).job_cls
            sizes = {"cores": self._profile.cores, "processes": self._profile.cores, "memory": self._profile.memory}
            return job_class(address, name=name, protocol="tls://", **sizes, **extra)
        except (TypeError, ValueError) as error:
            raise InputError(f"{self._path}: dask-jobqueue does not accept this profile: {error}.") from None

    def _log(self, name: str) -> Path:
        return self._folder / "logs" / f"{name}.log"

    def script(self) -> str:
        """A job's script, with stand-ins for what is known only once the run starts."""
        return self._make("NAME", "tls://DRIVER:PORT", self._folder / ".keys").job_script()

    @contextmanager
    def connect(self, say: Say) -> Iterator["Client"]:
        from distributed import Client, LocalCluster, Security

        security, interface = Security.temporary(), self._extra.get("interface")
        place = (
            {"interface": interface}
            if interface and not self._profile.host
            else {"host": self._profile.host or "0.0.0.0"}
        )
        self._log("").parent.mkdir(exist_ok=True)
        with (
            own_scheduler(),
            tempfile.TemporaryDirectory(prefix=".keys-", dir=self._folder) as keys,  # only its owner can enter it
            LocalCluster(
                n_workers=0, protocol="tls://", security=security, dashboard_address=PAGES,
                silence_logs=logging.CRITICAL, **place,
            ) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):  # fmt: skip
            for key in _KEY_FILES:
                Path(keys, key).write_text(security.get_tls_config_for_role("worker")[key])
            self._client, self._keys, self._say = client, Path(keys), say
            announce(cluster.dashboard_link, say)
            try:
                yield client
            finally:
                self._cancel(self._jobs[:])

    def _start(self, coroutine: Any) -> Future:
        return asyncio.run_coroutine_threadsafe(coroutine, self._client.loop.asyncio_loop)

    def _cancel(self, jobs: list[_Job]) -> None:
        wait([each.submitted for each in jobs])  # a job has no id before that
        wait([self._start(each.job.close()) for each in jobs if each.job.job_id])
        self._jobs = [each for each in self._jobs if each not in jobs]

    def _in_queue(self) -> set[str] | None:
        try:
            command = [*self._dialect.listing.split(), getpass.getuser()]
            listing = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
        except (OSError, subprocess.SubprocessError):
            return None  # a busy scheduler; ask again later
        return set(re.findall(r"^\s*(\d+)", listing, re.MULTILINE))

    def _forget_lost(self, absent: list[_Job]) -> None:
        now = time.monotonic()
        absent = [each for each in absent if each.job.job_id]
        if not absent or now - self._listed < min(max((now - self._changed) / 4, 2), 60):
            return
        self._listed, queued = now, self._in_queue()
        for each in [each for each in absent if queued is not None and each.job.job_id not in queued]:
            self._jobs.remove(each)
            self._changed = now
            self._say(f"Job {each.job.job_id} has ended; another takes its place if there is work.")
            self._n_stillborn += not each.had_worker
            log = self._log(each.name)
            # A job that was cancelled before it could say anything is no sign of a fault.
            failed = log.exists() and re.search(
                r"Error|not found|No such file", text := log.read_text(errors="replace")
            )
            if not self._any_worker and self._n_stillborn >= (2 if failed else _MOST_STILLBORN):
                if failed:
                    raise ClusterError(f"Jobs end without starting a worker. {log} ends:\n{text[-1500:]}")
                raise ClusterError(
                    f"Jobs end without starting a worker. See {log}; if it is missing, the nodes cannot see the "
                    "workspace: put --out on a shared file system."
                )

    def autoscale(self, n_tasks: int) -> None:
        for each in self._jobs:
            if each.submitted.done() and (error := each.submitted.exception()):
                raise ClusterError(f"The scheduler did not take a job from {self._path}: {error}")
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        owner = {address: str(info["name"]).partition("-")[0] for address, info in workers.items()}
        present, now = set(owner.values()), time.monotonic()
        for each in self._jobs:
            if each.name in present:
                each.had_worker = self._any_worker = True
        absent = [each for each in self._jobs if each.name not in present]
        if not absent:
            self._changed = now
        self._forget_lost(absent)
        wanted = min(self._profile.jobs, math.ceil(n_tasks / self._profile.cores))
        if wanted >= len(self._jobs):
            self._needed = now
        for _ in range(min(wanted - len(self._jobs), 20)):
            name = f"job{uuid.uuid4().hex[:8]}"
            job = self._make(name, self._client.scheduler.address, self._keys)
            self._jobs.append(_Job(name, job, self._start(job.start())))
        if now - self._needed > self._profile.idle_seconds and len(self._jobs) > wanted:
            busy = {owner.get(address) for address, keys in self._client.processing().items() if keys}
            idle = sorted((each for each in self._jobs if each.name not in busy), key=lambda each: each.name in present)
            spare = idle[: len(self._jobs) - wanted]
            names = {each.name for each in spare}
            # Their workers first hand over the results that tasks still wait for.
            self._client.retire_workers([address for address, name in owner.items() if name in names])
            self._cancel(spare)
