"""What a user sees of a run, on a terminal and afterwards."""

import json
import os
import re
import select
import signal
import subprocess
import sys

import pytest
from support import COMMAND, run_args, score_text, tasks, wait_for, worker_processes

from bbfdask.cluster.clusters import Local
from bbfdask.cluster.executor import Executor
from bbfdask.engine.plan import Plan
from bbfdask.errors import InputError
from bbfdask.progress import Progress
from bbfdask.progress.remaining import Remaining
from bbfdask.usage import Cost

on_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a terminal and process groups")


def test_a_stage_that_has_not_begun_takes_the_pace_of_the_others():
    work = Remaining()
    work.add("measured", 2000)
    work.add("later", 1000)
    work.expect(unplanned=1000, after=7)
    work.finish("measured", 1000)
    work.learn("measured", expected=1000, taken=3000)
    assert work.seconds(n_workers=10) == pytest.approx(3 * 3000 / 10 + 7, rel=0.01)


def test_compiling_does_not_enter_the_time_left(tmp_path):
    def compile_something():
        import numba

        import bbfdask.jit  # noqa: F401

        return numba.njit(lambda values: sorted(values)[0])((3.0, 1.0))

    (plan := Plan()).step("first").add(__import__, "numba")
    plan.step("kernel").add(compile_something, after=plan.tasks[:], cost=Cost(seconds=1))
    with Executor(Local(1), tmp_path, progress := Progress(quiet=True), timeout=60) as executor:
        executor.run(plan)
        wait_for(lambda: executor._connection.take_reports() or "compile" in progress.stages)
    assert progress.stages["compile"]["seconds"] > progress.stages["kernel"]["seconds"]
    assert progress.remaining._taken["kernel"] == pytest.approx(progress.stages["kernel"]["seconds"], abs=1e-3)


def on_a_terminal(args, until):
    """Run a command, and press Ctrl-C once `until` holds of the process and its output. Return status and output."""
    ours, theirs = os.openpty()
    command, shown = ["env", "--default-signal=INT", "TERM=xterm", "COLUMNS=150", *COMMAND, *map(str, args)], b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, start_new_session=True) as process:
        is_pressed = False
        while process.poll() is None or select.select([ours], [], [], 0.5)[0]:
            shown += os.read(ours, 65536) if select.select([ours], [], [], 0.05)[0] else b""
            if not is_pressed and process.poll() is None and (is_pressed := bool(until(process, shown))):
                os.killpg(process.pid, signal.SIGINT)
    os.close(ours)
    os.close(theirs)
    return process.returncode, re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode(errors="replace"))


@on_posix
def test_one_bar_and_ctrl_c_and_the_attempts_added_up(voices, finished, run_lists, tmp_path):
    args = *run_args(voices, tmp_path, n_rounds=100_000), "--workers=2"
    moments = [lambda process, _: worker_processes(process), lambda _, shown: b"bbf-classic: boost" in shown]
    for moment in moments:
        status, shown = on_a_terminal(args, moment)
        assert (status, "Traceback" in shown, "run the same command again" in shown) == (130, False, True), shown
    assert re.search(r"\d+% +about [\d:]+ left +bbf-classic: boost 0/4", shown)
    assert "boost: 0/4" not in shown  # as a line of its own

    metrics = run_lists(voices, tmp_path)
    assert score_text(tmp_path) == score_text(finished)
    assert [each["ending"] for each in metrics["attempts"]] == ["interrupted", "interrupted", "finished"]
    assert metrics["seconds"] == pytest.approx(sum(each["seconds"] for each in metrics["attempts"]))
    assert metrics["stages"]["check-audio"]["tasks"] > 0 and "check-audio" not in tasks(metrics)
    assert all(5e7 < n_bytes < 5e10 for n_bytes in metrics["peak_memory"].values())
    assert json.loads((tmp_path / "metrics.json").read_text())["attempts"] == metrics["attempts"]
    logs = [(tmp_path / each["log"]).read_text() for each in metrics["attempts"]]
    assert "boost: 0/4" in logs[1] and "Interrupted" in logs[1] and "Finished in" in logs[2]
    assert len(run_lists(voices, tmp_path)["attempts"]) == 1


def test_a_failed_run_leaves_its_error_in_the_log(corpus, run_lists, tmp_path):
    (corpus / "voice01/s1/0.flac").write_bytes(b"")
    with pytest.raises(InputError):
        run_lists(corpus, tmp_path / "out")
    (log,) = tmp_path.glob("out/logs/run-*.log")
    assert "voice01/s1/0.flac" in log.read_text()
