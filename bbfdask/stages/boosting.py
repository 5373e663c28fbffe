"""The stage that boosts one model for each client."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bbfdask.keys import number
from bbfdask.stages.kinds import Enrolment, Fitted, Resource, Stepwise
from bbfdask.stages.negatives import Negatives

if TYPE_CHECKING:
    from bbfdask.bbf.boosters import ByClass

_SECONDS_PER_DIFFERENCE = 1.5e-10  # of the search, for each pair of bins and drawn frame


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

    def client(self, enrolment: Enrolment) -> np.ndarray:
        stride = -(-sum(map(len, enrolment.data)) // self.max_frames)
        return np.concatenate([self.source.frames(rows)[::stride] for rows in enrolment.data])

    def start(self, enrolment: Enrolment, fitted: Fitted, part: tuple[int, int]) -> "ByClass":
        from bbfdask.bbf.boost import Booster  # Numba is slow to import, and only workers need it
        from bbfdask.bbf.boosters import Brown, ByClass, Corrective

        kinds: dict[str, Any] = {"adaboost": Booster, "corrective": Corrective}
        make = kinds.get(self.booster) or partial(Brown, tolerance=self.tolerance or 0)
        options: dict[str, Any] = {
            "subset": self.subset,
            "client_share": self.client_share,
            "n_thresholds": self.n_thresholds,
        }
        pool, boosters = fitted[self.negatives], []
        sides = self.client(enrolment), pool["frames"][enrolment.others(pool["speaker"])]
        for c, blocks in enumerate(zip(*(np.hsplit(side, self.n_classes) for side in sides), strict=True)):
            client, others = (block[~np.isnan(block[:, 0])] for block in blocks)
            seed = number(self.seed, enrolment.key) + c
            boosters.append(
                make(client, others, seed=seed, part=part, **options) if len(client) * len(others) else None
            )
        return ByClass(boosters, sides[0].shape[1] // self.n_classes)

    def corrected(self, model: np.ndarray, enrolment: Enrolment, fitted: Fitted) -> np.ndarray:
        """The last alphas of a corrective booster. A model's rows keep the first, so that its prefixes are models."""
        from bbfdask.bbf.boosters import Corrective

        stepper, alphas = self.start(enrolment, fitted, (0, 1)), model[:, 3].copy()
        for row in model:
            stepper.add(row)
        for c, booster in enumerate(stepper.boosters):
            if isinstance(booster, Corrective) and booster.n_rounds:
                alphas[c :: self.n_classes] = booster.alphas()
        return alphas

    def step_seconds(self, n_rows: int, shapes: Callable[[Resource, str], tuple[int, ...]]) -> float:
        n_frames, n_bins = shapes(self.negatives, "frames")
        n_drawn = (n_frames + min(n_rows, self.max_frames)) * self.subset / self.n_classes
        return n_drawn * (n_bins / self.n_classes) ** 2 / 2 * _SECONDS_PER_DIFFERENCE
