"""Several matrices stored as one, such as an utterance's cuts or a speaker's templates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Pieces(NamedTuple):
    """Matrices in one array of `rows`, whose first column changes where a new piece starts.

    >>> [piece.shape for piece in Pieces.of([np.ones((2, 3)), np.ones((1, 3))]).apart()]
    [(2, 3), (1, 3)]
    """

    rows: np.ndarray

    @classmethod
    def of(cls, pieces: Sequence[np.ndarray]) -> "Pieces":
        sizes = [len(piece) for piece in pieces if len(piece)]
        marks = np.repeat(np.arange(len(sizes), dtype=np.float32) % 2, sizes)
        return cls(np.column_stack([marks, np.concatenate(pieces)]))

    @property
    def frames(self) -> np.ndarray:
        """The rows of all the pieces, without that column."""
        return self.rows[:, 1:]

    def apart(self) -> list[np.ndarray]:
        """Return the pieces that have any rows."""
        marks = self.rows[:, 0]
        return np.split(self.frames, np.flatnonzero(np.diff(marks)) + 1) if len(marks) else []
