"""The commands of Slurm, Grid Engine, PBS and LSF: submitting a job, listing the user's jobs, and cancelling."""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

_PATIENCE_SECONDS = 120  # for one command
_FILTERS = ("SQUEUE_", "SCANCEL_")  # variables by which a user's shell would hide jobs, or ask before cancelling


class Dialect(NamedTuple):
    """One batch system's commands.

    Attributes
    ----------
    job_class
        The class of dask-jobqueue that writes its scripts.
    directives, no_log
        Directives for every job, and those that keep it from writing a log of its own.
    accepted
        The line in which `submit` gives the job's id.
    listing
        Prints a line for each job of ``{user}``, which starts with its id. With no job, it may fail and say `empty`.
    cancel, cancel_by_name
        Shell commands for some ``{ids}``, and for the job called ``{name}``.
    """

    job_class: str
    directives: list[str]
    no_log: list[str]
    submit: str
    accepted: str
    listing: str
    cancel: str
    cancel_by_name: str
    empty: str | None = None


DIALECTS = {
    "slurm": Dialect(
        job_class="SLURMCluster",
        directives=[],
        no_log=["-o /dev/null"],
        submit="sbatch",
        accepted=r"Submitted batch job (?P<id>\d+)( on cluster (?P<cluster>\S+))?",
        listing="squeue{cluster} --all -h -o '%i %T %r' -u {user}",
        cancel="scancel{cluster} {ids}",
        cancel_by_name="scancel{cluster} --user={user} --name={name}",
    ),
    "sge": Dialect(
        job_class="SGECluster",
        directives=["-S /bin/bash"],  # a stock queue ignores the script's first line, and runs it in csh
        no_log=["-o /dev/null", "-j y"],
        submit="qsub",
        accepted=r"Your job (?P<id>\d+) \(.*\) has been submitted",
        listing="qstat -u {user}",
        cancel="qdel {ids}",
        cancel_by_name="qdel {name}",
    ),
    "pbs": Dialect(
        job_class="PBSCluster",
        directives=["-S /bin/bash"],
        no_log=["-o /dev/null", "-j oe"],
        submit="qsub",
        accepted=r"(?P<id>\d+\.[A-Za-z][\w.-]*)",
        listing="qstat -u {user}",
        cancel="qdel {ids}",
        cancel_by_name="qdel $(qselect -u {user} -N {name})",
    ),
    "lsf": Dialect(
        job_class="LSFCluster",
        directives=[],
        no_log=["-o /dev/null"],
        submit="bsub",
        accepted=r"Job <(?P<id>\d+)> is submitted to .*",
        listing="bjobs -u {user}",
        cancel="bkill {ids}",
        cancel_by_name="bkill -u {user} -J {name} 0",
        empty="No unfinished job found",
    ),
}
_TERSE = r"(?P<id>\d+)(;(?P<cluster>\S+))?"  # what a site gets that submits with --parsable or -terse


class JobId(NamedTuple):
    """A job's `id`, and the other Slurm `cluster` that took it, if one did."""

    id: str
    cluster: str = ""

    @property
    def number(self) -> str:
        """What a listing shows of the id. PBS cuts the server's name short."""
        return self.id.partition(".")[0]


class RefusedError(Exception):
    """A job's submission failed. The job may be in the queue all the same, if only the answer was lost."""


def read_job_id(dialect: Dialect, output: str) -> JobId | None:
    """Return the id in what a submission printed, or None if that is not certain.

    Only a whole line counts, so that no number in a site's banner can pass for it.

    >>> read_job_id(DIALECTS["slurm"], "Welcome to Heron4\\n85\\nSubmitted batch job 7001 on cluster west\\n")
    JobId(id='7001', cluster='west')
    """
    for pattern in (dialect.accepted, _TERSE):
        if found := [match for line in output.splitlines() if (match := re.fullmatch(pattern, line.strip()))]:
            ids = {JobId(match["id"], match.groupdict().get("cluster") or "") for match in found}
            return ids.pop() if len(ids) == 1 else None
    return None


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(_FILTERS)}


