"""Training a few large models on many workers: each step's search is divided, and the best candidate wins."""

import threading
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bbfdask.cluster.runner import Runner, WorkersLostError
from bbfdask.engine import tasks
from bbfdask.stages.kinds import Stepper, Stepwise
from bbfdask.store.packs import Item

# What a step's messages cost, and what each part adds: see benchmarks/split.py and benchmarks/scaling.py.
_ROUND_TRIP_SECONDS, _PART_SECONDS = 0.015, 0.007


def plan(choice: str, n_models: int, n_workers: int, step_seconds: float) -> int:
    """Into how many parts to divide each search, or 0 for a task per model.

    >>> plan("auto", 1, 8, 0.004), plan("auto", 1, 8, 1.0), plan("auto", 4, 8, 1.0), plan("auto", 8, 8, 1.0)
    (0, 8, 2, 0)
    """
    if choice == "split":
        return max(n_workers // n_models, 2)
    costs = {
        n: step_seconds / n + _ROUND_TRIP_SECONDS + _PART_SECONDS * n * n_models
        for n in range(2, n_workers // n_models + 1)
    }
    best = min(costs, key=costs.__getitem__, default=0)
    return best if choice == "auto" and best and costs[best] < step_seconds else 0


@dataclass
class _Held:
    stepper: Stepper
    n_rows: int = 0


_held: dict[tuple[str, str, int], _Held] = {}  # on a worker: by wave, model and part
_held_lock = threading.Lock()


def propose(
    wave: str,
    stage: Stepwise,
    fits: tasks.Fits,
    enrolment: tasks.StoredEnrolment,
    part: tuple[int, int],
    rows: np.ndarray,
) -> tuple[Any, np.ndarray]:
    """One part's best candidate after `rows`, and its row. A worker that lacks the part catches up first."""
    key = (wave, enrolment.key, part[0])
    with _held_lock:
        held = _held.pop(key, None)
        for stale in [other for other in _held if other[0] != wave]:
            del _held[stale]
    if held is None or held.n_rows > len(rows):
        held = _Held(stage.start(enrolment.load(), tasks.load_fits(fits), part))
    for row in rows[held.n_rows :]:
        held.stepper.add(row)
    held.n_rows = len(rows)
    candidate = held.stepper.propose()
    outcome = tuple(candidate), held.stepper.weigh(candidate)
    if len(rows) + 1 < stage.n_steps:
        with _held_lock:
            _held[key] = held
    return outcome


def _step(runner: Runner, label: str, searches: dict[int, tuple], tries: int = 4) -> dict[int, Any]:
    """Run each search on the worker whose turn its number is, which is where it ran before unless workers changed."""
    workers = runner.workers()
    places = [workers[number % len(workers)] if workers else None for number in searches]
    futures = [
        runner.submit(label, n, propose, *args, worker=at)
        for (n, args), at in zip(searches.items(), places, strict=True)
    ]
    try:
        return dict(runner.gather(futures, len(futures), len(futures), pinned=list(filter(None, places))))
    except WorkersLostError:
        if tries == 1:
            raise
        return _step(runner, label, searches, tries - 1)


def grow(
    runner: Runner,
    stage: Stepwise,
    folder: Path,
    fits: tasks.Fits,
    enrolments: Sequence[tasks.StoredEnrolment],
    n_parts: int,
    seconds: float,
) -> dict[str, Item]:
    """Train the models in waves of as many as the workers can hold, all of a wave in step."""
    models = {each.key: tasks.Checkpoints(stage, folder, each.key, seconds) for each in enrolments}
    at_once, grown = max(runner.n_workers // n_parts, 1), dict[str, Item]()
    total = sum(max(stage.n_steps - len(model.rows), 0) for model in models.values())
    with runner.progress.stage(f"{stage.name}-split", total) as advance:
        for first in range(0, len(enrolments), at_once):
            members, wave = list(enumerate(enrolments[first : first + at_once])), uuid.uuid4().hex
            while growing := [(slot, each) for slot, each in members if len(models[each.key].rows) < stage.n_steps]:
                searches = {
                    slot * n_parts + part: (wave, stage, fits, each, (part, n_parts), np.array(models[each.key].rows))
                    for slot, each in growing
                    for part in range(n_parts)
                }
                found = _step(runner, f"{stage.name}-search", searches)
                for i, (_, each) in enumerate(growing):
                    candidates = [found[i * n_parts + part] for part in range(n_parts)]
                    models[each.key].add(min(candidates, key=lambda outcome: outcome[0])[1])
                    advance()
            for _, each in members:
                grown |= models[each.key].commit()
    return grown
