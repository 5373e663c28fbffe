"""Telling the user how a job is going: one bar on a terminal, plain lines elsewhere, and all of it in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path

from rich import progress as bars
from rich.console import Console

from bbfdask.progress.remaining import Remaining

_FIRST_LINE_SECONDS, _MOST_LINE_SECONDS = 10, 120  # between the lines that stand for the bar


class Progress:
    """Writes to standard error unless `quiet`.

    Attributes
    ----------
    stages
        The tasks run in each stage, and the seconds that they took, added up over the workers.
    remaining
        The work that is left.
    doing
        The system and the stage that are under way.
    n_workers, worker_memory
        How many workers there are now, and the most bytes that any has held.
    on_refresh
        Is called about once a second while tasks run.
    """

    def __init__(self, *, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self.stages: dict[str, dict[str, float]] = {}
        self.remaining, self.doing, self.n_workers, self.worker_memory = Remaining(), "", 0, 0
        self.on_refresh: Callable[[], None] = lambda: None
        self._began = self._last_line = time.monotonic()
        self._log: Path | None = None
        self._unlogged: list[str] = []
        self._bar: bars.Progress | None = None

    @property
    def seconds(self) -> float:
        """Since the job began."""
        return time.monotonic() - self._began

    def log_to(self, path: Path) -> None:
        """Keep all that was and will be said in the file at `path`."""
        self._log = path

    def log(self, text: str) -> None:
        """Write to the log alone."""
        self._unlogged.append(f"{datetime.now():%H:%M:%S} {text}\n")
        if self._log:
            # A full disk is for the run to report, in its own words.
            with suppress(OSError), self._log.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.writelines(self._unlogged)
            self._unlogged.clear()

    def say(self, text: str) -> None:
        self.log(text)
        self._console.print(text)

    def mention(self, text: str) -> None:
        """Say what the bar shows anyway, if there is one."""
        if self._bar:
            self.log(text)
        else:
            self.say(text)

    def count(self, stage: str, *, seconds: float = 0, tasks: int = 0) -> None:
        totals = self.stages.setdefault(stage, {"seconds": 0.0, "tasks": 0})
        totals["seconds"] = round(totals["seconds"] + seconds, 3)
        totals["tasks"] += tasks

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        """Count the block's time under `stage`, which the driver does itself."""
        began, self.doing = time.monotonic(), stage
        self._draw()
        try:
            yield
        finally:
            self.count(stage, seconds=time.monotonic() - began)

    def start_bar(self) -> None:
        if self._bar is None and sys.stderr.isatty() and not self._console.quiet:
            left, doing = (
                bars.TextColumn(text, markup=False) for text in ("{task.fields[left]}", "{task.description}")
            )
            columns = bars.BarColumn(24), bars.TaskProgressColumn(), left, doing
            self._bar = bars.Progress(*columns, console=self._console, refresh_per_second=2, transient=True)
            self._bar.add_task("", total=1, left="")
            self._bar.start()

    def stop_bar(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _time_left(self) -> str:
        left = timedelta(seconds=round(self.remaining.seconds(self.n_workers)))
        return f"{'about' if self.remaining.is_whole else 'over'} {left} left"

    def _share_done(self) -> float:
        return self.remaining.share_done if self.remaining.is_whole else 0

    def _draw(self) -> None:
        if self._bar:
            (task,) = self._bar.task_ids
            self._bar.update(task, completed=self._share_done(), description=self.doing, left=self._time_left())

    def refresh(self) -> None:
        """Show how the job stands now."""
        self._draw()
        pause = min(max(self.seconds / 10, _FIRST_LINE_SECONDS), _MOST_LINE_SECONDS)
        if self.n_workers and time.monotonic() - self._last_line >= pause:
            self._last_line = time.monotonic()
            self.mention(f"{self._share_done():.0%} of the job, {self._time_left()}; {self.doing}")
        self.on_refresh()
