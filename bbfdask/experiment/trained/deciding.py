"""From a likelihood ratio to a decision, or to the reason for none, as single answers give them."""

import math
from typing import Any, NamedTuple

from bbfdask.engine.trained import Answer
from bbfdask.errors import InputError
from bbfdask.evaluation.calibrated import Calibrated
from bbfdask.evaluation.costs import OperatingPoint, operating_point
from bbfdask.evaluation.evidence import Doubt

DEFAULT_COST = "0.5:1:1"
_NO_CALIBRATION = (
    "This system has no calibration, so there is no decision: a raw score has no threshold of its own. "
    "A `bbfdask run` of it calibrates it, with --dev-trials or on 20 speakers without lists; with --model, 10 do."
)
_REMEDY = "Record again in a quieter place, or run the experiment on recordings like these."
_STRANGE = f"sounds unlike anything that the system was calibrated on. {_REMEDY}"
_MIXED = "holds more than one voice. Cut out one person's speech, or look for them in it with `bbfdask search`."
_REASONS = {
    Doubt.HEARS_CONDITIONS: (
        f"the match may come from the conditions of the two recordings, and not from the voice. {_REMEDY}"
    ),
    Doubt.SHARED_CONDITIONS: (
        "{test} and {enrolment} share conditions so marked that a stranger's voice would match too. " + _REMEDY
    ),
    Doubt.STRANGE_ENROLMENT: "{enrolment} " + _STRANGE,
    Doubt.STRANGE_TEST: "{test} " + _STRANGE,
    Doubt.SHORT_ENROLMENT: "{enrolment} has too little speech. Give more of that voice.",
    Doubt.SHORT_TEST: "{test} has too little speech. Give a longer one.",
    Doubt.MIXED_ENROLMENT: "{enrolment} " + _MIXED,
    Doubt.MIXED_TEST: "{test} " + _MIXED,
}


def note_on(answer: Answer, doubt: int, enrolment: str = "the enrolment", test: str = "this recording") -> str | None:
    """Return why there is no decision, with the two sides called `enrolment` and `test`; or None if there is one."""
    doubt = max(doubt, answer.doubt)
    if not answer.ratios and not doubt:
        return _NO_CALIBRATION
    return f"No decision: {_REASONS[Doubt(doubt)].format(enrolment=enrolment, test=test)}" if doubt else None


class Rule(NamedTuple):
    """How to decide: at the threshold in `far` if there is one, or else at the operating `point`."""

    point: OperatingPoint
    far: dict[str, Any] | None

    @classmethod
    def of(
        cls,
        cost: str | None,
        far: float | None,
        name: str,
        calibrated: Calibrated | None,
        n_compared: int,
        *,
        beyond: bool = False,
    ) -> "Rule":
        """Return the rule that a user's `cost` or `far` asks of the system `name`, among so many speakers.

        `beyond` is as `FalseAlarms.at` takes it.
        """
        if far is None:
            return cls(operating_point(cost or DEFAULT_COST), None)
        if cost is not None:
            raise InputError("--cost and --far are two ways to set one threshold. Give one of them.")
        if not calibrated or not calibrated.false_alarms:
            raise InputError(
                f"--far needs the impostors of a development list, and {name} has none stored. "
                "Run the experiment again, with --dev-trials or on 20 or more speakers; speakers are kept."
            )
        return cls(operating_point(DEFAULT_COST), calibrated.false_alarms.at(far, n_compared, beyond=beyond))

    def threshold_among(self, n_compared: int) -> float:
        """Return the LLR that one trial must reach, if the rule was made for `n_compared` that share the prior."""
        return self.far["threshold"] if self.far else self.point.threshold + math.log(n_compared)

    @property
    def facts(self) -> dict[str, Any]:
        """The `cost` and the `far` of an answer, one of which is None."""
        return {"cost": None if self.far else self.point._asdict(), "far": self.far}

    def verdict(self, answer: Answer, **sides: str) -> dict[str, Any]:
        """Return the score, LLR, threshold, decision and note of one trial. The `sides` are as `note_on` takes them."""
        found: dict[str, Any] = {"score": float(answer.scores[0]), "llr": None, "threshold": None, "decision": None}
        doubt = answer.ratios.doubt[0] if answer.ratios else Doubt.NONE
        if answer.ratios and not doubt:
            llr, threshold = float(answer.ratios.llr[0]), self.threshold_among(1)
            found |= {"llr": llr, "threshold": threshold, "decision": "accept" if llr >= threshold else "reject"}
        return found | {"note": note_on(answer, doubt, **sides)}
