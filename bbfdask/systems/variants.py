"""Sessions to learn from, made of background speech: cuts of each utterance, as they are and under random conditions.

Many corpora have one recording of most speakers, which shows nothing of how a voice varies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np
from pydantic import Field

from bbfdask.frontend.augment import augment
from bbfdask.frontend.waveform import Waveform
from bbfdask.keys import number
from bbfdask.systems.base import Context, Settings
from bbfdask.systems.stages import Fitted, FromAudio

_MOST_CUTS, _MOST_SECONDS = 8, 600  # of one utterance; a longer one gets longer cuts
_PLENTY_SECONDS = 20 * 3600


def joined(pieces: Sequence[np.ndarray]) -> np.ndarray:
    """Matrices as one, behind a first column that numbers them."""
    return np.vstack([np.column_stack([np.full(len(rows), i, np.float32), rows]) for i, rows in enumerate(pieces)])


def parted(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows[:, 1:], np.flatnonzero(np.diff(rows[:, 0])) + 1) if len(rows) else []


@dataclass(frozen=True)
class Variants(FromAudio):
    """The rows of `inner` for each cut and copy, `joined`. Copy 0 is unchanged."""

    name = "variants"

    inner: FromAudio
    cut_seconds: float
    n_copies: int
    seed: int

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        samples, rng, pieces = data.speech(_MOST_SECONDS), np.random.default_rng(number(self.seed, content)), []
        n_cuts = min(max(round(len(samples) / (self.cut_seconds * self.rate)), 1), _MOST_CUTS)
        spans = pairwise(np.linspace(0, len(samples), n_cuts + 1).astype(int))
        for copy, (start, stop) in product(range(self.n_copies + 1), spans):
            cut = (
                augment(samples[start:stop], self.rate, rng)
                if copy and samples[start:stop].any()
                else samples[start:stop]
            )
            pieces.append(self.inner.compute(data.excerpt(cut, start), content, fitted))
        return joined(pieces)

    def nbytes(self, seconds: float) -> float:
        return self.inner.nbytes(min(seconds, _MOST_SECONDS)) * (self.n_copies + 1)

    def n_pieces(self, seconds: float) -> float:
        return min(max(seconds / self.cut_seconds, 1), _MOST_CUTS) * (self.n_copies + 1)

    def frames(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, 1:]

    def pieces(self, rows: np.ndarray) -> list[np.ndarray]:
        return parted(rows)


class VariantSettings(Settings):
    cut_seconds: float = Field(3, ge=0.5, description="Training speech is cut into sessions of about this length.")
    augment: int | None = Field(
        None, ge=0, le=20, description="Copies of each cut in random conditions; auto means 2, or 0 past 20 hours."
    )

    def in_effect(self, context: Context) -> dict[str, Any]:
        usual = 2 if context.seconds < _PLENTY_SECONDS else 0
        return super().in_effect(context) | {"augment": usual if self.augment is None else self.augment}

    def variants(self, inner: FromAudio, context: Context) -> Variants:
        return Variants(inner.rate, inner, self.cut_seconds, self.in_effect(context)["augment"], context.seed)
