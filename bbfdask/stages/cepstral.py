"""The cepstral front end of the GMM systems, and its settings."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field

from bbfdask.auto import Auto
from bbfdask.errors import InputError
from bbfdask.frontend import cepstra, trajectories
from bbfdask.frontend.waveform import Waveform
from bbfdask.stages.features import Framed, MelSettings
from bbfdask.stages.kinds import Fitted
from bbfdask.stages.system import Context, changed


def _first_cepstrum(energy: str) -> int:
    """Return the number of the first coefficient that is kept: c1 where no measure of energy stands before it."""
    return 1 if energy == "none" else 0


@dataclass(frozen=True)
class Cepstra(Framed):
    """Cepstra and their deltas, on the frames of speech. `CepstralSettings` describes the fields."""

    name = "cepstra"

    cepstra: str
    n_ceps: int
    n_mels: int
    lpc_order: int
    energy: str
    deltas: int
    wiener: bool
    rasta: bool
    feature_norm: str
    feature_norm_seconds: float | None

    @property
    def width(self) -> int:
        return self.n_ceps * (1 + self.deltas)

    def _static(self, power: np.ndarray, energy: np.ndarray) -> np.ndarray:
        """Return the `n_ceps` coefficients of each frame, before any deltas."""
        first = _first_cepstrum(self.energy)
        if self.cepstra == "lpcc":
            static = cepstra.lpcc(power, first + self.n_ceps, self.lpc_order)
        else:
            static = cepstra.mfcc(cepstra.log_mel(power, self.rate, self.n_mels), first + self.n_ceps)
        if self.energy == "log":
            static[:, 0] = cepstra.floored_log(energy)  # in place of c0
        return static[:, first:]

    def _normalized(self, features: np.ndarray) -> np.ndarray:
        if self.feature_norm == "none":
            return features
        if self.feature_norm_seconds is None:
            window = len(features)
        else:
            window = max(round(1000 * self.feature_norm_seconds / self.shift_ms), 2)
        if self.feature_norm == "warp":
            return trajectories.warp(features, window)
        return trajectories.normalize(features, variance=self.feature_norm == "mean-variance", window=window)

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        speech = self.speech(data)
        return self.of_speech(data, speech) if speech.any() else np.empty((0, self.width), np.float32)

    def of_speech(self, data: Waveform, speech: np.ndarray) -> np.ndarray:
        """Return the cepstra of the frames that `speech` marks."""
        batches = cepstra.power_spectra(data, *self.framing(data), wiener=self.wiener)
        features = np.concatenate([self._static(power, energy) for power, energy in batches])
        if self.rasta:
            features = trajectories.rasta(features)
        features = trajectories.with_deltas(features, self.deltas)  # before the pauses go, which would leave jumps
        return self._normalized(features[speech])


class CepstralSettings(MelSettings):
    vad_db: float = changed(MelSettings, "vad_db", 40)
    cepstra: Literal["mfcc", "lpcc"] = Field("mfcc", description="Mel or linear-prediction cepstra.")
    n_ceps: Auto[int] = Field(None, ge=1, le=128, description="Cepstra a frame; auto means 30 at 16 kHz, 20 at 8 kHz.")
    lpc_order: int = Field(20, ge=1, le=30, description="The order of the predictor, for LPCC.")
    energy: Literal["log", "c0", "none"] = Field("log", description="What stands before c1.")
    deltas: int = Field(1, ge=0, le=2, description="Add deltas (1), and double deltas (2).")
    wiener: bool = Field(False, description="Filter out steady noise.")
    rasta: bool = Field(False, description="Band-pass each cepstrum along time.")
    feature_norm: Literal["none", "mean", "mean-variance", "warp"] = Field("mean", description="Feature normalization.")
    feature_norm_seconds: Auto[float] = Field(
        None, gt=0, description="Its sliding window; auto means the whole utterance, or 3 s for warping."
    )

    def front_end(self, rate: int) -> Cepstra:
        """Return the front end that these settings describe, at a sample rate of `rate` hertz."""
        n_ceps, n_mels = self.n_ceps or (30 if rate >= 16000 else 20), self.mels(rate)
        if self.cepstra == "mfcc" and _first_cepstrum(self.energy) + n_ceps > n_mels:
            raise InputError(f"{n_mels} mel bands cannot give {n_ceps} cepstra. Raise n_mels.")
        return Cepstra(
            rate,
            **self.framing,
            cepstra=self.cepstra,
            n_ceps=n_ceps,
            n_mels=n_mels,
            lpc_order=self.lpc_order,
            energy=self.energy,
            deltas=self.deltas,
            wiener=self.wiener,
            rasta=self.rasta,
            feature_norm=self.feature_norm,
            feature_norm_seconds=self.feature_norm_seconds or (3.0 if self.feature_norm == "warp" else None),
        )

    def in_effect(self, context: Context) -> dict[str, Any]:
        stage = self.front_end(context.rate)
        return super().in_effect(context) | {"n_ceps": stage.n_ceps, "feature_norm_seconds": stage.feature_norm_seconds}
