"""X-vectors (Snyder et al., 2018): a network trained on the background, with the shared back end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from bbfdask.auto import Auto
from bbfdask.errors import require_extra
from bbfdask.stages.features import VadSettings
from bbfdask.stages.kinds import Fitted, Scorer
from bbfdask.stages.learning import LearningSettings, LearntNetwork, NetworkInputs, Spectra
from bbfdask.stages.networks import N_MELS, PRESETS, Convention, Embed, Exportable, Filterbanks
from bbfdask.stages.system import Context, Norm, System, changed
from bbfdask.stages.variants import VariantSettings
from bbfdask.stages.vectors import BackendSettings
from bbfdask.stages.workload import PRODUCT_SECONDS

if TYPE_CHECKING:
    from torch import nn

_LARGE_SECONDS = 50 * 3600
_FAMILY = "wespeaker"


def _convention(rate: int) -> Convention:
    return PRESETS[_FAMILY]._replace(rate=rate)


def _n_multiplications(n_channels: int) -> int:
    return n_channels * (5 * N_MELS + 10 * n_channels)


@dataclass(frozen=True)
class Network(LearntNetwork, Exportable):
    name = "network"
    version = 2

    n_channels: int
    n_dims: int

    def inputs(self) -> NetworkInputs:
        return NetworkInputs(n_mels=N_MELS, mean_share=1.0, floor=0.0)

    def untrained(self) -> "nn.Module":
        from bbfdask.models.tdnn import Tdnn

        return Tdnn(N_MELS, self.n_channels, self.n_dims)

    @property
    def vector_length(self) -> int:
        return self.n_dims

    @property
    def n_multiplications(self) -> float:
        return _n_multiplications(self.n_channels)

    def to_onnx(self, fitted: Fitted) -> bytes:
        require_extra("onnxscript", "torch")
        from bbfdask.models import tdnn

        # sherpa-onnx will not load a file that lacks one of these.
        about = {"framework": _FAMILY, "language": "unknown", "output_dim": str(self.n_dims)}
        return tdnn.to_onnx(fitted[self], about | _convention(self.source.rate).metadata())


@dataclass(frozen=True)
class Xvectors(Embed):
    name = "x-vectors"

    trained: Network

    def network(self, fitted: Fitted) -> Callable[[np.ndarray], np.ndarray]:
        from bbfdask.models import tdnn

        return fitted[self.trained].prepared(tdnn.extractor)

    def work(self, seconds: float) -> float:
        return 2 * self.n_frames(seconds) * self.trained.n_multiplications * PRODUCT_SECONDS


class Xvector(System, VadSettings, VariantSettings, BackendSettings, LearningSettings):
    """A time-delay network with statistics pooling, trained to tell the background's speakers apart; PLDA scores."""

    extra = ("torch", "torch")

    norm: Norm = changed(System, "norm", "s")
    layer_size: Auto[int] = Field(None, ge=4, le=2048, description="Its width; auto means 128, or 512 past 50 hours.")
    n_dims: int = Field(128, ge=2, le=2048, description="An x-vector's length.")

    def in_effect(self, context: Context) -> dict[str, Any]:
        size = self.layer_size or (128 if context.seconds < _LARGE_SECONDS else 512)
        return super().in_effect(context) | {"layer_size": size}

    def recipe(self, context: Context) -> Scorer:
        variants = self.variants(frames := Filterbanks.at(context.rate, _convention(context.rate), self.vad), context)
        spectra = Spectra(frames.rate, frames.window_ms, frames.shift_ms, frames.vad, frames.vad_db, hamming=True)
        size = self.in_effect(context)["layer_size"]
        network = Network(
            **self.learning(spectra, context, _n_multiplications(size)), n_channels=size, n_dims=self.n_dims
        )
        return self.vector_scorer(Xvectors(frames, network), Xvectors(variants, network))
