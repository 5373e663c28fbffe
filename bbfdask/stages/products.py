"""Scoring as a matrix product, for systems whose score is linear in some vector of the test."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from bbfdask.matrices import Matrices
from bbfdask.models.products import in_steps, of_pairs, rounded
from bbfdask.stages.data import TrialBlock
from bbfdask.stages.kinds import Fitted, Scorer
from bbfdask.stages.workload import PRODUCT_SECONDS


@dataclass(frozen=True)
class ProductScorer(Scorer):
    """A score is ``weights @ terms + offset``. Each model and each test must be a matrix of one row."""

    @abstractmethod
    def weights_and_offsets(self, models: np.ndarray, fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights (n, D) and the offsets (n,) of n `models`."""

    @abstractmethod
    def terms(self, tests: np.ndarray, fitted: Fitted) -> np.ndarray:
        """Return the terms (n, D) of n `tests`. No row may depend on the others, even in its rounding."""

    def _rounded_terms(self, tests: Matrices, fitted: Fitted) -> np.ndarray:
        return in_steps(lambda rows: rounded(self.terms(rows, fitted)), tests.rows)

    def _rounded_weights(self, models: Matrices, fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
        offset_parts = []

        def of_some(rows: np.ndarray) -> np.ndarray:
            weights, offsets = self.weights_and_offsets(rows, fitted)
            offset_parts.append(offsets)
            return rounded(weights)

        return in_steps(of_some, models.rows), np.concatenate(offset_parts)

    def score(self, models: Matrices, tests: TrialBlock, fitted: Fitted) -> Iterator[np.ndarray]:
        weights, offsets = models.prepared((self, "weights"), partial(self._rounded_weights, models, fitted))
        for batch, pairs in tests.in_batches():
            terms = batch.prepared((self, "terms"), partial(self._rounded_terms, batch, fitted))
            if pairs is None:
                scores = terms @ weights.T
                scores += offsets
                yield scores.ravel()
            else:
                yield of_pairs(weights, terms, pairs.model, pairs.test) + offsets[pairs.model]

    def condensed(self, models: Matrices, fitted: Fitted) -> Matrices:
        weights, offsets = self._rounded_weights(models, fitted)
        return Matrices.of_rows(np.concatenate([weights, offsets[:, None]], axis=1, dtype=np.float32))

    def score_condensed(self, condensed: Matrices, tests: Matrices, fitted: Fitted) -> np.ndarray:
        terms = np.concatenate([self.terms(tests.rows, fitted), np.ones((len(tests), 1))], axis=1, dtype=np.float32)
        return (condensed.rows @ terms.T).T.astype(np.float64)

    def trial_seconds(self, test_seconds: np.ndarray) -> np.ndarray:
        return np.full(len(test_seconds), 1e-8 + self.source.nbytes(1) * PRODUCT_SECONDS)

    def test_seconds(self, seconds: float) -> float:
        return 1e-8 * self.source.nbytes(seconds)
