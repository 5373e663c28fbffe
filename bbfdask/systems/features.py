"""Front-end stages, and their settings."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from bbfdask.frontend.spectrum import spectrogram
from bbfdask.frontend.waveform import Waveform
from bbfdask.systems.base import Settings
from bbfdask.systems.stages import Fitted, FromAudio


class FramingSettings(Settings):
    window_ms: float = Field(20, ge=1, le=500, description="The length of a frame.")
    shift_ms: float = Field(10, ge=1, le=500, description="The time between frames.")
    vad_db: float = Field(30, gt=0, description="Frames this far under the loudest speech are dropped.")


@dataclass(frozen=True)
class Framed(FromAudio):
    window_ms: float
    shift_ms: float
    vad_db: float


@dataclass(frozen=True)
class Spectrogram(Framed):
    name = "spectrogram"
    dims = ("frame", "bin")

    n_fft: int
    xnorm: bool

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        framing = {"window_ms": self.window_ms, "shift_ms": self.shift_ms, "vad_db": self.vad_db}
        return spectrogram(data, n_fft=self.n_fft, peak_normalize=self.xnorm, **framing)

    def nbytes(self, seconds: float) -> float:
        return seconds * 1000 / self.shift_ms * self.n_fft * 2
