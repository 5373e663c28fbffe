"""How busy two workers stay, from the first task to the last, in a run of four systems on libri."""

import tempfile
from contextlib import contextmanager
from typing import NamedTuple
from unittest.mock import patch

from common import LIBRI, lists_of, machine, target
from distributed import get_task_stream

import bbfdask
from bbfdask.cluster.clusters import Local
from bbfdask.cluster.executor import Executor

SYSTEMS = ["bbf-vector", "bbf", "gmm-ubm", "ivector"]


class Span(NamedTuple):
    start: float
    stop: float


@contextmanager
def timed_tasks(client):
    """Yield a list that gets, for each plan that runs on `client`, when each of its tasks ran, as Dask saw it."""
    plans, answers = [], Executor.answers

    def noting(self, plan):
        with get_task_stream(client) as stream:
            yield from answers(self, plan)
        tasks, spans = {(str(task.step), task.label): task for task in plan.tasks}, {}
        for record in stream.data:
            group, label = record["key"]
            (ran,) = (each for each in record["startstops"] if each["action"] == "compute")
            spans[tasks[group.rpartition("-")[2][16:], label]] = Span(ran["start"], ran["stop"])
        if spans:
            plans.append({task: spans[task] for task in plan.tasks})

    with patch.object(Executor, "answers", noting):
        yield plans


def share_busy(spans):
    whole = max(span.stop for span in spans) - min(span.start for span in spans)
    return sum(span.stop - span.start for span in spans) / (2 * whole), whole


if __name__ == "__main__":
    machine()
    with tempfile.TemporaryDirectory() as out, Local(2).connect(print) as client, timed_tasks(client) as plans:
        lists = lists_of(LIBRI, "cross-eval") | {"dev_trials": LIBRI / "cross-dev.trials"}
        metrics = bbfdask.run(LIBRI / "manifest.csv", out, systems=SYSTEMS, cluster=client, **lists)
    for plan in plans:
        share, seconds = share_busy(plan.values())
        print(f"{len(plan):5} tasks from {next(iter(plan)).stage}: {seconds:.0f} s, {100 * share:.0f}% busy")
    print({name: f"{100 * each['eer']:.2f}" for name, each in metrics["lists"]["cross-eval"]["systems"].items()})
    share, seconds = share_busy([span for plan in plans for span in plan.values()])
    target(f"% busy over {seconds:.0f} s", 100 * share, at_least=90)
