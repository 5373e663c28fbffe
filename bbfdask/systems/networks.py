"""What neural extractors share: WeSpeaker's filterbanks in, and one vector out."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bbfdask.frontend.cepstra import mel_bands
from bbfdask.frontend.trajectories import normalize
from bbfdask.frontend.waveform import Waveform
from bbfdask.systems.features import Framed
from bbfdask.systems.stages import Derived, Fitted, Resource

N_MELS = 80
_LEAST_FRAMES, _MOST_FRAMES = 25, 6000  # in one pass through a network


@dataclass(frozen=True)
class Filterbanks(Framed):
    """Kaldi's log mel bands with a Hamming window, less their mean. The energy rule leaves the pauses in."""

    name = "filterbanks"

    network_rate: int

    @classmethod
    def at(cls, rate: int, network_rate: int, vad: str) -> "Filterbanks":
        """For a network of `network_rate`, with no more bandwidth than the run's `rate` has."""
        return cls(min(rate, network_rate), 25, 10, vad, 50, network_rate)

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        if not (speech := self.speech(data := data.resampled(self.network_rate))).any():
            return np.empty((0, N_MELS), np.float32)
        bands = mel_bands(data, *self.framing(data), N_MELS, hamming=True)
        keeps_pauses = self.vad == "energy" and data.regions is None
        return normalize(bands if keeps_pauses else bands[speech], variance=False)

    @property
    def width(self) -> int:
        return N_MELS


@dataclass(frozen=True)
class Embed(Derived):
    """A very short piece is repeated, and a long one gets the mean of its parts' vectors."""

    dims = ("session", "feature")

    @abstractmethod
    def network(self, fitted: Fitted) -> Callable[[np.ndarray], np.ndarray]:
        """From filterbanks (n, N_MELS) to a vector."""

    def compute(self, data: np.ndarray, content: str, fitted: Fitted) -> np.ndarray:
        network, vectors = self.network(fitted), []
        for piece in self.source.pieces(data):
            whole = np.resize(piece, (max(len(piece), _LEAST_FRAMES), N_MELS))
            vectors.append(
                np.mean([network(part) for part in np.array_split(whole, -(-len(whole) // _MOST_FRAMES))], 0)
            )
        return np.array(vectors) if vectors else network(np.zeros((_LEAST_FRAMES, N_MELS), np.float32))[None][:0]


@dataclass(frozen=True)
class Exportable(Resource):
    """A trained network that other programs can run."""

    @abstractmethod
    def to_onnx(self, fitted: Fitted) -> bytes: ...
