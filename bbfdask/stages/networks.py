"""What neural extractors share: Kaldi's filterbanks in, and one vector out."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from bbfdask.frontend.cepstra import FULL_SCALE, mel_bands
from bbfdask.frontend.trajectories import normalize
from bbfdask.frontend.waveform import Waveform
from bbfdask.stages.features import Framed
from bbfdask.stages.kinds import Derived, Fitted, Resource

N_MELS, WINDOW_MS, SHIFT_MS = 80, 25, 10
USUAL_RATE = 16000
_USUAL_DIMS = 256
_LEAST_FRAMES, _MOST_FRAMES = 25, 6000  # in one pass through a network

Window = Literal["hamming", "povey"]
Scale = Literal["16-bit", "unit"]
FeatureNorm = Literal["mean", "none"]

# For each part of a convention but its rate: the key of sherpa-onnx's metadata, and what its values mean.
METADATA = {
    "window": ("window_type", {"hamming": "hamming", "povey": "povey"}),
    "scale": ("normalize_samples", {"0": "16-bit", "1": "unit"}),
    "norm": ("feature_normalize_type", {"global-mean": "mean", "": "none"}),
}


class Convention(NamedTuple):
    """How the filterbanks that a network was trained on are made."""

    rate: int
    window: Window
    scale: Scale
    norm: FeatureNorm

    def metadata(self) -> dict[str, str]:
        """The convention, as an ONNX file states it."""
        stated = {"sample_rate": str(self.rate)}
        for part, (key, meanings) in METADATA.items():
            stated[key] = next(text for text, meaning in meanings.items() if meaning == getattr(self, part))
        return stated


PRESETS = {
    "wespeaker": Convention(USUAL_RATE, "hamming", "16-bit", "mean"),
    "3d-speaker": Convention(USUAL_RATE, "povey", "unit", "mean"),
}


@dataclass(frozen=True)
class Filterbanks(Framed):
    """Kaldi's log mel bands, in a network's convention. The energy rule leaves the pauses in."""

    name = "filterbanks"

    convention: Convention

    @classmethod
    def at(cls, rate: int, convention: Convention, vad: str) -> "Filterbanks":
        """With no more bandwidth than the run's `rate` has."""
        return cls(min(rate, convention.rate), WINDOW_MS, SHIFT_MS, vad, 50, convention)

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        rate, window, scale, norm = self.convention
        if not (speech := self.speech(data := data.resampled(rate))).any():
            return np.empty((0, N_MELS), np.float32)
        factor = FULL_SCALE if scale == "16-bit" else 1
        bands = mel_bands(data, *self.framing(data), N_MELS, hamming=window == "hamming", scale=factor)
        keeps_pauses = self.vad == "energy" and data.regions is None
        bands = bands if keeps_pauses else bands[speech]
        return normalize(bands, variance=False) if norm == "mean" else bands

    @property
    def width(self) -> int:
        return N_MELS


def parts_of(frames: np.ndarray) -> list[np.ndarray]:
    """Return `frames` as a network takes them: very few are repeated, and many are cut into parts."""
    whole = frames if len(frames) >= _LEAST_FRAMES else np.resize(frames, (_LEAST_FRAMES, frames.shape[1]))
    return np.array_split(whole, math.ceil(len(whole) / _MOST_FRAMES))


def mean_over_parts(network: Callable[[np.ndarray], np.ndarray], frames: np.ndarray) -> np.ndarray:
    """Return the vector of `frames`, which is the mean of the vectors of its parts."""
    return np.mean([network(part) for part in parts_of(frames)], axis=0)


def usual_length(n_frames: int, tolerance: float) -> int:
    """Return one of few lengths, which is at most the share `tolerance` under `n_frames`.

    >>> sorted({usual_length(n, 0.1) for n in range(300, 400)})
    [283, 314, 349, 387]
    """
    n_steps = math.floor(math.log(n_frames / _LEAST_FRAMES) / -math.log(1 - tolerance))
    return min(math.ceil(_LEAST_FRAMES / (1 - tolerance) ** n_steps), n_frames)


@dataclass(frozen=True)
class Embed(Derived):
    """A network's vector of each piece of an utterance."""

    dims = ("session", "feature")

    @abstractmethod
    def network(self, fitted: Fitted) -> Callable[[np.ndarray], np.ndarray]:
        """From filterbanks (n, N_MELS) to a vector."""

    def compute(self, data: np.ndarray, content: str, fitted: Fitted) -> np.ndarray:
        network = self.network(fitted)
        vectors = [mean_over_parts(network, piece) for piece in self.source.pieces(data)]
        return np.array(vectors) if vectors else self.no_vectors(fitted)

    def no_vectors(self, fitted: Fitted) -> np.ndarray:
        """Return the matrix of an utterance without speech."""
        n_dims = len(self.network(fitted)(np.zeros((_LEAST_FRAMES, N_MELS), np.float32)))
        return np.empty((0, n_dims), np.float32)

    def nbytes(self, seconds: float) -> float:
        return 4 * _USUAL_DIMS * self.source.n_pieces(seconds)


@dataclass(frozen=True)
class Exportable(Resource):
    """A trained network that other programs can run."""

    @abstractmethod
    def to_onnx(self, fitted: Fitted) -> bytes: ...
