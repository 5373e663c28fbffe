"""The thesis's proposals (Fér, 2012, section 5.1), as changes to how the one boosting loop weighs and reweighs."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import optimize, special

from bbfdask.bbf.boost import Booster
from bbfdask.bbf.search import Stump

_CORRECT_EVERY, _LAST_PASSES = 8, 20
_MARGIN_BINS = 256


class Corrective(Booster):
    """Totally corrective updates (Šochman and Matas, 2004), by coordinate descent on the exponential loss.

    Every few rounds each earlier alpha is adjusted in turn, so that no chosen feature has an edge left.
    """

    def __init__(self, client: np.ndarray, background: np.ndarray, **options: Any) -> None:
        super().__init__(client, background, **options)
        self._rows: list[np.ndarray] = []

    def add(self, row: np.ndarray) -> None:
        super().add(row)
        self._rows.append(row.copy())
        if self.n_rounds % _CORRECT_EVERY == 0:
            self._correct()

    def _correct(self) -> None:
        floor = 0.5 / self.n_drawn  # as in `weigh`, which keeps alphas finite
        for row in self._rows:
            error = min(max(self.error(row), floor), 1 - floor)
            change = max(math.log((1 - error) / error), -row[3])
            self.reweight(row, change)
            row[3] += change

    def alphas(self) -> np.ndarray:
        """The weights of the rounds so far, corrected until they have all but settled."""
        for _ in range(_LAST_PASSES):
            self._correct()
        return np.array(self._rows)[:, 3]


def _root(rising: Callable[[float], float], most: float) -> float:
    """Where `rising` crosses zero in [0, `most`], or the nearer end."""
    return 0 if rising(0) >= 0 else most if rising(most) <= 0 else optimize.brentq(rising, 0, most, xtol=1e-9)


class Brown(Booster):
    """BrownBoost (Freund, 2001), which gives up on frames that stay far on the wrong side.

    It aims at a training error of `tolerance`, and has a time budget to match. Once that is spent, alphas are zero.
    """

    def __init__(self, client: np.ndarray, background: np.ndarray, *, tolerance: float, **options: Any) -> None:
        super().__init__(client, background, **options)
        self._prior = self.weights[: len(self.search.frames)].copy()
        self._margins = np.zeros(len(self._prior))
        self._budget = self._left = float(special.erfcinv(tolerance)) ** 2

    def _game(self, row: np.ndarray) -> tuple[np.ndarray, Callable[[float], float], Callable[[float], float]]:
        """The feature's +1 or -1 on each frame; the time that an alpha buys; and the best alpha for a time."""
        right, low, span = self.right(row), self._margins.min(), np.ptp(self._margins) or 1
        cell = 2 * ((self._margins - low) * (_MARGIN_BINS / span)).astype(np.intp) + right
        used = np.flatnonzero(mass := np.bincount(cell, self._prior))
        mass, sign, scale = mass[used], used % 2 * 2 - 1, math.sqrt(self._budget)
        start = np.bincount(cell, self._prior * self._margins)[used] / mass + self._left
        potential = mass @ special.erfc(start / scale)

        def time_for(alpha: float) -> float:
            return _root(lambda t: mass @ special.erfc((start + alpha * sign - t) / scale) - potential, self._left)

        def alpha_for(time: float) -> float:
            return _root(lambda a: -(mass * sign) @ np.exp(-(((start + a * sign - time) / scale) ** 2)), scale)

        return 2 * right - 1, time_for, alpha_for

    def weigh(self, stump: Stump) -> np.ndarray:
        row = np.array([stump.k1, stump.k2, stump.threshold, 0])
        if self._left > 0:
            _, time_for, alpha_for = self._game(row)
            for _ in range(4):
                row[3] = alpha_for(time_for(row[3]))
        return row

    def add(self, row: np.ndarray) -> None:
        if row[3]:
            signs, time_for, _ = self._game(row)
            self._left -= time_for(row[3])
            self._margins += row[3] * signs
            self.set_weights(self._prior * np.exp(-((self._margins + self._left) ** 2) / self._budget))
        self.n_rounds += 1


class ByClass:
    """A booster for each sound class, which take turns. Class c has the columns from ``c * width`` on.

    A class that one side lacks has no booster, and its rounds get no weight.
    """

    def __init__(self, boosters: Sequence[Booster | None], width: int) -> None:
        self.boosters, self._width, self._turn = boosters, width, 0

    @property
    def _shift(self) -> np.ndarray:
        return np.array([1, 1, 0, 0]) * self._turn * self._width

    def propose(self) -> Stump:
        booster = self.boosters[self._turn]
        return booster.propose() if booster else Stump(0, 0, 1, 0)

    def weigh(self, stump: Stump) -> np.ndarray:
        booster = self.boosters[self._turn]
        return (booster.weigh(stump) if booster else np.array([0, 1, 0, 0.0])) + self._shift

    def add(self, row: np.ndarray) -> None:
        if booster := self.boosters[self._turn]:
            booster.add(row - self._shift)
        self._turn = (self._turn + 1) % len(self.boosters)
