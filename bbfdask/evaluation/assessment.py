"""All the figures for one trial list and any number of systems."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from bbfdask.corpus.lists.sides import Sides
from bbfdask.evaluation import bootstrap
from bbfdask.evaluation.costs import OperatingPoint
from bbfdask.evaluation.identification import identify
from bbfdask.evaluation.metrics import Roc, actual_dcf, cllr

Points = Mapping[str, OperatingPoint]
Groups = Mapping[str, np.ndarray]  # the rows of the trials that have each value of a column
Draws = dict[str, np.ndarray]  # the EER, and the minimum cost at each point, in each of the bootstrap's draws


class Scored(NamedTuple):
    """A trial list with the scores of any number of systems.

    Attributes
    ----------
    sides : Sides
        The trials, and what is known of their models and tests.
    scores : mapping
        Each system's (n_trials,) scores, which are NaN for the trials that it skipped.
    llrs : mapping
        Each system's calibrated scores, or else the reason why they cannot be measured on this list.
    """

    sides: Sides
    scores: Mapping[str, np.ndarray]
    llrs: Mapping[str, np.ndarray | str]

    @property
    def is_target(self) -> np.ndarray:
        """The labels of a list that has them."""
        assert self.sides.trials.label is not None
        return self.sides.trials.label

    def llr_of(self, system: str) -> np.ndarray | None:
        """Return the system's calibrated scores, or None if they cannot be measured here."""
        llr = self.llrs[system]
        return None if isinstance(llr, str) else llr

    def common_to(self, *systems: str) -> "Scored":
        """Keep only `systems`, and the trials that all of them scored."""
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
    """Say why what was trained on a development list cannot be measured on another list.

    Parameters
    ----------
    sides, dev : Sides
        The list to measure on, and the development list.

    Returns
    -------
    str or None
        The reason, or None if the two lists share no speaker or recording.
    """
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
    """Compute the detection metrics of one system, without intervals.

    Parameters
    ----------
    scores, is_target : (n_trials,) arrays
    points : mapping
        The operating points, by name.
    llr : (n_trials,) array, optional
        The calibrated scores.

    Returns
    -------
    dict
        The metrics as metrics.json has them. `act_dcf` and `cllr` are None without `llr`, and so is an infinite Cllr.

    Examples
    --------
    >>> metrics = detection(np.array([0.1, 0.4, 0.35, 0.8]), np.array([False, False, True, True]), {})
    >>> metrics["eer"], metrics["min_cllr"], metrics["cllr"]
    (0.5, 0.5, None)
    """
    roc = Roc.of(scores, is_target)
    metrics: dict[str, Any] = {
        "targets": int(roc.targets.sum()),
        "nontargets": int(roc.nontargets.sum()),
        "eer": roc.eer(),
        "rocch_eer": roc.hull.eer(),
        "min_dcf": {name: roc.min_dcf(point) for name, point in points.items()},
        "min_cllr": roc.min_cllr(),
        "act_dcf": None,
        "cllr": None,
    }
    if llr is not None:
        metrics["act_dcf"] = {name: actual_dcf(llr, is_target, point) for name, point in points.items()}
        bits = cllr(llr, is_target)
        metrics["cllr"] = bits if np.isfinite(bits) else None
    return metrics


def _has_both_classes(is_target: np.ndarray) -> bool:
    return bool(is_target.any() and not is_target.all())


def breakdown(
    groups: Groups, scores: np.ndarray, is_target: np.ndarray, points: Points, llr: np.ndarray | None
) -> dict[str, Any]:
    """Compute the `detection` metrics of each group of trials.

    Parameters
    ----------
    groups : mapping
        The rows of each group, by its name.
    scores, is_target, points, llr
        As in `detection`, for the whole list.

    Returns
    -------
    dict
        The metrics of each group that has trials. One that lacks targets or nontargets has only its counts.
    """
    metrics = {}
    for name, rows in groups.items():
        labels = is_target[rows]
        if _has_both_classes(labels):
            metrics[name] = detection(scores[rows], labels, points, None if llr is None else llr[rows])
        elif len(rows):
            metrics[name] = {"targets": int(labels.sum()), "nontargets": int((~labels).sum()), "eer": None}
    return metrics


def left_out_of(groups: Groups, is_target: np.ndarray) -> int:
    """Count the trials that enter no figure of a `breakdown` into `groups`."""
    return len(is_target) - sum(len(rows) for rows in groups.values() if _has_both_classes(is_target[rows]))


def count_speakers(sides: Sides) -> int:
    """Count the enrolled speakers. Each brings their own targets, so they set a t-test's degrees of freedom."""
    model_speakers, _ = sides.people
    return model_speakers.nunique()


def speaker_draws(sides: Sides, scores: np.ndarray, points: Points, seed: int) -> Draws | None:
    """Return what `bootstrap.resample` gives for a list, or None if it lacks labels, ids or enough speakers."""
    # Without ids, nothing says which trials belong together, and an interval would be too narrow.
    if sides.trials.label is None or not sides.trials.named or count_speakers(sides) < bootstrap.MIN_SPEAKERS:
        return None
    return bootstrap.resample(scores, sides.trials.label, *sides.speaker_numbers(), points, seed)


