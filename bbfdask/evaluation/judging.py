"""From a trial's evidence to a likelihood ratio or to no decision, in batch runs and single answers alike."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bbfdask.evaluation.calibration import Calibration
from bbfdask.evaluation.conditional import ConditionalCalibration
from bbfdask.evaluation.evidence import Doubt, Evidence, Ratios

_HARMLESS_DECOY = -1.25  # a decoy's LLR above this shows that the two sides share conditions
_DECOY_GAIN = 2  # those add about this many times the decoy's excess to the test's own LLR
_MOST_DECOY = 2.5  # past this LLR the decoy is itself a clear match


class Judge(NamedTuple):
    """One system's calibration: `conditional` if it has one, or else `linear` in the score.

    A pretrained system may have come with an `earlier` one. The new one then gives only its `share` of each ratio.
    """

    linear: Calibration
    conditional: ConditionalCalibration | None = None
    earlier: "Judge | None" = None
    share: float = 1.0

    @property
    def sees_conditions(self) -> bool:
        """Whether it reads descriptions and decoys besides the score."""
        return bool(self.conditional or (self.earlier and self.earlier.sees_conditions))

    @property
    def overall_linear(self) -> Calibration:
        """The calibration of the score alone, with the earlier one's share."""
        if not self.earlier:
            return self.linear
        (own,), own_offset = self.linear
        (earlier,), earlier_offset = self.earlier.overall_linear
        share, rest = self.share, 1 - self.share
        return Calibration([share * own + rest * earlier], share * own_offset + rest * earlier_offset)

    def _from_conditions(self, evidence: Evidence) -> Ratios:
        own = self.conditional.apply(evidence) if self.conditional else Ratios.sure(self.linear.apply(evidence.score))
        if not self.earlier:
            return own
        earlier = self.earlier._from_conditions(evidence)
        blend = self.share * own.llr + (1 - self.share) * earlier.llr
        if not self.conditional:
            return Ratios(blend, earlier.doubt)
        # Recordings that are strange to the earlier calibration may be usual here, and then it has nothing to add.
        return Ratios(np.where(earlier.doubt, own.llr, blend), own.doubt)

    def ratios(self, evidence: Evidence, least_enrolment_seconds: float, least_test_seconds: float) -> Ratios:
        """Calibrate trials.

        Parameters
        ----------
        evidence : Evidence
        least_enrolment_seconds, least_test_seconds : float
            A trial with less speech on either side gets no decision.

        Returns
        -------
        Ratios
        """
        ratios = self._from_conditions(evidence)
        is_short_enrolment = evidence.models.seconds[evidence.model] < least_enrolment_seconds
        is_short_test = evidence.tests.seconds[evidence.test] < least_test_seconds
        return ratios.doubting(is_short_enrolment, Doubt.SHORT_ENROLMENT).doubting(is_short_test, Doubt.SHORT_TEST)

    def checked(self, ratios: Ratios, *, without_pauses: np.ndarray, decoy: np.ndarray) -> Ratios:
        """Doubt each match that the voice does not explain. This is for a calibration that cannot see conditions.

        Parameters
        ----------
        ratios : Ratios
        without_pauses, decoy : (n_trials,) arrays
            The scores of the test's speech alone, and of its decoy.

        Returns
        -------
        Ratios
        """
        decoy_llr = self.linear.apply(decoy)
        needed = np.maximum(_DECOY_GAIN * (decoy_llr - _HARMLESS_DECOY), 0)
        is_unexplained = (self.linear.apply(without_pauses) <= needed) | (decoy_llr > _MOST_DECOY)
        return ratios.doubting((ratios.llr > 0) & is_unexplained, Doubt.HEARS_CONDITIONS)


class Fusion(NamedTuple):
    """Weights for several systems' scores and, if any of them sees conditions, for their ratios.

    The fused score ranks trials best. The ratios carry each system's caution, so decisions rest on those.
    """

    of_scores: Calibration
    of_ratios: Calibration | None = None

    def apply(self, scores: Sequence[np.ndarray], ratios: Sequence[Ratios]) -> tuple[np.ndarray, Ratios]:
        """Fuse the systems' results on the same trials.

        Parameters
        ----------
        scores, ratios : sequences
            Each system's (n_trials,) scores and its ratios, in the order of the weights.

        Returns
        -------
        scores : (n_trials,) array
        ratios : Ratios
            A trial that any system doubts is doubted.
        """
        score = self.of_scores.apply(np.column_stack(scores))
        llr = self.of_ratios.apply(np.column_stack([each.llr for each in ratios])) if self.of_ratios else score
        return score, Ratios(llr, np.max([each.doubt for each in ratios], axis=0))
