"""Short rounds of calls on fixed workers, for a task that the driver leads."""

from collections.abc import Callable
from itertools import count
from typing import Any

from bbfdask.cluster.connection import DEATHS_REMEDY, Connection
from bbfdask.cluster.workers import Call
from bbfdask.engine.plan import Task
from bbfdask.errors import WorkersLostError
from bbfdask.progress import Board

_TRIES = 4


class PinnedCrew:
    """The `Crew` of `task`."""

    def __init__(self, connection: Connection, n_workers: int, board: Board, task: Task) -> None:
        self.n_workers, self._connection, self._board, self._task = n_workers, connection, board, task
        self._stage = f"{task.stage}-search"
        self._token, self._rounds = connection.new_token(), count()
        connection.wait_for_worker(n_workers)

    def advance(self) -> None:
        self._board.advance(self._task)

    def _try_round(self, function: Callable[..., Any], calls: dict[int, tuple]) -> list[Any]:
        from distributed import as_completed

        connection, round_number = self._connection, next(self._rounds)
        workers, futures, pinned = connection.workers(), [], set()
        for number, arguments in calls.items():
            place = [workers[number % len(workers)]] if workers else []
            pinned.update(place)
            call = Call(connection.terms, self._stage, function, arguments)
            key = f"{self._stage}-{self._token}", round_number, number
            where = {"workers": place, "allow_other_workers": True} if place else {}
            futures.append(connection.client.submit(call, key=key, **where))
        pending, results = as_completed(futures, loop=connection.client.loop), dict[Any, Any]()

        def require_pinned() -> None:
            if not pinned <= set(connection.workers()):  # Dask would leave that worker's call waiting for good
                raise WorkersLostError(f"Workers keep dying in a split search. {DEATHS_REMEDY}")

        while len(results) < len(futures):
            if future := connection.next_done(pending, len(calls)):
                results[future.key] = connection.result(future, require_pinned)
            else:
                require_pinned()
        connection.take_reports()
        return [results[future.key] for future in futures]

    def round(self, function: Callable[..., Any], calls: dict[int, tuple]) -> list[Any]:
        """Make each call on the worker whose turn its number is, which is the same unless workers changed."""
        for _ in range(_TRIES - 1):
            try:
                return self._try_round(function, calls)
            except WorkersLostError:
                continue
        return self._try_round(function, calls)
