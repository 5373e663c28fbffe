"""The system of the thesis (Fér, 2012)."""

from typing import Any, Literal

from pydantic import Field

from bbfdask.auto import Auto
from bbfdask.stages.features import ContextSettings, FramingSettings, Spectrogram
from bbfdask.stages.kinds import Scorer
from bbfdask.stages.system import Context, changed
from bbfdask.stages.voting import BoostingSystem


class BbfClassic(BoostingSystem, ContextSettings, FramingSettings):
    """Boosted differences of raw magnitude spectra. Good within a recording session, poor across channels."""

    vad: Literal["neural", "energy"] = changed(FramingSettings, "vad", "energy")
    n_fft: Auto[int] = Field(None, ge=4, le=8192, description="FFT length; auto means 16 ms, or a shorter window's.")
    xnorm: bool = Field(False, description="Scale each utterance to a peak of one.")

    def in_effect(self, context: Context) -> dict[str, Any]:
        n_fft = self.n_fft or round(context.rate * min(self.window_ms, 16) / 1000)
        return super().in_effect(context) | {"n_fft": n_fft}

    def recipe(self, context: Context) -> Scorer:
        n_fft = self.in_effect(context)["n_fft"]
        frames = Spectrogram(
            context.rate,
            **self.framing,
            n_context=self.n_context,
            context_step=self.context_step,
            n_fft=n_fft,
            xnorm=self.xnorm,
        )
        return self.boosted(frames, context)
