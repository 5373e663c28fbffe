"""Telling the user how a run is going: bars on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

_SECONDS_BETWEEN_LINES = 10


class Progress:
    """Writes to standard error unless `quiet`. `stages` collects the seconds spent and the tasks run in each stage."""

    def __init__(self, *, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self.stages: dict[str, dict[str, float]] = {}

    def say(self, text: str) -> None:
        self._console.print(text)

    @contextmanager
    def timing(self, label: str) -> Iterator[dict[str, float]]:
        totals, began = self.stages.setdefault(label, {"seconds": 0.0, "tasks": 0}), time.monotonic()
        try:
            yield totals
        finally:
            totals["seconds"] = round(totals["seconds"] + time.monotonic() - began, 3)

    @contextmanager
    def stage(self, label: str, total: int) -> Iterator[Callable[[], None]]:
        """A stage of `total` tasks. Call what it yields as each one ends."""
        show = self._bar if sys.stderr.isatty() else self._lines
        with self.timing(label) as totals, show(label, total) as shown:

            def advance() -> None:
                totals["tasks"] += 1
                shown()

            yield advance

    @contextmanager
    def _bar(self, label: str, total: int) -> Iterator[Callable[[], None]]:
        left = bars.TimeRemainingColumn(elapsed_when_finished=True)
        columns = (bars.TextColumn(f"{label:<14}"), bars.BarColumn(), bars.MofNCompleteColumn(), left)
        with bars.Progress(*columns, console=self._console, speed_estimate_period=3600, refresh_per_second=2) as bar:
            task = bar.add_task(label, total=total)
            yield lambda: bar.advance(task)

    @contextmanager
    def _lines(self, label: str, total: int) -> Iterator[Callable[[], None]]:
        began = last = time.monotonic()
        done = 0

        def advance() -> None:
            nonlocal done, last
            done, now = done + 1, time.monotonic()
            if done == total:
                self.say(f"{label}: {total}/{total} in {now - began:.1f} s")
            elif now - last >= _SECONDS_BETWEEN_LINES:
                last, left = now, timedelta(seconds=round((now - began) * (total - done) / done))
                self.say(f"{label}: {done}/{total}, {left} left")

        self.say(f"{label}: 0/{total}")
        yield advance
