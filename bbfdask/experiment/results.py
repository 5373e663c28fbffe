"""From each system's evidence to the score files, likelihood ratios and metrics of a track's lists."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bbfdask.corpus.lists.writing import write_scores
from bbfdask.evaluation.assessment import Scored, assess, shared_reason
from bbfdask.evaluation.calibrated import Calibrated
from bbfdask.evaluation.costs import operating_points
from bbfdask.evaluation.evidence import Ratios
from bbfdask.experiment.calibrating import calibrate
from bbfdask.experiment.entries import Entry, scored_by_any
from bbfdask.experiment.fusing import Fused, Member, fuse
from bbfdask.experiment.options import Options
from bbfdask.experiment.training import Outcome
from bbfdask.experiment.trial_lists import TrackLists, TrialList, spans
from bbfdask.experiment.variants import label_of, names_by_seed, of_first_seed

_NO_DEVELOPMENT = "there is no development list (--dev-trials)"


class Column(NamedTuple):
    """A system's `scores` for the trials of all lists, NaN where it skipped one; and what its calibration gave."""

    scores: np.ndarray
    ratios: Ratios | None = None
    calibrated: Calibrated | None = None


def _spread(values: np.ndarray, places: np.ndarray, size: int, blank: float = np.nan) -> np.ndarray:
    """An array of `size` with the first `values` at `places`, and `blank` elsewhere."""
    if len(places) == size:
        return values[:size]
    whole = np.full(size, blank, values.dtype)
    whole[places] = values[: len(places)]
    return whole


def _columns_of(
    lists: Sequence[TrialList],
    entries: Sequence[Entry],
    outcomes: Mapping[str, Outcome],
    fused: Sequence[Fused],
) -> dict[str, Column]:
    """Each system's column, calibrated if it can be, and then that of the `fused` ones."""
    size, columns, members = spans(lists)[-1].stop, {}, {}

    def column(calibrated: Calibrated, places: np.ndarray, scores: np.ndarray, ratios: Ratios) -> Column:
        spread = Ratios(_spread(ratios.llr, places, size), _spread(ratios.doubt, places, size, 0))
        return Column(_spread(scores, places, size), spread, calibrated)

    for entry in entries:
        places = entry.places_in(lists)
        for name in entry.systems:
            outcome = outcomes[name]
            of_voices = outcome.evidence.score
            scores = entry.folding.scores(of_voices) if entry.folding else of_voices
            if found := calibrate(outcome, entry.dev, entry.lessons, entry.experiment.options):
                calibrated, ratios = found
                ratios = entry.folding.ratios(ratios, of_voices) if entry.folding else ratios
                members[name] = Member(entry, places, outcome.evidence._replace(score=scores), calibrated, ratios)
                columns[name] = column(calibrated, places, scores, ratios)
            else:
                columns[name] = Column(_spread(scores, places, size))
    columns = {name: columns[name] for name in outcomes if name in columns}
    for each in fused:
        own = [members[name] for name in each.members]
        columns[each.name] = column(*fuse(own, each.given, own[0].entry.experiment.options))
    return columns


def _write_lists(
    root: Path,
    lists: Sequence[TrialList],
    columns: Mapping[str, Column],
    options: Options,
    fused: Sequence[Fused],
    seeds: Sequence[int],
) -> tuple[dict[str, Any], dict[str, Scored]]:
    """Write each list's score files. Returns its metrics, and what the report draws."""
    dev, metrics, drawn = next((each for each in lists if each.is_dev), None), {}, {}
    for each, span in zip(lists, spans(lists), strict=True):
        scores = {name: column.scores[span] for name, column in columns.items()}
        ratios = {name: column.ratios.part(span) for name, column in columns.items() if column.ratios}
        llrs, n_scored = {name: values.trusted for name, values in ratios.items()}, {}
        for name, values in scores.items():
            scored = ~np.isnan(values)
            trials, folder = each.trials if scored.all() else each.trials[scored], root / "scores" / each.name
            n_scored[name] = len(trials)
            write_scores(folder / f"{name}.txt", trials, values[scored])
            if name in llrs:
                write_scores(folder / f"{name}.llr.txt", trials, llrs[name][scored])
        facts = each.facts | {
            "scored": of_first_seed(n_scored),
            "undecided": {name: int(np.count_nonzero(own.doubt)) for name, own in of_first_seed(ratios).items()},
        }
        reason = shared_reason(each.sides, dev.sides) if dev else None
        if reason and fused:  # its weights have seen these speakers
            scores = {name: own for name, own in scores.items() if label_of(name) != fused[0].name}
            facts["fusion_not_measured"] = reason
        drawn[each.name] = Scored(
            each.sides,
            {name: values[each.measured] for name, values in scores.items()},
            {name: reason or (llrs[name][each.measured] if name in llrs else _NO_DEVELOPMENT) for name in scores},
        )
        points = operating_points(options.costs)
        repeats = {label: names_by_seed(label, seeds) for label in of_first_seed(scores)}
        metrics[each.name] = facts | assess(drawn[each.name], points, by=options.by, seed=options.seed, repeats=repeats)
    return metrics, drawn


class Measured(NamedTuple):
    """The metrics of all `lists`, what the report draws of each, and each system's calibration."""

    lists: dict[str, Any]
    drawn: dict[str, Scored]
    calibrated: dict[str, Calibrated]


def measure(
    root: Path,
    tracks: Sequence[tuple[TrackLists, Sequence[Entry]]],
    outcomes: Mapping[str, Outcome],
    options: Options,
    fused: Sequence[Fused],
    seeds: Sequence[int],
) -> Measured:
    """Calibrate each system, fuse those `fused`, which are the first track's, and write and measure every list."""
    measured = Measured({}, {}, {})
    for position, (track, entries) in enumerate(tracks):
        lists = scored_by_any(track, entries)
        own_fusion = fused if position == 0 else ()
        columns = _columns_of(lists, entries, outcomes, own_fusion)
        metrics, drawn = _write_lists(root, lists, columns, options, own_fusion, seeds)
        measured.lists.update(
            {name: each | track.key_facts | {"hours": track.hours(name)} for name, each in metrics.items()}
        )
        measured.drawn.update(drawn)
        measured.calibrated.update({name: each.calibrated for name, each in columns.items() if each.calibrated})
    return measured
