"""The enrolled speakers whom each of many voices is most like. Their stored vectors are read a batch at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine.alterations import altered
from bbfdask.engine.panel import Panel
from bbfdask.engine.trained import ModelSet, TrainedSystem
from bbfdask.evaluation.evidence import Doubt, Ratios
from bbfdask.experiment.hearing import Wanted
from bbfdask.frontend.description import Descriptions
from bbfdask.matrices import stretches
from bbfdask.stages.data import Pairs
from bbfdask.stages.describing import Describe
from bbfdask.store.packs import Places
from bbfdask.threads import in_threads

_N_CANDIDATES = 4  # calibration may reorder the best few scores, and takes far longer than scoring
_BATCH_SCORES, _BATCH_BYTES = 2**21, 2**24


class StoredTests(NamedTuple):
    """Where one system has the `descriptions` of some tests, and their `versions` for `TrainedSystem.scores`."""

    descriptions: Places
    versions: Sequence[Places]


def wanted_by(trained: TrainedSystem, clips: Sequence[Clip]) -> list[Wanted]:
    """Return what must be stored of `clips`: their descriptions, and then each of their versions."""
    versions = [clips, *([altered(clip, control) for clip in clips] for control in trained.controls())]
    return [Wanted(Describe(trained.rate), clips), *(Wanted(trained.scorer.source, each, trained) for each in versions)]


def _of_batch(
    panel: Panel, models: Sequence[ModelSet], tests: Sequence[StoredTests], batch: np.ndarray
) -> pd.DataFrame:
    scored = [
        member.scores(own, [places.part(batch).read() for places in stored.versions])
        for member, own, stored in zip(panel.members, models, tests, strict=True)
    ]
    scores = panel.fused([each.of_tests for each in scored])
    n_kept = min(_N_CANDIDATES, scores.shape[1])
    best = np.argpartition(scores, -n_kept, axis=1)[:, -n_kept:]
    trials = Pairs(best.ravel(), np.repeat(np.arange(len(batch)), n_kept))
    own_ratios = [
        member.ratios(own, Descriptions(stored.descriptions.part(batch).read().rows), its, trials)
        for member, own, stored, its in zip(panel.members, models, tests, scored, strict=True)
    ]
    score, ratios = panel.joined([each.of_tests[trials.test, trials.model] for each in scored], own_ratios)
    llr, doubt = ratios or Ratios(np.full(len(score), np.nan), np.full(len(score), Doubt.NONE, np.int8))
    return pd.DataFrame({"test": batch[trials.test], "model": trials.model, "score": score, "llr": llr, "doubt": doubt})


def best_matches(panel: Panel, models: Sequence[ModelSet], tests: Sequence[StoredTests]) -> list[pd.DataFrame]:
    """Compare tests with speakers, given each member's `models` and `tests`.

    Returns
    -------
    list of DataFrame
        For the best few speakers of each test that has speech: the numbers of the `test` and the `model`, the `score`,
        the `llr`, which is NaN without a calibration, and the `doubt`.
    """
    spans = [places.spans for stored in tests for places in stored.versions]
    usable = np.flatnonzero(np.all([each.n_rows > 0 for each in spans], axis=0))
    nbytes = np.sum([each.n_rows[usable] * each.row_bytes for each in spans], axis=0)
    batches = stretches(np.maximum(nbytes / _BATCH_BYTES, len(models[0].matrices) / _BATCH_SCORES), 1)
    return list(in_threads(lambda batch: _of_batch(panel, models, tests, usable[batch]), batches))
