"""Workers as batch jobs: when to submit one, when to give it up, and cancelling all of them on every path.

dask-jobqueue writes the scripts. Its adaptive cluster never looks at the queue, so it would not replace a job that
dies there, and it cannot go on after a failed submission.
"""

import logging
import math
import re
import secrets
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from bbfdask.cluster.clusters import PAGES, Cluster, Say, announce, own_scheduler
from bbfdask.cluster.profile import KEY_FILES, Profile
from bbfdask.cluster.queues import JobId, LastWill, Queue, RefusedError
from bbfdask.errors import ClusterError
from bbfdask.files import is_there

if TYPE_CHECKING:
    from distributed import Client

_MOST_STILLBORN = 10  # jobs that end, without a word, before any worker has ever connected
_MOST_REFUSALS = 3  # before any job has ever been accepted
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 2, 300  # after a refusal; the pause doubles with each
_SUBMITTING_SECONDS = 2  # at a time, since the run's progress is not followed meanwhile
_CANCEL_TRIES = 3


@dataclass(eq=False)
class _Job:
    """Its workers' names start with `name`. One whose `id` is not known is cancelled by name."""

    name: str
    id: JobId | None = None
    was_refused: bool = False  # so there may be a twin in the queue, of which only the answer was lost
    had_worker: bool = False

    @classmethod
    def new(cls) -> "_Job":
        return cls(f"j{secrets.token_hex(3)}")


class _Submitted:
    """The `jobs` of one run that the queue has accepted, and that are not cancelled. Use it as a context manager."""

    def __init__(self, profile: Profile, address: str, keys: Path, say: Say) -> None:
        self._profile, self._address, self._keys, self._say = profile, address, keys, say
        self.queue, self.jobs, self._will = Queue(profile.dialect), list[_Job](), LastWill()
        self._next: _Job | None = None  # the one that is being submitted, or was refused
        self._n_refusals, self._retry_at, self._any_accepted = 0, 0.0, False

    def __enter__(self) -> "_Submitted":
        self._will.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        try:
            for attempt in range(_CANCEL_TRIES):
                time.sleep(attempt * _FIRST_PAUSE_SECONDS)
                if self.cancel(self._all):
                    return
            commands = "; ".join(self.queue.cancelling(*self._handles(self._all)))
            self._say(f"The scheduler did not cancel this run's jobs. If they are still in the queue, run: {commands}")
        finally:
            self._will.__exit__()

    @property
    def _all(self) -> list[_Job]:
        return [*self.jobs, *filter(None, [self._next])]

    def _handles(self, jobs: Sequence[_Job]) -> tuple[list[JobId], list[str]]:
        names = [self._profile.job_name(job.name) for job in jobs if job.was_refused or not job.id]
        return [job.id for job in jobs if job.id], names

    def _update_will(self) -> None:
        self._will.tell(self.queue.cancelling(*self._handles(self._all)))

    def cancel(self, jobs: Sequence[_Job]) -> bool:
        """Cancel `jobs`, and forget them only if that worked. Return whether it did."""
        if is_done := self.queue.cancel(*self._handles(jobs)):
            self.jobs = [job for job in self.jobs if job not in jobs]
            self._next = None if self._next in jobs else self._next
            self._update_will()
        return is_done

    def _submit(self, job: _Job, script: str) -> None:
        job.id = self.queue.submit(script, through_stdin=self._profile.submits_through_stdin)
        self.jobs.append(job)
        self._next, self._n_refusals, self._any_accepted = None, 0, True
        self._update_will()

    def _back_off(self, job: _Job, reason: RefusedError) -> None:
        job.was_refused = True
        self._n_refusals += 1
        if self._n_refusals >= _MOST_REFUSALS and not self._any_accepted:
            raise ClusterError(f"The scheduler takes no job from {self._profile.path}: {reason}")
        pause = min(_FIRST_PAUSE_SECONDS * 2 ** (self._n_refusals - 1), _LONGEST_PAUSE_SECONDS)
        self._retry_at = time.monotonic() + pause
        going_on = f"Going on with {len(self.jobs)} job(s), and trying" if self.jobs else "Trying"
        self._say(f"The scheduler did not take a job ({reason}). {going_on} again in {pause} s.")

    def retry_soon(self) -> None:
        """Cut short the pause after a refusal, since a job that has ended makes room under a limit."""
        self._retry_at = 0

    def fill(self, n_wanted: int) -> None:
        """Submit jobs until there are `n_wanted`, or it is time to let the run go on."""
        until = time.monotonic() + _SUBMITTING_SECONDS
        while len(self.jobs) < n_wanted and self._retry_at <= time.monotonic() < until:
            job = self._next = self._next or _Job.new()
            self._update_will()
            script = self._profile.script(job.name, self._address, self._keys)
            try:
                with ThreadPoolExecutor(1) as thread:  # in which Ctrl-C cannot come between a job and its record
                    thread.submit(self._submit, job, script).result()
            except RefusedError as reason:
                self._back_off(job, reason)


