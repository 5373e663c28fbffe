"""A run's attempts: the log of each, and what they have taken in all."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from bbfdask.errors import BbfdaskError
from bbfdask.progress import Progress
from bbfdask.store.records import ATTEMPTS, AttemptRecord
from bbfdask.store.workspace import Workspace
from bbfdask.usage import peak_memory
from bbfdask.version import build_id

_SECONDS_BETWEEN_RECORDS = 3  # at least; a driver that is killed outright loses so much of its count


class Attempts:
    """This attempt, which `progress` follows, and those since the last run that finished in `workspace`."""

    def __init__(self, workspace: Workspace, progress: Progress) -> None:
        self._workspace, self._progress, self._earlier = workspace, progress, workspace.recall(ATTEMPTS) or []
        self._started, self._recorded = datetime.now(), 0.0
        self.log = workspace.root / "logs" / f"run-{self._started:%Y-%m-%d_%H-%M-%S-%f}.log"

    def _so_far(self, ending: str) -> list[AttemptRecord]:
        progress = self._progress
        mine = AttemptRecord(
            started=f"{self._started:%Y-%m-%d %H:%M:%S}",
            ending=ending,
            log=self._workspace.relative(self.log),
            seconds=round(progress.seconds, 3),
            stages=progress.stages,
            peak_memory={"driver": peak_memory(), "worker": progress.worker_memory},
        )
        return [*self._earlier, mine]

    def _record(self, ending: str) -> None:
        self._recorded = self._progress.seconds
        with suppress(OSError):  # a full disk is for the run to report
            self._workspace.record(ATTEMPTS, self._so_far(ending))

    def _record_now_and_then(self) -> None:
        if self._progress.seconds - self._recorded >= max(_SECONDS_BETWEEN_RECORDS, min(self._recorded / 50, 60)):
            self._record("killed")  # which stands only if nothing follows it

    def totals(self) -> dict[str, Any]:
        """Return, for metrics.json, the `attempts`, their `seconds` and `stages` added up, and the `peak_memory`."""
        attempts, stages = self._so_far("finished"), dict[str, dict[str, float]]()
        for attempt in attempts:
            for name, own in attempt.stages.items():
                totals = stages.setdefault(name, dict.fromkeys(own, 0))
                stages[name] = {key: round(totals[key] + own[key], 3) for key in totals}
        return {
            "seconds": round(sum(attempt.seconds for attempt in attempts), 3),
            "stages": stages,
            "peak_memory": {who: max(each.peak_memory[who] for each in attempts) for who in ("driver", "worker")},
            "attempts": [attempt.model_dump() for attempt in attempts],
        }

    @contextmanager
    def followed(self, what: str) -> Iterator["Attempts"]:
        """Log the block, which does `what`, and remember it unless it finishes."""
        progress = self._progress
        self.log.parent.mkdir(exist_ok=True)
        progress.log_to(self.log)
        progress.log(f"bbfdask {build_id()}: {what}")
        progress.on_refresh = self._record_now_and_then
        self._record("killed")
        try:
            yield self
        except KeyboardInterrupt:
            self._record("interrupted")
            progress.say("Interrupted. Finished work is kept: run the same command again to go on.")
            raise
        except Exception as error:
            self._record("failed")
            progress.log(f"Error: {error}" if isinstance(error, BbfdaskError) else traceback.format_exc())
            raise
        self._workspace.record(ATTEMPTS, [])
        progress.log(f"Finished in {progress.seconds:.0f} s.")
