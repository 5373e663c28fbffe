"""Planning the scores of trials, as a map over chunks of them. Only those without a stored score are computed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine import tasks
from bbfdask.engine.keys import ModelSpec
from bbfdask.engine.planner import Planner, model_bytes
from bbfdask.engine.sizing import HELD_BYTES, SCORING_SECONDS, seconds_of, shares
from bbfdask.matrices import stretches
from bbfdask.stages.kinds import Scorer
from bbfdask.store.scores import KeyedTrials, find_scores, read_scores

_MOST_TRIALS = 1_000_000  # in one task
_MOST_TEST_BYTES = 2**28
_WORTH_A_PACK_SECONDS = 0.006  # of scoring, so that opening the models' packs is a small part of a task


def _numbered(keys: list[str]) -> tuple[dict[str, int], np.ndarray]:
    """Return a number for each distinct key, and the number of each of `keys`."""
    numbers = {key: i for i, key in enumerate(dict.fromkeys(keys))}
    return numbers, np.array([numbers[key] for key in keys], np.int64)


class ScoreTable:
    """The raw scores of the trials of ``specs[model[i]]`` against ``tests[test[i]]``. Each distinct trial has one row.

    `groups` tells, once the table is planned, how many of the rows lie in each group of the store.
    """

    def __init__(self, specs: Sequence[ModelSpec], tests: Sequence[Clip], model: np.ndarray, test: np.ndarray) -> None:
        self._model_numbers, model_number = _numbered([spec.key for spec in specs])
        self._test_numbers, test_number = _numbered([clip.content for clip in tests])
        self._specs = list({spec.key: spec for spec in specs}.values())
        self._clips = list({clip.content: clip for clip in tests}.values())
        codes = self._code(model_number[model], test_number[test])
        self._codes, self._row_of_trial = np.unique(codes, return_inverse=True)
        self._scores = np.full(len(self._codes), np.nan)
        self._awaited: dict[Path, np.ndarray] = {}  # the rows that each planned group will give
        self.groups: dict[Path, int] = {}

    def _code(self, model: np.ndarray, test: np.ndarray) -> np.ndarray:
        return test * len(self._specs) + model

    def _take_stored(self, folder: Path) -> None:
        for path, model, test, scores in find_scores(folder, self._model_numbers, self._test_numbers):
            codes = self._code(model, test)
            rows = np.searchsorted(self._codes, codes).clip(max=len(self._codes) - 1)
            is_new = (self._codes[rows] == codes) & np.isnan(self._scores[rows])
            self._scores[rows[is_new]] = scores[is_new]
            if is_new.any():
                self.groups[path] = int(is_new.sum())

    def plan(self, planner: Planner, scorer: Scorer) -> None:
        """Take in the scores that are stored, and plan the others."""
        self._take_stored(planner.folder(scorer))
        if len(rows := np.flatnonzero(np.isnan(self._scores))):
            self._plan_rows(planner, scorer, rows)

    def _plan_rows(self, planner: Planner, scorer: Scorer, rows: np.ndarray) -> None:
        """Cut the trials into blocks of as many models as a task may hold, and each block by its tests."""
        test, model = np.divmod(self._codes[rows], len(self._specs))
        (model_numbers, model), (test_numbers, test) = (np.unique(side, return_inverse=True) for side in (model, test))
        specs, clips = [self._specs[i] for i in model_numbers.tolist()], [self._clips[i] for i in test_numbers.tolist()]
        models, tests = planner.models(scorer.models, specs), planner.utterances(scorer.source, clips)
        fits, folder, plan = planner.fits(scorer), planner.folder(scorer), planner.plan

        on_disk = tests.disk_order()  # tests are numbered in this order from here on
        test, clips, tests = on_disk.argsort()[test], [clips[i] for i in on_disk.tolist()], tests.part(on_disk)
        seconds = seconds_of(clips)
        task_seconds = max(SCORING_SECONDS, _WORTH_A_PACK_SECONDS * len(models.packs))
        work = shares(scorer.trial_seconds(seconds)[test], task_seconds, planner.count_workers())
        work = np.maximum(work, 1 / _MOST_TRIALS)
        reading = np.array([scorer.source.nbytes(each) for each in seconds.tolist()]) / _MOST_TEST_BYTES

        by_model, sizes = np.argsort(model, kind="stable"), model_bytes(scorer.models, specs)
        for block in stretches(sizes, HELD_BYTES):
            own = by_model[slice(*np.searchsorted(model, [block.start, block.stop], sorter=by_model))]
            own = own[np.argsort(test[own], kind="stable")]
            is_first_of_test = np.diff(test[own], prepend=-1) > 0
            ready, step = plan.joined([*fits.values(), *models.part(block).packs]), plan.step(scorer.name)
            for part in stretches(work[own] + np.where(is_first_of_test, reading[test[own]], 0), 1):
                chunk = own[part]
                its_models, model_position = np.unique(model[chunk], return_inverse=True)
                its_tests, test_position = np.unique(test[chunk], return_inverse=True)
                trials = KeyedTrials(
                    models=[specs[i].key for i in its_models.tolist()],
                    tests=[clips[i].content for i in its_tests.tolist()],
                    model=model_position.astype(np.int32),
                    test=test_position.astype(np.int32),
                )
                path, places = trials.path_in(folder), tests.part(its_tests)
                self._awaited[path], self.groups[path] = rows[chunk], len(chunk)
                if path not in plan.writers:  # as it is for another system that differs only in its normalization
                    arguments = path, trials, scorer, fits, models.part(its_models), places
                    cost = planner.estimator.scoring(
                        scorer, np.bincount(test_position), seconds[its_tests], sizes[its_models]
                    )
                    step.add(tasks.score, *arguments, after=ready, reads=places.packs, writes=[path], cost=cost)

    def scores(self) -> np.ndarray:
        """Return the score of each trial, once the plan has run."""
        for path, rows in self._awaited.items():
            self._scores[rows] = read_scores(path)
        return self._scores[self._row_of_trial]
