"""The thesis's proposals (Fér, 2012, section 5.1), as changes to how a round is weighed and the frames reweighted."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import optimize, special

from bbfdask.bbf.boost import LEAST_ERRORS, Booster
from bbfdask.bbf.model import Round
from bbfdask.bbf.search import Stump

_CORRECT_EVERY = 8  # rounds
_LAST_PASSES = 20
_MARGIN_BINS = 256
_BROWN_ITERATIONS = 4
_NO_FEATURE = Stump(errors=0, k1=0, k2=1, threshold=0)  # fills the rounds of a sound class without a booster


class Corrective(Booster):
    """Totally corrective updates (Šochman and Matas, 2004), by coordinate descent on the exponential loss.

    Every few rounds each earlier alpha is adjusted in turn, so that no chosen feature has an edge left. The
    parameters are those of `Booster`.
    """

    def __init__(self, speaker: np.ndarray, background: np.ndarray, **options: Any) -> None:
        super().__init__(speaker, background, **options)
        self._features: list[Round] = []
        self._alphas: list[float] = []  # as corrected so far

    def add(self, row: np.ndarray) -> None:
        super().add(row)
        chosen = Round.from_row(row)
        self._features.append(chosen)
        self._alphas.append(chosen.alpha)
        if self.n_rounds % _CORRECT_EVERY == 0:
            self._correct()

    def _correct(self) -> None:
        least_error = LEAST_ERRORS / self.n_drawn
        for i, feature in enumerate(self._features):
            error = min(max(self._error(feature), least_error), 1 - least_error)
            change = max(math.log((1 - error) / error), -self._alphas[i])  # no alpha falls under zero
            self._reweight(feature, change)
            self._alphas[i] += change

    def alphas(self) -> np.ndarray:
        """Correct the weights of the rounds so far until they have all but settled, and return them."""
        for _ in range(_LAST_PASSES):
            self._correct()
        return np.array(self._alphas)


def _root(rising: Callable[[float], float], most: float) -> float:
    """Return where the function `rising` crosses zero in [0, `most`], or else the nearer end."""
    if rising(0) >= 0:
        return 0
    if rising(most) <= 0:
        return most
    return optimize.brentq(rising, 0, most, xtol=1e-9)


class _BrownStep:
    """The two equations that settle a BrownBoost round's alpha and the time that it takes.

    They are solved many times over, so the frames are pooled into cells: by their margin, and by whether the round's
    feature gets them right.
    """

    def __init__(
        self, priors: np.ndarray, margins: np.ndarray, is_right: np.ndarray, *, budget: float, time_left: float
    ) -> None:
        span = np.ptp(margins) or 1
        margin_bin = ((margins - margins.min()) * (_MARGIN_BINS / span)).astype(np.intp)
        cell = 2 * margin_bin + is_right.astype(np.intp)  # the odd cells hold the frames that are right
        masses = np.bincount(cell, priors)
        used = np.flatnonzero(masses)
        self._masses = masses[used]
        self._signs = np.where(used % 2 == 1, 1, -1)
        self._positions = np.bincount(cell, priors * margins)[used] / self._masses + time_left
        self._scale, self._time_left = math.sqrt(budget), time_left
        self._potential = self._masses @ special.erfc(self._positions / self._scale)

    def _moved(self, alpha: float, time: float) -> np.ndarray:
        return (self._positions + alpha * self._signs - time) / self._scale

    def time_for(self, alpha: float) -> float:
        """Return the time that `alpha` buys: that after which the potential is what it was."""
        return _root(lambda t: self._masses @ special.erfc(self._moved(alpha, t)) - self._potential, self._time_left)

    def alpha_for(self, time: float) -> float:
        """Return the alpha that leaves the feature no edge once `time` has passed."""
        return _root(lambda a: -(self._masses * self._signs) @ np.exp(-(self._moved(a, time) ** 2)), self._scale)


class Brown(Booster):
    """BrownBoost (Freund, 2001), which gives up on frames that stay far on the wrong side.

    Parameters
    ----------
    speaker, background, **options
        As for `Booster`.
    tolerance : float
        The training error to aim at. It sets a budget of time, and once that is spent all alphas are zero.
    """

    def __init__(self, speaker: np.ndarray, background: np.ndarray, *, tolerance: float, **options: Any) -> None:
        super().__init__(speaker, background, **options)
        self._priors = self.weights.copy()
        self._margins = np.zeros(self.n_frames)
        self._budget = self._time_left = float(special.erfcinv(tolerance)) ** 2

    def _step(self, is_right: np.ndarray) -> _BrownStep:
        return _BrownStep(self._priors, self._margins, is_right, budget=self._budget, time_left=self._time_left)

    def weigh(self, stump: Stump) -> np.ndarray:
        feature, alpha = Round(stump.k1, stump.k2, stump.threshold, alpha=0), 0.0
        if self._time_left > 0:
            step = self._step(self._is_right(feature))
            for _ in range(_BROWN_ITERATIONS):
                alpha = step.alpha_for(step.time_for(alpha))
        return feature._replace(alpha=alpha).as_row()

    def add(self, row: np.ndarray) -> None:
        chosen = Round.from_row(row)
        if chosen.alpha:
            is_right = self._is_right(chosen)
            self._time_left -= self._step(is_right).time_for(chosen.alpha)
            self._margins += np.where(is_right, chosen.alpha, -chosen.alpha)
            self._set_weights(self._priors * np.exp(-((self._margins + self._time_left) ** 2) / self._budget))
        self.n_rounds += 1


class ByClass:
    """One model from a booster for each sound class. The boosters take the rounds in turn.

    Parameters
    ----------
    boosters : sequence of Booster or None
        None stands for a class that the speaker or the background lacks. Its rounds get no weight.
    width : int
        The bins of one class. In the model, class c has the columns from ``c * width`` on.
    """

    def __init__(self, boosters: Sequence[Booster | None], width: int) -> None:
        self.boosters, self._width, self._turn = boosters, width, 0

    @property
    def _first_column(self) -> int:
        return self._turn * self._width

    def propose(self) -> Stump:
        booster = self.boosters[self._turn]
        return booster.propose() if booster else _NO_FEATURE

    def weigh(self, stump: Stump) -> np.ndarray:
        if booster := self.boosters[self._turn]:
            chosen = Round.from_row(booster.weigh(stump))
        else:
            chosen = Round(stump.k1, stump.k2, stump.threshold, alpha=0)
        return chosen.shifted(self._first_column).as_row()

    def add(self, row: np.ndarray) -> None:
        if booster := self.boosters[self._turn]:
            booster.add(Round.from_row(row).shifted(-self._first_column).as_row())
        self._turn = (self._turn + 1) % len(self.boosters)
