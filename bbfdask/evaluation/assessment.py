"""All the figures for one trial list and any number of systems."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from bbfdask.corpus.lists.sides import Sides, crossed
from bbfdask.evaluation import bootstrap
from bbfdask.evaluation.costs import OperatingPoint
from bbfdask.evaluation.identification import identify
from bbfdask.evaluation.metrics import Roc, actual_dcf, cllr
from bbfdask.evaluation.seeds import over_seeds

Points = Mapping[str, OperatingPoint]
Groups = Mapping[str, np.ndarray]  # the rows of the trials that have each value of a column
Repeats = Mapping[str, Mapping[int, str]]  # for each system, the name of its scores under each seed
_MOST_ALL_PAIRS = 12  # systems. Of more, only the best is tested against each of the others.
_MOST_CONDITIONS = 24  # values of one column, up to which each gets intervals and tests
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

    def part(self, rows: np.ndarray) -> "Scored":
        return Scored(
            self.sides.part(rows),
            {name: values[rows] for name, values in self.scores.items()},
            {name: values if isinstance(values, str) else values[rows] for name, values in self.llrs.items()},
        )

    def common_to(self, *systems: str) -> "Scored":
        """Keep only `systems`, and the trials that all of them scored."""
        scores, llrs = {name: self.scores[name] for name in systems}, {name: self.llrs[name] for name in systems}
        kept = ~np.any([np.isnan(values) for values in scores.values()], axis=0)
        return Scored(self.sides, scores, llrs) if kept.all() else Scored(self.sides, scores, llrs).part(kept)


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
    by_seed: list[float]
    drawn_differences: np.ndarray

    def tested(self, n_pairs: int) -> dict[str, Any]:
        difference = float(np.mean(self.by_seed))
        return {
            "systems": list(self.systems),
            "trials": self.n_trials,
            "eer_difference": difference,
            "corrected_for": n_pairs,
        } | bootstrap.compare(
            difference, self.drawn_differences, n_speakers=self.n_speakers, n_pairs=n_pairs, by_seed=self.by_seed
        )


class _Comparer:
    """Tests systems against each other. `own_draws` are on all the trials that each of `scored` has scored."""

    def __init__(self, scored: Scored, own_draws: Mapping[str, Draws | None], seed: int) -> None:
        self._scored, self._own_draws, self._seed = scored, own_draws, seed
        self._own_eers: dict[str, float] = {}

    def _own_eer(self, name: str) -> float:
        if name not in self._own_eers:
            own = self._scored.common_to(name)
            self._own_eers[name] = Roc.of(own.scores[name], own.is_target).eer()
        return self._own_eers[name]

    def _eer_and_draws(self, common: Scored, name: str) -> tuple[float, Draws | None]:
        scores = common.scores[name]
        if np.count_nonzero(~np.isnan(self._scored.scores[name])) > len(scores):
            return Roc.of(scores, common.is_target).eer(), speaker_draws(common.sides, scores, {}, self._seed)
        return self._own_eer(name), self._own_draws[name]

    def _pair(self, labels: tuple[str, str], repeats: Repeats) -> _Pair | None:
        """Return None if the common trials allow no test."""
        names = [name for label in labels for name in repeats[label].values()]
        common = self._scored.common_to(*names)
        if not common.sides.trials.measurable:
            return None
        eers, draws = zip(*(self._eer_and_draws(common, name) for name in names), strict=True)
        if not all(draws):
            return None
        (first, second), drawn = np.split(np.array(eers), 2), np.split(np.array([each["eer"] for each in draws]), 2)
        differences = (drawn[0] - drawn[1]).mean(axis=0)
        return _Pair(
            labels, len(common.is_target), count_speakers(common.sides), (first - second).tolist(), differences
        )

    def comparisons(self, repeats: Repeats, n_conditions: int = 1) -> list[dict[str, Any]]:
        """Test each two systems, with a correction for as many tests in each of `n_conditions`."""
        labels = [label for label, names in repeats.items() if all(name in self._own_draws for name in names.values())]
        wanted = list(combinations(labels, 2))
        n_pairs = len(wanted)
        if len(labels) > _MOST_ALL_PAIRS:  # the correction stays that for all pairs, as the best was picked from them
            best = min(labels, key=lambda label: sum(map(self._own_eer, repeats[label].values())))
            wanted = [both for both in wanted if best in both]
        pairs = [pair for both in wanted if (pair := self._pair(both, repeats))]
        return [pair.tested((n_pairs - len(wanted) + len(pairs)) * n_conditions) for pair in pairs]


def _within_condition(
    scored: Scored, metrics: Mapping[str, dict[str, Any]], points: Points, seed: int
) -> Mapping[str, Draws | None]:
    """Add intervals to each system's `metrics` on the trials of one condition, and return its draws."""
    draws = {}
    for name, own_metrics in metrics.items():
        own = scored.common_to(name)
        draws[name] = found = speaker_draws(own.sides, own.scores[name], points, seed)
        own_metrics["intervals"] = _intervals(own.sides, found, points) if found else None
    return draws


