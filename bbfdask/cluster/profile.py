"""A cluster file, joined with the site's own settings for dask-jobqueue: the job script, and the driver's address."""

import shlex
import signal
import socket
import sys
import warnings
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import psutil
from pydantic import BaseModel, ConfigDict, Field

from bbfdask.cluster.clusters import PAGES, WORKER_ENVIRONMENT
from bbfdask.cluster.queues import DIALECTS
from bbfdask.config import build, read_toml
from bbfdask.errors import ClusterError, InputError

KEY_FILES = {"ca_file": "--tls-ca-file", "cert": "--tls-cert", "key": "--tls-key"}
_OURS = ("security", "protocol", "name", "processes", "shared_temp_directory", "scheduler_options")
# The lists of dask-jobqueue, each with the name that it once had.
_LISTS = {
    "job_extra_directives": "job_extra",
    "job_directives_skip": "header_skip",
    "job_script_prologue": "env_extra",
    "worker_extra_args": "extra",
}
_DRIVER_OPTIONS = ("host", "interface", "port")
# A worker with one thread frees nothing by pausing, and so would never go on. It is restarted at its limit instead.
_ENVIRONMENT = {"DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": False, **WORKER_ENVIRONMENT}


@cache
def _jobqueue() -> ModuleType:
    # Importing it makes Ctrl-C exit with status 0, which would pass for a finished run.
    handler = signal.getsignal(signal.SIGINT)
    import dask_jobqueue

    if signal.getsignal(signal.SIGINT) != handler:
        signal.signal(signal.SIGINT, handler)
    return dask_jobqueue


class ProfileFile(BaseModel):
    """What a cluster file holds. Keys besides these go to dask-jobqueue."""

    model_config = ConfigDict(extra="allow", frozen=True, allow_inf_nan=False)

    scheduler: Literal["slurm", "sge", "pbs", "lsf"]
    jobs: int = Field(ge=1, description="The most jobs at once.")
    cores: int = Field(1, ge=1, description="Workers in a job.")
    memory: str = Field(description="For the whole job.")
    host: str | None = Field(None, description="The address at which workers reach the driver.")
    port: int | None = Field(None, ge=1, le=65535, description="The port at which they reach it.")
    idle_seconds: float = Field(30, ge=0, description="How long spare jobs are kept.")


def _as_list(value: Any) -> list:
    return [value] if isinstance(value, str) else list(value or [])


def _site_settings(section: str) -> dict[str, Any]:
    """Return what jobqueue.yaml files set in `section`, under the names that a cluster file uses."""
    import dask

    _jobqueue()  # which brings the defaults
    found = dask.config.get(f"jobqueue.{section}", {})
    return {key.replace("-", "_"): value for key, value in found.items() if value is not None}


