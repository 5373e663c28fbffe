"""Training a network on the background, which `bbf-net` and `xvector` share.

Only each utterance's spectrum is stored. New voices and conditions are made of it as the network learns.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from bbfdask.errors import InputError
from bbfdask.frontend.band_conditions import draw_conditions
from bbfdask.frontend.cepstra import fft_length, mel_bank, power_spectra
from bbfdask.frontend.waveform import Waveform
from bbfdask.keys import number
from bbfdask.levels import decibels
from bbfdask.models import Arrays
from bbfdask.stages.data import Background
from bbfdask.stages.features import Framed
from bbfdask.stages.kinds import Fitted, Sequential
from bbfdask.stages.system import Context, Settings
from bbfdask.stages.workload import PRODUCT_SECONDS, FitCost, Workload

if TYPE_CHECKING:
    from torch import nn

    from bbfdask.models.crops import Speech

_STEP_DB, _MEAN_STEP = 0.5, 180  # of a stored spectrum, and the step at which an utterance's mean power lies
_WARPS = (1, 0.9, 1.1, 0.82, 1.2)
_PART_SECONDS = 11 * 3600  # of speech that one task holds: 1 GB at 16 kHz
_ITERATIONS = 12  # of a background that one task can hold, since each starts by reading it
_MOST_ITERATION_SECONDS = 1200  # on one core, so that a batch job of an hour gets some done
_CROP_SECONDS = 2
_USUAL_STEPS, _BATCH_SIZES = 3000, (32, 256)
_CROPS_A_SOUND, _N_SOUNDS = 500, (16, 192)
_TORCH_BYTES, _CROP_BYTES = 5e8, 5e6


def _frame_seconds(n_multiplications: float) -> float:
    """Return about how long a core takes to make a frame of a crop, and to learn from it."""
    return 2e-6 + 8 * n_multiplications * PRODUCT_SECONDS


class NetworkInputs(NamedTuple):
    """A network's mel bands, and the `mean_share` and the `floor` of `relative_log_bands`."""

    n_mels: int
    mean_share: float
    floor: float


@dataclass(frozen=True)
class Spectra(Framed):
    """The power spectrum of each frame of speech, in a byte a bin."""

    name = "spectra"
    dims = ("frame", "bin")

    hamming: bool

    @property
    def n_samples(self) -> tuple[int, int]:
        """In a frame, and between frames."""
        return round(self.window_ms * self.rate / 1000), round(self.shift_ms * self.rate / 1000)

    @property
    def width(self) -> int:
        return fft_length(self.n_samples[0]) // 2

    def nbytes(self, seconds: float) -> float:
        return self.n_frames(seconds) * self.width

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        if not (speech := self.speech(data)).any():
            return np.empty((0, self.width), np.uint8)
        batches = power_spectra(data, *self.framing(data), hamming=self.hamming)
        power = np.concatenate([power[:, : self.width] for power, _ in batches])[speech]
        levels = decibels(power / (power.mean(dtype=np.float64) + 1e-30).astype(np.float32), floor=1e-12)
        return np.clip(levels / _STEP_DB + _MEAN_STEP + 0.5, 0, 255).astype(np.uint8)


