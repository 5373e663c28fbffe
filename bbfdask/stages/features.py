"""The spectral front ends, and their settings."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field

from bbfdask.auto import Auto
from bbfdask.frontend.cepstra import mel_bands, mel_centres, usual_part
from bbfdask.frontend.spectrum import spectrogram
from bbfdask.frontend.trajectories import context_frames
from bbfdask.frontend.vad import marked, speech_mask
from bbfdask.frontend.waveform import Waveform
from bbfdask.stages.kinds import Fitted, FromAudio
from bbfdask.stages.system import Context, Settings, changed

_BAND_STEP = 1 / 8  # of a natural logarithm: 0.54 dB


@dataclass(frozen=True)
class Framed(FromAudio):
    """A front end that gives a row for each frame of speech. `vad` and `vad_db` say how speech is found."""

    window_ms: float
    shift_ms: float
    vad: str
    vad_db: float

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of columns in a row."""

    def nbytes(self, seconds: float) -> float:
        return self.n_frames(seconds) * self.width * np.float32().itemsize

    def n_frames(self, seconds: float) -> float:
        return seconds * 1000 / self.shift_ms

    def work(self, seconds: float) -> float:
        return 5e-6 * self.n_frames(seconds)

    def framing(self, data: Waveform) -> tuple[int, int]:
        """Return the length of a frame and the step between frames, in samples."""
        return data.n_samples(self.window_ms), data.n_samples(self.shift_ms)

    def speech(self, data: Waveform) -> np.ndarray:
        """Return which of the recording's frames are speech, and so get a row."""
        return speech_mask(data, *self.framing(data), self.vad_db, neural=self.vad == "neural")

    def marked(self, data: Waveform) -> Waveform:
        return marked(data) if self.vad == "neural" else data

    def times(self, data: Waveform, frames: np.ndarray) -> np.ndarray:
        """Return the centre of each of the numbered `frames`, in seconds."""
        return data.centres(frames, *self.framing(data))


@dataclass(frozen=True)
class Spectral(Framed):
    """A front end whose row holds the bins of `n_context` frames, `context_step` apart, starting with its own."""

    dims = ("frame", "bin")

    n_context: int
    context_step: int

    @property
    @abstractmethod
    def hertz(self) -> np.ndarray:
        """The centre frequency of each bin of one frame."""

    @property
    def width(self) -> int:
        return len(self.hertz) * self.n_context


@dataclass(frozen=True)
class Spectrogram(Spectral):
    """Raw magnitude spectra, as in the thesis. `xnorm` scales the waveform to a peak of one."""

    name = "spectrogram"

    n_fft: int
    xnorm: bool

    @property
    def hertz(self) -> np.ndarray:
        return np.arange(self.n_fft // 2) * self.rate / self.n_fft

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        return spectrogram(
            data,
            n_fft=self.n_fft,
            window_ms=self.window_ms,
            shift_ms=self.shift_ms,
            vad_db=self.vad_db,
            neural_vad=self.vad == "neural",
            peak_normalize=self.xnorm,
            n_context=self.n_context,
            context_step=self.context_step,
        )


@dataclass(frozen=True)
class Bands(Spectral):
    """Log mel bands, less the utterance's level and `mean_share` of its mean spectral shape."""

    name = "bands"

    n_mels: int
    mean_share: float
    is_rounded: bool

    @property
    def hertz(self) -> np.ndarray:
        return mel_centres(self.n_mels, self.rate)

    @property
    def step(self) -> float | None:
        return _BAND_STEP if self.is_rounded else None

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        if not (speech := self.speech(data)).any():
            return np.empty((0, self.width), np.float32)
        bands = mel_bands(data, *self.framing(data), self.n_mels)
        bands -= usual_part(bands[speech], self.mean_share)
        if self.is_rounded:
            # Adding 0 turns -0 to 0, as storing does.
            bands = np.rint(bands / _BAND_STEP).clip(-127, 127) * _BAND_STEP + 0
        return bands[context_frames(speech, self.n_context, self.context_step)].reshape(-1, self.width)


class VadSettings(Settings):
    vad: Literal["neural", "energy"] = Field("neural", description="How speech is found: by a detector, or by level.")


class FramingSettings(VadSettings):
    window_ms: float = Field(20, ge=1, le=500, description="The length of a frame.")
    shift_ms: float = Field(10, ge=1, le=500, description="The time between frames.")
    vad_db: float = Field(30, gt=0, description="Frames this far under the loudest speech are dropped.")

    @property
    def framing(self) -> dict[str, Any]:
        """The keyword arguments that every `Framed` stage takes from its settings."""
        return {"window_ms": self.window_ms, "shift_ms": self.shift_ms, "vad": self.vad, "vad_db": self.vad_db}


class MelSettings(FramingSettings):
    window_ms: float = Field(25, ge=4, le=500, description="The length of a frame.")
    n_mels: Auto[int] = Field(None, ge=2, le=256, description="Mel bands; auto means 40 at 16 kHz, 30 at 8 kHz.")

    def mels(self, rate: int) -> int:
        """Return the number of mel bands at a sample rate of `rate` hertz."""
        return self.n_mels or (40 if rate >= 16000 else 30)

    def in_effect(self, context: Context) -> dict[str, Any]:
        return super().in_effect(context) | {"n_mels": self.mels(context.rate)}


class ContextSettings(Settings):
    n_context: int = Field(1, ge=1, le=16, description="The frames that a feature's two bins may come from (N_T).")
    context_step: int = Field(1, ge=1, le=100, description="How many frames apart those lie.")


class BandSettings(MelSettings, ContextSettings):
    vad_db: float = changed(FramingSettings, "vad_db", 50)
    n_context: int = changed(ContextSettings, "n_context", 2)
    context_step: int = changed(ContextSettings, "context_step", 3)
    mean_share: Auto[float] = Field(
        None, ge=0, le=1, description="How much of the mean spectrum is subtracted; auto means 0.7, or 1 under 16 kHz."
    )
    round_bands: bool = Field(False, description="Round them to half a decibel, which takes a tenth of the disk.")

    def bands(self, rate: int) -> Bands:
        """Return the front end that these settings describe, at a sample rate of `rate` hertz."""
        share = (0.7 if rate >= 16000 else 1.0) if self.mean_share is None else self.mean_share
        return Bands(
            rate,
            **self.framing,
            n_context=self.n_context,
            context_step=self.context_step,
            n_mels=self.mels(rate),
            mean_share=share,
            is_rounded=self.round_bands,
        )

    def in_effect(self, context: Context) -> dict[str, Any]:
        return super().in_effect(context) | {"mean_share": self.bands(context.rate).mean_share}
