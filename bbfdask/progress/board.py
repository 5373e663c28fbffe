"""Following the tasks of one plan, whose stages and systems may overlap."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from bbfdask.progress.reporting import Progress
from bbfdask.usage import Cost


class Work(Protocol):
    """A task, as far as its progress goes. One whose `size` is 0 is mere bookkeeping."""

    @property
    def stage(self) -> str: ...
    @property
    def system(self) -> str: ...
    @property
    def size(self) -> int: ...
    @property
    def cost(self) -> Cost: ...


class Board:
    """Tells `progress` how far `tasks` have come."""

    def __init__(self, progress: Progress, tasks: Sequence[Work]) -> None:
        self._progress, self._totals, self._done = progress, Counter[str](), Counter[str]()
        self._left = Counter[tuple[str, str]]()
        self._began: dict[str, float] = {}
        self._under_way: dict[tuple[str, str], None] = {}  # the one that last advanced comes last
        progress.remaining.drop_planned()  # what a plan that failed has left
        for task in tasks:
            if task.size:
                self._totals[task.stage] += task.size
                self._left[task.system, task.stage] += task.size
                progress.remaining.add(task.stage, task.cost.seconds)
        progress.start_bar()

    def _show(self) -> None:
        if self._under_way:
            system, stage = next(reversed(self._under_way))
            count = f"{stage} {self._done[stage]}/{self._totals[stage]}"
            self._progress.doing = f"{system}: {count}" if system else count

    def begin(self, task: Work) -> None:
        """Note that `task` can run."""
        if not task.size:
            return
        if task.stage not in self._began:
            self._began[task.stage] = time.monotonic()
            self._progress.mention(f"{task.stage}: 0/{self._totals[task.stage]}")
        if (part := (task.system, task.stage)) not in self._under_way and self._left[part]:
            self._under_way = {part: None} | self._under_way
            self._show()

    def advance(self, task: Work) -> None:
        """Note that one of the `size` of `task` is done."""
        self.begin(task)
        stage, part = task.stage, (task.system, task.stage)
        self._done[stage] += 1
        self._left[part] -= 1
        self._progress.count(stage, tasks=1)
        self._progress.remaining.finish(stage, task.cost.seconds / task.size)
        self._under_way.pop(part, None)
        if self._left[part]:
            self._under_way[part] = None
        self._show()
        if (total := self._totals[stage]) == self._done[stage]:
            self._progress.mention(f"{stage}: {total}/{total} in {time.monotonic() - self._began[stage]:.1f} s")
