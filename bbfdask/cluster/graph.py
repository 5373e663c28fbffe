"""Running tasks as a Dask graph. Dask orders, queues and retries them; the driver only follows their progress."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from bbfdask.cluster.connection import Connection
from bbfdask.cluster.workers import Call
from bbfdask.engine.plan import Task
from bbfdask.progress import Board

if TYPE_CHECKING:
    from distributed import Future

# A larger plan goes in waves. The next is sent when half of one is left, so that the workers never wait for it.
_WAVE_TASKS = 20_000


class GraphRun:
    """One run of `tasks`, which are in an order in which they could run. All else that they depend on is done."""

    def __init__(self, tasks: Sequence[Task], connection: Connection, board: Board) -> None:
        from distributed import as_completed

        self._connection, self._board, self._token = connection, board, connection.new_token()
        self._unsent, self._pending = deque(tasks), as_completed(loop=connection.client.loop)
        self._running: dict[Future, Task] = {}
        self._held: dict[Task, Future] = {}  # the results that a later wave will take as inputs
        self._wanted_later: set[Task] = set()
        self._n_awaited = dict.fromkeys(tasks, 0)
        self._dependents = defaultdict[Task, list[Task]](list)
        for task in tasks:
            for dependency in filter(self._n_awaited.__contains__, task.dependencies):
                self._n_awaited[task] += 1
                self._dependents[dependency].append(task)
        self._ready = {task for task in tasks if not self._n_awaited[task]}
        self._first_ready = [task for task in tasks if task in self._ready]

    def _key(self, task: Task) -> tuple[str, str]:
        # Dask queues tasks by the first part, and the dashboard names them by what precedes the token.
        return f"{task.stage}-{self._token}{task.step}", task.label

    def _send_wave(self) -> None:
        import dask
        from dask import task_spec

        wave = [self._unsent.popleft() for _ in range(min(_WAVE_TASKS, len(self._unsent)))]
        sent, graph, terms = {*wave, *self._running.values(), *self._held}, {}, self._connection.terms
        for task in wave:
            references = [task_spec.TaskRef(self._key(each)) for each in task.dependencies if each in sent]
            call = Call(terms, task.stage, task.function, task.arguments, len(task.inputs), task.cost.seconds)
            graph[self._key(task)] = task_spec.Task(self._key(task), call, *references)
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            futures = self._connection.client.get(graph, list(graph), sync=False)
        self._running |= zip(futures, wave, strict=True)
        self._pending.update(futures)
        self._wanted_later = {each for task in self._unsent for each in task.inputs}
        self._held = {task: future for task, future in self._held.items() if task in self._wanted_later}

    def _finish(self, future: "Future") -> None:
        task = self._running.pop(future)  # Dask now frees the result, once no task needs it
        if task in self._wanted_later:
            self._held[task] = future
        self._ready.discard(task)
        self._n_awaited[task] = -1  # its end may be heard of before that of a dependency
        if task.size:
            self._board.advance(task)
        for dependent in self._dependents.pop(task, ()):
            self._n_awaited[dependent] -= 1
            if not self._n_awaited[dependent]:
                self._ready.add(dependent)
                self._board.begin(dependent)

    def results(self) -> Iterator[tuple[Task, Any]]:
        """Run the tasks. Yield those that answer, with their results, as they end."""
        connection = self._connection
        for task in self._first_ready:
            self._board.begin(task)
        connection.wait_for_worker(len(self._ready))
        try:
            while self._unsent or self._running:
                if self._unsent and 2 * len(self._running) <= _WAVE_TASKS:
                    self._send_wave()
                if (future := connection.next_done(self._pending, max(len(self._ready), 1))) is None:
                    continue
                task = self._running[future]
                result = connection.result(future) if task.answers or future.status in ("error", "cancelled") else None
                self._finish(future)
                if task.answers:
                    yield task, result
        finally:
            connection.take_reports()
            if self._running and connection.client.status == "running":
                connection.client.cancel(list(self._running))
