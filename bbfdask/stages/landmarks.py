"""The stage by which copies of a recording are known."""

from dataclasses import dataclass

import numpy as np

from bbfdask.frontend.landmarks import landmarks
from bbfdask.frontend.waveform import Waveform
from bbfdask.stages.kinds import Fitted, FromAudio


@dataclass(frozen=True)
class Landmarks(FromAudio):
    name = "landmarks"
    dims = ("peak", "frame_bin")

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        return landmarks(data)

    def nbytes(self, seconds: float) -> float:
        return 200 * seconds

    def work(self, seconds: float) -> float:
        return 5e-4 * seconds
