"""All the figures for one trial list and any number of systems."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from bbfdask.corpus.lists.sides import Sides
from bbfdask.evaluation import bootstrap
from bbfdask.evaluation.costs import OperatingPoint
from bbfdask.evaluation.identification import identify
from bbfdask.evaluation.metrics import Roc, actual_dcf, cllr

Points = Mapping[str, OperatingPoint]
Draws = dict[str, np.ndarray]  # of the EER, and of the minimum cost at each point


class Scored(NamedTuple):
    """A list and each system's scores, which are NaN for the trials that it skipped.

    `llrs` has its calibrated scores, or why they cannot be measured here.
    """

    sides: Sides
    scores: Mapping[str, np.ndarray]
    llrs: Mapping[str, np.ndarray | str]

    def common_to(self, *systems: str) -> "Scored":
        """Only `systems`, on the trials that all of them scored."""
        scores, llrs = {name: self.scores[name] for name in systems}, {name: self.llrs[name] for name in systems}
        kept = ~np.any([np.isnan(values) for values in scores.values()], axis=0)
        if kept.all():
            return Scored(self.sides, scores, llrs)
        return Scored(
            self.sides.part(kept),
            {name: values[kept] for name, values in scores.items()},
            {name: values if isinstance(values, str) else values[kept] for name, values in llrs.items()},
        )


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


def breakdown(
    groups: Mapping[str, np.ndarray], scores: np.ndarray, is_target: np.ndarray, points: Points, llr: np.ndarray | None
) -> dict[str, Any]:
    """The metrics of each group of rows. One that lacks targets or nontargets has only its counts."""
    found = {}
    for value, rows in groups.items():
        if 0 < (n_targets := int(is_target[rows].sum())) < len(rows):
            found[value] = detection(scores[rows], is_target[rows], points, None if llr is None else llr[rows])
        elif len(rows):
            found[value] = {"targets": n_targets, "nontargets": len(rows) - n_targets, "eer": None}
    return found


def speaker_draws(sides: Sides, scores: np.ndarray, points: Points, seed: int) -> Draws | None:
    """The bootstrap's draws, or None for a list with too few speakers."""
    # Without names, nothing says which trials belong together, and an interval would be too narrow.
    if sides.trials.label is None or not sides.trials.named or count_speakers(sides) < bootstrap.MIN_SPEAKERS:
        return None
    return bootstrap.resample(scores, sides.trials.label, *sides.speaker_numbers(), points, seed)


def count_speakers(sides: Sides) -> int:
    """The enrolled speakers. Each brings their own targets, so they set a test's degrees of freedom."""
    return sides.people[0].nunique()


def left_out_of(groups: Mapping[str, np.ndarray], is_target: np.ndarray) -> int:
    """How many trials count towards no figure of a breakdown into `groups`."""
    return len(is_target) - sum(len(rows) for rows in groups.values() if 0 < is_target[rows].sum() < len(rows))


def _system_metrics(
    scored: Scored, name: str, drawn: Draws | None, points: Points, groups: Mapping[str, Mapping[str, np.ndarray]]
) -> dict[str, Any]:
    sides, values, calibrated = scored.sides, scored.scores[name], scored.llrs[name]
    label, llr = sides.trials.label, None if isinstance(calibrated, str) else calibrated
    assert label is not None
    intervals = None
    if drawn:
        intervals = {
            "over": "speakers" if sides.speakers_known else "models",
            "eer": bootstrap.interval(drawn["eer"]),
            "min_dcf": {point: bootstrap.interval(drawn[point]) for point in points},
        }
    return detection(values, label, points, llr) | {
        "not_calibrated": calibrated if llr is None else None,
        "intervals": intervals,
        "by": {column: breakdown(each, values, label, points, llr) for column, each in groups.items() if each},
        "identification": identify(sides.trials, values) if sides.trials.named else None,
    }


def _comparisons(scored: Scored, whole_draws: Mapping[str, Draws | None], seed: int) -> list[dict[str, Any]]:
    """Each two of the systems in `whole_draws`, which has the draws on all of a system's own trials."""
    n_scored = {name: np.count_nonzero(~np.isnan(scored.scores[name])) for name in whole_draws}
    pairs: list[tuple[dict[str, Any], np.ndarray, int]] = []
    for names in combinations(whole_draws, 2):
        sides, scores, _ = scored.common_to(*names)
        if not sides.trials.measurable:
            continue
        first, second = (
            whole_draws[name] if n_scored[name] == len(sides.trials) else speaker_draws(sides, scores[name], {}, seed)
            for name in names
        )
        if first and second:
            assert sides.trials.label is not None
            eers = [Roc.of(scores[name], sides.trials.label).eer() for name in names]
            facts = {"systems": list(names), "trials": len(sides.trials), "eer_difference": eers[0] - eers[1]}
            pairs.append((facts, first["eer"] - second["eer"], count_speakers(sides)))
    return [
        facts | bootstrap.compare(facts["eer_difference"], gaps, n_speakers=n_speakers, n_pairs=len(pairs))
        for facts, gaps, n_speakers in pairs
    ]


def assess(scored: Scored, points: Points, *, by: Sequence[str] = ("sex",), seed: int = 0) -> dict[str, Any]:
    """The metrics of each system on its own trials, and comparisons between each two on the trials in common."""
    sides, trials = scored.sides, scored.sides.trials
    found: dict[str, Any] = {"trials": len(trials), "hash": trials.fingerprint(), **sides.shares(), "systems": {}}
    if trials.label is None:
        return found | {"no_metrics": "the list has no labels"}
    columns = [column for column in by if column in sides.tests]
    groups, draws = {column: sides.groups(column) for column in columns}, {}
    for name in scored.scores:
        if (own := scored.common_to(name)).sides.trials.measurable:
            own_groups = groups if own.sides is sides else {column: own.sides.groups(column) for column in columns}
            draws[name] = speaker_draws(own.sides, own.scores[name], points, seed)
            found["systems"][name] = _system_metrics(own, name, draws[name], points, own_groups)
    if not draws:
        return found | {"no_metrics": "the list does not have both targets and nontargets"}
    return found | {
        "targets": int(trials.label.sum()),
        "nontargets": int((~trials.label).sum()),
        "not_measured": [name for name in scored.scores if name not in draws],
        "left_out_of_breakdown": {column: left_out_of(each, trials.label) for column, each in groups.items()},
        "comparisons": _comparisons(scored, draws, seed),
    }
