"""Real one-node Slurm and Grid Engine, each in a network namespace of its own."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import ROOT, cli, finish, read_until, run_args, saved, score_text, started, wait_for

from bbfdask.corpus.synthetic import write_corpus

_NETWORK = "ip link set lo up; ip addr add 127.0.0.2/8 dev lo"
_HOLD = "sh -c 'echo ready; cat'"


class Queue:
    def __init__(self, name, prefix):
        self.name, self.prefix = name, prefix

    def call(self, *command):
        return subprocess.run([*self.prefix, *command], capture_output=True, text=True, check=True).stdout

    def serves_http(self, port):
        ask = f"import http.client as h; c = h.HTTPConnection('127.0.0.1', {port}); "
        ask += "c.request('GET', '/'); c.getresponse()"
        return subprocess.run([*self.prefix, sys.executable, "-Sc", ask], capture_output=True).returncode == 0

    def jobs(self):
        listing = self.call("squeue", "-ah", "-o", "%i") if self.name == "slurm" else self.call("qstat")
        return [line.split()[0] for line in listing.splitlines() if line.split()[0].isdigit()]

    def cancel(self):
        for job in self.jobs():
            subprocess.run([*self.prefix, "scancel" if self.name == "slurm" else "qdel", job], capture_output=True)

    def profile(self, folder, extra="", jobs=2):
        (path := folder / "profile.toml").write_text(
            f'scheduler = "{self.name}"\njobs = {jobs}\nmemory = "2GB"\nhost = "127.0.0.1"\n{extra}'
        )
        return path


@contextmanager
def _running(name, program, script, environment=()):
    if not shutil.which(program) or os.geteuid() != 0:
        pytest.skip(f"needs {program}, and root")
    command = ["unshare", "-n", "-u", "bash", "-c", f"{_NETWORK}; {script}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert "ready\n" in iter(holder.stdout.readline, "")
        try:
            yield Queue(name, ["nsenter", f"--target={holder.pid}", "-n", "-u", "env", *environment])
        finally:
            holder.stdin.close()
            holder.wait()


@pytest.fixture(scope="module")
def slurm(shared):
    with tempfile.TemporaryDirectory() as folder:
        tool = f"bash {shared}/tools/slurm.sh"
        script = f"{tool} start {folder} && {_HOLD}; {tool} stop {folder}"
        with _running("slurm", "slurmctld", script, [f"SLURM_CONF={folder}/slurm.conf"]) as queue:
            yield queue


@pytest.fixture(scope="module")
def sge(shared):
    """Its queue runs scripts in csh, as a stock one does."""
    environment = ["SGE_ROOT=/var/lib/gridengine", "SGE_CELL=default"]
    script = f"bash {shared}/tools/sge.sh {_HOLD}"
    with _running("sge", "/usr/lib/gridengine/sge_execd", script, environment) as queue:
        queue.call("qconf", "-mattr", "queue", "shell", "/bin/csh", "all.q")  # the queue may be an earlier start's
        yield queue


@pytest.fixture(params=["slurm", "sge"])
def queue(request):
    return request.getfixturevalue(request.param)


def test_a_small_job(queue, voices, finished, tmp_path):
    out = tmp_path / "work space"
    with started(*run_args(voices, out), "--cluster", queue.profile(tmp_path), prefix=queue.prefix) as driver:
        read_until(driver, "spectrogram: 0/")
        (keys,) = out.glob(".keys-*")
        assert keys.stat().st_mode & 0o077 == 0
        finish(driver)
    assert score_text(out) == score_text(finished)
    assert not keys.exists()
    wait_for(lambda: not queue.jobs(), 30)


def test_a_hidden_partition(slurm, tmp_path):
    """Root sees every partition, so the queue's commands run as another user."""
    slurm.call("scontrol", "create", "PartitionName=secret", "Nodes=ALL", "Hidden=YES", "State=DOWN")
    as_other = [*slurm.prefix, "setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    for name in ("sbatch", "squeue", "scancel"):
        ours = {"sbatch": '< "$1"', "squeue": '"${@/#root/nobody}"', "scancel": '"${@/=root/=nobody}"'}[name]
        (tmp_path / name).write_text(f"#!/bin/bash\ncd /; exec {shlex.join(as_other)} {shutil.which(name)} {ours}\n")
        (tmp_path / name).chmod(0o755)
    profile = slurm.profile(tmp_path, 'queue = "secret"')
    prefix = [*slurm.prefix, "env", f"PATH={tmp_path}:{os.environ['PATH']}"]
    write_corpus(tmp_path / "corpus", n_speakers=8, n_takes=2, seconds=1)
    args = "run", tmp_path / "corpus", "--out", tmp_path / "out", "--cluster", profile, "--set=worker_timeout=11"
    with started(*args, prefix=prefix) as driver:
        wait_for(lambda: len(slurm.jobs()) == 2)
        assert subprocess.check_output([*as_other, "squeue", "-h"]) == b""
        said = driver.stderr.read()
    assert "PENDING PartitionDown" in said and "another takes its place" not in said
    wait_for(lambda: not slurm.jobs(), 30)


def test_the_driver_as_a_job(queue, voices, finished, tmp_path):
    out, submit = tmp_path / "out", ["sbatch", "--mem=2G"] if queue.name == "slurm" else ["qsub"]
    environment = ["env", "-C", tmp_path, f"PATH={Path(sys.executable).parent}:{os.environ['PATH']}"]
    _, *args = *run_args(voices, out), "--cluster", queue.profile(tmp_path, jobs=1)
    queue.call(*environment, *submit, ROOT / "deploy/driver.sh", *args)
    wait_for(lambda: not queue.jobs())
    assert (out / "metrics.json").exists(), [path.read_text() for path in tmp_path.glob("*.o*")]
    assert score_text(out) == score_text(finished)


def test_too_little_memory_is_a_clear_error(slurm, voices, tmp_path):
    (profile := slurm.profile(tmp_path)).write_text(profile.read_text().replace("2GB", "120MB"))
    done = cli(*run_args(voices, tmp_path / "out"), "--cluster", profile, prefix=slurm.prefix)
    assert (done.returncode, f"Raise `memory` in {profile}" in done.stderr) == (1, True), done.stderr
    wait_for(lambda: not slurm.jobs(), 30)


def test_five_cancelled_jobs_are_replaced(slurm, one_client, run_lists, tmp_path):
    args = run_args(one_client, out := tmp_path / "out", n_rounds=9000, checkpoint_seconds=0.1)
    with started(*args, "--cluster", slurm.profile(tmp_path, "cores = 2", jobs=1), prefix=slurm.prefix) as driver:
        reached = 0
        for _ in range(5):
            wait_for(lambda reached=reached: saved(out) > reached)
            slurm.cancel()
            read_until(driver, "another takes its place")
            reached = saved(out)
        assert reached < 9000
        finish(driver)
    run_lists(one_client, tmp_path / "calm", {"n_rounds": 9000})
    assert score_text(out) == score_text(tmp_path / "calm")


def test_a_walltime_shorter_than_one_training(sge, one_client, tmp_path):
    # Grid Engine counts walltime in seconds; Slurm's shortest is a minute.
    args = run_args(one_client, out := tmp_path / "out", n_rounds=100_000, n_fft=1024, checkpoint_seconds=0.5)
    with started(
        *args, "--cluster", sge.profile(tmp_path, 'walltime = "00:00:12"', jobs=1), prefix=sge.prefix
    ) as driver:
        wait_for(lambda: saved(out))
        read_until(driver, "another takes its place")
        reached = saved(out)
        wait_for(lambda: saved(out) > reached)
        driver.terminate()
        driver.wait()
    wait_for(lambda: not sge.jobs(), 30)


def test_spare_jobs_go_pages_stay_on_loopback_and_ctrl_c_leaves_no_job(slurm, one_client, tmp_path):
    args = run_args(one_client, tmp_path / "out", n_rounds=100_000)
    profile = slurm.profile(tmp_path, "idle_seconds = 4", jobs=3)
    with started(*args, "--cluster", profile, prefix=[*slurm.prefix, "env", "--default-signal=INT"]) as driver:
        wait_for(lambda: len(slurm.jobs()) > 1)
        read_until(driver, "boost: 0/")
        wait_for(lambda: len(slurm.jobs()) == 1)
        sockets = slurm.call("ss", "-Hltnp").splitlines()
        # From Python 3.14 on, a worker's process takes the name of its thread.
        listeners = [line.split()[3] for line in sockets if "python" in line or "MainThread" in line]
        pages = [address for address in listeners if slurm.serves_http(address.rpartition(":")[2])]
        assert len(pages) >= 2  # the scheduler's and a worker's; the other sockets speak TLS
        assert all(address.startswith("127.") for address in pages)
        driver.send_signal(signal.SIGINT)
        assert "Traceback" not in (rest := driver.stderr.read())
        assert driver.wait() == 130, rest
    wait_for(lambda: not slurm.jobs(), 30)


@pytest.mark.parametrize(
    ("extra", "message"),
    [('python = "/no/python"', "/no/python: No such file"), ('queue = "nowhere"', "invalid partition")],
)
def test_jobs_that_cannot_work_are_explained(slurm, voices, tmp_path, extra, message):
    done = cli(*run_args(voices, tmp_path / "out"), "--cluster", slurm.profile(tmp_path, extra), prefix=slurm.prefix)
    assert (done.returncode, message in done.stderr) == (1, True), done.stderr
    wait_for(lambda: not slurm.jobs(), 30)
