"""A run's likelihood ratios: learning each system's calibration and their fusion, and applying them to all trials."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bbfdask.evaluation.calibration import train_calibration, train_weighted
from bbfdask.evaluation.conditional import GENERAL, Kind, class_weights, train_conditional
from bbfdask.evaluation.evidence import Evidence, Ratios
from bbfdask.evaluation.false_alarms import FalseAlarms
from bbfdask.evaluation.judging import Fusion, Judge
from bbfdask.frontend.description import Descriptions
from bbfdask.pipeline.pairing import Lessons, Pairing
from bbfdask.pipeline.records import FUSION, Calibrated
from bbfdask.pipeline.results import TrialList, spans
from bbfdask.pipeline.settings import Options
from bbfdask.systems.base import System

_MOST_LESSONS = 50_000  # of the development list's targets, and of its nontargets, for a conditional calibration
_CONDITIONS_A_SPEAKER, _MOST_CONDITIONS = 10, 200


class Development(NamedTuple):
    """The development list's labelled trials in the order of their audio, with the speakers of their two sides."""

    lessons: Lessons
    model_speaker: np.ndarray
    test_speaker: np.ndarray

    @classmethod
    def of(cls, lists: Sequence[TrialList], pairing: Pairing) -> "Development | None":
        for each, span in zip(lists, spans(lists), strict=True):
            if each.is_dev and (label := each.sides.trials.label) is not None:
                rows = span.start + np.arange(len(each.trials))[each.measured]
                order = pairing.in_content_order(rows)
                lessons = Lessons(rows[order], label[order], np.full(len(rows), Kind.AS_RECORDED))
                return cls(lessons, *(numbers[order] for numbers in each.sides.speaker_numbers()))
        return None

    def n_conditions(self, options: Options) -> int:
        if options.calibration_conditions is not None:
            return options.calibration_conditions
        return min(_CONDITIONS_A_SPEAKER * len(np.unique(self.model_speaker)), _MOST_CONDITIONS)

    def false_alarms(self, ratios: Ratios, seed: int) -> FalseAlarms:
        mine = ratios.part(self.lessons.rows)
        kept = ~self.lessons.is_target
        llr = np.where(mine.doubt, mine.llr.min(), mine.llr)  # a trial without a decision passes no threshold
        return FalseAlarms.of(llr[kept], self.model_speaker[kept], self.test_speaker[kept], seed)


def _usable(lessons: Lessons, evidence: Evidence) -> Lessons | None:
    """The lessons that have speech on both sides, thinned out if they are many. None if a kind is then missing."""
    mine = evidence.part(lessons.rows)
    heard = (mine.models.seconds[mine.model] > 0) & (mine.tests.seconds[mine.test] > 0)
    groups = [
        np.flatnonzero(heard & (lessons.kind == kind) & (lessons.is_target == label))
        for kind in Kind
        for label in (False, True)
    ]
    if not all(map(len, groups)):
        return None
    kept = np.concatenate([rows[:: -(-len(rows) // _MOST_LESSONS)] for rows in groups])
    return Lessons(*(column[kept] for column in lessons))


def calibrate(
    systems: Mapping[str, System],
    evidence: Mapping[str, Evidence],
    dev: Development,
    lessons: Lessons,
    background: Descriptions,
    options: Options,
) -> tuple[dict[str, Calibrated], dict[str, np.ndarray], dict[str, Ratios]]:
    """Each system's calibration and its scores and ratios for all trials; and their fusion's, if there are several.

    `lessons` are the development trials and those that were made of them.
    """
    prior, calibrated, ratios = options.calibration_prior, {}, {}
    scores = {name: each.score for name, each in evidence.items()}
    usable = {name: None if system.supplied else _usable(lessons, evidence[name]) for name, system in systems.items()}
    for name, system in systems.items():
        judge = Judge(train_calibration(evidence[name].score[dev.lessons.rows], dev.lessons.is_target, prior=prior))
        if mine := usable[name]:
            learnt = train_conditional(
                evidence[name].part(mine.rows), mine.is_target, mine.kind, background, prior=prior
            )
            judge = judge._replace(conditional=learnt)
        least = (0.0, 0.0) if system.supplied else (system.min_enrolment_seconds, system.min_test_seconds)
        ratios[name] = judge.ratios(evidence[name], *least)
        is_blind = not (judge.conditional or system.supplied or options.calibration_conditions == 0)
        calibrated[name] = Calibrated(judge, dev.false_alarms(ratios[name], options.seed), checks_decoy=is_blind)
    if len(systems) > 1:
        # Supplied vectors cannot be heard in other conditions, so with them only the list's own trials teach.
        common = [each for each in usable.values() if each]
        rows, is_target, kind = common[0] if len(common) == len(systems) else dev.lessons
        of_ratios = None
        if common:
            inputs = np.column_stack([each.llr[rows] for each in ratios.values()])
            of_ratios = train_weighted(inputs, is_target, class_weights(is_target, kind, GENERAL), prior=prior)
        columns = np.column_stack([each[dev.lessons.rows] for each in scores.values()])
        fusion = Fusion(train_calibration(columns, dev.lessons.is_target, prior=prior), of_ratios)
        listed = slice(min(map(len, scores.values())))
        scores[FUSION], ratios[FUSION] = fusion.apply(
            [each[listed] for each in scores.values()], [each.part(listed) for each in ratios.values()]
        )
        false_alarms = dev.false_alarms(ratios[FUSION], options.seed)
        calibrated[FUSION] = Calibrated(Judge(fusion.of_scores), false_alarms, of_ratios=of_ratios)
    return calibrated, scores, ratios


def blind_notes(calibrated: Mapping[str, Calibrated]) -> list[str]:
    """A line for the user if a calibration that should see conditions could not learn to."""
    if not any(each.checks_decoy for each in calibrated.values()):
        return []
    return [
        "The calibration cannot allow for recording conditions. That takes development models with both target and "
        "nontarget trials, and speech in the first 30 s of their recordings."
    ]
