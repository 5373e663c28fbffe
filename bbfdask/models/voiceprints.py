"""Recordings as vectors, in a form that scores any two, or any two groups, by one matrix product."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bbfdask.matrices import stretches

_BLOCK_VALUES = 2**23


class Voiceprints(NamedTuple):
    """The score of two is the cosine of their `vectors`, times the mean of their `scales`, plus that of their `shifts`.

    That is what S-norm and a linear calibration make of a cosine. The vectors may be float16.
    """

    vectors: np.ndarray
    scales: np.ndarray
    shifts: np.ndarray

    @property
    def size(self) -> int:
        return len(self.vectors)

    def part(self, rows: np.ndarray | slice) -> "Voiceprints":
        """Return those of `rows`, in single precision."""
        return Voiceprints(*(column[rows].astype(np.float32, copy=False) for column in self))

    def blocks(self, n_others: int = 0) -> list[slice]:
        """Cut them into parts that take little memory, even with their scores against `n_others`."""
        return stretches(np.full(self.size, max(self.vectors.shape[1], n_others)), _BLOCK_VALUES)

    def _from_cosines(self, cosines: np.ndarray, scales: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        cosines *= self.scales / 2 + scales / 2
        cosines += self.shifts / 2 + shifts / 2
        return cosines

    def scores(self, others: "Voiceprints") -> np.ndarray:
        """Return the score (size, others.size) of each with each of the `others`."""
        return others._from_cosines(self.vectors @ others.vectors.T, self.scales[:, None], self.shifts[:, None])

    def paired(self, others: "Voiceprints") -> np.ndarray:
        """Return the score of each with the one of the `others` that has the same position."""
        return others._from_cosines(np.vecdot(self.vectors, others.vectors), self.scales, self.shifts)

    def means(self, group: np.ndarray, weights: np.ndarray | None = None) -> "Voiceprints":
        """Return the mean of each `group`. Its score is about the mean of its members' scores.

        Groups are numbered from 0, and each must have some of the `weights`.
        """
        weights = np.ones(self.size) if weights is None else weights
        shares = (weights / np.bincount(group, weights)[group]).astype(np.float32)
        averaging = sparse.csr_array((shares, (group, np.arange(self.size))))
        vectors = np.empty((averaging.shape[0], self.vectors.shape[1]), self.vectors.dtype)
        for columns in stretches(np.full(self.vectors.shape[1], self.size), _BLOCK_VALUES):
            vectors[:, columns] = averaging @ self.vectors[:, columns].astype(np.float32)
        return Voiceprints(vectors, averaging @ self.scales, averaging @ self.shifts)

    def with_own_groups(self, group: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the mean score of each with the others of its `group`, or NaN if it has none. See `means`."""
        weights = np.ones(self.size) if weights is None else weights
        means, totals, scores = self.means(group, weights), np.bincount(group, weights)[group], np.empty(self.size)
        for rows in self.blocks():
            own = self.part(rows)
            scores[rows] = totals[rows] * own.paired(means.part(group[rows])) - weights[rows] * own.paired(own)
        return np.divide(scores, totals - weights, out=np.full(self.size, np.nan), where=np.bincount(group)[group] > 1)

    def best_of(self, others: "Voiceprints", excluded: np.ndarray, n: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Return for each the best of the `others`, apart from the one that is `excluded` for it.

        The `n` highest scores (n, size) come with that, in falling order, and are -inf where the others are too few.
        """
        best, highest = np.zeros(self.size, int), np.full((n, self.size), -np.inf)
        for columns in others.blocks():
            theirs = others.part(columns)
            for rows in self.blocks(theirs.size):
                scores = self.part(rows).scores(theirs)
                at = np.flatnonzero((excluded[rows] >= columns.start) & (excluded[rows] < columns.stop))
                scores[at, excluded[rows][at] - columns.start] = -np.inf
                for _ in range(n):
                    top = np.arange(len(scores)), scores.argmax(axis=1)
                    best[rows] = np.where(scores[top] > highest[0, rows], columns.start + top[1], best[rows])
                    highest[:, rows] = np.sort([*highest[:, rows], scores[top]], axis=0)[::-1][:n]
                    scores[top] = -np.inf
        return best, highest
