"""NFS's memory of failed lookups, and mounts without `flock`, through the stand-in in site/."""

import errno
import fcntl
import os
import platform
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from support import cli, finish, read_until, run_args, score_text, started

from bbfdask.store import locks
from bbfdask.store.locks import Lock

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in reads /proc")


@pytest.fixture
def site(tmp_path):
    """The prefix of a command whose processes see `tmp_path` through the stand-in."""
    folders = [str(Path(__file__).parent / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]
    return ["env", f"PYTHONPATH={os.pathsep.join(folders)}", f"SITE_ROOT={tmp_path}"]


def python(prefix, program, *args, **options):
    return subprocess.Popen([*prefix, sys.executable, "-c", program, *args], text=True, **options)


def test_a_fresh_group_is_read_although_it_was_looked_for_too_early(site, tmp_path):
    program = """
import os, sys; from pathlib import Path
import numpy as np
from bbfdask.store.groups import intact_groups, read_array, read_group, write_group
root = Path(sys.argv[1]); write_group(root / "elsewhere/fit/a.zarr", {"x": np.arange(3)})
readers = [lambda path: read_group(path)["x"], lambda path: read_array(path, "x"),
           lambda path: read_array(next(intact_groups(path.parent, "a"))[0], "x")]
for number, read in enumerate(readers):
    path = root / f"store{number}/fit/a.zarr"
    assert not path.exists()
    os.system(f"cp -r {root}/elsewhere {root}/store{number}")
    assert not path.exists()
    assert read(path).tolist() == [0, 1, 2]
"""
    assert python(site, program, tmp_path).wait() == 0


def test_a_run_on_nfs_finds_no_damage_and_does_nothing_twice(site, voices, tmp_path):
    args = [each for each in run_args(voices, tmp_path / "nfs") if each != "--system=bbf-classic"]
    done = cli(*args, "--system=bbf-classic", "--system=ivector", "--workers=2", prefix=site)
    assert (done.returncode, "damaged" in done.stderr) == (0, False), done.stderr
    assert done.stderr.count("boost: 0/") == 1


def test_without_flock_a_waiting_run_names_the_holder_and_outlasts_it(site, voices, finished, tmp_path):
    prefix, out = [*site, "SITE_NO_FLOCK=1"], tmp_path / "out"
    with started(*run_args(voices, out), "--workers=1", prefix=prefix) as first:
        read_until(first, "Dashboard")
        psutil.Process(first.pid).suspend()
        with started(*run_args(voices, out), "--workers=1", prefix=prefix) as second:
            line = read_until(second, "waiting for it to end")
            assert f"process {first.pid} of " in line and platform.node() in line
            first.kill()
            first.wait()
            finish(second)
    assert score_text(out) == score_text(finished)


def test_a_lease_lasts_while_it_is_renewed_and_a_holder_that_lost_it_stops(site, tmp_path, monkeypatch):
    def no_flock(*_):
        raise OSError(errno.ENOSYS, "no flock")

    program = """
import sys, time; from pathlib import Path
from bbfdask.store import locks
locks.LEASE_SECONDS = 1.5
with locks.Lock(Path(sys.argv[1])).held(print):
    print("held", flush=True)
    for _ in range(600): time.sleep(0.1)
"""
    monkeypatch.setattr(fcntl, "flock", no_flock)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1.5)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with python([*site, "SITE_NO_FLOCK=1", "env", "--default-signal=INT"], program, tmp_path, **pipes) as holder:
        assert holder.stdout.readline() == "held\n"
        time.sleep(3.2)
        assert Lock(tmp_path).is_held()
        psutil.Process(holder.pid).suspend()  # which is all that another machine could tell of its death
        with Lock(tmp_path).held():
            psutil.Process(holder.pid).resume()
            assert "Another run took over" in holder.stderr.read()
