"""The stages that turn an utterance's phones or words into a vector of n-grams."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from bbfdask.models import Arrays, ngrams
from bbfdask.models.passes import Pass, Sums
from bbfdask.stages.data import Background
from bbfdask.stages.kinds import Derived, Fitted, InPasses, PerUtterance
from bbfdask.stages.system import Settings


@dataclass(frozen=True)
class Vocabulary(InPasses):
    """The background's commonest n-grams. The first column of the source's rows has the number of a phone or word."""

    name = "vocabulary"

    order: int
    size: int

    def _count(self, state: Arrays, data: Background) -> Sums:
        found = np.concatenate([ngrams.buckets(rows[:, 0], self.order) for _, rows in data])
        return {"counts": np.bincount(found, minlength=ngrams.N_BUCKETS)}

    def passes(self, fitted: Fitted) -> list[Pass[Background]]:
        return [Pass(self._count, lambda state, sums: ngrams.vocabulary(sums["counts"], self.size))]

    @property
    def sums_bytes(self) -> int:
        return 8 * ngrams.N_BUCKETS


@dataclass(frozen=True)
class Ngrams(Derived):
    """One row for an utterance: the share of each n-gram in it, weighted against the background's."""

    name = "n-gram-shares"
    dims = ("session", "n_gram")

    vocabulary: Vocabulary

    def width(self, fitted: Fitted) -> int:
        return len(fitted[self.vocabulary]["buckets"])

    def vector(self, rows: np.ndarray, fitted: Fitted) -> np.ndarray:
        return ngrams.weighted_shares(ngrams.buckets(rows[:, 0], self.vocabulary.order), fitted[self.vocabulary])

    def compute(self, data: np.ndarray, content: str, fitted: Fitted) -> np.ndarray:
        if not len(data):
            return np.empty((0, self.width(fitted)), np.float32)
        return self.vector(data, fitted).astype(np.float32)[None]

    def nbytes(self, seconds: float) -> float:
        return 4 * self.vocabulary.size

    def work(self, seconds: float) -> float:
        return 1e-4


class NgramSettings(Settings):
    n_gram_order: int = Field(2, ge=1, le=5, description="The most phones or words in an n-gram.")
    n_grams: int = Field(4096, ge=1, le=32768, description="How many of the background's commonest n-grams count.")

    def vocabulary(self, tokens: PerUtterance) -> Vocabulary:
        return Vocabulary(tokens, self.n_gram_order, self.n_grams)
