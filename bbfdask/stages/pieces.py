"""Several matrices stored as one, such as an utterance's cuts or a speaker's templates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Pieces(NamedTuple):
    """Matrices in one array of `rows`, whose first column holds the number of the piece that a row belongs to.

    >>> [piece.shape for piece in Pieces.of([np.ones((2, 3)), np.ones((1, 3))]).apart()]
    [(2, 3), (1, 3)]
    """

    rows: np.ndarray

    @classmethod
    def of(cls, pieces: Sequence[np.ndarray]) -> "Pieces":
        numbers = np.repeat(np.arange(len(pieces), dtype=np.float32), [len(piece) for piece in pieces])
        return cls(np.column_stack([numbers, np.concatenate(pieces)]))

    @property
    def frames(self) -> np.ndarray:
        """The rows of all the pieces, without their numbers."""
        return self.rows[:, 1:]

    def apart(self) -> list[np.ndarray]:
        """Return the pieces that have any rows."""
        numbers = self.rows[:, 0]
        return np.split(self.frames, np.flatnonzero(np.diff(numbers)) + 1) if len(numbers) else []
