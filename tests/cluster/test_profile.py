"""Cluster files, and the site's settings that they are joined with."""

import socket
import subprocess

import dask
import pytest
from support import ROOT

from bbfdask.cluster.batch import Jobs
from bbfdask.cluster.profile import Profile
from bbfdask.errors import ClusterError, InputError


@pytest.fixture
def profile(tmp_path):
    def write(extra="", site=None, scheduler="slurm"):
        (path := tmp_path / "profile.toml").write_text(f'scheduler = "{scheduler}"\njobs = 2\nmemory = "2GB"\n{extra}')
        Profile(ROOT / "deploy/slurm.toml", tmp_path)  # so that the defaults are there before the site's settings
        with dask.config.set({f"jobqueue.{scheduler}.{key}": value for key, value in (site or {}).items()}):
            found = Profile(path, tmp_path)
            return found, found.script()

    return write


@pytest.mark.parametrize(
    ("name", "directive"),
    [("slurm", "#SBATCH -t"), ("sge", "#$ -S /bin/bash"), ("pbs", "#PBS -l walltime"), ("lsf", "#BSUB -W")],
)
def test_the_shipped_profiles_give_scripts(tmp_path, name, directive):
    script = Profile(ROOT / f"deploy/{name}.toml", tmp_path / "a b;c").script()
    for text in (
        directive,
        "--protocol tls://",
        "OMP_WAIT_POLICY=PASSIVE",
        "--dashboard-address 127.0.0.1:0",
        f"--tls-key '{tmp_path}/a b;c/",
    ):
        assert text in script
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    assert not list(tmp_path.iterdir())


def test_the_files_lists_add_to_the_sites(profile):
    site = {
        "job-extra-directives": ["--qos=long"],
        "job-script-prologue": ["module load sndfile"],
        "worker-extra-args": ["--lifetime", "55m"],
        "job-directives-skip": ["--mem"],
        "python": "/site/python",
        "name": "lab",
    }
    _, script = profile('job_extra_directives = ["--nice"]\njob_script_prologue = "module load x"', site)
    for text in ("--qos=long\n#SBATCH --nice", "module load sndfile\nmodule load x\n/site/python", "--lifetime 55m"):
        assert text in script
    assert "--mem=" not in script and "-J lab-" in script and "--tls-key" in script


def test_retired_keys_are_applied(profile):
    retired = 'env_extra = ["echo file"]\njob_extra = ["--qos=long"]\nextra = ["--no-dashboard"]\nproject = "mine"'
    _, script = profile(retired, {"env-extra": ["echo site"], "header-skip": ["-t "], "account": "theirs"})
    for text in ("echo site\necho file", "#SBATCH --qos=long", "--no-dashboard", "-A mine"):
        assert text in script
    assert "#SBATCH -t" not in script


def test_the_driver_takes_the_files_address_or_else_the_sites(profile):
    assert profile()[0].driver_address() == ("0.0.0.0", 0)
    found, script = profile(site={"interface": "lo", "scheduler-options": {"dashboard-address": ":1"}})
    assert (found.driver_address(), "--interface lo" in script) == (("127.0.0.1", 0), True)
    assert "dashboard_address" in found.notes[0]
    assert profile('host = "localhost"', {"interface": "ib9"})[0].driver_address() == ("localhost", 0)
    with pytest.raises(InputError, match=r"jobqueue.yaml names the interface ib9, but .* only .*lo.* set `host`"):
        profile(site={"interface": "ib9"})[0].driver_address()


def test_a_fixed_port_is_used_and_a_taken_one_is_named(profile, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        found, _ = profile(f'host = "127.0.0.1"\nport = {(port := taken.getsockname()[1])}')
        with pytest.raises(ClusterError, match=f"cannot listen at 127.0.0.1, port {port}"):
            found.driver_address()
    with Jobs(found.path, tmp_path).connect(lambda _: None) as client:
        assert client.scheduler.address == f"tls://127.0.0.1:{port}"


@pytest.mark.parametrize(
    ("extra", "message"),
    [('qeue = "x"', "qeue"), ("security = false", "Delete it"), ("port = 0", "port"), ("job_extra = 3", "not accept")],
)
def test_a_bad_profile_is_named(profile, extra, message):
    with pytest.raises(InputError, match=message):
        profile(extra)