def _run(command: str, given: str = "") -> subprocess.CompletedProcess[str]:
    """Run a shell `command` on the input `given`, out of the reach of a Ctrl-C at the terminal."""
    try:
        return subprocess.run(
            command, shell=True, input=given, capture_output=True, text=True, errors="replace", env=_environment(),
            timeout=_PATIENCE_SECONDS, start_new_session=True,
        )  # fmt: skip
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", f"no answer in {_PATIENCE_SECONDS} s")


class Queue:
    """The user's jobs in a batch system of this `dialect`."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect, self._clusters = dialect, {""}

    def _command(self, template: str, cluster: str, **words: str) -> str:
        option = f" -M {shlex.quote(cluster)}" if cluster else ""
        return template.format(cluster=option, user=shlex.quote(psutil.Process().username()), **words)

    def submit(self, script: str, *, through_stdin: bool = False) -> JobId | None:
        """Submit a job, and return its id if that can be read. Raise `RefusedError` if the submission fails."""
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "job.sh")).write_text(script, encoding="utf-8")
            submit = self._dialect.submit
            done = _run(submit, script) if through_stdin else _run(f"{submit} {shlex.quote(str(path))}")
        found = read_job_id(self._dialect, done.stdout)
        if done.returncode:
            raise RefusedError(" ".join((done.stderr.strip() or done.stdout).split()) or f"{submit} gave no reason")
        if found:
            self._clusters.add(found.cluster)
        return found

    def _listing(self, cluster: str) -> str | None:
        done, empty = _run(self._command(self._dialect.listing, cluster)), self._dialect.empty
        return None if done.returncode and not (empty and empty in done.stderr + done.stdout) else done.stdout

    def states(self, jobs: Iterable[JobId]) -> dict[JobId, str] | None:
        """Return the listing's line for each of `jobs` that is still in the queue, or None if it does not answer."""
        jobs, lines = list(jobs), dict[tuple[str, str], str]()
        for cluster in {job.cluster for job in jobs}:
            if (listing := self._listing(cluster)) is None:
                return None
            for match in re.finditer(r"^ *(\d+).*", listing, re.MULTILINE):
                lines[match[1], cluster] = " ".join(match[0].split())
        return {job: lines[job.number, job.cluster] for job in jobs if (job.number, job.cluster) in lines}

    def cancelling(self, jobs: Sequence[JobId], names: Iterable[str] = ()) -> list[str]:
        """Return the shell commands that cancel `jobs`, and any that have one of the `names`."""
        commands = []
        for cluster in sorted(self._clusters):
            if ids := [job.id for job in jobs if job.cluster == cluster]:
                commands.append(self._command(self._dialect.cancel, cluster, ids=shlex.join(ids)))
        for name in names:
            template = self._dialect.cancel_by_name
            commands += [self._command(template, cluster, name=shlex.quote(name)) for cluster in sorted(self._clusters)]
        return commands

    def cancel(self, jobs: Sequence[JobId], names: Iterable[str] = ()) -> bool:
        """Cancel `jobs`, and any that have one of the `names`. Return whether they are all gone, or going."""
        by_id = [_run(command).returncode for command in self.cancelling(jobs)]
        by_name = [_run(command).returncode for command in self.cancelling([], names)]
        # Cancelling fails for a job that has just ended, or never was, as it does when the scheduler is down.
        if any(by_name) and self._listing("") is None:
            return False
        return not any(by_id) or self.states(jobs) == {}


class LastWill:
    """A process that outlives the driver, and then runs the last commands that it was told.

    So even a driver that is killed outright leaves no job. Use it as a context manager.
    """

    # The pause lets a submission that was under way arrive first.
    _SCRIPT = 'while read -r line; do last=$line; done; [ -z "$last" ] || { sleep 1; eval "$last"; }'

    def __enter__(self) -> "LastWill":
        self._process = subprocess.Popen(
            ["sh", "-c", self._SCRIPT], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            bufsize=0, env=_environment(), start_new_session=True,
        )  # fmt: skip
        return self

    def tell(self, commands: Sequence[str]) -> None:
        if self._process.stdin and self._process.poll() is None:
            self._process.stdin.write(f"{'; '.join(commands)}\n".encode())

    def __exit__(self, *error: object) -> None:
        self._process.communicate()
