"""A bank of binary features and a small network, as one vector through the shared back end."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from bbfdask.auto import Auto
from bbfdask.errors import InputError, require_extra
from bbfdask.frontend.waveform import Waveform
from bbfdask.matrices import Matrices
from bbfdask.models import Arrays, backend, linear
from bbfdask.models.voice_net import Sizes, VoiceNet
from bbfdask.stages.bank import BACK_END_UTTERANCES, FIRING_SECONDS, BankSettings, FeatureBank
from bbfdask.stages.data import Enrolments
from bbfdask.stages.features import Bands
from bbfdask.stages.kinds import Derived, Fitted, FromAudio, Resource, Scorer
from bbfdask.stages.learning import LearningSettings, LearntNetwork, NetworkInputs, Spectra
from bbfdask.stages.networks import SHIFT_MS, WINDOW_MS, mean_over_parts
from bbfdask.stages.shipped import (
    BAND_FLOOR,
    NetworkBands,
    ShippedNetwork,
    shipped_network,
    usual_mean_share,
    usual_mels,
)
from bbfdask.stages.system import Context, changed
from bbfdask.stages.vectors import Backend, CosineSystem, MeanVector, Similarity
from bbfdask.stages.workload import PRODUCT_SECONDS

if TYPE_CHECKING:
    from torch import nn

_SHRINKAGE = 0.03
_NETWORK_SETTINGS = ("network_mels", "n_planes", "layer_size", "n_dims", "attention", *LearningSettings.model_fields)


@dataclass(frozen=True)
class BothBands(FromAudio):
    """The frames of the bank and those of the network, side by side. The one that has a few more loses its last."""

    name = "both-bands"

    for_bank: Bands
    for_network: NetworkBands

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        views = [stage.compute(data, content, fitted) for stage in (self.for_bank, self.for_network)]
        return np.hstack([view[: min(map(len, views))] for view in views])

    def apart(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.hsplit(rows, [self.for_bank.width])

    def marked(self, data: Waveform) -> Waveform:
        return self.for_bank.marked(data)

    def nbytes(self, seconds: float) -> float:
        return self.for_bank.nbytes(seconds) + self.for_network.nbytes(seconds)


@dataclass(frozen=True)
class SmallNetwork(LearntNetwork):
    name = "small-network"

    sizes: Sizes
    mean_share: float

    def inputs(self) -> NetworkInputs:
        return NetworkInputs(self.sizes.n_mels, self.mean_share, BAND_FLOOR)

    def untrained(self) -> "nn.Module":
        from bbfdask.models.voice_net_torch import TrainableVoiceNet

        return TrainableVoiceNet(self.sizes)

    @property
    def vector_length(self) -> int:
        return self.sizes.n_dims

    @property
    def n_multiplications(self) -> float:
        return self.sizes.n_multiplications

    def finished(self, state: Arrays) -> Arrays:
        from bbfdask.models import training, voice_net_torch

        network = voice_net_torch.TrainableVoiceNet(self.sizes)
        training.load(network, state)
        return voice_net_torch.folded(network, state["centre"])


def _single_precision(arrays: Arrays) -> Arrays:
    return {name: array.astype(np.float32) for name, array in arrays.items()}


@dataclass(frozen=True)
class Joined(Derived):
    """The bank's damped rates and then the network's vector, so that `bank_share` of a cosine is the bank's."""

    name = "joined-vectors"
    dims = ("session", "feature")

    source: BothBands
    bank: FeatureBank
    damping: Backend
    network: SmallNetwork | ShippedNetwork
    sizes: Sizes
    bank_share: float

    def compute(self, data: np.ndarray, content: str, fitted: Fitted) -> np.ndarray:
        if not len(data):
            return np.empty((0, self.bank.n_features + self.sizes.n_dims), np.float32)
        for_bank, for_network = self.source.apart(data)
        damping = fitted[self.damping].prepared(_single_precision)
        rates = backend.damped(damping, self.bank.ready(fitted).vector(for_bank) - damping["mean"])
        heard = mean_over_parts(fitted[self.network].prepared(VoiceNet), for_network)
        halves = math.sqrt(self.bank_share) * linear.unit(rates), math.sqrt(1 - self.bank_share) * linear.unit(heard)
        return np.concatenate(halves, dtype=np.float32)[None]

    def nbytes(self, seconds: float) -> float:
        return 4 * (self.bank.n_features + self.sizes.n_dims)

    def work(self, seconds: float) -> float:
        a_frame = self.bank.n_features * FIRING_SECONDS + 2 * self.sizes.n_multiplications * PRODUCT_SECONDS
        return 1e-3 + self.n_frames(seconds) * a_frame


