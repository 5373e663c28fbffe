"""Detection metrics. A trial is accepted when its score reaches the threshold, and no threshold splits a tie."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import xlogy

from bbfdask.errors import InputError
from bbfdask.evaluation.costs import OperatingPoint


@dataclass(frozen=True)
class Roc:
    """A ROC curve, as the numbers of `targets` and `nontargets` in bins of scores that start at rising `thresholds`.

    >>> roc = Roc.of(np.array([0.1, 0.4, 0.35, 0.8]), np.array([False, False, True, True]))
    >>> roc.eer(), roc.hull.eer()
    (0.5, 0.25)
    """

    thresholds: np.ndarray
    targets: np.ndarray
    nontargets: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, is_target: np.ndarray) -> "Roc":
        """Build the curve of (n_trials,) scores and labels."""
        targets, nontargets = np.sort(scores[is_target]), np.sort(scores[~is_target])
        if not len(targets) or not len(nontargets):
            raise InputError(
                f"Metrics need both kinds of trial; got {len(targets)} targets and {len(nontargets)} nontargets."
            )
        if np.isnan(targets[-1]) or np.isnan(nontargets[-1]):
            raise InputError("Some scores are NaN.")
        # Between two scores of the smaller class lies a straight stretch of the curve, which needs no points.
        few, many = sorted((targets, nontargets), key=len)
        following = many[np.searchsorted(many, few, "right").clip(max=len(many) - 1)]
        thresholds = np.unique(np.concatenate([few, following, many[:1]]))
        counts = (np.diff(np.searchsorted(each, thresholds), append=len(each)) for each in (targets, nontargets))
        return cls(thresholds, *counts)

    @cached_property
    def rates(self) -> tuple[np.ndarray, np.ndarray]:
        """The miss rates and the false-alarm rates: at each threshold, and lastly above all scores."""
        missed, rejected = (np.concatenate([[0], np.cumsum(each)]) for each in (self.targets, self.nontargets))
        return missed / missed[-1], (rejected[-1] - rejected) / rejected[-1]

    @cached_property
    def hull(self) -> "Roc":
        """The convex hull, by pooling adjacent violators."""
        sizes = self.targets + self.nontargets
        return self._pooled(isotonic_regression(self.targets / sizes, weights=sizes).blocks[:-1])

    def corners(self) -> "Roc":
        """Return the same curve with fewer points, by joining neighbouring bins that hold only the same class."""
        no_targets, no_nontargets = self.targets == 0, self.nontargets == 0
        continues = (no_targets[1:] & no_targets[:-1]) | (no_nontargets[1:] & no_nontargets[:-1])
        return self._pooled(np.flatnonzero(np.append(True, ~continues)))

    def _pooled(self, starts: np.ndarray) -> "Roc":
        targets, nontargets = np.add.reduceat(self.targets, starts), np.add.reduceat(self.nontargets, starts)
        return Roc(self.thresholds[starts], targets, nontargets)

    def eer(self) -> float:
        """Return the rate at which the curve, drawn in straight lines, has as many misses as false alarms."""
        miss, false_alarm = self.rates
        return float(np.interp(0, miss - false_alarm, miss))

    def costs(self, point: OperatingPoint) -> np.ndarray:
        """Return the normalized cost at each point of the curve."""
        return point.cost(*self.rates)

    def min_dcf(self, point: OperatingPoint) -> float:
        """Return the normalized cost at the best threshold."""
        return float(self.costs(point).min())

    def min_cllr(self) -> float:
        """Return Cllr after the best calibration that keeps the scores' order, in bits."""
        shares = [each / each.sum() for each in (self.hull.targets, self.hull.nontargets)]
        return float(abs(sum(xlogy(share, share / sum(shares)).sum() for share in shares)) / (2 * np.log(2)))


def actual_dcf(llr: np.ndarray, is_target: np.ndarray, point: OperatingPoint) -> float:
    """Return the normalized cost of deciding at the Bayes threshold."""
    accepted = llr >= point.threshold
    return float(point.cost((~accepted[is_target]).mean(), accepted[~is_target].mean()))


def cllr(llr: np.ndarray, is_target: np.ndarray) -> float:
    """Return the cost of natural-log likelihood ratios over all priors, in bits (Brümmer and du Preez, 2006).

    >>> cllr(np.zeros(2), np.array([True, False]))  # ratios that say nothing
    1.0
    """
    return float((np.logaddexp(0, -llr[is_target]).mean() + np.logaddexp(0, llr[~is_target]).mean()) / (2 * np.log(2)))
