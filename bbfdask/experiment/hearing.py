"""Passing many recordings through trained systems, on the plan, the store and the workers that a run has."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from bbfdask.cluster.clusters import Cluster
from bbfdask.cluster.executor import Executor
from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine.planner import Planner
from bbfdask.engine.talkers import SECTION_SECONDS, Talker, finder_for, talkers_in
from bbfdask.engine.trained import TrainedSystem
from bbfdask.experiment.options import Options
from bbfdask.experiment.retrying import retry_while_progressing
from bbfdask.progress import Progress
from bbfdask.stages.kinds import PerUtterance
from bbfdask.store.packs import Places
from bbfdask.store.workspace import Workspace

T = TypeVar("T")


class Wanted(NamedTuple):
    """What `stage` makes of `clips`. Its fits are those of a `trained` system, or else come from files."""

    stage: PerUtterance
    clips: Sequence[Clip]
    trained: TrainedSystem | None = None


@dataclass(frozen=True)
class Hearing:
    """A locked workspace, and workers that start only if it lacks something."""

    workspace: Workspace
    executor: Executor

    def retrying(self, attempt: Callable[[], T]) -> T:
        return retry_while_progressing(attempt, self.workspace, self.executor.progress)

    def store(self, wanted: Sequence[Wanted]) -> list[Places]:
        """Make whatever is `wanted` and not stored yet, with one decoding of each clip. Return where it all lies."""
        planner = Planner(self.workspace, self.executor.count_workers)
        planners = [planner.on({}, pretrained=each.trained) for each in wanted]
        planner.read_audio([own.lacking(each.stage, each.clips) for own, each in zip(planners, wanted, strict=True)])
        places = [own.utterances(each.stage, each.clips) for own, each in zip(planners, wanted, strict=True)]
        self.executor.run(planner.plan)
        return places

    def talkers(self, clips: Sequence[Clip]) -> list[list[Talker]]:
        """Return the voices in each of `clips`, section by section. A clip without speech has none."""
        sections = [clip.sections(SECTION_SECONDS) for clip in clips]
        everything = [section for own in sections for section in own]
        wanted = [
            Wanted(finder, [section for section in everything if finder_for(section) == finder])
            for finder in dict.fromkeys(map(finder_for, everything))
        ]
        # By content, turns serve any copy of a section.
        turns = {
            section.content: rows
            for each, places in zip(wanted, self.store(wanted), strict=True)
            for section, rows in zip(each.clips, places, strict=True)
        }
        return [[each for section in own for each in talkers_in(section, turns[section.content])] for own in sections]


@contextmanager
def open_hearing(workspace: Workspace, cluster: Cluster, options: Options, *, quiet: bool) -> Iterator[Hearing]:
    progress = Progress(quiet=quiet)
    executor = Executor(cluster, workspace.marker, progress, timeout=options.worker_timeout)
    with workspace.locked(progress.say), executor:
        yield Hearing(workspace, executor)
