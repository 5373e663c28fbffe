"""What a run found on one list, in a few plain sentences, and what that rests on."""

from collections import defaultdict
from collections.abc import Sequence

from bbfdask.report.summary import ENOUGH_ERRORS, Metrics, drawn_over

_FEW_SPEAKERS = 30


def _joined(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _percent(rate: float) -> str:
    return f"{rate:.2%}" if 0 < rate < 0.01 else f"{rate:.1%}"


def _verdict(best: str, comparison: Metrics) -> str:
    """Return a sentence on the `best` system, with {} for the other one of the `comparison`."""
    lead = comparison["eer_difference"] * (-1 if best == comparison["systems"][0] else 1)
    if not comparison["differ"]:
        return "Its lead over {} may be chance." if lead > 0 else "It has no lead over {} on the trials in common."
    return "It is better than {}, by more than chance." if lead > 0 else "But on the trials in common, it loses to {}."


def _against_the_others(best: str, found: Metrics) -> list[str]:
    others_by_verdict = defaultdict[str, list[str]](list)
    for each in sorted(found["comparisons"], key=lambda each: not each["differ"]):
        if best in each["systems"]:
            others_by_verdict[_verdict(best, each)] += [name for name in each["systems"] if name != best]
    lines = [verdict.format(_joined(others)) for verdict, others in others_by_verdict.items()]
    return lines or ["The speakers are too few to tell whether the systems differ."]


def findings(found: Metrics) -> list[str]:
    """Say which system did best on a list that has metrics, how well, and whether that may be chance."""
    systems = found["systems"]
    own = systems[best := min(systems, key=lambda name: systems[name]["eer"])]
    verb = "has the lowest equal error rate, " if len(systems) > 1 else "has an equal error rate of "
    seeds = f", as the mean of {len(own['seeds'])} seeds" if "seeds" in own else ""
    lines = [f"{best} {verb}{_percent(own['eer'])}{seeds}."]
    if own["intervals"] and own["eer"]:
        low, high = own["intervals"]["eer"]
        lines.append(f"On other {drawn_over(found)} like these, expect {_percent(low)} to {_percent(high)}.")
    if len(systems) > 1:
        lines += _against_the_others(best, found)
        if "seeds" not in own and any(each["differ"] for each in found["comparisons"]):
            lines.append("Each was trained once; --seeds 3 would show how much that matters.")
    return lines


def basis(found: Metrics) -> str:
    n_hours = found.get("hours") or 0
    hours = f", {n_hours:{',.0f' if n_hours >= 10 else '.2g'}} hours of audio" if n_hours else ""
    trials = f"{found['targets']:,} trials that should be accepted and {found['nontargets']:,} that should not"
    return f"This rests on {found['speakers']:,} enrolled speakers{hours}, {trials}."


def scarcity(found: Metrics) -> str | None:
    """Return a warning if the list is too small for its figures to be trusted."""
    n_errors = round(min(own["eer"] * min(own["targets"], own["nontargets"]) for own in found["systems"].values()))
    faults = [f"only {found['speakers']:,} speakers"] if found["speakers"] < _FEW_SPEAKERS else []
    faults += [f"only {n_errors} errors of one kind behind the best rate"] if n_errors < ENOUGH_ERRORS else []
    return f"These figures are rough: there are {_joined(faults)}. About 30 are needed." if faults else None
