"""All the figures for one trial list and any number of systems."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from bbfdask.corpus.sides import Sides
from bbfdask.evaluation import bootstrap
from bbfdask.evaluation.costs import OperatingPoint
from bbfdask.evaluation.identification import identify
from bbfdask.evaluation.metrics import Roc, actual_dcf, cllr

Points = Mapping[str, OperatingPoint]


class Scored(NamedTuple):
    """A list and each system's scores. `llrs` has its calibrated scores, or why they cannot be measured here."""

    sides: Sides
    scores: Mapping[str, np.ndarray]
    llrs: Mapping[str, np.ndarray | str]


def shared_reason(sides: Sides, dev: Sides) -> str | None:
    """Why what was trained on `dev` cannot be measured on `sides`, if it cannot."""
    if sides is dev:
        return "this is the development list"
    if shared := sides.shared_with(dev):
        return (
            f"the list shares {len(shared):,} speaker(s) or recording(s) with the development list, such as {shared[0]}"
        )
    return None


def detection(
    scores: np.ndarray, is_target: np.ndarray, points: Points, llr: np.ndarray | None = None
) -> dict[str, Any]:
    """The detection metrics. Those of calibration are None without `llr`, and so is an infinite Cllr."""
    roc = Roc.of(scores, is_target)
    return {
        "targets": int(roc.targets.sum()),
        "nontargets": int(roc.nontargets.sum()),
        "eer": roc.eer(),
        "rocch_eer": roc.hull.eer(),
        "min_dcf": {name: roc.min_dcf(point) for name, point in points.items()},
        "min_cllr": roc.min_cllr(),
        "act_dcf": None if llr is None else {name: actual_dcf(llr, is_target, point) for name, point in points.items()},
        "cllr": bits if llr is not None and np.isfinite(bits := cllr(llr, is_target)) else None,
    }


def _breakdown(
    groups: Mapping[str, np.ndarray], scores: np.ndarray, is_target: np.ndarray, points: Points, llr: np.ndarray | None
) -> dict[str, Any]:
    found = {}
    for value, rows in groups.items():
        if 0 < (n_targets := int(is_target[rows].sum())) < len(rows):
            found[value] = detection(scores[rows], is_target[rows], points, None if llr is None else llr[rows])
        elif len(rows):
            found[value] = {"targets": n_targets, "nontargets": len(rows) - n_targets, "eer": None}
    return found


def speaker_draws(sides: Sides, scores: np.ndarray, points: Points, seed: int) -> dict[str, np.ndarray] | None:
    """The bootstrap's draws, or None for a list with too few speakers."""
    # Without names, nothing says which trials belong together, and an interval would be too narrow.
    if sides.trials.label is None or not sides.trials.named or sides.people[0].nunique() < bootstrap.MIN_SPEAKERS:
        return None
    return bootstrap.resample(scores, sides.trials.label, *sides.speaker_numbers(), points, seed)


def assess(
    scored: Scored,
    points: Points,
    *,
    by: Sequence[str] = ("sex",),
    seed: int = 0,
) -> dict[str, Any]:
    """The metrics of each system, and comparisons between them."""
    sides, scores, llrs = scored
    trials, label = sides.trials, sides.trials.label
    found: dict[str, Any] = {"trials": len(trials), "hash": trials.fingerprint(), **sides.shares(), "systems": {}}
    if label is None or not trials.measurable:
        reason = "the list has no labels" if label is None else "the list does not have both targets and nontargets"
        return found | {"no_metrics": reason}
    groups = {column: sides.groups(column) for column in by if column in sides.tests}
    draws = {}
    for name, values in scores.items():
        calibrated = llrs[name]
        llr = None if isinstance(calibrated, str) else calibrated
        metrics = found["systems"][name] = detection(values, label, points, llr)
        metrics["not_calibrated"] = calibrated if llr is None else None
        metrics["intervals"] = None
        if drawn := speaker_draws(sides, values, points, seed):
            draws[name] = drawn
            metrics["intervals"] = {
                "over": "speakers" if sides.speakers_known else "models",
                "eer": bootstrap.interval(draws[name]["eer"]),
                "min_dcf": {point: bootstrap.interval(draws[name][point]) for point in points},
            }
        metrics["by"] = {
            column: _breakdown(each, values, label, points, llr) for column, each in groups.items() if each
        }
        metrics["identification"] = identify(trials, values) if trials.named else None
    found["comparisons"] = [
        {"systems": [a, b], "eer_difference": found["systems"][a]["eer"] - found["systems"][b]["eer"]}
        | bootstrap.compare(draws[a]["eer"], draws[b]["eer"])
        for a, b in combinations(draws, 2)
    ]
    return found
