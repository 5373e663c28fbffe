"""Local clusters and running schedulers: who can reach them, and what the user hears when workers are no good."""

import ipaddress
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import dask
import psutil
import pytest
from distributed import Client, LocalCluster, Security
from support import ROOT, cli, read_until, run_args, score_text, started

from bbfdask.cluster import health
from bbfdask.cluster.clusters import Remote, own_scheduler
from bbfdask.cluster.executor import Executor
from bbfdask.engine.plan import Plan
from bbfdask.errors import ClusterError
from bbfdask.progress import Progress


def test_a_local_run_listens_on_loopback_only(voices, tmp_path):
    with started(*run_args(voices, tmp_path, n_rounds=50_000), "--workers", 2) as driver:
        assert "ssh -N -L" in read_until(driver, "from another machine")
        read_until(driver, "boost: 0/")
        family = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
        addresses = [c.laddr.ip for each in family for c in each.net_connections() if c.status == psutil.CONN_LISTEN]
    assert len(addresses) >= 6  # the scheduler and both workers, each with its pages
    assert all(ipaddress.ip_address(address).is_loopback for address in addresses)


def test_a_client_without_the_key_is_refused(client):
    address = client.scheduler.address
    assert address.startswith("tls://127.0.0.1:")
    assert all(worker.startswith("tls://127.0.0.1:") for worker in client.nthreads())
    # This one trusts the scheduler, so it is the scheduler that turns it away.
    stranger = Security.temporary()
    stranger.tls_ca_file = client.security.tls_ca_file
    for target, security in ((address.replace("tls", "tcp"), None), (address, stranger)):
        with pytest.raises(OSError):
            Client(target, security=security, timeout=1, set_as_default=False)
    with Client(address, security=client.security, set_as_default=False) as owner:
        assert owner.submit(abs, -2).result() == 2


def test_joining_a_scheduler_with_credentials(client, voices, finished, tmp_path):
    flags = []
    for name, text in client.security.get_tls_config_for_role("client").items():
        if name != "ciphers":
            (tmp_path / name).write_text(text)
            flags += [f"--tls-{name.replace('_', '-')}", tmp_path / name]
    args = [*run_args(voices, tmp_path / "out"), "--scheduler", client.scheduler.address]
    assert "give --tls-ca-file" in cli(*args).stderr
    assert cli(*args, *flags).returncode == 0
    assert score_text(tmp_path / "out") == score_text(finished)


@contextmanager
def scheduler(worker_prefix=None, cwd=None, flags=()):
    options = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with own_scheduler(), LocalCluster(**options) as cluster:
        if worker_prefix is None:
            yield Remote(cluster.scheduler_address)
            return
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--no-nanny"]
        command += ["--nthreads=1", "--dashboard-address=127.0.0.1:0", *flags]
        with subprocess.Popen([*worker_prefix, *command], cwd=cwd, stderr=subprocess.DEVNULL) as worker:
            try:
                yield Remote(cluster.scheduler_address)
            finally:
                worker.kill()


def test_no_worker_arrives(voices, run_lists, tmp_path):
    with scheduler() as remote, pytest.raises(ClusterError, match="No worker arrived"):
        run_lists(voices, tmp_path, {"worker_timeout": 1}, cluster=remote)


@pytest.mark.parametrize(
    ("line", "message"), [("__version__ = '9'", "another version"), ("import nothing", "cannot import")]
)
def test_a_worker_with_other_code(voices, run_lists, tmp_path, line, message):
    with (shutil.copytree(ROOT / "bbfdask", tmp_path / "bbfdask") / "__init__.py").open("a") as file:
        file.write(line)
    with scheduler([], cwd=tmp_path) as remote, pytest.raises(ClusterError, match=message):
        run_lists(voices, tmp_path / "out", cluster=remote)


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="hiding a folder needs a mount namespace")
@pytest.mark.parametrize("hidden", ["workspace", "audio"])
def test_a_worker_that_cannot_see(voices, run_lists, tmp_path, hidden):
    hide = [
        "unshare",
        "-m",
        "sh",
        "-c",
        'mount -t tmpfs tmpfs "$0" && exec "$@"',
        voices if hidden == "audio" else tmp_path,
    ]
    with scheduler(hide) as remote, pytest.raises(ClusterError, match=f"cannot see the {hidden}"):
        run_lists(voices, tmp_path, cluster=remote)


def test_a_paused_worker_is_an_error_and_no_wait(tmp_path, monkeypatch):
    monkeypatch.setattr(health, "_PAUSED_SECONDS", 1)
    plan, before = Plan(), []
    for _ in range(20):  # it pauses within the first few
        before = [plan.step("nap").add(time.sleep, 0.2, after=before)]
    with (
        scheduler([], flags=["--memory-limit=20MB"]) as remote,
        Executor(remote, tmp_path, Progress(quiet=True), timeout=60) as executor,
        pytest.raises(ClusterError, match=r"too little memory.*--memory-limit"),
    ):
        executor.run(plan)


def test_a_worker_behind_a_firewall_is_named(tmp_path):
    (plan := Plan()).step("fetched").add(str, answers=True)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        free = spare.getsockname()[1]
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        closed.bind(("127.0.0.1", 0))
        flags = [
            f"--listen-address=tcp://127.0.0.1:{free}",
            f"--contact-address=tcp://127.0.0.1:{closed.getsockname()[1]}",
        ]
        with (
            scheduler([], flags=flags) as remote,
            Executor(remote, tmp_path, Progress(quiet=True), timeout=60) as executor,
            pytest.raises(ClusterError, match="has joined, but cannot be reached"),
        ):
            executor.run(plan)


def test_a_local_workers_threads_do_not_spin_while_they_wait(client):
    assert set(client.run(os.getenv, "OMP_WAIT_POLICY").values()) == {os.environ.get("OMP_WAIT_POLICY", "PASSIVE")}