def _conditions(
    scored: Scored,
    groups: Groups,
    by_name: Mapping[str, Mapping[str, Any]],
    repeats: Repeats,
    points: Points,
    seed: int,
) -> dict[str, list[dict[str, Any]]]:
    """Add intervals to each system's breakdown into `groups`, and return the comparisons within each group."""
    if len(groups) > _MOST_CONDITIONS:
        return {}
    comparisons = {}
    for value, rows in groups.items():
        measured = {name: own[value] for name, own in by_name.items() if own.get(value, {}).get("eer") is not None}
        if measured:
            draws = _within_condition(part := scored.part(rows), measured, points, seed)
            comparisons[value] = _Comparer(part, draws, seed).comparisons(repeats, len(groups))
    return comparisons


def assess(
    scored: Scored, points: Points, *, by: Sequence[str] = ("sex",), seed: int = 0, repeats: Repeats | None = None
) -> dict[str, Any]:
    """Measure each system on the trials that it scored, and compare each two on the trials that they have in common.

    Parameters
    ----------
    scored : Scored
    points : mapping
        The operating points, by name.
    by : sequence of str
        The corpus's columns to break the metrics down by, or several joined by + to cross them. Those that it lacks
        are passed over.
    seed : int
        Seeds the bootstrap.
    repeats : mapping, optional
        For each system, the name of its scores under each seed of its training. By default, each has one.

    Returns
    -------
    dict
        The list's entry in metrics.json. If nothing can be measured, `no_metrics` says why.
    """
    sides, trials = scored.sides, scored.sides.trials
    metrics: dict[str, Any] = {"trials": len(trials), "hash": trials.fingerprint(), **sides.shares(), "systems": {}}
    if trials.label is None:
        return metrics | {"no_metrics": "the list has no labels"}
    repeats = repeats or {name: {seed: name} for name in scored.scores}
    columns = [column for column in by if set(crossed(column, sides.tests)) <= set(sides.tests)]
    groups, measured, draws = {column: sides.groups(column) for column in columns}, {}, {}
    for name in scored.scores:
        own = scored.common_to(name)
        if own.sides.trials.measurable:
            own_groups = groups if own.sides is sides else {column: own.sides.groups(column) for column in columns}
            measured[name], draws[name] = _system_metrics(own, name, points, own_groups, seed)
    within = {}
    for column in columns:
        by_name = {name: own["by"].get(column, {}) for name, own in measured.items()}
        within[column] = _conditions(scored, groups[column], by_name, repeats, points, seed)
    metrics["systems"] = {
        label: over_seeds({its_seed: measured[name] for its_seed, name in names.items()})
        for label, names in repeats.items()
        if all(name in measured for name in names.values())
    }
    if not metrics["systems"]:
        return metrics | {"no_metrics": "the list does not have both targets and nontargets"}
    return metrics | {
        "speakers": count_speakers(sides),
        "targets": int(trials.label.sum()),
        "nontargets": int((~trials.label).sum()),
        "not_measured": [label for label in repeats if label not in metrics["systems"]],
        "left_out_of_breakdown": {column: left_out_of(groups[column], trials.label) for column in columns},
        "comparisons": _Comparer(scored, draws, seed).comparisons(repeats),
        "comparisons_by": within,
    }
