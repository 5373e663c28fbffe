"""The stages that say how much speech a recording holds, and what its conditions are like. All systems share them."""

from dataclasses import dataclass

import numpy as np

from bbfdask.frontend.description import WIDTH, describe, pooled, speech_of
from bbfdask.frontend.waveform import Waveform
from bbfdask.stages.data import Enrolment
from bbfdask.stages.kinds import Fitted, FromAudio, PerModel


@dataclass(frozen=True)
class FindSpeech(FromAudio):
    name = "find-speech"
    kept_under = "descriptions"
    dims = ("recording", "seconds")

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        return np.full((1, 1), speech_of(data)[0], np.float32)

    def nbytes(self, seconds: float) -> float:
        return 4

    def work(self, seconds: float) -> float:
        return 5e-5 * seconds


@dataclass(frozen=True)
class Describe(FromAudio):
    name = "describe"
    kept_under = "descriptions"
    dims = ("recording", "seconds_curves")

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        return describe(data)

    def nbytes(self, seconds: float) -> float:
        return 4 * WIDTH


@dataclass(frozen=True)
class DescribeEnrolment(PerModel):
    name = "describe-enrolment"
    kept_under = "descriptions"
    dims = ("enrolment", "seconds_curves")

    def train(self, enrolment: Enrolment, fitted: Fitted) -> np.ndarray:
        return pooled(enrolment.data)

    def nbytes(self, seconds: float) -> float:
        return 4 * WIDTH