def _intervals(sides: Sides, draws: Draws, points: Points) -> dict[str, Any]:
    return {
        "over": "speakers" if sides.speakers_known else "models",
        "eer": bootstrap.interval(draws["eer"]),
        "min_dcf": {point: bootstrap.interval(draws[point]) for point in points},
    }


def _system_metrics(
    scored: Scored, name: str, points: Points, groups_by_column: Mapping[str, Groups], seed: int
) -> tuple[dict[str, Any], Draws | None]:
    """Return a system's metrics, and the draws of speakers that its intervals come from."""
    sides, scores, llr = scored.sides, scored.scores[name], scored.llr_of(name)
    with ThreadPoolExecutor(1) as aside:  # drawing takes as long as all the rest
        drawing = aside.submit(speaker_draws, sides, scores, points, seed)
        breakdowns = {
            column: breakdown(groups, scores, scored.is_target, points, llr)
            for column, groups in groups_by_column.items()
            if groups
        }
        metrics, identification = detection(scores, scored.is_target, points, llr), identify(sides.trials, scores)
        draws = drawing.result()
    return metrics | {
        "not_calibrated": scored.llrs[name] if llr is None else None,
        "intervals": _intervals(sides, draws, points) if draws else None,
        "by": breakdowns,
        "identification": identification,
    }, draws


class _Pair(NamedTuple):
    """Two systems on the trials that both scored. A difference is the first one's EER less the second's."""

    systems: tuple[str, str]
    n_trials: int
    n_speakers: int
    difference: float
    drawn_differences: np.ndarray


def _pair(scored: Scored, names: tuple[str, str], own_draws: Mapping[str, Draws | None], seed: int) -> _Pair | None:
    """Return None if the common trials allow no test. `own_draws` are on all the trials that a system scored."""
    common = scored.common_to(*names)
    trials, eers, drawn_eers = common.sides.trials, [], []
    if not trials.measurable:
        return None
    for name in names:
        keeps_all = np.count_nonzero(~np.isnan(scored.scores[name])) == len(trials)
        draws = own_draws[name] if keeps_all else speaker_draws(common.sides, common.scores[name], {}, seed)
        if draws is None:
            return None
        eers.append(Roc.of(common.scores[name], common.is_target).eer())
        drawn_eers.append(draws["eer"])
    return _Pair(names, len(trials), count_speakers(common.sides), eers[0] - eers[1], drawn_eers[0] - drawn_eers[1])


def _comparisons(scored: Scored, own_draws: Mapping[str, Draws | None], seed: int) -> list[dict[str, Any]]:
    """Test each two of the systems in `own_draws` against each other."""
    pairs = [pair for names in combinations(own_draws, 2) if (pair := _pair(scored, names, own_draws, seed))]
    return [
        {"systems": list(pair.systems), "trials": pair.n_trials, "eer_difference": pair.difference}
        | bootstrap.compare(pair.difference, pair.drawn_differences, n_speakers=pair.n_speakers, n_pairs=len(pairs))
        for pair in pairs
    ]


def assess(scored: Scored, points: Points, *, by: Sequence[str] = ("sex",), seed: int = 0) -> dict[str, Any]:
    """Measure each system on the trials that it scored, and compare each two on the trials that they have in common.

    Parameters
    ----------
    scored : Scored
    points : mapping
        The operating points, by name.
    by : sequence of str
        The corpus's columns to break the metrics down by. Those that it lacks are passed over.
    seed : int
        Seeds the bootstrap.

    Returns
    -------
    dict
        The list's entry in metrics.json. If nothing can be measured, `no_metrics` says why.
    """
    sides, trials = scored.sides, scored.sides.trials
    metrics: dict[str, Any] = {"trials": len(trials), "hash": trials.fingerprint(), **sides.shares(), "systems": {}}
    if trials.label is None:
        return metrics | {"no_metrics": "the list has no labels"}
    columns = [column for column in by if column in sides.tests]
    groups, draws = {column: sides.groups(column) for column in columns}, {}
    for name in scored.scores:
        own = scored.common_to(name)
        if own.sides.trials.measurable:
            own_groups = groups if own.sides is sides else {column: own.sides.groups(column) for column in columns}
            metrics["systems"][name], draws[name] = _system_metrics(own, name, points, own_groups, seed)
    if not metrics["systems"]:
        return metrics | {"no_metrics": "the list does not have both targets and nontargets"}
    return metrics | {
        "targets": int(trials.label.sum()),
        "nontargets": int((~trials.label).sum()),
        "not_measured": [name for name in scored.scores if name not in metrics["systems"]],
        "left_out_of_breakdown": {column: left_out_of(groups[column], trials.label) for column in columns},
        "comparisons": _comparisons(scored, draws, seed),
    }
