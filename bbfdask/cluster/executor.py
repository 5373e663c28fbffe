"""Running plans on a cluster."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from bbfdask.cluster.clusters import Cluster
from bbfdask.cluster.connection import Connection
from bbfdask.cluster.crew import PinnedCrew
from bbfdask.cluster.graph import GraphRun
from bbfdask.engine.plan import Plan, Task
from bbfdask.errors import ClusterError, UnseenFileError
from bbfdask.progress import Board, Progress


def _before_the_driver(tasks: Sequence[Task]) -> list[Task]:
    """Return the workers' tasks among `tasks` that wait for none of the driver's."""
    blocked = set[Task]()
    for task in tasks:
        if task.runs_on != "worker" or not blocked.isdisjoint(task.dependencies):
            blocked.add(task)
    return [task for task in tasks if task not in blocked]


class Executor:
    """Runs plans on a cluster, which starts when the first task needs it. Use it as a context manager.

    Parameters
    ----------
    cluster
        Where the workers come from.
    marker
        A file of the workspace, which the workers must be able to see.
    progress
        Is told of each task.
    timeout
        How many seconds to wait while there is no worker.
    report
        Where to write Dask's performance report.
    """

    is_dry = False

    def __init__(
        self, cluster: Cluster, marker: Path, progress: Progress, *, timeout: float, report: Path | None = None
    ) -> None:
        self.cluster, self.progress = cluster, progress
        self._marker, self._timeout, self._report, self._stack = marker, timeout, report, ExitStack()

    def __enter__(self) -> "Executor":
        if self._report:
            self._connection  # noqa: B018 - the report is written even if there is nothing to compute
        return self

    def __exit__(self, *error: Any) -> None:
        self.progress.stop_bar()
        self._stack.__exit__(*error)

    def close(self) -> None:
        """Let the workers go, once there is nothing more for them."""
        self._stack.close()

    @cached_property
    def _connection(self) -> Connection:
        with ExitStack() as stack, self.progress.timing("cluster"):
            client = stack.enter_context(self.cluster.connect(self.progress.say))
            connection = Connection(client, self.cluster, self._marker, self.progress, self._timeout)
            stack.enter_context(connection.opened())
            if self._report:
                from distributed import performance_report

                stack.enter_context(client.as_current())
                stack.enter_context(performance_report(str(self._report)))
            self._stack.push(stack.pop_all())
        return connection

    def count_workers(self) -> int:
        """Return how many tasks can run at once, when all workers have come."""
        return max(self.cluster.size or sum(self._connection.client.nthreads().values()), 1)

    def require_shared(self, unseen: UnseenFileError) -> None:
        """Raise `ClusterError` if the file that a worker did not find is there for the driver."""
        if not self.cluster.is_local and Path(unseen.path).exists():
            remedy = "The audio must be on a shared file system, under the same path."
            raise ClusterError(f"The worker on {unseen.host} cannot see the audio ({unseen.path}). {remedy}")

    def _run_here(self, task: Task, board: Board) -> None:
        board.begin(task)
        if task.runs_on == "crew":
            crew = PinnedCrew(self._connection, self.count_workers(), board, task)
            with self.progress.timing(task.stage):
                task.function(crew, *task.arguments)
        else:
            with self.progress.timing(task.stage):
                task.function(*task.arguments)
            board.advance(task)

    def answers(self, plan: Plan) -> Iterator[tuple[Task, Any]]:
        """Run `plan`. Yield the tasks that answer, with their results, as they end.

        The workers' tasks are one graph, unless some wait for a task of the driver's that waits for others.
        """
        if not (left := plan.tasks):
            return
        board = Board(self.progress, left)
        try:
            while left:
                undone = set(left)
                turn = [task for task in left if task.runs_on != "worker" and undone.isdisjoint(task.dependencies)]
                for task in turn:
                    self._run_here(task, board)
                if not turn:
                    turn = _before_the_driver(left)
                    yield from GraphRun(turn, self._connection, board).results()
                undone.difference_update(turn)
                left = [task for task in left if task in undone]
        except UnseenFileError as unseen:
            self.require_shared(unseen)
            raise

    def run(self, plan: Plan) -> None:
        """Run `plan`, whose results go to the store."""
        for _ in self.answers(plan):
            pass


class DryExecutor(Executor):
    """Runs nothing and reaches no cluster. It only collects the plans that it is given."""

    is_dry = True

    def __init__(self, cluster: Cluster, marker: Path, progress: Progress) -> None:
        super().__init__(cluster, marker, progress, timeout=0)
        self._plans: list[Plan] = []

    @property
    def tasks(self) -> list[Task]:
        return [task for plan in self._plans for task in plan.tasks]

    def count_workers(self) -> int:
        return self.cluster.size or 1

    def answers(self, plan: Plan) -> Iterator[tuple[Task, Any]]:
        if plan not in self._plans:
            self._plans.append(plan)
        return iter(())
