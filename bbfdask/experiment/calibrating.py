"""A run's likelihood ratios: learning a system's calibration, and applying it to all its trials."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bbfdask.evaluation.calibrated import Calibrated
from bbfdask.evaluation.calibration import train_calibration
from bbfdask.evaluation.conditional import Kind, train_conditional
from bbfdask.evaluation.evidence import Evidence, Ratios
from bbfdask.evaluation.false_alarms import FalseAlarms
from bbfdask.evaluation.judging import Judge
from bbfdask.experiment.options import Options
from bbfdask.experiment.pairing import Lessons, Pairing
from bbfdask.experiment.trial_lists import TrialList, spans
from bbfdask.frontend.description import Descriptions
from bbfdask.stages.system import System

_MOST_LESSONS = 50_000  # of the development list's targets, and of its nontargets, for a conditional calibration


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

    @property
    def n_speakers(self) -> int:
        return len(np.unique(self.model_speaker))

    def false_alarms(self, ratios: Ratios, seed: int) -> FalseAlarms:
        mine = ratios.part(self.lessons.rows)
        kept = ~self.lessons.is_target
        llr = np.where(mine.doubt, mine.llr.min(), mine.llr)  # a trial without a decision passes no threshold
        return FalseAlarms.of(llr[kept], self.model_speaker[kept], self.test_speaker[kept], seed)


def usable_lessons(lessons: Lessons, evidence: Evidence) -> np.ndarray | None:
    """The positions of the lessons with speech on both sides, thinned out if many. None if a kind is then missing."""
    mine = evidence.part(lessons.rows)
    heard = (mine.models.seconds[mine.model] > 0) & (mine.tests.seconds[mine.test] > 0)
    groups = [
        np.flatnonzero(heard & (lessons.kind == kind) & (lessons.is_target == label))
        for kind in Kind
        for label in (False, True)
    ]
    if not all(map(len, groups)):
        return None
    return np.concatenate([rows[:: math.ceil(len(rows) / _MOST_LESSONS)] for rows in groups])


def calibrate(
    system: System, evidence: Evidence, dev: Development, lessons: Lessons, background: Descriptions, options: Options
) -> tuple[Calibrated, Ratios]:
    """A system's calibration, and its ratios for all its trials.

    `lessons` are the development trials and those that were made of them.
    """
    prior = options.calibration_prior
    judge = Judge(train_calibration(evidence.score[dev.lessons.rows], dev.lessons.is_target, prior=prior))
    if (usable := usable_lessons(lessons, evidence)) is not None:
        rows, is_target, kind = lessons.part(usable)
        conditional = train_conditional(evidence.part(rows), is_target, kind, background, prior=prior)
        judge = judge._replace(conditional=conditional)
    least = (0.0, 0.0) if system.supplied else (system.min_enrolment_seconds, system.min_test_seconds)
    ratios = judge.ratios(evidence, *least)
    is_blind = not (judge.conditional or system.supplied or options.calibration_conditions == 0)
    return Calibrated(judge, dev.false_alarms(ratios, options.seed), checks_decoy=is_blind), ratios


def blind_notes(calibrated: Mapping[str, Calibrated]) -> list[str]:
    """A line for the user if a calibration that should see conditions could not learn to."""
    if not any(each.checks_decoy for each in calibrated.values()):
        return []
    return [
        "The calibration cannot allow for recording conditions. That takes development models with both target and "
        "nontarget trials, and speech in the first 30 s of their recordings."
    ]
