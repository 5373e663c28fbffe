"""Training a few large models on many workers: each step's search is divided, and the best candidate wins."""

import threading
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bbfdask.engine.growing import Checkpoints, Growing
from bbfdask.engine.plan import Crew
from bbfdask.engine.stored import StoredFits
from bbfdask.stages.kinds import Stepper

# What a step's messages cost, and what each part adds: see benchmarks/split.py and benchmarks/scaling.py.
_ROUND_TRIP_SECONDS, _PART_SECONDS = 0.015, 0.007


def n_parts(choice: str, n_models: int, n_workers: int, step_seconds: float) -> int:
    """Return into how many parts to divide each search, or 0 for a task per model. `choice` is the setting parallel.

    >>> n_parts("auto", 1, 8, 0.004), n_parts("auto", 1, 8, 1.0), n_parts("auto", 4, 8, 1.0), n_parts("auto", 8, 8, 1.0)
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


class Proposal(NamedTuple):
    """The best `candidate` in one part of a search, and the `row` that the model gets if it wins."""

    candidate: tuple[Any, ...]
    row: np.ndarray


@dataclass
class _Search:
    stepper: Stepper
    n_rows: int = 0


# On a worker, the searches that are under way: for each group of models, by the model's key and the part.
_searches: dict[str, dict[tuple[str, int], _Search]] = {}
_searches_lock = threading.Lock()


def propose(group: str, model: Growing, part: tuple[int, int], rows: np.ndarray) -> Proposal:
    """Search one `part` for the step that follows `rows`. A worker that lacks that part catches up first."""
    with _searches_lock:
        if group not in _searches:
            _searches.clear()
        searches = _searches.setdefault(group, {})
        search = searches.pop((model.key, part[0]), None)
    if search is None or search.n_rows > len(rows):
        search = _Search(model.stage.start(model.enrolment(), StoredFits(model.fits), part))
    for row in rows[search.n_rows :]:
        search.stepper.add(row)
    search.n_rows = len(rows)
    candidate = search.stepper.propose()
    proposal = Proposal(tuple(candidate), search.stepper.weigh(candidate))
    if len(rows) + 1 < model.stage.n_steps:
        searches[model.key, part[0]] = search
    return proposal


def _grow_in_step(crew: Crew, models: Sequence[Growing], n_parts: int) -> None:
    group, checkpoints = uuid.uuid4().hex, [Checkpoints(model) for model in models]
    while growing := [slot for slot, each in enumerate(checkpoints) if not each.is_whole]:
        calls = {
            slot * n_parts + part: (group, models[slot], (part, n_parts), np.array(checkpoints[slot].rows))
            for slot in growing
            for part in range(n_parts)
        }
        proposals = crew.round(propose, calls)
        for turn, slot in enumerate(growing):
            own = proposals[turn * n_parts : (turn + 1) * n_parts]
            checkpoints[slot].add(min(own, key=lambda proposal: proposal.candidate).row)
            crew.advance()


def grow_split(crew: Crew, models: Sequence[Growing], n_parts: int) -> None:
    """Train `models`, as many at a time as the workers can hold, with each search in `n_parts`."""
    at_once = max(crew.n_workers // n_parts, 1)
    for first in range(0, len(models), at_once):
        _grow_in_step(crew, models[first : first + at_once], n_parts)
