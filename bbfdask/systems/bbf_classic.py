"""The system of the thesis (Fér, 2012)."""

from pydantic import Field

from bbfdask.systems.base import Context, System
from bbfdask.systems.boosting import BoostingSettings
from bbfdask.systems.features import FramingSettings, Spectrogram
from bbfdask.systems.stages import Scorer


class BbfClassic(System, BoostingSettings, FramingSettings):
    """Boosted differences of raw magnitude spectra. Good within a recording session, poor across channels."""

    n_fft: int | None = Field(None, ge=4, le=8192, description="FFT length; none means 256 at 16 kHz, 128 at 8 kHz.")
    xnorm: bool = Field(False, description="Scale each utterance to a peak of one.")

    def recipe(self, context: Context) -> Scorer:
        n_fft = self.n_fft or round(context.rate * 0.016)
        frames = Spectrogram(context.rate, self.window_ms, self.shift_ms, self.vad_db, n_fft, self.xnorm)
        return self.boosted(frames, context.seed)
