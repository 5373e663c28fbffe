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


@dataclass(frozen=True)
class Cepstra(Framed):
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
        n = self.n_ceps + (self.energy == "none")
        if self.cepstra == "lpcc":
            static = cepstra.lpcc(power, n, self.lpc_order)
        else:
            static = cepstra.mfcc(cepstra.log_mel(power, self.rate, self.n_mels), n)
        if self.energy == "log":
            static[:, 0] = cepstra.floored_log(energy)
        return static[:, -self.n_ceps :]

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        if not (speech := self.speech(data)).any():
            return np.empty((0, self.width), np.float32)
        features = np.concatenate(
            [self._static(*batch) for batch in cepstra.power_spectra(data, *self.framing(data), wiener=self.wiener)]
        )
        features = trajectories.with_deltas(trajectories.rasta(features) if self.rasta else features, self.deltas)[
            speech
        ]
        seconds = self.feature_norm_seconds
        span = len(features) if seconds is None else max(round(1000 * seconds / self.shift_ms), 2)
        if self.feature_norm == "warp":
            return trajectories.warp(features, span)
        if self.feature_norm == "none":
            return features
        return trajectories.normalize(features, variance=self.feature_norm == "mean-variance", window=span)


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
        sizes: dict[str, Any] = {
            "n_ceps": self.n_ceps or (30 if rate >= 16000 else 20),
            "n_mels": self.mels(rate),
            "feature_norm_seconds": self.feature_norm_seconds or (3.0 if self.feature_norm == "warp" else None),
        }
        if self.cepstra == "mfcc" and sizes["n_ceps"] + (self.energy == "none") > sizes["n_mels"]:
            raise InputError(f"{sizes['n_mels']} mel bands cannot give {sizes['n_ceps']} cepstra. Raise n_mels.")
        return Cepstra(rate, **self.model_dump(include=set(CepstralSettings.model_fields)) | sizes)

    def in_effect(self, context: Context) -> dict[str, Any]:
        stage = self.front_end(context.rate)
        return super().in_effect(context) | {"n_ceps": stage.n_ceps, "feature_norm_seconds": stage.feature_norm_seconds}
