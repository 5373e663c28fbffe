"""What a run found on one list, in a few plain sentences, and what that rests on."""

from collections.abc import Sequence

from bbfdask.report.summary import Metrics

_FEW_SPEAKERS = 30
_FEW_ERRORS = 30  # Doddington's rule: with so many, a rate is probably right to within 30%


def _joined(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _against_the_others(best: str, found: Metrics) -> list[str]:
    beaten, level = list[str](), list[str]()
    for each in found["comparisons"]:
        if best in each["systems"]:
            first, second = each["systems"]
            is_beaten = each["differ"] and (each["eer_difference"] < 0) == (best == first)
            (beaten if is_beaten else level).append(second if best == first else first)
    if not beaten and not level:
        return ["The speakers are too few to tell whether the systems differ."]
    lines = [f"It is better than {_joined(beaten)}, by more than chance."] if beaten else []
    return lines + ([f"Its lead over {_joined(level)} may be chance."] if level else [])


def findings(found: Metrics) -> list[str]:
    """Say which system did best on a list that has metrics, how well, and whether that may be chance."""
    systems = found["systems"]
    own = systems[best := min(systems, key=lambda name: systems[name]["eer"])]
    verb = "has the lowest equal error rate, " if len(systems) > 1 else "has an equal error rate of "
    seeds = f", as the mean of {len(own['seeds'])} seeds" if "seeds" in own else ""
    lines = [f"{best} {verb}{own['eer']:.1%}{seeds}."]
    if own["intervals"] and own["eer"]:
        low, high = own["intervals"]["eer"]
        lines.append(f"On other speakers who are recorded alike, expect {low:.1%} to {high:.1%}.")
    if len(systems) > 1:
        lines += _against_the_others(best, found)
        if "seeds" not in own and any(each["differ"] for each in found["comparisons"]):
            lines.append("Each was trained once; --seeds 3 would show how much that matters.")
    return lines


def basis(found: Metrics) -> str:
    hours = f", {found['hours']:.2g} hours of audio" if found.get("hours") else ""
    trials = f"{found['targets']:,} trials that should be accepted and {found['nontargets']:,} that should not"
    return f"This rests on {found['speakers']:,} enrolled speakers{hours}, {trials}."


def scarcity(found: Metrics) -> str | None:
    """Return a warning if the list is too small for its figures to be trusted."""
    n_errors = round(min(own["eer"] * min(own["targets"], own["nontargets"]) for own in found["systems"].values()))
    faults = [f"only {found['speakers']:,} speakers"] if found["speakers"] < _FEW_SPEAKERS else []
    faults += [f"only {n_errors} errors of one kind behind the best rate"] if n_errors < _FEW_ERRORS else []
    return f"These figures are rough: there are {_joined(faults)}. About 30 are needed." if faults else None
