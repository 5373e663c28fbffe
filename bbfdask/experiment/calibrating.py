"""A run's likelihood ratios: learning a system's calibration, and applying it to all its trials."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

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

if TYPE_CHECKING:
    from bbfdask.experiment.training import Outcome

_MOST_LESSONS = 50_000  # of the development list's targets, and of its nontargets, for a conditional calibration
_EARLIER_SPEAKERS = 10  # a pretrained system's calibration counts as much as so many development speakers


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

    def part(self, kept: np.ndarray) -> "Development":
        return Development(self.lessons.part(kept), self.model_speaker[kept], self.test_speaker[kept])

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


def _learnt(outcome: "Outcome", recorded: Lessons, lessons: Lessons, prior: float) -> Judge:
    evidence = outcome.evidence
    judge = Judge(train_calibration(evidence.score[recorded.rows], recorded.is_target, prior=prior))
    if (usable := usable_lessons(lessons, evidence)) is None:
        return judge
    rows, is_target, kind = lessons.part(usable)
    conditional = train_conditional(evidence.part(rows), is_target, kind, outcome.background, prior=prior)
    return judge._replace(conditional=conditional)


def _ratios(judge: Judge, outcome: "Outcome") -> Ratios:
    """Return the ratios of all a system's trials. Those of its other band have that version's calibration."""
    system = outcome.system
    least = (0.0, 0.0) if system.supplied else (system.min_enrolment_seconds, system.min_test_seconds)
    ratios = judge.ratios(outcome.evidence, *least)
    if outcome.other_band:
        rows, other = outcome.other_band
        ratios.llr[rows], ratios.doubt[rows] = other
    return ratios


def calibrate(
    outcome: "Outcome", dev: Development | None, lessons: Lessons | None, options: Options
) -> tuple[Calibrated, Ratios] | None:
    """Return a system's calibration and its ratios for all its trials, or None if it gets none.

    `lessons` are the trials of `dev` and those that were made of them. A pretrained system's earlier calibration gives
    way to the new one as the development speakers grow in number.
    """
    earlier = outcome.earlier
    if dev and lessons and outcome.other_band:
        dev = dev.part(~np.isin(dev.lessons.rows, outcome.other_band.rows))
        lessons = lessons.part(~np.isin(lessons.rows, outcome.other_band.rows))
    if not dev or not lessons or len(np.unique(dev.lessons.is_target)) < 2:
        return (earlier, _ratios(earlier.judge, outcome)) if earlier else None
    judge = _learnt(outcome, dev.lessons, lessons, options.calibration_prior)
    wants_conditions = options.calibration_conditions != 0
    if earlier:
        judge = judge._replace(
            earlier=earlier.judge if wants_conditions else Judge(earlier.judge.overall_linear),
            share=dev.n_speakers / (dev.n_speakers + _EARLIER_SPEAKERS),
        )
    ratios = _ratios(judge, outcome)
    is_blind = wants_conditions and not (judge.sees_conditions or outcome.system.supplied)
    return Calibrated(judge, dev.false_alarms(ratios, options.seed), checks_decoy=is_blind), ratios


def blind_notes(calibrated: Mapping[str, Calibrated]) -> list[str]:
    """A line for the user if a calibration that should see conditions could not learn to."""
    if not any(each.checks_decoy and each.false_alarms for each in calibrated.values()):
        return []
    return [
        "The calibration cannot allow for recording conditions. That takes development models with both target and "
        "nontarget trials, and speech in the first 30 s of their recordings."
    ]
