"""Operating points: a target prior and the costs of the two errors."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bbfdask.errors import InputError


class OperatingPoint(NamedTuple):
    """The prior of a target, and the costs of a miss and of a false alarm.

    >>> OperatingPoint(0.2).weights, round(OperatingPoint(0.2).threshold, 3)
    ((1.0, 4.0), 1.386)
    """

    p_target: float
    c_miss: float = 1
    c_fa: float = 1

    @property
    def threshold(self) -> float:
        """The Bayes threshold on a natural-log likelihood ratio: accept at or above it."""
        return math.log(self.c_fa * (1 - self.p_target) / (self.c_miss * self.p_target))

    @property
    def weights(self) -> tuple[float, float]:
        """The weights of the miss and false-alarm rates, scaled so that the better fixed decision costs 1."""
        miss, false_alarm = self.c_miss * self.p_target, self.c_fa * (1 - self.p_target)
        return miss / min(miss, false_alarm), false_alarm / min(miss, false_alarm)

    def cost(self, miss: np.ndarray, false_alarm: np.ndarray) -> np.ndarray:
        """Return the normalized detection cost of these miss and false-alarm rates."""
        miss_weight, false_alarm_weight = self.weights
        return miss_weight * miss + false_alarm_weight * false_alarm


STANDARD = {
    "sre08": OperatingPoint(0.01, 10, 1),
    "sre10": OperatingPoint(0.001),
    "voxceleb": OperatingPoint(0.01),
    "voxsrc": OperatingPoint(0.05),
}


def operating_point(text: str) -> OperatingPoint:
    """Read an operating point as a user writes it.

    Parameters
    ----------
    text : str
        A standard point's name, `Ptarget`, or `Ptarget:Cmiss:Cfa`.

    Returns
    -------
    OperatingPoint

    Examples
    --------
    >>> operating_point("0.01:10:1") == operating_point("sre08")
    True
    """
    if text.lower() in STANDARD:
        return STANDARD[text.lower()]
    try:
        values = [float(part) for part in text.split(":")]
    except ValueError:
        values = []
    if len(values) not in (1, 3) or not (values[0] < 1 and all(0 < value < math.inf for value in values)):
        forms = f"{', '.join(STANDARD)}, or Ptarget:Cmiss:Cfa with 0 < Ptarget < 1 and positive costs"
        raise InputError(f"{text!r} is not an operating point. Give one of {forms}.")
    return OperatingPoint(*values)


def operating_points(extra: Iterable[str] = ()) -> dict[str, OperatingPoint]:
    """Return the standard points and the `extra` ones, each under its name or text.

    >>> list(operating_points(["0.5:1:2"]))
    ['sre08', 'sre10', 'voxceleb', 'voxsrc', '0.5:1:2']
    """
    return STANDARD | {text.lower(): operating_point(text) for text in extra}
