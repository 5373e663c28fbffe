"""A plan: the tasks that would give the store what it lacks, and what each must wait for. It is only data."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from bbfdask.usage import Cost

_MOST_EDGES = 16  # that several tasks may each have to the same others, before one task stands for those
_BOOKKEEPING = Cost(seconds=0.002)


@dataclass(frozen=True, eq=False, kw_only=True)
class Task:
    """One call of ``function(*arguments, *results of inputs)``. It may be made twice, and must then do no harm.

    Attributes
    ----------
    stage
        What the progress and the dashboard count it under.
    system
        The first of the run's systems that needs it, if it is not for them all.
    step
        Its `Step`'s number in the plan.
    label
        Tells it from the others of its step, for people.
    writes
        The groups that it commits to the store.
    after
        The tasks that write what it reads.
    inputs
        The tasks whose results it is handed. These go from worker to worker.
    runs_on
        The driver does what needs the user's own files. A task for a `Crew` runs there too, and gets that first.
    answers
        Whether the driver wants its result.
    size
        What it counts as in the progress: 0 for mere bookkeeping.
    cost
        What it is expected to take.
    """

    stage: str
    system: str
    step: int
    label: str
    function: Callable[..., Any] = field(repr=False)
    arguments: tuple = field(repr=False)
    writes: tuple[Path, ...] = field(repr=False)
    after: tuple["Task", ...] = field(repr=False)
    inputs: tuple["Task", ...] = field(repr=False)
    runs_on: Literal["worker", "driver", "crew"]
    answers: bool
    size: int
    cost: Cost = field(repr=False)

    @property
    def dependencies(self) -> tuple["Task", ...]:
        return self.inputs + self.after


class Crew(Protocol):
    """The workers, for a task that leads them through many short rounds."""

    @property
    def n_workers(self) -> int: ...

    def round(self, function: Callable[..., Any], calls: dict[int, tuple]) -> list[Any]:
        """Return ``function(*arguments)`` for each of `calls`. One number goes to one worker, round after round."""

    def advance(self) -> None:
        """Count one of the task's `size` as done."""


def _nothing() -> None:
    pass


class Plan:
    """`tasks` are in an order in which they could run. Those that are added count as work for `system`.

    >>> plan, path = Plan(), Path("a.zarr")
    >>> first = plan.step("make").add(print, "a", writes=[path])
    >>> plan.step("use").add(print, "b", reads=[path, Path("stored.zarr")]).after == (first,)
    True
    """

    def __init__(self) -> None:
        self.tasks: list[Task] = []
        self.writers: dict[Path, Task] = {}
        self.system, self._n_steps = "", 0

    def step(self, stage: str) -> "Step":
        """Begin a set of like tasks, which `stage` names."""
        self._n_steps += 1
        return Step(self, stage, self._n_steps)

    def writers_of(self, paths: Iterable[Path]) -> list[Task]:
        """Return the tasks that write any of `paths`. The other paths are stored already."""
        return list(dict.fromkeys(self.writers[path] for path in paths if path in self.writers))

    def joined(self, paths: Iterable[Path]) -> list[Task]:
        """Return `writers_of` the `paths` or, if those are many, one task that waits for them all."""
        writers = self.writers_of(paths)
        return writers if len(writers) <= _MOST_EDGES else [self.step("join").add(_nothing, after=writers, size=0)]

    def totals(self) -> Counter[str]:
        """Return how much each stage has to do, in the order in which they first appear."""
        totals = Counter[str]()
        for task in self.tasks:
            totals[task.stage] += task.size
        return +totals


@dataclass
class Step:
    """Like tasks of a `plan`, such as the map over one stage's packs, or over the blocks in one pass."""

    plan: Plan
    stage: str
    number: int
    n_tasks: int = 0

    def add(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        label: str = "",
        reads: Iterable[Path] = (),
        writes: Sequence[Path] = (),
        after: Iterable[Task] = (),
        inputs: Sequence[Task] = (),
        runs_on: Literal["worker", "driver", "crew"] = "worker",
        answers: bool = False,
        size: int = 1,
        cost: Cost = _BOOKKEEPING,
    ) -> Task:
        """Add a `Task`, which comes after those that write what it `reads`, and return it."""
        task = Task(
            stage=self.stage,
            system=self.plan.system,
            step=self.number,
            label=f"{self.n_tasks} {label}".strip(),
            function=function,
            arguments=arguments,
            writes=tuple(writes),
            after=tuple(dict.fromkeys([*after, *self.plan.writers_of(reads)])),
            inputs=tuple(inputs),
            runs_on=runs_on,
            answers=answers,
            size=size,
            cost=cost,
        )
        self.n_tasks += 1
        self.plan.tasks.append(task)
        self.plan.writers |= dict.fromkeys(writes, task)
        return task
