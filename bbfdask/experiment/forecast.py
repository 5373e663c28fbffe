"""What a run would cost, from the plans that it would run."""

import math
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from bbfdask.cluster.clusters import Cluster
from bbfdask.engine.plan import Task
from bbfdask.experiment.pairing import Pairing
from bbfdask.files import nearest_existing
from bbfdask.store.memory import MOST_BYTES
from bbfdask.store.workspace import Workspace

_WORKER_BYTES, _WORKER_SECONDS = 2.9e8, 2  # of a worker's process, with its libraries
_LEAST_SECONDS_A_WORKER = 60  # less work than this is not worth a job's wait in the queue


class DriverWork(NamedTuple):
    """What the driver spends once the tasks are done, on calibration, metrics and the report; and what it writes."""

    seconds: float
    nbytes: float

    @classmethod
    def of(cls, pairings: Iterable[Pairing], *, line_bytes: float = 50, calibrates: bool = False) -> "DriverWork":
        """For a system on each of `pairings`. A trial takes `line_bytes` in a score file."""
        n_trials = [len(pairing.model) for pairing in pairings]
        seconds = 2 + sum((1.5 if calibrates else 0.5) + 5e-6 * n for n in n_trials)
        lines = sum(n_trials) * (2 if calibrates else 1)
        return cls(seconds, 6e5 + 1e5 * len(n_trials) + lines * line_bytes)


def _longest_chain(tasks: Sequence[Task]) -> float:
    """Return the seconds that `tasks` would take on any number of workers."""
    ends: dict[Task, float] = {}
    for task in tasks:
        ends[task] = task.cost.seconds + max((ends[each] for each in task.dependencies), default=0)
    return max(ends.values(), default=0)


def _worker_memory(tasks: Sequence[Task]) -> float:
    remembered = min(sum(task.cost.remembered for task in tasks), MOST_BYTES)
    return _WORKER_BYTES + remembered + max(task.cost.held for task in tasks) if tasks else 0


def _warnings(found: Mapping[str, Any], workspace: Workspace, cluster: Cluster) -> list[str]:
    lines, there = [], nearest_existing(workspace.root)
    if found["bytes"] > (free := shutil.disk_usage(there).free):
        lines.append(f"Only {free / 1e9:,.1f} GB is free in {there}. Choose an --out with more room.")
    if cluster.worker_memory and found["memory"] > cluster.worker_memory:
        lines.append(f"A worker gets only {cluster.worker_memory / 1e9:.2f} GB. {cluster.memory_remedy}")
    return lines


def forecast(
    tasks: Sequence[Task],
    after: DriverWork,
    groups: Mapping[str, Mapping[str, Mapping[str, int]]],
    workspace: Workspace,
    cluster: Cluster,
    slowness: float,
) -> dict[str, Any]:
    """Return what `tasks`, and the driver's work `after` them, would take on a machine of this `slowness`.

    `groups` are those of each system's models and scores. `bbfdask.run` describes the result.
    """
    counts, seconds, written = Counter[str](), defaultdict[str, float](float), Counter[str]()
    for task in tasks:
        if task.size:
            counts[task.stage] += task.size
            seconds[task.stage] += task.cost.seconds
            written[task.stage] += round(task.cost.written)
    work = sum(seconds.values())
    n_workers = max(min(work / max(_longest_chain(tasks), 1e-9), work / _LEAST_SECONDS_A_WORKER), 1) if tasks else 0
    starting = _WORKER_SECONDS * (1 + min(math.ceil(n_workers), cluster.size or 1))
    found = {
        "seconds": round(work + slowness * (after.seconds + starting), 1),
        "bytes": round(written.total() + after.nbytes),
        "memory": round(_worker_memory([task for task in tasks if task.runs_on != "driver"])),
        "jobs": math.ceil(n_workers / cluster.workers_a_job),
        "tasks": dict(counts),
        "stages": {name: {"seconds": round(seconds[name], 1), "bytes": written[name]} for name in counts},
        "stored": {
            name: {part: workspace.count_done(each) for part, each in parts.items()} for name, parts in groups.items()
        },
        "script": cluster.script(),
    }
    return found | {"notes": _warnings(found, workspace, cluster)}
