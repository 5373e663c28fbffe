"""I-vectors whose frames a recognizer aligns, in place of a UBM (Lei et al., 2014)."""

from dataclasses import dataclass

import numpy as np

from bbfdask.frontend.recognition import N_LIKELIEST
from bbfdask.frontend.waveform import Waveform
from bbfdask.models import Arrays, aligned, gmm
from bbfdask.stages.cepstral import Cepstra
from bbfdask.stages.factors import IvectorSystem
from bbfdask.stages.kinds import Fitted, Scorer
from bbfdask.stages.recognizers import Recognizer, RecognizingSystem, recognizer_for
from bbfdask.stages.system import Context
from bbfdask.stages.ubm import Ubm


@dataclass(frozen=True)
class AlignedCepstra(Cepstra):
    """Each row ends in its frame's alignment, which `width` does not count. A copy gets that of its original."""

    name = "aligned-cepstra"

    recognizer: Recognizer

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        if not (speech := self.speech(data)).any():
            return np.empty((0, self.width + 2 * N_LIKELIEST), np.float32)
        recognition = self.recognizer.of(data, fitted).at(self.times(data, np.flatnonzero(speech)))
        return np.hstack([self.of_speech(data, speech), recognition.alignment])


@dataclass(frozen=True)
class AlignedUbm(Ubm):
    """Gaussians for each of the recognizer's units."""

    name = "aligned-ubm"

    def grown(self, frames: np.ndarray) -> Arrays:
        return aligned.grow(frames, self.source.width, self.n_gaussians, floor=self.variance_floor)

    def mixture(self, arrays: Arrays) -> gmm.Mixture:
        return aligned.AlignedMixture(arrays)

    def maximized(self, state: Arrays, sums: Arrays) -> Arrays:
        return aligned.maximize(state, sums)


class DnnIvector(IvectorSystem, RecognizingSystem):
    """I-vectors that compare voices sound by sound, as a recognizer tells the sounds."""

    def recipe(self, context: Context) -> Scorer:
        recognizer = recognizer_for(self.recognizer, context)
        frames = AlignedCepstra(**vars(self.front_end(context.rate)), recognizer=recognizer)
        return self.ivectors(AlignedUbm(**vars(self.mixture(frames, context))), context)
