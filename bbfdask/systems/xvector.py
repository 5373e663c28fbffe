"""X-vectors (Snyder et al., 2018): a network trained on the background, with the shared back end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from bbfdask.auto import Auto
from bbfdask.errors import InputError, require_extra
from bbfdask.keys import number
from bbfdask.models import Arrays
from bbfdask.stages.data import Background
from bbfdask.stages.features import VadSettings
from bbfdask.stages.kinds import Fitted, Scorer, Sequential
from bbfdask.stages.networks import N_MELS, PRESETS, Convention, Embed, Exportable, Filterbanks
from bbfdask.stages.system import Context, Norm, System, changed
from bbfdask.stages.variants import Variants, VariantSettings
from bbfdask.stages.vectors import BackendSettings
from bbfdask.stages.workload import PRODUCT_SECONDS, FitCost, Workload

_CROP_FRAMES = 200
_PART_SECONDS = 10 * 3600  # of speech, copies included, that one task holds: 580 MB, and twice that for a moment
_LARGE_SECONDS = 50 * 3600
_FAMILY = "wespeaker"
_TORCH_BYTES = 5e8


def _convention(rate: int) -> Convention:
    return PRESETS[_FAMILY]._replace(rate=rate)


def _random_crops(frames: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return about as many crops as fit in `frames`. Too few frames are repeated."""
    starts = rng.integers(max(len(frames) - _CROP_FRAMES, 0) + 1, size=max(len(frames) // _CROP_FRAMES, 1))
    crops = (np.resize(frames[start : start + _CROP_FRAMES], (_CROP_FRAMES, N_MELS)) for start in starts)
    return [crop.astype(np.float16) for crop in crops]


@dataclass(frozen=True)
class Network(Sequential, Exportable):
    """An epoch has `n_parts` iterations, each on a random part of the utterances."""

    name = "network"

    source: Variants
    n_parts: int
    n_channels: int
    n_dims: int
    seed: int
    n_threads: int

    @property
    def learns(self) -> bool:
        return self.n_iterations > 0

    @property
    def frame_seconds(self) -> float:
        """About how long one frame takes to pass through it."""
        return self.n_channels * (5 * N_MELS + 10 * self.n_channels) * PRODUCT_SECONDS

    def cost(self, given: Workload) -> FitCost:
        seconds = 5 * self.n_iterations / self.n_parts * given.n_frames * self.frame_seconds
        n_weights = self.frame_seconds / PRODUCT_SECONDS + self.n_dims * (6 * self.n_channels + given.n_speakers)
        return FitCost(alone=seconds, nbytes=12 * n_weights, held=_TORCH_BYTES + given.nbytes / self.n_parts)

    def start(self, data: Background, fitted: Fitted) -> Arrays:
        from bbfdask.models import tdnn

        if (n_speakers := len(np.unique(data.speakers))) < 2:
            raise InputError("A network needs at least two background speakers to tell apart.")
        return tdnn.start(N_MELS, self.n_channels, self.n_dims, n_speakers, self.seed)

    def advance(self, state: Arrays, iteration: int, data: Background, fitted: Fitted) -> Arrays:
        from bbfdask.models import tdnn

        epoch, part = divmod(iteration, self.n_parts)
        rng = np.random.default_rng([self.seed, iteration, 1])
        order = np.random.default_rng([self.seed, epoch]).permutation(len(data.speakers))
        crops, speakers = [], []
        for utterance, rows in data.part(np.sort(order[part :: self.n_parts])):
            for piece in self.source.pieces(rows):
                crops += (own := _random_crops(piece, rng))
                speakers += [utterance.speaker] * len(own)
        if not crops:
            return state
        batch = np.array(crops)
        del crops
        labels = np.searchsorted(np.unique(data.speakers), speakers)
        span = iteration / self.n_iterations, (iteration + 1) / self.n_iterations
        return tdnn.train(state, batch, labels, span, number(self.seed, iteration), self.n_threads)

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
        return 2 * self.n_frames(seconds) * self.trained.frame_seconds


class Xvector(System, VadSettings, VariantSettings, BackendSettings):
    """A time-delay network with statistics pooling, trained to tell the background's speakers apart; PLDA scores."""

    extra = ("torch", "torch")

    norm: Norm = changed(System, "norm", "s")
    layer_size: Auto[int] = Field(None, ge=4, le=2048, description="Its width; auto means 128, or 512 past 50 hours.")
    n_dims: int = Field(128, ge=2, le=2048, description="An x-vector's length.")
    n_epochs: int = Field(30, ge=0, le=1000, description="Passes over the background and its copies.")
    threads: int = Field(2, ge=1, description="The cores that training uses where there is no GPU.")

    def in_effect(self, context: Context) -> dict[str, Any]:
        size = self.layer_size or (128 if context.seconds < _LARGE_SECONDS else 512)
        return super().in_effect(context) | {"layer_size": size}

    def recipe(self, context: Context) -> Scorer:
        variants = self.variants(frames := Filterbanks.at(context.rate, _convention(context.rate), self.vad), context)
        n_parts = int(context.seconds * (variants.n_copies + 1) // _PART_SECONDS) + 1
        size = self.in_effect(context)["layer_size"]
        network = Network(
            source=variants,
            n_iterations=self.n_epochs * n_parts,
            n_parts=n_parts,
            n_channels=size,
            n_dims=self.n_dims,
            seed=context.seed,
            n_threads=self.threads,
        )
        return self.vector_scorer(Xvectors(frames, network), Xvectors(variants, network))
