"""Calibration that sees the conditions and durations of both sides of a trial.

Three logistic regressions are learnt. Two read the recordings' descriptions: one for usual recordings, and a general
one that takes over as either side grows unusual. The wary one asks only how far the score stands above the decoy's,
which holds in conditions of any kind. The more the two sides share, the more it limits the ratio.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from bbfdask.evaluation.calibration import train_weighted
from bbfdask.evaluation.comparison import Comparison, Departures, yardstick
from bbfdask.evaluation.evidence import Doubt, Evidence, Ratios
from bbfdask.frontend.description import Descriptions
from bbfdask.models import Arrays


class Kind(IntEnum):
    """How the two sides of a training trial were heard."""

    AS_RECORDED = 0
    SHARED = 1
    UNSHARED = 2


# Each regression's weights for nontargets and targets. A stranger in a shared condition counts extra, since a
# condition that the training did not foresee moves scores further than those that it did. That and the wary limit can
# only lower a ratio, which the extra weight of the list's own targets makes up for.
GENERAL = {Kind.AS_RECORDED: (1.5, 2.0), Kind.SHARED: (2.0, 1.0), Kind.UNSHARED: (0.7, 0.7)}
_USUAL = {Kind.AS_RECORDED: (1.5, 2.0), Kind.SHARED: (0.4, 0.2), Kind.UNSHARED: (0.14, 0.14)}
_WARY = {Kind.AS_RECORDED: (0.3, 0.3), Kind.SHARED: (1.3, 1.0), Kind.UNSHARED: (0.0, 0.0)}
_STRAY_WEIGHT = 0.02  # of plainly unusual trials, in the regression for usual ones
_RIDGE, _PLENTY_MODELS = 5e-4, 40  # with fewer development models than the second, the ridge grows

_ORDINARY_QUANTILE = 0.82  # of the development trials' departures; past it a recording grows unusual,
_PLAINLY_UNUSUAL = 1.6  # until it is at this multiple
_WARINESS_QUANTILES = (0.78, 0.95)  # of what the development trials share; wariness grows between them
_SHARING_QUANTILE = 0.85  # of the shared conditions; past it, their effect is too uncertain for a decision
_STRANGE = 2  # times as far out as any recording in training
_CHUNK = 2**14


class _Inputs(NamedTuple):
    """Of a regression. The `context` moves both its offset and its slope in the centred `score`."""

    score: np.ndarray
    others: np.ndarray
    context: np.ndarray

    @property
    def columns(self) -> np.ndarray:
        return np.column_stack([self.score, self.others, self.context, self.context * self.score[:, None]])

    def ratios(self, learnt: np.ndarray) -> np.ndarray:
        """With `learnt` weights for the `columns`, and then an offset. A higher score never gives a lower ratio."""
        n_plain = self.others.shape[1] + self.context.shape[1]
        (slope,), plain_weights, slope_weights, (offset,) = np.split(learnt, [1, 1 + n_plain, -1])
        slopes = slope + np.vecdot(self.context, slope_weights)
        if not self.others.size:  # or the raw score carries a part of the slope
            slopes = np.maximum(slopes, 0)
        return slopes * self.score + np.vecdot(np.hstack([self.others, self.context]), plain_weights) + offset


@dataclass(frozen=True)
class ConditionalCalibration:
    """All that it has learnt is in `arrays`, which the workspace stores. `train_conditional` shows what each is."""

    arrays: Arrays

    def inputs(self, evidence: Evidence, found: Comparison) -> tuple[_Inputs, _Inputs]:
        """Those that see descriptions, and the wary ones. The context is held to the range that training had."""
        arrays, score = self.arrays, evidence.score - self.arrays["score_mean"]
        context = found.context.clip(arrays["context_low"], arrays["context_high"]) - arrays["context_mean"]
        durations = context[:, : found.shortness.shape[1]]
        described = _Inputs(score, np.empty((len(score), 0)), context)
        return described, _Inputs(score, np.column_stack([evidence.raw, evidence.decoy]), durations)

    def unusualness(self, found: Comparison) -> np.ndarray:
        """From 0, if both sides are like the development recordings, to 1 if either plainly is not."""
        return np.interp((found.sizes / self.arrays["ordinary_sizes"]).max(axis=(0, 2)), [1, _PLAINLY_UNUSUAL], [0, 1])

    def sharing(self, found: Comparison) -> np.ndarray:
        """How much the sides share in any one curve, in deviations of the development trials."""
        return (found.shared / self.arrays["shared_spread"]).max(axis=1)

    def _ratios(self, evidence: Evidence, found: Comparison) -> Ratios:
        arrays, (described, wary_inputs) = self.arrays, self.inputs(evidence, found)
        usual, general = described.ratios(arrays["usual_regression"]), described.ratios(arrays["general_regression"])
        blend = usual + self.unusualness(found) * (general - usual)
        wariness = np.interp(self.sharing(found), arrays["wariness_range"], [0, 1])
        llr = blend - wariness * np.maximum(blend - wary_inputs.ratios(arrays["wary_regression"]), 0)
        strange_model, strange_test = ((side > arrays["strange_sizes"]).any(axis=1) for side in found.sizes)
        return (
            Ratios.sure(llr)
            .doubting((blend > 0) & (llr <= 0), Doubt.HEARS_CONDITIONS)
            .doubting(found.shared.sum(axis=1) > arrays["sharing_limit"], Doubt.SHARED_CONDITIONS)
            .doubting(strange_model, Doubt.STRANGE_ENROLMENT)
            .doubting(strange_test, Doubt.STRANGE_TEST)
        )

    def apply(self, evidence: Evidence) -> Ratios:
        """Each trial's ratio depends on that trial alone."""
        departures = Departures(self.arrays, evidence)
        parts = (evidence.part(slice(start, start + _CHUNK)) for start in range(0, len(evidence.score), _CHUNK))
        chunks = [self._ratios(part, departures.compare(part.model, part.test)) for part in parts]
        return Ratios(*map(np.concatenate, zip(*chunks, strict=True)))


