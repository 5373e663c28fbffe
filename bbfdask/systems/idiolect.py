"""A speaker's choice of words (Doddington, 2001), with the pace and the pauses of their speech."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from bbfdask.auto import Auto
from bbfdask.errors import InputError
from bbfdask.frontend import style
from bbfdask.frontend.recognition import Words
from bbfdask.frontend.vad import speech_regions
from bbfdask.frontend.waveform import Waveform
from bbfdask.models.linear import unit
from bbfdask.stages.kinds import Fitted, FromAudio, Scorer
from bbfdask.stages.ngrams import Ngrams, NgramSettings
from bbfdask.stages.recognizers import (
    NO_RECOGNIZER,
    WAV2VEC2,
    Recognizer,
    Source,
    origin_of,
    pinned,
    recognizer_for,
    require_installed,
)
from bbfdask.stages.system import Context
from bbfdask.stages.vectors import CosineSystem


@dataclass(frozen=True)
class SpokenWords(FromAudio):
    """A row for the start and then one for each word: its number, and the style of the whole utterance.

    `transcripts` is a hash of the corpus's. Those are taken where there are any, and the `recognizer` hears the rest.
    """

    name = "words"
    dims = ("word", "number_style")

    recognizer: Recognizer | None
    transcripts: str

    @property
    def reads_transcripts(self) -> bool:
        return bool(self.transcripts)

    def _words(self, data: Waveform, fitted: Fitted) -> Words:
        if self.reads_transcripts and data.transcript is not None:
            return Words.of(data.transcript)
        if self.recognizer:
            return self.recognizer.of(data, fitted).words
        raise InputError(
            "This idiolect system has no recognizer, so it takes only the transcribed speech of its own run. "
            f"For any other, train it with --set recognizer={WAV2VEC2}."
        )

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        if not len(regions := speech_regions(data)):
            return np.empty((0, 1 + style.N_MEASURES), np.float32)
        words = self._words(data, fitted)
        numbers, measures = np.append(0, words.numbers), style.style_of(words.lengths.sum(), regions)
        return np.column_stack([numbers, np.tile(measures, (len(numbers), 1))]).astype(np.float32)

    def nbytes(self, seconds: float) -> float:
        return 50 * seconds

    def work(self, seconds: float) -> float:
        return 1e-4 * seconds


@dataclass(frozen=True)
class WordsAndStyle(Ngrams):
    """The n-grams and then the style, which has its `style_share` in the product of two such rows."""

    name = "words-and-style"

    style_share: float

    def width(self, fitted: Fitted) -> int:
        return super().width(fitted) + style.N_MARKS

    def vector(self, rows: np.ndarray, fitted: Fitted) -> np.ndarray:
        n_grams, marks = unit(super().vector(rows, fitted)), style.marks(rows[0, 1:])
        return np.append((1 - self.style_share) ** 0.5 * n_grams, self.style_share**0.5 * marks)


class Idiolect(CosineSystem, NgramSettings):
    """Word n-grams, pace and pauses. It needs minutes of free speech: in a read book it hears the book."""

    recognizer: Auto[Source] = Field(
        None, description=f"What finds the words; auto means {WAV2VEC2}, or none if transcripts have them all."
    )
    transcripts: Auto[bool] = Field(
        None, description="Take the corpus's where there are any; auto means yes, unless you name a recognizer."
    )
    style_share: float = Field(
        0.5, ge=0, le=1, description="The share of pace and pauses in the score, against the words."
    )

    @property
    def reads_transcripts(self) -> bool:  # type: ignore[override]
        return self.recognizer in (None, NO_RECOGNIZER) if self.transcripts is None else self.transcripts

    def require_trainable(self) -> None:
        require_installed(self.recognizer or NO_RECOGNIZER)

    @property
    def origin(self) -> str | None:
        return origin_of(self.recognizer or NO_RECOGNIZER)

    def _transcripts(self, context: Context) -> str:
        return context.transcripts if self.reads_transcripts else ""

    def _source(self, context: Context) -> Source:
        return self.recognizer or (NO_RECOGNIZER if self.reads_transcripts and context.all_transcribed else WAV2VEC2)

    def in_effect(self, context: Context) -> dict[str, Any]:
        chosen = {"recognizer": pinned(self._source(context)), "transcripts": bool(self._transcripts(context))}
        return super().in_effect(context) | chosen

    def recipe(self, context: Context) -> Scorer:
        source = self._source(context)
        recognizer = None if source == NO_RECOGNIZER else recognizer_for(source, context, words=True)
        words = SpokenWords(context.rate, recognizer, self._transcripts(context))
        vectors = WordsAndStyle(words, self.vocabulary(words), self.style_share)
        return self.vector_scorer(vectors, vectors)
