"""Sessions to learn from, made of background speech: cuts of each utterance, as they are and under random conditions.

Many corpora have one recording of most speakers, which shows nothing of how a voice varies.
"""

from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any, Literal

import numpy as np
from pydantic import Field

from bbfdask.auto import Auto
from bbfdask.frontend.augment import augment
from bbfdask.frontend.conditions import Condition
from bbfdask.frontend.waveform import Waveform
from bbfdask.keys import number
from bbfdask.stages.kinds import Fitted, FromAudio
from bbfdask.stages.pieces import Pieces
from bbfdask.stages.system import Context, Settings

_MOST_CUTS, _MOST_SECONDS = 8, 600  # of one utterance; a longer one gets longer cuts
_PLENTY_SECONDS = 20 * 3600


@dataclass(frozen=True)
class Variants(FromAudio):
    """The rows of `inner` for each cut and copy, as `Pieces`. Copy 0 is unchanged."""

    name = "variants"
    version = 2

    inner: FromAudio
    cut_seconds: float
    n_copies: int
    conditions: str
    seed: int

    @property
    def step(self) -> float | None:
        return self.inner.step

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        data = self.inner.marked(data)
        samples, pieces = data.speech(_MOST_SECONDS), []
        rng = np.random.default_rng(number(self.seed, content))
        n_cuts = min(max(round(len(samples) / (self.cut_seconds * self.rate)), 1), _MOST_CUTS)
        spans = pairwise(np.linspace(0, len(samples), n_cuts + 1).astype(int))
        for copy, (start, stop) in product(range(self.n_copies + 1), spans):
            cut = samples[start:stop]
            if copy and cut.any() and self.conditions == "mild":
                cut = augment(cut, self.rate, rng)
            elif copy:
                cut = Condition(int(rng.integers(2**62))).apply(cut, self.rate, rng)
            piece = data.excerpt(cut, start)
            if copy and self.inner.recognizes_copies:
                piece = replace(piece, recognition=None)
            pieces.append(self.inner.compute(piece, content, fitted))
        return Pieces.of(pieces).rows

    def shifts(self, vectors: np.ndarray) -> np.ndarray:
        """Given a vector for each of an utterance's pieces: each copy's, less that of the cut that it was made from."""
        if len(vectors) % (self.n_copies + 1):  # a piece had no speech, so the others cannot be paired
            return vectors[:0]
        originals, *copies = np.split(vectors, self.n_copies + 1)
        return np.concatenate([copy - originals for copy in copies])

    def nbytes(self, seconds: float) -> float:
        return self.inner.nbytes(min(seconds, _MOST_SECONDS)) * (self.n_copies + 1)

    def n_frames(self, seconds: float) -> float:
        return self.inner.n_frames(min(seconds, _MOST_SECONDS)) * (self.n_copies + 1)

    def work(self, seconds: float) -> float:
        return self.inner.work(seconds) * (self.n_copies + 1) + 2e-3 * seconds * self.n_copies

    def n_pieces(self, seconds: float) -> float:
        return min(max(seconds / self.cut_seconds, 1), _MOST_CUTS) * (self.n_copies + 1)

    def frames(self, rows: np.ndarray) -> np.ndarray:
        return Pieces(rows).frames

    def pieces(self, rows: np.ndarray) -> list[np.ndarray]:
        return Pieces(rows).apart()


class VariantSettings(Settings):
    cut_seconds: float = Field(3, ge=0.5, description="Training speech is cut into sessions of about this length.")
    augment: Auto[int] = Field(
        None, ge=0, le=20, description="Copies of each cut in random conditions; auto means 2, or 0 past 20 hours."
    )

    conditions: Literal["varied", "mild"] = Field(
        "varied", description="Those conditions: of every kind, or only small rooms, microphones and steady noise."
    )

    def in_effect(self, context: Context) -> dict[str, Any]:
        usual = 2 if context.seconds < _PLENTY_SECONDS else 0
        return super().in_effect(context) | {"augment": usual if self.augment is None else self.augment}

    def variants(self, inner: FromAudio, context: Context) -> Variants:
        n_copies = self.in_effect(context)["augment"]
        return Variants(inner.rate, inner, self.cut_seconds, n_copies, self.conditions, context.seed)
