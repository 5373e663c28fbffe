"""How a speaker pronounces things, by the n-grams of the phones that a recognizer hears (Campbell et al., 2004)."""

from dataclasses import dataclass

import numpy as np

from bbfdask.frontend.waveform import Waveform
from bbfdask.stages.kinds import Fitted, FromAudio, Scorer
from bbfdask.stages.ngrams import Ngrams, NgramSettings
from bbfdask.stages.recognizers import SPHINX, Recognizer, RecognizingSystem, Source, recognizer_for
from bbfdask.stages.system import Context, changed
from bbfdask.stages.vectors import CosineSystem


@dataclass(frozen=True)
class Phones(FromAudio):
    """A row with the number of each unit that the recognizer finds in the speech, after one of 0 for its start."""

    name = "phones"
    dims = ("phone", "number")

    recognizer: Recognizer

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        speech = self.recognizer.in_speech(data, fitted)
        if not len(speech.rows):
            return np.empty((0, 1), np.float32)
        return np.append(0, 1 + speech.units).astype(np.float32)[:, None]

    def nbytes(self, seconds: float) -> float:
        return 50 * seconds

    def work(self, seconds: float) -> float:
        return 1e-4 * seconds


class Phonetic(CosineSystem, RecognizingSystem, NgramSettings):
    """Phone n-grams, weighted against the background, in a linear model. It is meant for fusion."""

    recognizer: Source = changed(RecognizingSystem, "recognizer", SPHINX)

    def recipe(self, context: Context) -> Scorer:
        phones = Phones(context.rate, recognizer_for(self.recognizer, context))
        vectors = Ngrams(phones, self.vocabulary(phones))
        return self.vector_scorer(vectors, vectors)
