"""Fits as tasks. A pass over the background is a map over its blocks, and a tree of sums on the workers.

The blocks and the tree depend on the data alone, so a fit is the same whatever workers make it.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bbfdask.engine.plan import Plan, Task
from bbfdask.engine.stored import FitPaths, StoredBackground, StoredFits, read_learnt
from bbfdask.errors import InputError
from bbfdask.files import is_there, reading
from bbfdask.matrices import stretches
from bbfdask.models import Arrays
from bbfdask.models.passes import Sums, added
from bbfdask.stages.kinds import Fit, Imported, InPasses, Sequential
from bbfdask.stages.recognizers import RecognizerWeights
from bbfdask.store.fits import write_fit
from bbfdask.store.groups import discard, intact_groups, read_group, write_group
from bbfdask.usage import Cost

_BLOCK_BYTES = 2**25
_ONE_TASK_BYTES = 2**28  # a background of one block, up to this size, takes too little time to store states
_LARGE_SUMS_BYTES = 2**26
_UNKNOWN_COSTS = Cost(), Cost()


def import_file(path: Path, stage: Imported) -> None:
    with reading(Path(stage.path)):
        content = Path(stage.path).read_bytes()
    if hashlib.sha256(content).hexdigest() != stage.content:
        raise InputError(f"{stage.path} changed during the run; run again.")
    write_group(path, stage.parse(content))


def import_weights(path: Path, stage: RecognizerWeights) -> None:
    write_group(path, stage.read())


def fit_at_once(path: Path, stage: Fit, fits: FitPaths, data: StoredBackground) -> None:
    if not path.exists():
        write_fit(path, stage.fit(data, StoredFits(fits)))


@dataclass(frozen=True)
class States:
    """The stored states of a fit that takes `n_steps`. The last one is the fit itself, at `final`."""

    final: Path
    n_steps: int
    prefix: str

    def path(self, n_done: int) -> Path:
        return self.final if n_done == self.n_steps else self.final.with_name(f"{self.prefix}-{n_done}.zarr")

    def latest(self) -> int | None:
        """Return after how many steps an earlier run stored a state, if it did."""
        stored = intact_groups(self.final.parent, f"{self.prefix}-*")
        return max((int(path.stem.rpartition("-")[2]) for path, _ in stored), default=None)

    def has_reached(self, n_done: int) -> bool:
        if is_there(self.final):  # which also makes this machine look again for the states beside it
            return True
        # A state goes only once the next is stored, so looking in this order cannot miss both.
        return any(self.path(later).exists() for later in range(n_done, self.n_steps + 1))

    def commit(self, n_done: int, state: Arrays) -> None:
        write = write_fit if n_done == self.n_steps else write_group
        write(self.path(n_done), state)
        if n_done:
            discard(self.path(n_done - 1))


def start(states: States, stage: InPasses | Sequential, fits: FitPaths, data: StoredBackground) -> None:
    if not states.has_reached(0):
        states.commit(0, stage.start(data, StoredFits(fits)))


def gather(states: States, number: int, stage: InPasses, fits: FitPaths, block: StoredBackground) -> Sums:
    if states.has_reached(number + 1):
        return {}
    return stage.passes(StoredFits(fits))[number].gather(read_learnt(states.path(number)), block)


def add(*parts: Sums) -> Sums:
    return added(parts)


def update(states: States, number: int, stage: InPasses, fits: FitPaths, *parts: Sums) -> None:
    if not states.has_reached(number + 1):
        state = read_learnt(states.path(number))
        states.commit(number + 1, stage.passes(StoredFits(fits))[number].update(state, added(parts)))


def hold(data: StoredBackground) -> StoredBackground:
    return data


def advance(states: States, number: int, stage: Sequential, fits: FitPaths, data: StoredBackground) -> None:
    if not states.has_reached(number + 1):
        states.commit(number + 1, stage.advance(read_group(states.path(number)), number, data, StoredFits(fits)))


def blocks_of(data: StoredBackground, nbytes: np.ndarray, most_bytes: float) -> list[StoredBackground]:
    """Cut `data`, whose utterances take `nbytes` each, into blocks of whole speakers."""
    firsts = np.flatnonzero(np.diff(data.speakers, prepend=-1))
    edges = np.append(firsts, len(nbytes))
    speakers = stretches(np.add.reduceat(nbytes, firsts), most_bytes) if len(firsts) else []
    return [data.part(slice(edges[each.start], edges[each.stop])) for each in speakers]


class _Wanted(NamedTuple):
    """The fit of `stage` on `data`, to leave at `path`. Workers can have the first cost `shared`, but not the other."""

    path: Path
    stage: Fit
    fits: FitPaths
    data: StoredBackground
    shared: Cost
    alone: Cost

    @property
    def reads(self) -> list[Path]:
        return [*self.fits.values(), *self.data.places.packs]


def _plan_sequential(plan: Plan, wanted: _Wanted, n_iterations: int) -> None:
    path, stage, fits, data, shared, alone = wanted
    states, step = States(path, n_iterations, "state"), plan.step(stage.name)
    # The background travels once, as the result of a task, and not with every iteration.
    held = plan.step(f"{stage.name}-data").add(hold, data, reads=wanted.reads, size=0)
    if (first := states.latest()) is None:
        first = 0
        step.add(start, states, stage, fits, inputs=[held], writes=[states.path(0)], size=0)
    for number in range(first, n_iterations):
        before, after, cost = states.path(number), states.path(number + 1), shared.then(alone).share(1 / n_iterations)
        step.add(advance, states, number, stage, fits, inputs=[held], reads=[before], writes=[after], cost=cost)


def _plan_sums(plan: Plan, stage: InPasses, parts: list[Task]) -> list[Task]:
    """Add up the results of `parts` in a tree, until so few are left that one task can hold them."""
    width, step = 2 if stage.sums_bytes > _LARGE_SUMS_BYTES else 8, plan.step(f"{stage.name}-add")
    while len(parts) > width:
        groups = [parts[first : first + width] for first in range(0, len(parts), width)]
        parts = [step.add(add, inputs=group, size=0) if len(group) > 1 else group[0] for group in groups]
    return parts


def _plan_passes(plan: Plan, wanted: _Wanted, blocks: list[StoredBackground]) -> None:
    path, stage, fits, data, shared, alone = wanted
    assert isinstance(stage, InPasses)
    states, ready = States(path, len(stage.passes({})), "pass"), plan.joined(wanted.reads)
    if (first := states.latest()) is None:
        first, step = 0, plan.step(f"{stage.name}-start")
        ready = [step.add(start, states, stage, fits, data, after=ready, writes=[states.path(0)], size=0)]
    gathering, updating = shared.share(1 / states.n_steps / len(blocks)), alone.share(1 / states.n_steps)
    for number in range(first, states.n_steps):
        step, arguments = plan.step(stage.name), (states, number, stage, fits)
        parts = [step.add(gather, *arguments, block, after=ready, cost=gathering) for block in blocks]
        sums, written = _plan_sums(plan, stage, parts), states.path(number + 1)
        ready = [plan.step(stage.name).add(update, *arguments, inputs=sums, writes=[written], cost=updating)]


def plan_fit(
    plan: Plan,
    path: Path,
    stage: Fit,
    fits: FitPaths,
    data: StoredBackground,
    nbytes: np.ndarray,
    costs: tuple[Cost, Cost] = _UNKNOWN_COSTS,
) -> None:
    """Add to `plan` the tasks that leave the fit at `path`, from where an earlier run stopped.

    `fits` are the resources that it reads, and `nbytes` is about what each utterance of `data` takes. The `costs` are
    of all that workers can share, and of all that one does alone.
    """
    wanted = _Wanted(path, stage, fits, data, *costs)
    if isinstance(stage, Sequential):
        return _plan_sequential(plan, wanted, stage.n_iterations)
    if isinstance(stage, InPasses) and stage.passes({}):
        blocks = blocks_of(data, nbytes, max(_BLOCK_BYTES, 2 * stage.sums_bytes))
        if len(blocks) > 1 or nbytes.sum() > _ONE_TASK_BYTES:
            return _plan_passes(plan, wanted, blocks)
    cost = wanted.shared.then(wanted.alone)
    plan.step(stage.name).add(fit_at_once, path, stage, fits, data, reads=wanted.reads, writes=[path], cost=cost)