class Jobs(Cluster):
    """Keeps as many jobs of the cluster file at `path` in the queue as there is work for.

    Their keys and logs go in `folder`.
    """

    def __init__(self, path: Path, folder: Path) -> None:
        self.profile = Profile(path, folder)
        self.profile.driver_address()
        self.size = self.profile.file.jobs * self.profile.file.cores
        self.workers_a_job, self.worker_memory = self.profile.file.cores, self.profile.worker_memory
        self.memory_remedy = f"Raise `memory` in {path}."

    def script(self) -> str:
        return self.profile.script()

    @contextmanager
    def connect(self, say: Say) -> Iterator["Client"]:
        from distributed import Client, LocalCluster, Security

        security, (host, port) = Security.temporary(), self.profile.driver_address()
        self.profile.log("").parent.mkdir(exist_ok=True)
        with (
            own_scheduler(),
            tempfile.TemporaryDirectory(prefix=".keys-", dir=self.profile.folder) as keys,  # only its owner can enter
            LocalCluster(
                n_workers=0, protocol="tls://", security=security, host=host, scheduler_port=port,
                dashboard_address=PAGES, silence_logs=logging.CRITICAL,
            ) as cluster,
            Client(cluster, set_as_default=False) as client,
            _Submitted(self.profile, client.scheduler.address, Path(keys), say) as self._submitted,
        ):  # fmt: skip
            for key in KEY_FILES:
                Path(keys, key).write_text(security.get_tls_config_for_role("worker")[key])
            self._client, self._say, self._n_stillborn, self._any_worker = client, say, 0, False
            self._needed = self._changed = self._listed = time.monotonic()
            for line in self.profile.notes:
                say(line)
            announce(cluster.dashboard_link, say)
            yield client

    def advice(self) -> str:
        states = self._submitted.queue.states(job.id for job in self._submitted.jobs if job.id)
        seen = f"The queue says: {next(iter(states.values()))}. " if states else "Look at the queue. "
        return (
            f"{seen}If jobs run, see {self.profile.log('').parent}, and check that the nodes can reach "
            f"{self._client.scheduler.address} (`host`, `interface` and `port` in the profile)."
        )

    def _check_stillborn(self, job: _Job) -> None:
        """Give up if jobs keep ending before any worker has ever connected."""
        self._n_stillborn += 1
        log = self.profile.log(job.name)
        text = log.read_text(errors="replace") if is_there(log) else ""
        # A job that was cancelled before it could say anything is no sign of a fault.
        if self._n_stillborn >= 2 and re.search(r"Error|not found|No such file|Timed out", text):
            raise ClusterError(f"Jobs end without starting a worker. {log} ends:\n{text[-1500:]}")
        if self._n_stillborn >= _MOST_STILLBORN:
            raise ClusterError(
                f"Jobs end without starting a worker. See {log}; if it is missing, the nodes cannot see the "
                "workspace: put --out on a shared file system."
            )

    def _forget_ended(self, absent: list[_Job]) -> None:
        """Of the jobs that have no worker now, give up those that have left the queue."""
        now = time.monotonic()
        if not absent:
            self._changed = now
        if not absent or now - self._listed < min(max((now - self._changed) / 4, 2), 60):
            return
        self._listed = now
        if (queued := self._submitted.queue.states(job.id for job in absent if job.id)) is None:
            return  # a busy scheduler
        ended = [job for job in absent if (job.id not in queued if job.id else job.had_worker)]
        if not ended or not self._submitted.cancel(ended):  # in case the listing hid any
            return
        self._changed = now
        self._submitted.retry_soon()
        for job in ended:
            self._say(f"Job {job.id.id if job.id else job.name} has ended; another takes its place if there is work.")
            if not self._any_worker:
                self._check_stillborn(job)

    def _release_spare(self, n_spare: int, owners: Mapping[str, str]) -> None:
        busy = {owners.get(address) for address, keys in self._client.processing().items() if keys}
        idle = [job for job in self._submitted.jobs if job.name not in busy]
        spare = sorted(idle, key=lambda job: job.name in owners.values())[:n_spare]  # those still queued go first
        names = {job.name for job in spare}
        if leaving := [address for address, name in owners.items() if name in names]:
            self._client.retire_workers(leaving)  # they first hand over the results that tasks still wait for
        self._submitted.cancel(spare)

    def autoscale(self, n_tasks: int, workers: Mapping[str, str]) -> None:
        owners = {address: name.partition("-")[0] for address, name in workers.items()}
        present, now = set(owners.values()), time.monotonic()
        for job in self._submitted.jobs:
            if job.name in present:
                job.had_worker = self._any_worker = True
        self._forget_ended([job for job in self._submitted.jobs if job.name not in present])
        n_wanted = min(self.profile.file.jobs, math.ceil(n_tasks / self.profile.file.cores))
        self._submitted.fill(n_wanted)
        if (n_spare := len(self._submitted.jobs) - n_wanted) <= 0:
            self._needed = now
        elif now - self._needed > self.profile.file.idle_seconds:
            self._release_spare(n_spare, owners)
