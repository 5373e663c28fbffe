"""Scoring as a map over chunks of trials, grouped by test. Only the trials without a stored score are computed."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine import tasks
from bbfdask.engine.planner import Engine, Enrollee
from bbfdask.stages.kinds import Scorer
from bbfdask.store.groups import DamagedError
from bbfdask.store.packs import Item
from bbfdask.store.scores import read_scores

_CHUNK_TRIALS = 250_000
_CHUNK_WORK = 3e7  # test rows times models: a few seconds


def _numbered(keys: list[str]) -> tuple[dict[str, int], np.ndarray]:
    numbers = {key: i for i, key in enumerate(dict.fromkeys(keys))}
    return numbers, np.array([numbers[key] for key in keys], np.int64)


class Sheet:
    """The distinct trials among ``clients[model[i]]`` against ``tests[test[i]]``, and the scores found so far."""

    def __init__(self, clients: Sequence[Enrollee], tests: Sequence[Clip], model: np.ndarray, test: np.ndarray) -> None:
        self.models, model_numbers = _numbered([client.key for client in clients])
        self.tests, test_numbers = _numbered([clip.content for clip in tests])
        self.clients = list({client.key: client for client in clients}.values())
        self.clips = list({clip.content: clip for clip in tests}.values())
        self.codes, self.places = np.unique(
            test_numbers[test] * len(self.models) + model_numbers[model], return_inverse=True
        )
        self.scores = np.full(len(self.codes), np.nan)
        self._read: set[Path] = set()

    def fill(self, folder: Path) -> np.ndarray:
        """Take in the stored scores. Returns the codes that still have none."""
        for path, model, test, scores in read_scores(folder, self.models, self.tests, self._read):
            self._read.add(path)
            codes = test * len(self.models) + model
            at = np.searchsorted(self.codes, codes).clip(max=len(self.codes) - 1)
            wanted = self.codes[at] == codes
            self.scores[at[wanted]] = scores[wanted]
        return self.codes[np.isnan(self.scores)]


def _chunk_edges(block: np.ndarray, work: np.ndarray, n_workers: int) -> np.ndarray:
    """Where to cut sorted trials: between blocks of models, and into even shares of the work."""
    done = np.cumsum(work + _CHUNK_WORK / _CHUNK_TRIALS)
    n_chunks = int(max(done[-1] / _CHUNK_WORK, min(4 * n_workers, 20 * done[-1] / _CHUNK_WORK))) + 1
    even = np.searchsorted(done, np.arange(1, n_chunks) * done[-1] / n_chunks)
    return np.unique(np.concatenate([[0, len(work)], even, np.flatnonzero(np.diff(block)) + 1]))


def _compute(engine: Engine, stage: Scorer, sheet: Sheet, codes: np.ndarray) -> None:
    test, model = np.divmod(codes, len(sheet.models))
    model_numbers, test_numbers = np.flatnonzero(np.bincount(model)), np.flatnonzero(np.bincount(test))
    model_items = engine.models(stage.models, [sheet.clients[i] for i in model_numbers])
    test_items = engine.speech(stage.source, [sheet.clips[i] for i in test_numbers])
    models: dict[int, Item] = dict(zip(model_numbers.tolist(), model_items, strict=True))
    # Tests go in the order in which they lie on disk, within blocks of as many models as a task may hold.
    tests = sorted(zip(test_items, test_numbers.tolist(), strict=True))
    rank, blocks = np.zeros(len(sheet.tests), np.int32), np.zeros(len(sheet.models), np.int32)
    rank[[number for _, number in tests]] = np.arange(len(tests))
    blocks[model_numbers] = np.cumsum([item.nbytes for item in model_items]) // tasks.MODEL_BYTES
    order = np.lexsort((rank[test], blocks[model]))
    model, test = model[order], rank[test[order]]
    edges = _chunk_edges(blocks[model], np.array([item.n_rows for item, _ in tests])[test], engine.runner.n_workers)
    common = (stage, engine.folder(stage), engine.fits(stage))

    def jobs() -> Iterator[tuple[int, tuple]]:
        for i, (start, stop) in enumerate(pairwise(edges)):
            (these, row), (those, column) = (np.unique(side[start:stop], return_inverse=True) for side in (model, test))
            chunk_models = {sheet.clients[m].key: models[m] for m in these.tolist()}
            chunk_tests = {sheet.clips[tests[t][1]].content: tests[t][0] for t in those.tolist()}
            yield i, (*common, chunk_models, chunk_tests, np.column_stack([row, column]).astype(np.int32))

    list(engine.runner.map(stage.name, tasks.score, jobs(), len(edges) - 1))


def score(engine: Engine, stage: Scorer, sheet: Sheet) -> np.ndarray:
    """The scores of the sheet's trials, in the order in which they were given."""
    folder = engine.folder(stage)
    if len(missing := sheet.fill(folder)):
        _compute(engine, stage, sheet, missing)
        if len(sheet.fill(folder)):
            raise DamagedError(folder / "lost.zarr")
    return sheet.scores[sheet.places]
