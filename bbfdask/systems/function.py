"""Any function of the user's from audio to a vector, through the shared back end."""

from dataclasses import dataclass, field
from functools import cache
from typing import Annotated

import numpy as np
from pydantic import Field

from bbfdask.code import Code
from bbfdask.errors import InputError
from bbfdask.frontend.waveform import Waveform
from bbfdask.stages.kinds import Fitted, FromAudio, Scorer
from bbfdask.stages.system import IS_CODE, Context
from bbfdask.stages.vectors import CosineSystem


@dataclass(frozen=True)
class Extracted(FromAudio):
    """The vector that the `extractor` makes of a whole recording. `key` stands for its code."""

    name = "extracted"
    dims = ("session", "feature")

    extractor: Code = field(metadata={"keyed": False})
    key: str

    def vector(self, samples: np.ndarray) -> np.ndarray:
        extractor, name = self.extractor.load(), self.extractor.name
        try:
            vector = np.squeeze(np.asarray(extractor(samples, self.rate), np.float32))
        except Exception as error:  # whatever the user's function raises
            fault = f"{name} failed on {len(samples) / self.rate:.2f} s of audio: {type(error).__name__}: {error}"
            raise InputError(f"{fault}. It must take (samples, rate), and return a vector.") from error
        if vector.ndim != 1 or not vector.size or not np.isfinite(vector).all():
            fault = "values that are not finite" if vector.ndim == 1 and vector.size else f"the shape {vector.shape}"
            raise InputError(
                f"{name} gave {fault} for {len(samples) / self.rate:.2f} s of audio. It must give a vector."
            )
        return vector

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        samples = np.concatenate([np.empty(0, np.float32), *data.blocks()])  # a copy, which the function may change
        if not samples.any():
            return np.empty((0, _length(self)), np.float32)
        if len(vector := self.vector(samples)) != _length(self):
            raise InputError(f"The vectors of {self.extractor.name} differ in length. Pool its frames into one vector.")
        return vector[None]

    def work(self, seconds: float) -> float:
        return 0.01 * seconds


@cache
def _length(stage: Extracted) -> int:
    """Return the length of the vector of some noise, which all others must have too."""
    return len(stage.vector(np.random.default_rng(0).normal(0, 0.1, 2 * stage.rate).astype(np.float32)))


class Function(CosineSystem):
    """The vectors of the user's function."""

    extractor: Annotated[str, IS_CODE] = Field(description="A function of `samples, rate`, as MODULE:NAME.")

    @property
    def learns(self) -> bool:
        return self.steps.learns

    def recipe(self, context: Context) -> Scorer:
        code = Code.stored(self.extractor)
        vectors = Extracted(context.rate, code, code.key)
        return self.vector_scorer(vectors, vectors)
