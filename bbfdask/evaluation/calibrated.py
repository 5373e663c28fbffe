"""All that turns one system's scores, or a fusion's, into decisions."""

from typing import Any, NamedTuple

from bbfdask.evaluation.calibration import Calibration
from bbfdask.evaluation.false_alarms import FalseAlarms
from bbfdask.evaluation.judging import Fusion, Judge


class Calibrated(NamedTuple):
    """A system's or a fusion's calibration, and its thresholds.

    With `checks_decoy`, single answers guard a calibration that could not learn about conditions, such as one of
    format 1. That has no thresholds either. `of_ratios` is a `Fusion`'s.
    """

    judge: Judge
    false_alarms: FalseAlarms | None
    checks_decoy: bool = False
    of_ratios: Calibration | None = None

    @property
    def fusion(self) -> Fusion:
        return Fusion(self.judge.linear, self.of_ratios)

    def summary(self) -> dict[str, Any]:
        """For metrics.json."""
        assert self.false_alarms
        sees_conditions = bool(self.judge.conditional or self.of_ratios)
        weights = {} if sees_conditions else self.judge.linear._asdict()
        return {"sees_conditions": sees_conditions, **weights, "far_thresholds": self.false_alarms.reported()}
