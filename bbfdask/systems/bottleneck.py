"""I-vectors of a recognizer's hidden layer, reduced to a few features, alone or beside cepstra."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from bbfdask.auto import Auto
from bbfdask.errors import InputError
from bbfdask.frontend.recognition import hidden_features
from bbfdask.frontend.waveform import Waveform
from bbfdask.models.backend import Recipe
from bbfdask.stages.cepstral import Cepstra
from bbfdask.stages.factors import IvectorSystem
from bbfdask.stages.kinds import Fitted, FromAudio, Scorer
from bbfdask.stages.recognizers import SPHINX, USUAL_LAYER, Recognizer, RecognizingSystem, recognizer_for
from bbfdask.stages.system import Context, changed
from bbfdask.stages.vectors import Backend

_USUAL_FEATURES = 768
_SHRINKAGE = 0.05


@dataclass(frozen=True)
class HiddenMeans(FromAudio):
    """The mean of the hidden layer over each stretch of about `cut_seconds` of speech."""

    name = "hidden-means"
    dims = ("session", "feature")

    recognizer: Recognizer
    cut_seconds: float

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        hidden = hidden_features(self.recognizer.in_speech(data, fitted).rows)
        if not len(hidden):
            return hidden
        n_cuts = max(round(len(hidden) / self.recognizer.n_frames(self.cut_seconds)), 1)
        return np.array([cut.mean(axis=0) for cut in np.array_split(hidden, n_cuts)])

    def n_pieces(self, seconds: float) -> float:
        return max(seconds / self.cut_seconds, 1)

    def nbytes(self, seconds: float) -> float:
        return 4 * _USUAL_FEATURES * self.n_pieces(seconds)


@dataclass(frozen=True)
class HiddenFeatures(Cepstra):
    """The hidden layer at each frame of speech, reduced to `n_hidden` features, after any cepstra."""

    name = "hidden-features"

    recognizer: Recognizer
    reduction: Backend
    n_hidden: int
    with_cepstra: bool

    @property
    def width(self) -> int:
        return self.n_hidden + (super().width if self.with_cepstra else 0)

    @property
    def recognizes_copies(self) -> bool:
        return True

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        if not (speech := self.speech(data)).any():
            return np.empty((0, self.width), np.float32)
        recognition = self.recognizer.of(data, fitted).at(self.times(data, np.flatnonzero(speech)))
        reduced = self.reduction.transform(fitted).projected(hidden_features(recognition.rows)).astype(np.float32)
        reduced = np.pad(reduced, [(0, 0), (0, self.n_hidden - reduced.shape[1])])  # few speakers give few directions
        return np.hstack([self.of_speech(data, speech), reduced]) if self.with_cepstra else reduced


class Bottleneck(IvectorSystem, RecognizingSystem):
    """I-vectors of the features that a recognizer has learnt."""

    n_gaussians: Auto[int] = changed(IvectorSystem, "n_gaussians", 4)  # more would part the speakers, not the sounds
    n_factors: Auto[int] = changed(IvectorSystem, "n_factors", 200)
    augment: Auto[int] = changed(IvectorSystem, "augment", 0)
    hidden_layer: int = Field(
        USUAL_LAYER, ge=0, description="The recognizer's layers before the features, or all of them."
    )
    n_hidden: int = Field(150, ge=1, le=512, description="The directions of those that best tell speakers apart.")
    with_cepstra: bool = Field(True, description="Join the cepstra to them.")

    def require_trainable(self) -> None:
        if self.recognizer == SPHINX:
            raise InputError(f"{SPHINX} has no hidden layer. Give bottleneck a network as its recognizer.")
        super().require_trainable()

    def recipe(self, context: Context) -> Scorer:
        recognizer = recognizer_for(self.recognizer, context, layer=self.hidden_layer)
        lda = Recipe.lda(self.n_hidden, _SHRINKAGE)
        frames = HiddenFeatures(
            **vars(self.front_end(context.rate)),
            recognizer=recognizer,
            reduction=Backend(HiddenMeans(context.rate, recognizer, self.cut_seconds), lda, None),
            n_hidden=self.n_hidden,
            with_cepstra=self.with_cepstra,
        )
        return self.ivectors(self.mixture(frames, context), context)
