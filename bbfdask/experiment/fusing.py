"""Fusing a run's systems, on the trials that all of them scored."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from bbfdask.errors import InputError
from bbfdask.evaluation.calibrated import Calibrated
from bbfdask.evaluation.calibration import train_calibration, train_weighted
from bbfdask.evaluation.conditional import GENERAL, Kind, class_weights
from bbfdask.evaluation.evidence import Evidence, Ratios
from bbfdask.evaluation.judging import Fusion, Judge
from bbfdask.experiment.calibrating import Development, usable_lessons
from bbfdask.experiment.entries import Entry
from bbfdask.experiment.options import Options
from bbfdask.experiment.pairing import Lessons
from bbfdask.keys import number


class Fused(NamedTuple):
    """A run's fusion of some `members`. One that --model names is `given` with its calibration."""

    name: str
    members: list[str]
    given: Calibrated | None = None


class Member(NamedTuple):
    """A calibrated system. Its listed trials stand at `places` among those that any system scored."""

    entry: Entry
    places: np.ndarray
    evidence: Evidence
    calibrated: Calibrated
    ratios: Ratios

    def lesson_names(self) -> np.ndarray:
        """For each of its lessons, a number that means the same trial to every system."""
        assert self.entry.lessons
        pairing, rows = self.entry.pairing, self.entry.lessons.rows
        is_listed = rows < len(self.places)
        names = np.empty(len(rows), np.int64)
        names[is_listed] = self.places[rows[is_listed]]
        names[~is_listed] = [
            -number(pairing.specs[pairing.model[row]].key, pairing.tests[pairing.test[row]].content)
            for row in rows[~is_listed]
        ]
        return names


def _common_lessons(members: Sequence[Member]) -> tuple[Lessons, np.ndarray]:
    """The first member's lessons that all have, and for each member the rows of those trials in its own evidence."""
    names = [member.lesson_names() for member in members]
    is_common = np.isin(names[0], reduce(np.intersect1d, names))
    rows = []
    for member, own in zip(members, names, strict=True):
        assert member.entry.lessons
        order = np.argsort(own, kind="stable")
        rows.append(member.entry.lessons.rows[order[np.searchsorted(own[order], names[0][is_common])]])
    assert members[0].entry.lessons
    return members[0].entry.lessons.part(is_common), np.array(rows)


def _learnt(members: Sequence[Member], prior: float) -> Fusion:
    first = members[0]
    assert first.entry.lessons
    lessons, rows = _common_lessons(members)
    recorded = np.flatnonzero(lessons.kind == Kind.AS_RECORDED)
    if len(np.unique(lessons.is_target[recorded])) < 2:
        raise InputError("The systems have too few development trials in common to be fused. Run them one by one.")
    scores = np.column_stack([each.evidence.score[own[recorded]] for each, own in zip(members, rows, strict=True)])
    fusion = Fusion(train_calibration(scores, lessons.is_target[recorded], prior=prior))
    if any(each.calibrated.judge.sees_conditions for each in members):
        # Systems that heard other conditions, or supplied vectors, which heard none, share only the list's own trials.
        n_simulated = np.count_nonzero(first.entry.lessons.kind != Kind.AS_RECORDED)
        shares_conditions = 2 * (len(lessons.rows) - len(recorded)) >= n_simulated
        usable = usable_lessons(lessons, first.evidence) if shares_conditions else None
        taught = recorded if usable is None else usable
        llrs = np.column_stack([each.ratios.llr[own[taught]] for each, own in zip(members, rows, strict=True)])
        _, is_target, kind = lessons.part(taught)
        weights = class_weights(is_target, kind, GENERAL)
        fusion = fusion._replace(of_ratios=train_weighted(llrs, is_target, weights, prior=prior))
    return fusion


def fuse(
    members: Sequence[Member], given: Calibrated | None, options: Options
) -> tuple[Calibrated, np.ndarray, np.ndarray, Ratios]:
    """The fusion's calibration; and the places, scores and ratios of the listed trials that all `members` scored.

    Without a development list, the calibration is the `given` one.
    """
    first, dev = members[0], members[0].entry.dev
    fusion = given.fusion if given and not dev else _learnt(members, options.calibration_prior)
    places = first.places[np.all([np.isin(first.places, each.places, kind="table") for each in members], axis=0)]
    listed = [np.searchsorted(each.places, places) for each in members]
    fused, ratios = fusion.apply(
        [each.evidence.score[own] for each, own in zip(members, listed, strict=True)],
        [each.ratios.part(own) for each, own in zip(members, listed, strict=True)],
    )
    if not dev:
        assert given
        return given, places, fused, ratios
    false_alarms = _among(dev, listed[0]).false_alarms(ratios, options.seed)
    return Calibrated(Judge(fusion.of_scores), false_alarms, of_ratios=fusion.of_ratios), places, fused, ratios


def _among(dev: Development, rows: np.ndarray) -> Development:
    """The development trials that are among the rising `rows`, numbered by their positions there."""
    dev = dev.part(np.isin(dev.lessons.rows, rows))
    return dev._replace(lessons=dev.lessons.among(rows))
