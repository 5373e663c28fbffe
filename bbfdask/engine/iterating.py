"""Fits of many iterations, which the driver leads. In EM it adds up the sums of fixed blocks in a fixed order."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from bbfdask.cluster.runner import Runner
from bbfdask.engine import tasks
from bbfdask.stages.kinds import Arrays, Checkpointed, Iterative
from bbfdask.store.groups import discard, intact_groups, read_group, write_group

_BLOCK_BYTES = 2**25


def blocks(data: tasks.StoredBackground, most_bytes: int) -> list[tasks.StoredBackground]:
    """Whole speakers, in blocks that depend on the data alone, so that the sums never depend on the workers."""
    made: list[list] = []
    size = 0
    for _, group in groupby(zip(data.utterances, data.items, strict=True), lambda pair: pair[0].speaker):
        if not made or size >= most_bytes:
            made.append([])
            size = 0
        made[-1] += (pairs := list(group))
        size += sum(item.nbytes for _, item in pairs)
    return [tasks.StoredBackground([u for u, _ in block], [item for _, item in block], keep=True) for block in made]


def _total(runner: Runner, label: str, number: int, common: tuple, parts: Sequence[tasks.StoredBackground]) -> Arrays:
    futures = (runner.submit(label, f"{number}-{i}", tasks.expect, *common, part) for i, part in enumerate(parts))
    total: Arrays = {}
    for _, sums in runner.gather(futures, len(parts), window=2 * runner.n_workers, ordered=True):
        for name, array in sums.items():
            total[name] = np.add(total[name], array, out=total[name]) if name in total else array.copy()
    return total


def iterate(runner: Runner, stage: Checkpointed, path: Path, fits: tasks.Fits, data: tasks.StoredBackground) -> None:
    """Leave the last state at `path`. Each state is stored: workers read it there, and a rerun goes on from it."""

    def state_path(n_done: int) -> Path:
        return path if n_done == stage.n_iterations else path.with_name(f"state-{n_done}.zarr")

    stored = [int(found.stem.partition("-")[2]) for found, _ in intact_groups(path.parent, "state-*")]
    if not stored:
        list(runner.map(f"{stage.name}-start", tasks.fit, [(0, (stage, state_path(0), fits, data))], 1))
    if (first := max(stored, default=0)) == stage.n_iterations:
        return
    parts = blocks(data, max(_BLOCK_BYTES, 2 * stage.sums_bytes)) if isinstance(stage, Iterative) else []
    with runner.progress.stage(stage.name, stage.n_iterations - first) as advance:
        for i in range(first, stage.n_iterations):
            if isinstance(stage, Iterative):
                sums = _total(runner, stage.name, i, (stage, state_path(i), fits), parts)
                write_group(state_path(i + 1), stage.maximize(read_group(state_path(i)), sums))
            else:
                step = runner.submit(
                    stage.name, i, tasks.advance, stage, i, state_path(i), state_path(i + 1), fits, data
                )
                list(runner.gather([step], 1, window=1))
            discard(state_path(i))
            advance()
