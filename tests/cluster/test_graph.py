"""Plans of plain functions, on real workers."""

import operator
import os
import time
from pathlib import Path

import pytest
from distributed import get_task_stream

from bbfdask.cluster import graph
from bbfdask.cluster.clusters import Borrowed, Local
from bbfdask.cluster.executor import Executor
from bbfdask.engine.plan import Plan
from bbfdask.errors import InputError
from bbfdask.progress import Progress


@pytest.fixture
def executor(client, tmp_path):
    with Executor(Borrowed(client), tmp_path, Progress(quiet=True), timeout=60) as running:
        yield running


def answers(executor, plan):
    return [result for _, result in executor.answers(plan)]


def spelt(plan, words):
    """Add tasks that join `words` in a tree, and return the last."""
    leaves, joins = plan.step("word"), plan.step("pair")
    parts = [leaves.add(str, word) for word in words]
    while len(parts) > 1:
        parts = [joins.add(operator.add, inputs=pair) for pair in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


@pytest.mark.parametrize("wave", [2, 7, 1000])
def test_results_feed_each_other_in_waves_of_any_size(executor, monkeypatch, wave):
    monkeypatch.setattr(graph, "_WAVE_TASKS", wave)
    last = spelt(plan := Plan(), "abcdefghijklmnop")
    plan.step("answer").add(str.upper, inputs=[last], answers=True)
    assert answers(executor, plan) == ["ABCDEFGHIJKLMNOP"]
    assert {name: each["tasks"] for name, each in executor.progress.stages.items() if each["tasks"]} == plan.totals()


def test_a_task_waits_for_what_it_reads_wherever_that_is_written(executor, tmp_path):
    plan, paths = Plan(), [tmp_path / name for name in "abcd"]
    plan.step("write").add(Path.write_text, paths[0], "passed on", writes=paths[:1])
    for source, target, where in zip(paths, paths[1:], ["driver", "worker", "driver"], strict=False):
        plan.step("move").add(Path.rename, source, target, reads=[source], writes=[target], runs_on=where)
    plan.step("read").add(Path.read_text, paths[-1], reads=paths[-1:], answers=True)
    assert answers(executor, plan) == ["passed on"]


def test_stages_overlap_under_readable_keys_that_differ_by_attempt(executor, client):
    def meet(mine, theirs):
        mine.touch()
        deadline = time.monotonic() + 60
        while not theirs.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return theirs.exists()

    plan, folder = Plan(), executor._marker
    plan.step("first").add(meet, folder / "a", folder / "b", label="ann", answers=True)
    plan.step("second").add(meet, folder / "b", folder / "a", answers=True)
    with get_task_stream(client) as stream:
        assert answers(executor, plan) == answers(executor, plan) == [True, True]
    keys = {each["key"] for each in stream.data}
    assert (
        sorted((group.partition("-")[0], label) for group, label in keys)
        == [("first", "0 ann")] * 2 + [("second", "0")] * 2
    )


@pytest.mark.parametrize("error", [InputError, TimeoutError])
def test_an_error_reaches_the_user_and_nothing_runs_after_it(executor, tmp_path, error):
    def refuse():
        raise error("No good.")

    plan = Plan()
    plan.step("later").add(Path.touch, tmp_path / "later", after=[plan.step("first").add(refuse)])
    with pytest.raises(error, match="No good"):
        executor.run(plan)
    assert not (tmp_path / "later").exists()


def test_dask_computes_again_what_died_with_a_worker(tmp_path):
    def die_once(text):
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return text

    last = spelt(plan := Plan(), "abcd")
    plan.step("answer").add(die_once, inputs=[last], answers=True)
    with Executor(Local(1), tmp_path, Progress(quiet=True), timeout=60) as executor:
        assert answers(executor, plan) == ["abcd"]


def test_a_round_is_made_again_if_its_worker_dies_while_handing_over_the_result(tmp_path):
    marker, found = tmp_path / "died", []

    def call():
        class Fatal:
            def __reduce__(self):
                if not marker.exists():
                    marker.touch()
                    os._exit(1)
                return int, (7,)

        return Fatal()

    plan = Plan()
    plan.step("lead").add(lambda crew: found.extend(crew.round(call, {0: ()})), runs_on="crew")
    with Executor(Local(1), tmp_path, Progress(quiet=True), timeout=20) as alone:
        alone.run(plan)
    assert (found, marker.exists()) == ([7], True)