@dataclass(frozen=True)
class PooledJoined(MeanVector):
    """The vector of all a speaker's frames together."""

    name = "pooled-joined"

    joined: Joined

    def fits(self) -> list[Resource]:
        return list(dict.fromkeys([*super().fits(), *self.joined.fits()]))

    @property
    def of_one_utterance(self) -> MeanVector:
        return MeanVector(self.joined, self.backend)

    def vectors(self, enrolments: Enrolments, fitted: Fitted) -> Matrices:
        return Matrices.of(self.joined.compute(frames, "", fitted) for frames in enrolments.pooled)

    def nbytes(self, seconds: float) -> float:
        return 2 * self.joined.nbytes(seconds)

    def work(self, seconds: float, n_background_speakers: int) -> float:
        return self.joined.work(seconds)


class BbfNet(CosineSystem, BankSettings, LearningSettings):
    """The rates of `bbf-vector` beside the vector of a small network, compared by their cosine."""

    cohort_size: int = changed(CosineSystem, "cohort_size", 1500)
    cohort_top: int = changed(CosineSystem, "cohort_top", 100)
    centre: bool = changed(CosineSystem, "centre", False)  # both halves are centred already
    network: Literal["trained", "shipped"] = Field(
        "trained", description="Train the network on the background, or take the one that comes with bbfdask."
    )
    bank_share: float = Field(0.6, ge=0, le=1, description="The bank's share of the cosine; the network has the rest.")
    bank_nuisance_rank: int = Field(600, ge=0, description="The directions that are damped in the bank's rates.")
    network_mels: Auto[int] = Field(
        None, ge=8, le=128, description="The network's mel bands; auto means 80 at 16 kHz, 56 at 8 kHz."
    )
    n_planes: int = Field(16, ge=0, le=128, description="The channels of its first, two-dimensional layers.")
    layer_size: int = Field(160, ge=4, le=2048, description="The width of its layers along time.")
    n_dims: int = Field(192, ge=2, le=2048, description="The length of its vector.")
    attention: bool = Field(True, description="Let it weigh its channels and frames by what it hears.")

    @property
    def origin(self) -> str | None:
        return "its network comes with bbfdask" if self.network == "shipped" else None

    def require_trainable(self) -> None:
        if self.shift_ms != SHIFT_MS:
            raise InputError(f"The frames of bbf-net are {SHIFT_MS} ms apart. Leave shift_ms out.")
        if self.network == "trained":
            require_extra("torch", "torch")
        elif unused := [key for key in _NETWORK_SETTINGS if getattr(self, key) != BbfNet.model_fields[key].default]:
            raise InputError(f"The setting {unused[0]} has no effect on the shipped network. Leave it out.")

    def in_effect(self, context: Context) -> dict[str, Any]:
        return super().in_effect(context) | {"network_mels": self.network_mels or usual_mels(context.rate)}

    def _network(self, bands: NetworkBands, sizes: Sizes, context: Context) -> SmallNetwork | ShippedNetwork:
        if self.network == "shipped":
            return shipped_network(context.rate)
        spectra = Spectra(context.rate, WINDOW_MS, SHIFT_MS, self.vad, self.vad_db, hamming=False)
        return SmallNetwork(
            **self.learning(spectra, context, sizes.n_multiplications), sizes=sizes, mean_share=bands.mean_share
        )

    def recipe(self, context: Context) -> Scorer:
        n_mels, mean_share = self.in_effect(context)["network_mels"], usual_mean_share(context.rate)
        bands = NetworkBands(context.rate, WINDOW_MS, SHIFT_MS, self.vad, self.vad_db, n_mels, mean_share)
        sizes = Sizes(n_mels, self.n_planes, self.layer_size, self.n_dims, self.attention)
        both, bank = BothBands(context.rate, self.bands(context.rate), bands), self.bank(context)
        damping = bank.backend(backend.Recipe.damping(self.bank_nuisance_rank, _SHRINKAGE))
        joined = Joined(both, bank, damping, self._network(bands, sizes, context), sizes, self.bank_share)
        fit = Backend(joined, self.steps, BACK_END_UTTERANCES)
        return Similarity(joined, PooledJoined(both, fit, joined), fit)
