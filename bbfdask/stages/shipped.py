"""The small network that comes with the package, and what it hears. `bbf-net` uses it, and so does finding turns."""

import hashlib
import io
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from bbfdask.errors import InputError
from bbfdask.frontend.cepstra import mel_powers, relative_log_bands
from bbfdask.frontend.waveform import Waveform
from bbfdask.models import Arrays
from bbfdask.stages.features import Framed
from bbfdask.stages.kinds import Fitted, Imported

BAND_FLOOR = 1e-6  # so that what a codec or a filter leaves 60 dB down looks the same, whatever it is
_FOLDER = Path(__file__).parents[1] / "systems/data"


def usual_mels(rate: int) -> int:
    return 80 if rate >= 16000 else 56


def usual_mean_share(rate: int) -> float:
    """Return how much of the mean spectrum is taken off. That of a telephone call is mostly the line's."""
    return 0.8 if rate >= 16000 else 1.0


@dataclass(frozen=True)
class NetworkBands(Framed):
    """What the network hears: the `relative_log_bands` of the speech."""

    name = "network-bands"

    n_mels: int
    mean_share: float

    @property
    def width(self) -> int:
        return self.n_mels

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        if not (speech := self.speech(data)).any():
            return np.empty((0, self.width), np.float32)
        powers = mel_powers(data, *self.framing(data), self.n_mels)[speech]
        return relative_log_bands(powers, self.mean_share, BAND_FLOOR)


@dataclass(frozen=True)
class ShippedNetwork(Imported):
    """The weights that recipes/network.py has trained."""

    name = "shipped-network"

    def parse(self, data: bytes) -> Arrays:
        with np.load(io.BytesIO(data)) as stored:
            return dict(stored)


@cache
def shipped_network(rate: int) -> ShippedNetwork:
    if not (path := _FOLDER / f"network-{rate}.npz").exists():
        raise InputError(f"No network is shipped for {rate} Hz. Set sample_rate to 16000 or 8000, or network=trained.")
    return ShippedNetwork(str(path), hashlib.sha256(path.read_bytes()).hexdigest())