class Profile:
    """The cluster file at `path`, for the workspace `folder`. All that can be checked without a job is checked here.

    Attributes
    ----------
    file
        The file's own keys.
    worker_memory
        The bytes that each worker may use.
    notes
        Lines for the user, on settings of the site that do not apply.
    """

    def __init__(self, path: Path, folder: Path) -> None:
        self.path, self.folder = path, folder.absolute()
        self.file = build(ProfileFile, read_toml(path), f"in {path}: ")
        self.dialect, self._given = DIALECTS[self.file.scheduler], dict(self.file.model_extra or {})
        if taken := [key for key in _OURS if key in self._given]:
            raise InputError(f"{path}: bbfdask sets {taken[0]} itself. Delete it.")
        if self.file.scheduler in ("slurm", "pbs") and "project" in self._given:  # the old name of their account
            self._given.setdefault("account", self._given.pop("project"))
        self._site = _site_settings(self._given.get("config_name", self.file.scheduler))
        job = self._job("NAME", "tls://DRIVER:PORT", self.folder / ".keys")
        self.worker_memory: int = job.worker_memory // self.file.cores
        self.submits_through_stdin: bool = getattr(job, "use_stdin", False)
        self._driver_options = {key.replace("-", "_"): v for key, v in self._site.get("scheduler_options", {}).items()}
        self.notes = [
            f"The site's jobqueue.yaml sets the scheduler option {key}, which bbfdask does not use."
            for key in self._driver_options
            if key not in _DRIVER_OPTIONS
        ]

    def log(self, name: str) -> Path:
        """Return where the job whose workers are called `name` writes its output."""
        return self.folder / "logs" / f"{name}.log"

    def job_name(self, name: str) -> str:
        """Return what the queue calls that job. No other has this name, so it can be cancelled by it."""
        site_name = self._site.get("name", "dask-worker")
        return f"{self._given.get('job_name', 'bbfdask' if site_name == 'dask-worker' else site_name)}-{name}"

    def _own_lists(self, name: str, keys: Path) -> dict[str, list[str]]:
        tls = [word for key, flag in KEY_FILES.items() for word in (flag, shlex.quote(str(keys / key)))]
        keeps_log = "log_directory" in self._given | self._site
        exports = " ".join(f"{variable}={value}" for variable, value in _ENVIRONMENT.items())
        return {
            "job_extra_directives": self.dialect.directives + ([] if keeps_log else self.dialect.no_log),
            "job_directives_skip": [],
            "job_script_prologue": [f"exec >>{shlex.quote(str(self.log(name)))} 2>&1 || exit 1", f"export {exports}"],
            "worker_extra_args": ["--dashboard-address", PAGES, *tls],
        }

    def _job(self, name: str, address: str, keys: Path) -> Any:
        options = {"python": self._site.get("python", shlex.quote(sys.executable))} | self._given
        options |= {"cores": self.file.cores, "processes": self.file.cores, "memory": self.file.memory}
        options |= {"name": name, "job_name": self.job_name(name), "protocol": "tls://"}
        try:
            # Ours come first and the file's last, since a later directive or argument wins.
            for key, entries in self._own_lists(name, keys).items():
                for source in (self._site, self._given):
                    entries += [*_as_list(source.get(_LISTS[key])), *_as_list(source.get(key))]
                options[key] = entries
                options.pop(_LISTS[key], None)
            with warnings.catch_warnings(action="ignore", category=FutureWarning):  # of the site's retired keys
                return getattr(_jobqueue(), self.dialect.job_class).job_cls(address, **options)
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.path}: dask-jobqueue does not accept this profile: {error}.") from None

    def script(self, name: str = "NAME", address: str = "tls://DRIVER:PORT", keys: Path | None = None) -> str:
        """Return the script of a job whose workers, called `name`, reach `address` with the files in `keys`."""
        return self._job(name, address, keys or self.folder / ".keys").job_script()

    def _host(self) -> str:
        """Return the first of the file's host and interface, and of the site's, as an address of this machine."""
        places = [
            (self.file.host, self._given.get("interface"), self.path),
            (self._driver_options.get("host"), self._driver_options.get("interface"), "The site's jobqueue.yaml"),
            (None, self._site.get("interface"), "The site's jobqueue.yaml"),
        ]
        host, interface, source = next((place for place in places if place[0] or place[1]), ("0.0.0.0", None, None))
        if host:
            return host
        addresses = {
            name: each.address
            for name, own in psutil.net_if_addrs().items()
            for each in reversed(own)
            if each.family == socket.AF_INET
        }
        if interface not in addresses:
            raise InputError(
                f"{source} names the interface {interface}, but this machine has only {', '.join(sorted(addresses))}. "
                f"If the nodes have {interface}, set `host` in {self.path} to the address at which they reach it."
            )
        return addresses[interface]

    def driver_address(self) -> tuple[str, int]:
        """Return the host and the port at which the driver can listen for workers. Port 0 is any free one."""
        host, port = self._host(), self.file.port or int(self._driver_options.get("port", 0))
        try:
            socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
        except OSError as error:
            raise ClusterError(
                f"The driver cannot listen at {host}{f', port {port}' if port else ''}: {error.strerror}. In "
                f"{self.path}, `host` must be an address of this machine, and `port` a free one."
            ) from None
        return host, port
