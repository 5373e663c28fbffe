"""Pitch and energy contours: a weak system, whose errors are not those of the spectral ones."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from bbfdask.auto import Auto
from bbfdask.frontend.pitch import VOICED, pitch
from bbfdask.frontend.trajectories import with_deltas
from bbfdask.frontend.vad import levels
from bbfdask.frontend.waveform import Waveform
from bbfdask.stages.adaptation import AdaptationSettings
from bbfdask.stages.features import Framed, FramingSettings
from bbfdask.stages.kinds import Fitted, Scorer
from bbfdask.stages.system import Context, Norm, System, changed
from bbfdask.stages.ubm import MixtureSettings


@dataclass(frozen=True)
class Contours(Framed):
    """The pitch and the level of each voiced frame, with two derivatives of each.

    Pitch is in semitones above 100 Hz, and the level in decibels above the utterance's mean.
    """

    name = "contours"

    @property
    def width(self) -> int:
        return 6

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        if not (speech := self.speech(data)).any():
            return np.empty((0, self.width), np.float32)
        hertz, strength = pitch(data, *self.framing(data), len(speech))
        voiced = speech & (strength > VOICED)
        kept = np.flatnonzero(voiced if voiced.any() else speech)  # a whisper is still scored
        kept_semitones = median_filter(12 * np.log2(hertz[kept] / 100), 5)  # which removes brief octave errors
        semitones = np.interp(range(len(speech)), kept, kept_semitones)  # the deltas need a value in the gaps too
        level = levels(data, *self.framing(data))
        level = np.maximum(level - level[kept].mean(), -self.vad_db)
        return with_deltas(np.column_stack([semitones, level]), order=2)[kept].astype(np.float32)


class Prosody(System, FramingSettings, MixtureSettings, AdaptationSettings):
    """A GMM-UBM on the contours of pitch and energy. It is meant for fusion."""

    norm: Norm = changed(System, "norm", "s")
    n_gaussians: Auto[int] = changed(MixtureSettings, "n_gaussians", 32)

    def recipe(self, context: Context) -> Scorer:
        return self.adapted(self.mixture(Contours(context.rate, **self.framing), context))