@dataclass(frozen=True)
class LearntNetwork(Sequential):
    """An epoch has as many crops as fit in the background, in each of `n_voices`.

    A background that one task cannot hold is cut into `n_parts` anew for each epoch. An iteration reads one, and so do
    the next ones until it has had `n_turns`.
    """

    source: Spectra
    n_epochs: int
    n_parts: int
    n_turns: int
    n_voices: int
    has_conditions: bool
    uses_muon: bool
    seed: int
    n_threads: int = field(metadata={"keyed": False})

    @property
    def learns(self) -> bool:
        return self.n_iterations > 0

    @abstractmethod
    def inputs(self) -> NetworkInputs: ...

    @abstractmethod
    def untrained(self) -> "nn.Module": ...

    @property
    @abstractmethod
    def vector_length(self) -> int: ...

    @property
    @abstractmethod
    def n_multiplications(self) -> float:
        """About how many a frame takes on its way through the network."""

    def finished(self, state: Arrays) -> Arrays:
        """Return what is kept of the last state."""
        return state

    def _n_crops(self, n_frames: float) -> float:
        """Return how many crops the whole training has, on a background of `n_frames`."""
        return self.n_epochs * self.n_voices * n_frames / self.source.n_frames(_CROP_SECONDS)

    def _batch_size(self, n_frames: float) -> int:
        return int(np.clip(2 ** round(math.log2(max(self._n_crops(n_frames) / _USUAL_STEPS, 1))), *_BATCH_SIZES))

    def cost(self, given: Workload) -> FitCost:
        n_frames = self._n_crops(given.n_frames) * self.source.n_frames(_CROP_SECONDS)
        seconds = n_frames * _frame_seconds(self.n_multiplications)
        held = _TORCH_BYTES + given.nbytes / self.n_parts + _CROP_BYTES * self._batch_size(given.n_frames)
        return FitCost(alone=seconds, nbytes=4e6, held=held)

    def start(self, data: Background, fitted: Fitted) -> Arrays:
        from bbfdask.models import training

        if (n_speakers := len(np.unique(data.speakers[data.sizes > 0]))) < 2:
            raise InputError("A network needs at least two background speakers to tell apart.")
        state = training.start(self.untrained, n_speakers * self.n_voices, self.vector_length, self.seed)
        return state if self.learns else self.finished(state)

    def _part(self, data: Background, iteration: int) -> Background:
        epoch, part = divmod(iteration // self.n_turns, self.n_parts)
        heard = np.random.default_rng([self.seed, epoch]).permutation(np.flatnonzero(data.sizes))
        return data.part(np.sort(np.resize(heard, max(len(heard), self.n_parts))[part :: self.n_parts]))

    def _speech(self, data: Background, iteration: int, n_crops: int) -> "Speech":
        from bbfdask.models.crops import Speech

        part, (n_mels, mean_share, floor) = self._part(data, iteration), self.inputs()
        spectra, first = np.empty((part.sizes.sum(), self.source.width), np.uint8), 0
        for _, rows in part:
            spectra[first : first + len(rows)] = rows
            first += len(rows)
        speakers, positions = np.unique(part.speakers, return_inverse=True)
        rate, (window, shift) = self.source.rate, self.source.n_samples
        rng, n_sounds = np.random.default_rng([self.seed, iteration, 1]), np.clip(n_crops // _CROPS_A_SOUND, *_N_SOUNDS)
        return Speech(
            spectra=spectra,
            step_db=_STEP_DB,
            speakers=np.searchsorted(np.unique(data.speakers[data.sizes > 0]), speakers),
            n_frames=np.bincount(positions, part.sizes).astype(np.int64),
            banks=np.array([mel_bank(n_mels, fft_length(window), rate, warp)[:-1] for warp in _WARPS[: self.n_voices]]),
            conditions=draw_conditions(rng, n_sounds, rate, window, shift, n_mels) if self.has_conditions else None,
            mean_share=mean_share,
            floor=floor,
        )

    def advance(self, state: Arrays, iteration: int, data: Background, fitted: Fitted) -> Arrays:
        from bbfdask.models import training

        n_frames = int(data.sizes.sum())
        n_crops, batch_size = math.ceil(self._n_crops(n_frames) / self.n_iterations), self._batch_size(n_frames)
        stretch = training.Stretch(
            begin=iteration / self.n_iterations,
            end=(iteration + 1) / self.n_iterations,
            n_steps=math.ceil(n_crops / batch_size),
            batch_size=batch_size,
            seed=number(self.seed, iteration),
            uses_muon=self.uses_muon,
        )
        state = training.train(self.untrained(), state, self._speech(data, iteration, n_crops), stretch, self.n_threads)
        return self.finished(state) if stretch.end >= 1 else state


class LearningSettings(Settings):
    n_epochs: int = Field(30, ge=0, le=1000, description="The network's passes over the background, in each voice.")
    n_voices: int = Field(
        3, ge=1, le=len(_WARPS), description="Voices to make of each speaker, by stretching their frequencies."
    )
    crop_conditions: bool = Field(True, description="Put each crop that it learns from in a random condition.")
    optimizer: Literal["muon", "adamw"] = Field("muon", description="What moves its matrices.")
    threads: int = Field(2, ge=1, description="The cores that training uses where there is no GPU.")

    def learning(self, source: Spectra, context: Context, n_multiplications: float) -> dict[str, Any]:
        """Return the fields of a `LearntNetwork` that learns from `source`, and does so much for a frame."""
        n_parts = int(context.seconds // _PART_SECONDS) + 1
        n_readings = self.n_epochs * n_parts if n_parts > 1 else min(self.n_epochs, _ITERATIONS)
        seconds = self.n_epochs * self.n_voices * source.n_frames(context.seconds) * _frame_seconds(n_multiplications)
        n_turns = int(seconds / max(n_readings, 1) // _MOST_ITERATION_SECONDS) + 1
        return {
            "source": source,
            "n_iterations": n_readings * n_turns,
            "n_turns": n_turns,
            "n_epochs": self.n_epochs,
            "n_parts": n_parts,
            "n_voices": self.n_voices,
            "has_conditions": self.crop_conditions,
            "uses_muon": self.optimizer == "muon",
            "seed": context.seed,
            "n_threads": self.threads,
        }
