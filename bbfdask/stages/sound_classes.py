"""Frames that are sorted into two classes of sound, as the thesis proposes."""

from dataclasses import dataclass

import numpy as np

from bbfdask.bbf.evidence import by_class
from bbfdask.errors import InputError
from bbfdask.frontend.pitch import VOICED, pitch
from bbfdask.frontend.waveform import Waveform, inside
from bbfdask.stages.features import Spectral
from bbfdask.stages.kinds import Fitted, FromAudio
from bbfdask.stages.recognizers import Recognizer


@dataclass(frozen=True)
class Classed(FromAudio):
    """The rows of `inner`, each in the block of columns of its sound class, as `by_class` lays them out.

    `labels` is a hash of the corpus's phone labels, which tell consonants from vowels. If it is empty, the `recognizer`
    tells them. Without either, the classes are unvoiced and voiced frames.
    """

    name = "sound-classes"
    dims = ("frame", "class_bin")

    inner: Spectral
    labels: str
    recognizer: Recognizer | None = None

    @property
    def sounds(self) -> tuple[str, str]:
        return ("consonant", "vowel") if self.labels or self.recognizer else ("unvoiced", "voiced")

    def _is_second_class(self, data: Waveform, fitted: Fitted) -> np.ndarray:
        """Return which of the speech frames are vowels or, where nothing tells those, voiced."""
        speech = self.inner.speech(data)
        times = self.inner.times(data, np.flatnonzero(speech))
        if self.recognizer:
            return self.recognizer.of(data, fitted).at(times).is_vowel
        if not self.labels:
            _, strength = pitch(data, *self.inner.framing(data), len(speech))
            return strength[speech] > VOICED
        if data.vowels is None:
            raise InputError("This system was trained on phone labels. Put a .phn file beside each recording.")
        return inside(data.vowels, times)

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        sound = np.where(self._is_second_class(data, fitted), 1, 0)
        return by_class(self.inner.compute(data, content, fitted), sound, len(self.sounds))

    def nbytes(self, seconds: float) -> float:
        return len(self.sounds) * self.inner.nbytes(seconds)

    def n_frames(self, seconds: float) -> float:
        return self.inner.n_frames(seconds)

    def marked(self, data: Waveform) -> Waveform:
        return self.inner.marked(data)
