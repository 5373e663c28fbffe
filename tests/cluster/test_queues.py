"""What the batch systems' commands print, by their manuals, and stand-ins that misbehave as sites do."""

import os
import time

import pytest
from support import run_args, started, wait_for

from bbfdask.cluster import batch
from bbfdask.cluster.batch import Jobs
from bbfdask.cluster.executor import Executor
from bbfdask.cluster.queues import DIALECTS, JobId, Queue, RefusedError, read_job_id
from bbfdask.engine.plan import Plan
from bbfdask.errors import ClusterError
from bbfdask.progress import Progress

BANNER = "==== Heron4 ====\n2027\nYour last job: 6999, 85% of 1.5 TB\n"


@pytest.mark.parametrize(
    ("name", "output", "expected"),
    [
        ("slurm", f"{BANNER}Submitted batch job 7001\n{BANNER}", JobId("7001")),
        ("slurm", "Heron4\n7001;west\n", JobId("7001", "west")),
        ("slurm", f"{BANNER}7001\n", None),
        ("sge", f'{BANNER}Your job 12 ("bbfdask-j1") has been submitted\n', JobId("12")),
        ("pbs", f"{BANNER}12.head-1.site\n", JobId("12.head-1.site")),
        ("lsf", f"{BANNER}Job <12> is submitted to default queue <normal>.\n", JobId("12")),
    ],
)
def test_no_banner_passes_for_a_job_id(name, output, expected):
    assert read_job_id(DIALECTS[name], output) == expected


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """Makes stand-ins, which note how they were called."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def make(**scripts):
        for name, script in scripts.items():
            (tmp_path / name).write_text(f'#!/bin/sh\necho {name} "$@" >> {tmp_path}/calls\n{script}\n')
            (tmp_path / name).chmod(0o755)
        return tmp_path / "calls"

    return make


def test_a_job_on_another_cluster_is_listed_and_cancelled_there(commands, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "other")
    listing = '[ "$2$SQUEUE_PARTITION" = west ] && printf "CLUSTER: west\\n7 PENDING Priority\\n"; exit 0'
    calls = commands(sbatch="echo Submitted batch job 7 on cluster west", squeue=listing, scancel="")
    job = (queue := Queue(DIALECTS["slurm"])).submit("")
    assert queue.states([job, JobId("7")]) == {job: "7 PENDING Priority"}
    assert queue.cancel([job])
    assert "scancel -M west 7\n" in calls.read_text()


def test_lsf_tells_an_empty_queue_from_a_silent_one_and_keeps_its_errors(commands):
    queue = Queue(DIALECTS["lsf"])
    commands(bjobs="echo No unfinished job found >&2; exit 255", bsub="echo $(cat): No such queue >&2; exit 255")
    assert queue.states([JobId("7")]) == {}
    with pytest.raises(RefusedError, match="short: No such queue"):
        queue.submit("short", through_stdin=True)
    commands(bjobs="echo LSF is down. Please wait >&2; exit 255", bkill="exit 255")
    assert queue.states([JobId("7")]) is None
    assert not queue.cancel([JobId("7")]) and not queue.cancel([], ["bbfdask-j1"])


def test_pbs_cuts_the_servers_name_short(commands):
    commands(qstat="echo 'Job ID  Username  S'; echo '12.head-1.s*  ann  Q'")
    assert list(Queue(DIALECTS["pbs"]).states([JobId("12.head-1.site"), JobId("1.head")])) == [JobId("12.head-1.site")]


def wait_in_vain(profile, folder, seconds):
    """Ask for workers that never come."""
    step = (plan := Plan()).step("never")
    for _ in range(4):
        step.add(print)
    with (
        pytest.raises(ClusterError, match="No worker arrived"),
        Executor(Jobs(profile, folder), folder, Progress(), timeout=seconds) as executor,
    ):
        executor.run(plan)


@pytest.fixture
def site(shared, tmp_path, monkeypatch):
    """The stand-in Slurm of the shared cases, whose jobs never start. Returns its profile."""
    monkeypatch.setenv("PATH", f"{shared}/cases/clusters/bin:{os.environ['PATH']}")
    monkeypatch.setenv("MOCK", str(tmp_path))
    monkeypatch.setenv("WAIT", "never")
    monkeypatch.setattr(batch, "_FIRST_PAUSE_SECONDS", 0.2)
    return shared / "cases/clusters/slurm.toml"


@pytest.mark.parametrize(("mode", "n_jobs"), [("banner", 2), ("hidden", 2), ("flaky", 2), ("limit", 1)])
def test_every_accepted_job_is_kept_and_then_cancelled(site, tmp_path, monkeypatch, capsys, mode, n_jobs):
    monkeypatch.setenv("MODE", mode)
    wait_in_vain(site, tmp_path, 2.5)
    assert sorted((tmp_path / "calls").read_text().split()[::2]) == ["sbatch"] * n_jobs + ["scancel"] * n_jobs
    assert not list(tmp_path.glob("*.job"))
    assert ("Going on with 1 job(s)" in capsys.readouterr().err) == (mode in ("flaky", "limit"))


@pytest.mark.parametrize("answer", ["echo 1; echo 2", "echo timed out >&2; exit 1"])
def test_a_job_whose_id_is_not_known_is_cancelled_by_name(site, commands, tmp_path, answer):
    calls = commands(sbatch=f'grep -h "SBATCH -J" "$1" >> {tmp_path}/names; {answer}', squeue="", scancel="")
    wait_in_vain(site, tmp_path, 0.1)
    names = {line.split()[-1] for line in (tmp_path / "names").read_text().splitlines()}
    assert names == {line.partition("--name=")[2] for line in calls.read_text().splitlines() if "scancel" in line}


def test_jobs_that_cannot_be_cancelled_are_named(site, commands, tmp_path, capsys):
    commands(scancel="exit 1")
    wait_in_vain(site, tmp_path, 0.1)
    assert "run: scancel 7001 7002" in capsys.readouterr().err


def test_a_driver_that_is_killed_outright_leaves_no_job(site, voices, tmp_path):
    with started(*run_args(voices, tmp_path / "out"), "--cluster", site) as driver:
        wait_for(lambda: list(tmp_path.glob("*.job")))
        time.sleep(0.5)
        driver.kill()
    wait_for(lambda: not list(tmp_path.glob("*.job")), 20)
