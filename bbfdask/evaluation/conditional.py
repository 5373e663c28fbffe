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
    SHARED = 1  # in one simulated condition
    UNSHARED = 2  # in different conditions


class ClassWeights(NamedTuple):
    """How much all the nontargets of a `Kind` count together, and all its targets."""

    nontargets: float
    targets: float


# A stranger in a shared condition counts extra, since a condition that the training did not foresee moves scores
# further than those that it did. That and the wary limit can only lower a ratio, which the extra weight of the list's
# own targets makes up for.
GENERAL = {
    Kind.AS_RECORDED: ClassWeights(nontargets=1.5, targets=2.0),
    Kind.SHARED: ClassWeights(nontargets=2.0, targets=1.0),
    Kind.UNSHARED: ClassWeights(nontargets=0.7, targets=0.7),
}
_USUAL = {
    Kind.AS_RECORDED: ClassWeights(nontargets=1.5, targets=2.0),
    Kind.SHARED: ClassWeights(nontargets=0.4, targets=0.2),
    Kind.UNSHARED: ClassWeights(nontargets=0.5, targets=0.5),
}
_WARY = {
    Kind.AS_RECORDED: ClassWeights(nontargets=0.3, targets=0.3),
    Kind.SHARED: ClassWeights(nontargets=1.3, targets=1.0),
    Kind.UNSHARED: ClassWeights(nontargets=0.0, targets=0.0),
}
_STRAY_WEIGHT = 0.02  # of plainly unusual trials, in the regression for usual ones
_RIDGE = 5e-4
_PLENTY_MODELS = 40  # with fewer development models, the ridge grows

_ORDINARY_QUANTILE = 0.82  # a recording that departs further than this share of the development trials grows unusual
_PLAINLY_UNUSUAL = 1.6  # at this multiple of an ordinary departure, the general regression has taken over
_WARINESS_QUANTILES = (0.78, 0.95)  # of what the development trials share; wariness grows from 0 to 1 between them
_SHARING_QUANTILE = 0.85  # of the shared conditions; past it, their effect is too uncertain for a decision
_STRANGE = 2  # a recording this many times as far out as any in training gets no decision
_CHUNK = 2**14
_STRONG = 3.0  # an LLR
_OTHER_ROOM = 0.4  # noise floors this far apart are not of one room
_MILD_SHARING = (2, 4)  # times that at which wariness starts; between these, sharing stops being mild


class Margins(NamedTuple):
    """How a calibration that has learnt from many rooms is changed to serve in any.

    Strangers from one real room and microphone score higher than simulated conditions teach it.

    Attributes
    ----------
    wariness, ordinary : float
        Factors of the sharing at which wariness starts, and of the departure that is still ordinary.
    slack : float
        How far the wary limit is raised where the sides share only mildly.
    same_room : float
        How far such a ratio is lowered if the two noise floors are the same.
    modesty : float
        The share of a ratio's excess over `_STRONG` that is taken off where the calibration is wary.
    """

    wariness: float
    ordinary: float
    slack: float
    same_room: float
    modesty: float


class _Inputs(NamedTuple):
    """The inputs of a regression: the centred `score`, `others` beside it, and a `context` that moves its slope too."""

    score: np.ndarray
    others: np.ndarray
    context: np.ndarray

    @property
    def columns(self) -> np.ndarray:
        return np.column_stack([self.score, self.others, self.context, self.context * self.score[:, None]])

    def ratios(self, learnt: np.ndarray) -> np.ndarray:
        """Apply `learnt`, which is a weight for each of the `columns` and then an offset."""
        n_plain = self.others.shape[1] + self.context.shape[1]
        (slope,), plain_weights, slope_weights, (offset,) = np.split(learnt, [1, 1 + n_plain, -1])
        slopes = slope + np.vecdot(self.context, slope_weights)
        # A higher score must not lower the ratio. Among `others`, the raw score carries a part of the slope.
        if not self.others.size:
            slopes = np.maximum(slopes, 0)
        return slopes * self.score + np.vecdot(np.hstack([self.others, self.context]), plain_weights) + offset


