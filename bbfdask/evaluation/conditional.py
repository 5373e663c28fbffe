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

from bbfdask.evaluation.calibration import Calibration, train_weighted
from bbfdask.evaluation.evidence import Doubt, Evidence, Ratios
from bbfdask.frontend.description import Descriptions
from bbfdask.models import linear


class Kind(IntEnum):
    """How the two sides of a training trial were heard."""

    AS_RECORDED = 0
    SHARED = 1
    UNSHARED = 2


# The weights of nontargets and targets. A stranger in a shared condition counts double, since a condition that the
# training did not foresee moves scores further than those that it did. That and the wary limit can only lower a ratio,
# which the extra weight of the list's own targets makes up for.
GENERAL = {Kind.AS_RECORDED: (1.5, 2.0), Kind.SHARED: (2.0, 1.0), Kind.UNSHARED: (0.7, 0.7)}
_USUAL_WEIGHTS = {Kind.AS_RECORDED: (1.5, 2.0), Kind.SHARED: (0.4, 0.2), Kind.UNSHARED: (0.14, 0.14)}
_WARY = {Kind.AS_RECORDED: (0.3, 0.3), Kind.SHARED: (1.0, 1.0), Kind.UNSHARED: (0.0, 0.0)}
_RIDGE, _PLENTY_MODELS = 5e-4, 40  # with fewer development models than the second, the ridge grows
_SHRINKAGE = 0.05
_WARINESS = (0.76, 0.97)  # it grows between these quantiles of what the development trials share
_MOST_SHARED = 0.85  # past this quantile of the shared conditions, their effect is too uncertain for a decision
_STRANGE = 2  # times as far from the usual as any recording in training
_USUAL, _PLAINLY_UNUSUAL = 0.82, 1.6  # a quantile of the development trials' departures, and a multiple of it
_UNUSUAL_WEIGHT = 0.02  # of the plainly unusual trials, in the regression for usual ones
_CHUNK = 2**14


class _Comparison(NamedTuple):
    """For each trial and curve: how far both sides leave the usual in the same direction, and how far apart they are.

    `shortness` is one over the root of each side's seconds of speech, and `sizes` (2, n_trials, n_curves) are the
    squared lengths of each side's own departures.
    """

    shared: np.ndarray
    apart: np.ndarray
    shortness: np.ndarray
    sizes: np.ndarray

    @property
    def context(self) -> np.ndarray:
        """As inputs of a regression, the two durations first. The tanh tells a little sharing from none."""
        return np.hstack([self.shortness, self.shared, np.tanh(2 * self.shared), self.apart])


@dataclass(frozen=True)
class _Usual:
    """The mean of each curve, and a matrix that turns a usual departure from it into one of length 1."""

    arrays: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, development: Descriptions, background: Descriptions) -> "_Usual":
        arrays = {}
        for name, curves in development.curves.items():
            groups = [each.astype(np.float64) for each in (curves, background.curves[name]) if len(each)]
            centred = np.concatenate([each - each.mean(axis=0) for each in groups])
            covariance = linear.shrunk(centred.T @ centred / len(centred), _SHRINKAGE)
            arrays[f"usual_{name}"] = groups[0].mean(axis=0)
            arrays[f"scale_{name}"] = np.ascontiguousarray(linear.whitening(covariance * len(covariance)).T)
        return cls(arrays)

    def departures(self, descriptions: Descriptions) -> list[np.ndarray]:
        # Row by row, so that a recording's values round alike whichever others there are.
        return [
            np.vecdot((curves - self.arrays[f"usual_{name}"])[:, None], self.arrays[f"scale_{name}"])
            for name, curves in descriptions.curves.items()
        ]


class _Sides:
    """The departures of all models and tests, from which any trials among them are compared."""

    def __init__(self, usual: _Usual, evidence: Evidence) -> None:
        self._models, self._tests = usual.departures(evidence.models), usual.departures(evidence.tests)
        self._model_sizes, self._test_sizes = (
            np.column_stack([np.vecdot(each, each) for each in side]) for side in (self._models, self._tests)
        )
        self._seconds = evidence.models.seconds, evidence.tests.seconds

    def compare(self, model: np.ndarray, test: np.ndarray) -> _Comparison:
        products = np.column_stack(
            [np.vecdot(a[model], b[test]) for a, b in zip(self._models, self._tests, strict=True)]
        )
        sizes = np.array([self._model_sizes[model], self._test_sizes[test]])
        distances = np.maximum(sizes[0] + sizes[1] - 2 * products, 0)
        seconds = np.column_stack([self._seconds[0][model], self._seconds[1][test]])
        return _Comparison(np.arcsinh(products), np.log1p(distances), np.maximum(seconds, 0.1) ** -0.5, sizes)


