"""The stage that boosts one model for each speaker."""

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bbfdask.bbf.model import BoostedModel
from bbfdask.keys import number
from bbfdask.stages.data import Enrolment
from bbfdask.stages.features import Spectral
from bbfdask.stages.kinds import Fitted, Stepwise, upstream
from bbfdask.stages.negatives import Negatives

if TYPE_CHECKING:
    from bbfdask.bbf.boosters import ByClass

_ROUND_BYTES = 32
_PAIR_SECONDS, _DIFFERENCE_SECONDS = 1.2e-7, 1.3e-10  # of the search: for each pair of bins, and each drawn frame of it


@dataclass(frozen=True)
class Boost(Stepwise):
    name = "boost"
    dims = ("round", "k1_k2_threshold_alpha")

    negatives: Negatives
    subset: float
    client_share: float | None
    n_thresholds: int | None
    max_frames: int
    booster: str
    tolerance: float | None
    n_classes: int
    seed: int

    def own_frames(self, enrolment: Enrolment) -> np.ndarray:
        """Return the speaker's frames, thinned out evenly if there are more than `max_frames`."""
        stride = math.ceil(sum(map(len, enrolment.data)) / self.max_frames)
        return np.concatenate([self.source.frames(rows)[::stride] for rows in enrolment.data])

    def start(self, enrolment: Enrolment, fitted: Fitted, part: tuple[int, int]) -> "ByClass":
        from bbfdask.bbf.boost import Booster  # Numba is slow to import, and only workers need it
        from bbfdask.bbf.boosters import Brown, ByClass, Corrective

        kinds: dict[str, Any] = {
            "adaboost": Booster,
            "corrective": Corrective,
            "brownboost": partial(Brown, tolerance=self.tolerance or 0),
        }
        make = partial(
            kinds[self.booster],
            subset=self.subset,
            client_share=self.client_share,
            n_thresholds=self.n_thresholds,
            part=part,
        )
        pool, seed, boosters = fitted[self.negatives], number(self.seed, enrolment.key), []
        own_frames, other_frames = self.own_frames(enrolment), pool["frames"][enrolment.others(pool["speaker"])]
        for sound in range(self.n_classes):
            own, others = (self._of_class(frames, sound) for frames in (own_frames, other_frames))
            boosters.append(make(own, others, seed=seed + sound) if len(own) and len(others) else None)
        return ByClass(boosters, own_frames.shape[1] // self.n_classes)

    def _of_class(self, frames: np.ndarray, sound: int) -> np.ndarray:
        """Return the frames of one sound class. Each class has a block of columns, which is NaN in other frames."""
        block = np.hsplit(frames, self.n_classes)[sound]
        return block[~np.isnan(block[:, 0])]

    def corrected(self, model: np.ndarray, enrolment: Enrolment, fitted: Fitted) -> np.ndarray:
        """Return a corrective booster's last alphas. A model keeps the first ones, so that its starts are models."""
        from bbfdask.bbf.boosters import Corrective

        stepper, alphas = self.start(enrolment, fitted, (0, 1)), BoostedModel(model).weights.copy()
        for row in model:
            stepper.add(row)
        for sound, booster in enumerate(stepper.boosters):
            if isinstance(booster, Corrective) and booster.n_rounds:
                alphas[sound :: self.n_classes] = booster.alphas()
        return alphas

    def nbytes(self, seconds: float) -> float:
        return _ROUND_BYTES * self.n_steps

    @property
    def _n_bins(self) -> int:
        return next(stage.width for stage in upstream(self.source) if isinstance(stage, Spectral))

    def _n_frames(self, enrolment_seconds: float, n_background_speakers: int) -> float:
        """Return about how many frames a round weighs."""
        n_own = min(self.source.n_frames(enrolment_seconds), self.max_frames)
        n_others = min(n_background_speakers, self.negatives.n_speakers) * self.negatives.n_frames
        return (n_own + n_others) / self.n_classes

    def step_seconds(self, enrolment_seconds: float, n_background_speakers: int) -> float:
        n_drawn = self._n_frames(enrolment_seconds, n_background_speakers) * self.subset
        return self._n_bins**2 / 2 * (_PAIR_SECONDS + n_drawn * _DIFFERENCE_SECONDS)

    def work(self, seconds: float, n_background_speakers: int) -> float:
        reweighing = 1e-4 + 1e-8 * self._n_frames(seconds, n_background_speakers)
        return self.n_steps * (self.step_seconds(seconds, n_background_speakers) + reweighing)