@dataclass(frozen=True)
class ConditionalCalibration:
    """A trained calibration. The workspace stores its `arrays`, and `train_conditional` shows what each is."""

    arrays: Arrays

    def with_margins(self, margins: Margins) -> "ConditionalCalibration":
        """Return this calibration with `margins`, for recordings from other rooms than it has learnt from."""
        changed = {
            "wariness_range": margins.wariness * self.arrays["wariness_range"],
            "ordinary_sizes": margins.ordinary * self.arrays["ordinary_sizes"],
            "margins": np.array([margins.slack, margins.same_room, margins.modesty]),
        }
        return ConditionalCalibration(self.arrays | changed)

    def inputs(self, evidence: Evidence, sides: Comparison) -> tuple[_Inputs, _Inputs]:
        """Return the inputs of the usual and general regressions, and those of the wary one."""
        arrays, score = self.arrays, evidence.score - self.arrays["score_mean"]
        # A regression is not trusted outside the range that it was trained on.
        context = sides.context.clip(arrays["context_low"], arrays["context_high"]) - arrays["context_mean"]
        durations = context[:, : sides.shortness.shape[1]]
        described = _Inputs(score, np.empty((len(score), 0)), context)
        return described, _Inputs(score, np.column_stack([evidence.raw, evidence.decoy]), durations)

    def unusualness(self, sides: Comparison) -> np.ndarray:
        """Rate each trial from 0, if both sides are like the development recordings, to 1 if either plainly is not."""
        times_ordinary = (sides.larger_sizes / self.arrays["ordinary_sizes"]).max(axis=1)
        return np.interp(times_ordinary, [1, _PLAINLY_UNUSUAL], [0, 1])

    def sharing(self, sides: Comparison) -> np.ndarray:
        """Return the most that the sides share in any curve, in standard deviations of the development trials."""
        return (sides.shared / self.arrays["shared_spread"]).max(axis=1)

    def _ratios(self, evidence: Evidence, sides: Comparison) -> Ratios:
        arrays = self.arrays
        described, wary_inputs = self.inputs(evidence, sides)
        usual, general = described.ratios(arrays["usual_regression"]), described.ratios(arrays["general_regression"])
        blend = usual + self.unusualness(sides) * (general - usual)
        sharing, (wary_from, _) = self.sharing(sides), arrays["wariness_range"]
        wariness = np.interp(sharing, arrays["wariness_range"], [0, 1])
        mildness = np.interp(sharing, np.multiply(_MILD_SHARING, wary_from), [1, 0])
        slack, same_room, modesty = arrays.get("margins", (0, 0, 0))
        llr = blend - wariness * np.maximum(blend - wary_inputs.ratios(arrays["wary_regression"]) - mildness * slack, 0)
        llr -= mildness * same_room * np.interp(sides.floors_apart, [0, _OTHER_ROOM], [1, 0])
        llr -= wariness * modesty * np.maximum(llr - _STRONG, 0)
        strange_model = np.any(sides.model_sizes > arrays["strange_sizes"], axis=1)
        strange_test = np.any(sides.test_sizes > arrays["strange_sizes"], axis=1)
        return (
            Ratios.sure(llr)
            .doubting((blend > 0) & (llr <= 0), Doubt.HEARS_CONDITIONS)
            .doubting(sides.shared.sum(axis=1) > arrays["sharing_limit"], Doubt.SHARED_CONDITIONS)
            .doubting(strange_model, Doubt.STRANGE_ENROLMENT)
            .doubting(strange_test, Doubt.STRANGE_TEST)
        )

    def apply(self, evidence: Evidence) -> Ratios:
        """Return the trials' ratios. Each depends on its own trial alone."""
        if not len(evidence.score):
            return Ratios.sure(evidence.score)
        departures = Departures(self.arrays, evidence)
        parts = (evidence.part(slice(start, start + _CHUNK)) for start in range(0, len(evidence.score), _CHUNK))
        chunks = [self._ratios(part, departures.compare(part.model, part.test)) for part in parts]
        return Ratios(np.concatenate([each.llr for each in chunks]), np.concatenate([each.doubt for each in chunks]))


def class_weights(is_target: np.ndarray, kind: np.ndarray, table: Mapping[Kind, ClassWeights]) -> np.ndarray:
    """Share out the `table`'s weights evenly among the trials of each kind and class.

    >>> class_weights(np.array([False, False, True]), np.full(3, Kind.AS_RECORDED), GENERAL)
    array([0.75, 0.75, 2.  ])
    """
    weights = np.zeros(len(kind))
    for each, totals in table.items():
        for label, total in ((False, totals.nontargets), (True, totals.targets)):
            rows = (kind == each) & (is_target == label)
            weights[rows] = total / max(rows.sum(), 1)
    return weights


def train_conditional(
    evidence: Evidence, is_target: np.ndarray, kind: np.ndarray, background: Descriptions, *, prior: float = 0.5
) -> ConditionalCalibration:
    """Learn a calibration from development trials, as recorded and in simulated conditions.

    Parameters
    ----------
    evidence : Evidence
    is_target : (n_trials,) array of bool
    kind : (n_trials,) array of `Kind`
        Every kind must have both targets and nontargets.
    background : Descriptions
        Other recordings, which help to show how ordinary ones differ.
    prior : float
        The target prior that the ratios are best at.

    Returns
    -------
    ConditionalCalibration
    """
    recorded = kind == Kind.AS_RECORDED
    models, tests = np.unique(evidence.model[recorded]), np.unique(evidence.test[recorded])
    development = np.unique(np.concatenate([evidence.models.rows[models], evidence.tests.rows[tests]]), axis=0)
    arrays = yardstick(Descriptions(development), background)
    sides = Departures(arrays, evidence).compare(evidence.model, evidence.test)
    context, total = sides.context, sides.shared.sum(axis=1)
    shared_totals = total[kind == Kind.SHARED]
    arrays |= {
        "context_low": context.min(axis=0),
        "context_high": context.max(axis=0),
        "context_mean": context[~recorded].mean(axis=0),
        "score_mean": evidence.score[~recorded].mean(keepdims=True),
        "shared_spread": sides.shared[recorded].std(axis=0) + 1e-9,
        "ordinary_sizes": np.quantile(sides.larger_sizes[recorded], _ORDINARY_QUANTILE, axis=0) + 1e-9,
        "strange_sizes": _STRANGE**2 * sides.larger_sizes.max(axis=0),
        "sharing_limit": np.maximum(np.quantile(shared_totals, [_SHARING_QUANTILE]), total[recorded].max()),
    }
    so_far, weights = ConditionalCalibration(arrays), class_weights(is_target, kind, GENERAL)
    sharing, unusualness = so_far.sharing(sides)[recorded], so_far.unusualness(sides)
    wariness_range = np.quantile(sharing, _WARINESS_QUANTILES, weights=weights[recorded], method="inverted_cdf")
    ridge = _RIDGE * max(_PLENTY_MODELS / len(models), 1)
    described, wary = so_far.inputs(evidence, sides)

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