def class_weights(is_target: np.ndarray, kind: np.ndarray, table: Mapping[Kind, tuple[float, float]]) -> np.ndarray:
    """A weight for each trial, such that the nontargets and the targets of each kind add up to the `table`'s."""
    weights = np.zeros(len(kind))
    for each, totals in table.items():
        for label, total in zip((False, True), totals, strict=True):
            rows = (kind == each) & (is_target == label)
            weights[rows] = total / max(rows.sum(), 1)
    return weights


def train_conditional(
    evidence: Evidence, is_target: np.ndarray, kind: np.ndarray, background: Descriptions, *, prior: float = 0.5
) -> ConditionalCalibration:
    """Learn from trials of every `Kind`. The `background`'s recordings help to show how ordinary ones differ."""
    recorded = kind == Kind.AS_RECORDED
    models, tests = np.unique(evidence.model[recorded]), np.unique(evidence.test[recorded])
    development = np.unique(np.concatenate([evidence.models.rows[models], evidence.tests.rows[tests]]), axis=0)
    arrays = yardstick(Descriptions(development), background)
    found = Departures(arrays, evidence).compare(evidence.model, evidence.test)
    context, total = found.context, found.shared.sum(axis=1)
    shared_totals = total[kind == Kind.SHARED]
    arrays |= {
        "context_low": context.min(axis=0),
        "context_high": context.max(axis=0),
        "context_mean": context[~recorded].mean(axis=0),
        "score_mean": evidence.score[~recorded].mean(keepdims=True),
        "shared_spread": found.shared[recorded].std(axis=0) + 1e-9,
        "ordinary_sizes": np.quantile(found.sizes[:, recorded].max(axis=0), _ORDINARY_QUANTILE, axis=0) + 1e-9,
        "strange_sizes": _STRANGE**2 * found.sizes.max(axis=(0, 1)),
        "sharing_limit": np.maximum(np.quantile(shared_totals, [_SHARING_QUANTILE]), total[recorded].max()),
    }
    so_far, weights = ConditionalCalibration(arrays), class_weights(is_target, kind, GENERAL)
    sharing, unusualness = so_far.sharing(found)[recorded], so_far.unusualness(found)
    wariness_range = np.quantile(sharing, _WARINESS_QUANTILES, weights=weights[recorded], method="inverted_cdf")
    ridge, (described, wary) = _RIDGE * max(_PLENTY_MODELS / len(models), 1), so_far.inputs(evidence, found)

    def regression(inputs: _Inputs, own_weights: np.ndarray) -> np.ndarray:
        learnt = train_weighted(inputs.columns, is_target, own_weights, prior=prior, ridge=ridge)
        return np.append(learnt.weights, learnt.offset)

    usual_weights = class_weights(is_target, kind, _USUAL) * (1 - unusualness + _STRAY_WEIGHT)
    regressions = {
        "usual_regression": regression(described, usual_weights),
        "general_regression": regression(described, weights * (1 + unusualness)),
        "wary_regression": regression(wary, class_weights(is_target, kind, _WARY)),
    }
    return ConditionalCalibration(arrays | regressions | {"wariness_range": wariness_range})
