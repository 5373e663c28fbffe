"""Fits as tasks. A pass over the background is a map over its blocks, and a tree of sums on the workers.

The blocks and the tree depend on the data alone, so a fit is the same whatever workers make it.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bbfdask.engine.plan import Plan, Task
from bbfdask.engine.stored import FitPaths, StoredBackground, StoredFits, read_learnt
from bbfdask.errors import InputError
from bbfdask.files import is_there, reading
from bbfdask.matrices import stretches
from bbfdask.models import Arrays
from bbfdask.models.passes import Sums, added
from bbfdask.stages.kinds import Fit, Imported, InPasses, Sequential
from bbfdask.store.fits import write_fit
from bbfdask.store.groups import discard, intact_groups, read_group, write_group

_BLOCK_BYTES = 2**25
_ONE_TASK_BYTES = 2**28  # a background of one block, up to this size, takes too little time to store states
_LARGE_SUMS_BYTES = 2**26


def import_file(path: Path, stage: Imported) -> None:
    with reading(Path(stage.path)):
        content = Path(stage.path).read_bytes()
    if hashlib.sha256(content).hexdigest() != stage.content:
        raise InputError(f"{stage.path} changed during the run; run again.")
    write_group(path, stage.parse(content))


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


def _plan_sequential(plan: Plan, path: Path, stage: Sequential, fits: FitPaths, data: StoredBackground) -> None:
    states, step = States(path, stage.n_iterations, "state"), plan.step(stage.name)
    # The background travels once, as the result of a task, and not with every iteration.
    held = plan.step(f"{stage.name}-data").add(hold, data, reads=[*fits.values(), *data.places.packs], size=0)
    if (first := states.latest()) is None:
        first = 0
        step.add(start, states, stage, fits, inputs=[held], writes=[states.path(0)], size=0)
    for number in range(first, states.n_steps):
        before, after = states.path(number), states.path(number + 1)
        step.add(advance, states, number, stage, fits, inputs=[held], reads=[before], writes=[after])


def _plan_sums(plan: Plan, stage: InPasses, parts: list[Task]) -> list[Task]:
    """Add up the results of `parts` in a tree, until so few are left that one task can hold them."""
    width, step = 2 if stage.sums_bytes > _LARGE_SUMS_BYTES else 8, plan.step(f"{stage.name}-add")
    while len(parts) > width:
        groups = [parts[first : first + width] for first in range(0, len(parts), width)]
        parts = [step.add(add, inputs=group, size=0) if len(group) > 1 else group[0] for group in groups]
    return parts


def _plan_passes(
    plan: Plan, path: Path, stage: InPasses, fits: FitPaths, data: StoredBackground, blocks: list[StoredBackground]
) -> None:
    states = States(path, len(stage.passes({})), "pass")
    ready = plan.joined([*fits.values(), *data.places.packs])
    if (first := states.latest()) is None:
        first, step = 0, plan.step(f"{stage.name}-start")
        ready = [step.add(start, states, stage, fits, data, after=ready, writes=[states.path(0)], size=0)]
    for number in range(first, states.n_steps):
        step = plan.step(stage.name)
        parts = [step.add(gather, states, number, stage, fits, block, after=ready) for block in blocks]
        sums, written = _plan_sums(plan, stage, parts), states.path(number + 1)
        ready = [plan.step(stage.name).add(update, states, number, stage, fits, inputs=sums, writes=[written])]


def plan_fit(plan: Plan, path: Path, stage: Fit, fits: FitPaths, data: StoredBackground, nbytes: np.ndarray) -> None:
    """Add to `plan` the tasks that leave the fit at `path`, from where an earlier run stopped.

    `fits` are the resources that it reads, and `nbytes` is about what each utterance of `data` takes.
    """
    if isinstance(stage, Sequential):
        return _plan_sequential(plan, path, stage, fits, data)
    if isinstance(stage, InPasses) and stage.passes({}):
        blocks = blocks_of(data, nbytes, max(_BLOCK_BYTES, 2 * stage.sums_bytes))
        if len(blocks) > 1 or nbytes.sum() > _ONE_TASK_BYTES:
            return _plan_passes(plan, path, stage, fits, data, blocks)
    reads = [*fits.values(), *data.places.packs]
    plan.step(stage.name).add(fit_at_once, path, stage, fits, data, reads=reads, writes=[path])
