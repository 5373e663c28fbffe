"""Telling the user how a run is going: bars on a terminal, plain lines elsewhere."""

import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

_SECONDS_BETWEEN_LINES = 10
_ALL = "all tasks"


class Progress:
    """Writes to standard error unless `quiet`.

    `stages` collects the tasks run in each stage, and the seconds that they took, added up over the workers.
    """

    def __init__(self, *, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self.stages: dict[str, dict[str, float]] = {}

    def say(self, text: str) -> None:
        self._console.print(text)

    def count(self, stage: str, *, seconds: float = 0, tasks: int = 0) -> None:
        totals = self.stages.setdefault(stage, {"seconds": 0.0, "tasks": 0})
        totals["seconds"] = round(totals["seconds"] + seconds, 3)
        totals["tasks"] += tasks

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        """Count the block's time under `stage`."""
        began = time.monotonic()
        try:
            yield
        finally:
            self.count(stage, seconds=time.monotonic() - began)

    @contextmanager
    def board(self, totals: Mapping[str, int]) -> Iterator["Board"]:
        """Show the stages of one plan, which have these `totals` of tasks."""
        if not sys.stderr.isatty():
            yield Lines(self, totals)
            return
        left = bars.TimeRemainingColumn(elapsed_when_finished=True)
        columns = (bars.TextColumn("{task.description}"), bars.BarColumn(), bars.MofNCompleteColumn(), left)
        with bars.Progress(*columns, console=self._console, speed_estimate_period=3600, refresh_per_second=2) as live:
            yield Bars(self, totals, live)


class Board:
    """The progress of one plan, whose stages may overlap."""

    def __init__(self, progress: Progress, totals: Mapping[str, int]) -> None:
        self._progress, self._totals, self._done = progress, totals, Counter[str]()
        self._began: dict[str, float] = {}

    def begin(self, stage: str) -> None:
        """Note that a task of `stage` can run."""
        if stage in self._totals and stage not in self._began:
            self._began[stage] = time.monotonic()
            self._show_begun(stage)

    def advance(self, stage: str) -> None:
        """Note that a task of `stage` is done."""
        self.begin(stage)
        self._done[stage] += 1
        self._progress.count(stage, tasks=1)
        self._show_advanced(stage)

    def _show_begun(self, stage: str) -> None:
        raise NotImplementedError

    def _show_advanced(self, stage: str) -> None:
        raise NotImplementedError


class Bars(Board):
    def __init__(self, progress: Progress, totals: Mapping[str, int], live: bars.Progress) -> None:
        super().__init__(progress, totals)
        self._live, self._bars = live, dict[str, bars.TaskID]()
        self._bars[_ALL] = live.add_task(_ALL, total=sum(totals.values()), visible=len(totals) > 1)

    def _show_begun(self, stage: str) -> None:
        self._bars[stage] = self._live.add_task(stage, total=self._totals[stage])

    def _show_advanced(self, stage: str) -> None:
        self._live.advance(self._bars[stage])
        self._live.advance(self._bars[_ALL])


class Lines(Board):
    def __init__(self, progress: Progress, totals: Mapping[str, int]) -> None:
        super().__init__(progress, totals)
        self._last_line: dict[str, float] = {}

    def _show_begun(self, stage: str) -> None:
        self._last_line[stage] = self._began[stage]
        self._progress.say(f"{stage}: 0/{self._totals[stage]}")

    def _show_advanced(self, stage: str) -> None:
        done, total, now = self._done[stage], self._totals[stage], time.monotonic()
        spent = now - self._began[stage]
        if done == total:
            self._progress.say(f"{stage}: {total}/{total} in {spent:.1f} s")
        elif now - self._last_line[stage] >= _SECONDS_BETWEEN_LINES:
            self._last_line[stage], left = now, timedelta(seconds=round(spent * (total - done) / done))
            overall = f"{_ALL}: {self._done.total()}/{sum(self._totals.values())}"
            self._progress.say(f"{stage}: {done}/{total}, {left} left ({overall})")