@dataclass(frozen=True)
class ConditionalCalibration:
    """All that it has learnt is in `arrays`, which the workspace stores."""

    arrays: Mapping[str, np.ndarray]

    def _inputs(self, evidence: Evidence, found: _Comparison) -> tuple[np.ndarray, np.ndarray]:
        """Those of the general and of the wary regression. The context is held to the range that training had."""
        context = (
            found.context.clip(self.arrays["context_low"], self.arrays["context_high"]) - self.arrays["context_mean"]
        )
        scaled = context * (evidence.score - self.arrays["score_mean"])[:, None]
        general = np.column_stack([evidence.score, context, scaled])
        return general, np.column_stack([evidence.score, evidence.raw, evidence.decoy, context[:, :2], scaled[:, :2]])

    def _regression(self, name: str) -> Calibration:
        *weights, offset = self.arrays[name].tolist()
        return Calibration(weights, offset)

    def _unusual(self, found: _Comparison) -> np.ndarray:
        """From 0, if both sides are like the development recordings, to 1 if either plainly is not."""
        return np.interp((found.sizes / self.arrays["usual_sizes"]).max(axis=(0, 2)), [1, _PLAINLY_UNUSUAL], [0, 1])

    def _most_shared(self, found: _Comparison) -> np.ndarray:
        return (found.shared / self.arrays["shared_spread"]).max(axis=1)

    def _chunk(self, evidence: Evidence, sides: _Sides) -> Ratios:
        found = sides.compare(evidence.model, evidence.test)
        general_inputs, wary_inputs = self._inputs(evidence, found)
        general, wary = self._regression("general").apply(general_inputs), self._regression("wary").apply(wary_inputs)
        usual = self._regression("usual").apply(general_inputs)
        general = usual + self._unusual(found) * (general - usual)
        wariness = np.interp(self._most_shared(found), self.arrays["wariness"], [0, 1])
        ratios = Ratios.sure(general - wariness * np.maximum(general - wary, 0))
        return (
            ratios.doubting((general > 0) & (ratios.llr <= 0), Doubt.HEARS_CONDITIONS)
            .doubting(found.shared.sum(axis=1) > self.arrays["most_shared"], Doubt.SHARED_CONDITIONS)
            .doubting((found.sizes[0] > self.arrays["largest"]).any(axis=1), Doubt.STRANGE_ENROLMENT)
            .doubting((found.sizes[1] > self.arrays["largest"]).any(axis=1), Doubt.STRANGE_TEST)
        )

    def apply(self, evidence: Evidence) -> Ratios:
        """Each trial's ratio depends on that trial alone."""
        sides, starts = _Sides(_Usual(self.arrays), evidence), range(0, len(evidence.score), _CHUNK)
        chunks = [self._chunk(evidence.part(slice(start, start + _CHUNK)), sides) for start in starts]
        return Ratios(*map(np.concatenate, zip(*chunks, strict=True)))


def class_weights(is_target: np.ndarray, kind: np.ndarray, table: Mapping[Kind, tuple[float, float]]) -> np.ndarray:
    """A weight for each trial, such that the targets and the nontargets of each kind add up to the `table`'s."""
    group = 2 * kind + is_target
    return np.ravel([table[each] for each in Kind])[group] / np.bincount(group)[group]


def train_conditional(
    evidence: Evidence, is_target: np.ndarray, kind: np.ndarray, background: Descriptions, *, prior: float = 0.5
) -> ConditionalCalibration:
    """Learn from trials of every `Kind`. The `background`'s recordings help to show how usual ones differ."""
    recorded = kind == Kind.AS_RECORDED
    models, tests = np.unique(evidence.model[recorded]), np.unique(evidence.test[recorded])
    development = np.unique(np.concatenate([evidence.models.rows[models], evidence.tests.rows[tests]]), axis=0)
    usual = _Usual.of(Descriptions(development), background)
    sides = _Sides(usual, evidence)
    found = sides.compare(evidence.model, evidence.test)
    usual_sizes = np.quantile(found.sizes[:, recorded].max(axis=0), _USUAL, axis=0)
    context = found.context
    total = found.shared.sum(axis=1)
    arrays = {
        **usual.arrays,
        "context_low": context.min(axis=0),
        "context_high": context.max(axis=0),
        "context_mean": context[~recorded].mean(axis=0),
        "score_mean": evidence.score[~recorded].mean(keepdims=True),
        "shared_spread": found.shared[recorded].std(axis=0) + 1e-9,
        "largest": _STRANGE**2 * found.sizes.max(axis=(0, 1)),
        "usual_sizes": usual_sizes,
        "most_shared": np.maximum(np.quantile(total[kind == Kind.SHARED], [_MOST_SHARED]), total[recorded].max()),
    }
    unfinished = ConditionalCalibration(arrays)
    weights = class_weights(is_target[recorded], kind[recorded], GENERAL)
    most_shared = unfinished._most_shared(found)[recorded]
    learnt = {"wariness": np.quantile(most_shared, _WARINESS, weights=weights, method="inverted_cdf")}
    ridge = _RIDGE * max(_PLENTY_MODELS / len(models), 1)
    general, wary = unfinished._inputs(evidence, found)
    unusual = unfinished._unusual(found)
    for name, inputs, own_weights in (
        ("usual", general, class_weights(is_target, kind, _USUAL_WEIGHTS) * (1 - unusual + _UNUSUAL_WEIGHT)),
        ("general", general, class_weights(is_target, kind, GENERAL) * (1 + unusual)),
        ("wary", wary, class_weights(is_target, kind, _WARY)),
    ):
        regression = train_weighted(inputs, is_target, own_weights, prior=prior, ridge=ridge)
        learnt[name] = np.append(regression.weights, regression.offset)
    return ConditionalCalibration(arrays | learnt)
