"""The universal background model and its statistics, which the GMM systems share."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from pydantic import Field

from bbfdask.auto import Auto
from bbfdask.errors import InputError
from bbfdask.models import Arrays, gmm
from bbfdask.models.passes import Pass, Sums
from bbfdask.stages.cepstral import CepstralSettings
from bbfdask.stages.data import Background, Utterance
from bbfdask.stages.features import Framed
from bbfdask.stages.kinds import Derived, Fitted, InPasses
from bbfdask.stages.system import Context, Settings
from bbfdask.stages.variants import VariantSettings
from bbfdask.stages.workload import PRODUCT_SECONDS, FitCost, Workload

_SAMPLE_FRAMES = 300  # for each Gaussian, to grow the first mixture on
_LEAST_FRAMES = 5


@dataclass(frozen=True)
class Ubm(InPasses):
    """A mixture that is grown on a sample of the frames, and then improved by EM on them all."""

    name = "ubm"

    source: Framed
    n_iterations: int
    n_gaussians: int
    variance_floor: float
    seed: int

    def start(self, data: Background, fitted: Fitted) -> Arrays:
        if (n_frames := int(data.sizes.sum())) < _LEAST_FRAMES * self.n_gaussians:
            raise InputError(
                f"{n_frames:,} background frames cannot train {self.n_gaussians} Gaussians. Lower n_gaussians."
            )
        return {"sample_share": np.array([_SAMPLE_FRAMES * self.n_gaussians / n_frames])}

    def _sample(self, state: Arrays, data: Background) -> Sums:
        share = state["sample_share"]
        sample = [frames[utterance.random_keys(self.seed, len(frames)) < share] for utterance, frames in data]
        return {"frames": [np.concatenate(sample)]}

    def _grow(self, state: Arrays, sums: Sums) -> Arrays:
        return self.grown(np.random.default_rng(self.seed).permutation(np.concatenate(sums["frames"])))

    def grown(self, frames: np.ndarray) -> Arrays:
        return gmm.grow(frames, self.n_gaussians, floor=self.variance_floor)

    def mixture(self, arrays: Arrays) -> gmm.Mixture:
        return gmm.Mixture(arrays)

    def maximized(self, state: Arrays, sums: Arrays) -> Arrays:
        return gmm.maximize(state, sums)

    def _iterations(self) -> list[Pass[Background]]:
        def expect(state: Arrays, data: Background) -> Sums:
            return gmm.expect(state, (frames for _, frames in data), self.mixture)

        return [Pass(expect, self.maximized)] * self.n_iterations

    def passes(self, fitted: Fitted) -> list[Pass[Background]]:
        return [Pass(self._sample, self._grow), *self._iterations()]

    @property
    def n_parameters(self) -> int:
        return 2 * self.n_gaussians * self.source.width

    @property
    def frame_seconds(self) -> float:
        """About how long it takes to weigh one frame against all Gaussians."""
        return self.n_parameters * PRODUCT_SECONDS + 3e-9 * self.n_gaussians

    def cost(self, given: Workload) -> FitCost:
        iterating = 2 * self.n_iterations * given.n_frames * self.frame_seconds
        growing = 8 * min(_SAMPLE_FRAMES * self.n_gaussians, given.n_frames) * self.frame_seconds
        return FitCost(shared=iterating, alone=growing, nbytes=8 * self.n_parameters, held=64 * self.n_parameters)


@dataclass(frozen=True)
class FullUbm(Ubm):
    """A mixture with full covariances, which starts from a `diagonal` one."""

    name = "full-ubm"

    diagonal: Ubm
    n_selected: int

    def mixture(self, arrays: Arrays) -> gmm.Mixture:
        if self.n_selected >= self.n_gaussians:
            return gmm.Mixture(arrays)
        from bbfdask.models.gmm_selection import SelectingMixture  # Numba is slow to import

        return SelectingMixture(arrays, self.n_selected)

    def start(self, data: Background, fitted: Fitted) -> Arrays:
        return gmm.as_full(fitted[self.diagonal])

    def passes(self, fitted: Fitted) -> list[Pass[Background]]:
        return self._iterations()

    @property
    def n_parameters(self) -> int:
        return self.n_gaussians * self.source.width**2

    def cost(self, given: Workload) -> FitCost:
        return super().cost(given)._replace(alone=0)


@dataclass(frozen=True)
class Statistics(Derived):
    """A row of counts and whitened sums for an utterance, or for each of its variants."""

    name = "statistics"
    dims = ("session", "statistic")

    ubm: Ubm

    @property
    def size(self) -> int:
        """Of a supervector."""
        return self.ubm.n_gaussians * self.ubm.source.width

    def compute(self, data: np.ndarray, content: str, fitted: Fitted) -> np.ndarray:
        mixture = fitted[self.ubm].prepared(self.ubm.mixture)
        rows = [mixture.statistics(each) for each in self.source.pieces(data)]
        return np.reshape(rows, (-1, self.ubm.n_gaussians + self.size)).astype(np.float32, copy=False)

    def nbytes(self, seconds: float) -> float:
        return 4 * self.size * self.source.n_pieces(seconds)

    def work(self, seconds: float) -> float:
        return 1.5 * self.n_frames(seconds) * self.ubm.frame_seconds + 1e-4 * self.source.n_pieces(seconds)


def by_speaker(data: Iterable[tuple[Utterance, np.ndarray]]) -> Iterator[np.ndarray]:
    """Each speaker's rows together. The block of a pass has whole speakers, one after another."""
    for _, group in groupby(data, lambda pair: pair[0].speaker):
        if len(rows := np.concatenate([matrix for _, matrix in group])):
            yield rows


class MixtureSettings(Settings):
    n_gaussians: Auto[int] = Field(
        None,
        ge=1,
        le=8192,
        description="The UBM's size; auto means a power of two up to 2048, by the background's size.",
    )
    ubm_iterations: int = Field(4, ge=1, le=100, description="EM iterations on all frames, after growing on a sample.")
    variance_floor: float = Field(0.01, gt=0, lt=1, description="The least variance, as a share of the overall one.")

    def in_effect(self, context: Context) -> dict[str, Any]:
        # About 1,500 frames or more for each Gaussian.
        size = self.n_gaussians or 2 ** min(max(int(math.log2(max(context.seconds, 1) / 15)), 3), 11)
        return super().in_effect(context) | {"n_gaussians": size}

    def mixture(self, frames: Framed, context: Context) -> Ubm:
        size = self.in_effect(context)["n_gaussians"]
        return Ubm(frames, self.ubm_iterations, size, self.variance_floor, context.seed)


class UbmSettings(CepstralSettings, MixtureSettings):
    def ubm(self, context: Context) -> Ubm:
        return self.mixture(self.front_end(context.rate), context)


class SessionSettings(UbmSettings, VariantSettings):
    def statistics(self, ubm: Ubm, context: Context) -> tuple[Statistics, Statistics]:
        """Of whole utterances, to enrol and test; and of variants, to learn from."""
        return Statistics(ubm.source, ubm), Statistics(self.variants(ubm.source, context), ubm)
