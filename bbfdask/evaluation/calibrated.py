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
        judge, false_alarms = self.judge, self.false_alarms or FalseAlarms(0, [], [], [], [])
        sees_conditions = judge.sees_conditions or bool(self.of_ratios)
        weights = {} if sees_conditions else judge.overall_linear._asdict()
        share = {"share_of_development_list": judge.share} if judge.earlier else {}
        return {"sees_conditions": sees_conditions, **weights, **share, "far_thresholds": false_alarms.reported()}
