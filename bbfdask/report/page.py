"""report.html: one file that needs no network."""

import base64
import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from bbfdask.corpus.lists.sides import Sides
from bbfdask.evaluation.assessment import Scored
from bbfdask.evaluation.costs import operating_point
from bbfdask.evaluation.metrics import Roc
from bbfdask.report import features, figures, findings, summary, tables
from bbfdask.report.templates import rendered, write_page
from bbfdask.report.views import FeatureMaps

_N_HARDEST = 5
_MOST_DRAWN = 10  # systems, as there are no more colours to tell apart
Table = list[list[str]]  # with its header first


class _Plot(NamedTuple):
    name: str
    caption: str
    figure: Figure


class _Measured(NamedTuple):
    """One system's results on the trials that it scored."""

    sides: Sides
    scores: np.ndarray
    is_target: np.ndarray
    llr: np.ndarray | None
    roc: Roc

    @classmethod
    def of(cls, scored: Scored, system: str) -> "_Measured":
        own = scored.common_to(system)
        scores = own.scores[system]
        return cls(own.sides, scores, own.is_target, own.llr_of(system), Roc.of(scores, own.is_target))


def _leading_plots(systems: Mapping[str, _Measured], metrics: summary.Metrics, point: str) -> Iterator[_Plot]:
    caption = (
        "DET curves: misses against false alarms, as the threshold moves. Nearer the lower left corner is better. "
        "Left of and below the dotted lines, a rate rests on fewer than 30 errors."
    )
    rocs = {name: each.roc for name, each in systems.items()}
    yield _Plot("det", caption, figures.det(rocs, {point: operating_point(point)}))
    for number, column in enumerate(_drawn_columns(metrics), 1):
        eers = {
            name: {
                value: (own["eer"], (own.get("intervals") or {}).get("eer"))
                for value, own in each["by"].get(column, {}).items()
                if own and own["eer"] is not None
            }
            for name, each in metrics["systems"].items()
        }
        yield _Plot(f"breakdown-{number}", f"The EER by {column}, with 95% intervals.", figures.breakdown(eers))


def _drawn_columns(metrics: summary.Metrics) -> list[str]:
    """Return the columns that have several conditions, some of them with enough speakers for an interval."""
    return [
        column
        for column, conditions in metrics["comparisons_by"].items()
        if len(conditions) > 1
        and any(
            own and own.get("intervals") for each in metrics["systems"].values() for own in each["by"][column].values()
        )
    ]


def _condition_plots(scored: Scored, metrics: summary.Metrics, point: str) -> Iterator[_Plot]:
    """Yield the DET curves of each condition that has enough speakers for an interval."""
    for number, column in enumerate(_drawn_columns(metrics), 1):
        for place, (value, rows) in enumerate(scored.sides.groups(column).items(), 1):
            able = [
                name
                for name, own in metrics["systems"].items()
                if (own["by"][column].get(value) or {}).get("intervals")
            ]
            if able:
                rocs = {name: _Measured.of(scored.part(rows), name).roc for name in able}
                figure = figures.det(rocs, {point: operating_point(point)})
                yield _Plot(f"det-{number}-{place}", f"DET curves where {column} is {value}.", figure)


def _other_plots(systems: Mapping[str, _Measured], metrics: summary.Metrics) -> Iterator[_Plot]:
    rocs = {name: each.roc for name, each in systems.items()}
    scores = {name: figures.Labelled(each.scores, each.is_target) for name, each in systems.items()}
    yield _Plot("scores", "Score histograms.", figures.histograms(scores))

    llrs = {name: figures.Labelled(each.llr, each.is_target) for name, each in systems.items() if each.llr is not None}
    caption = "The least Bayes error that calibration could give."
    if llrs:
        caption = "Bayes error. The gap between actual and minimum is what calibration loses."
    yield _Plot("bayes-error", caption, figures.bayes_error(rocs, llrs))

    cmcs = {name: each["identification"]["cmc"] for name, each in metrics["systems"].items() if each["identification"]}
    if cmcs:
        yield _Plot("cmc", "Closed-set identification (CMC).", figures.cmc(cmcs))


def _feature_plots(system: str, maps: FeatureMaps) -> Iterator[_Plot]:
    yield _Plot(f"{system}-pairs", "How often each two frequencies are compared.", features.pairs(maps))
    yield _Plot(f"{system}-weights", "The mean size of their weights.", features.weights(maps))


def _publish(plot: _Plot, folder: Path) -> dict[str, str]:
    """Save a plot as a PDF in `folder`, and return its caption and image for the page."""
    figures.save(plot.figure, folder / plot.name, ("pdf",))
    svg = io.BytesIO()
    plot.figure.savefig(svg, format="svg")
    return {"caption": plot.caption, "image": f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"}


def _hardest_trials(system: _Measured, among: np.ndarray, hardness: np.ndarray) -> Table:
    """List the hardest of the trials where the mask `among` is true, the hardest first."""
    trials, n_shown = system.sides.trials, min(_N_HARDEST, int(among.sum()))
    rows = np.argpartition(np.where(among, -hardness, np.inf), n_shown - 1)[:n_shown]
    rows = rows[np.argsort(-hardness[rows], kind="stable")]
    return [["Model", "Test", "Score"], *([trials.model[i], trials.test[i], f"{system.scores[i]:.4g}"] for i in rows)]


def _hardest_speakers(system: _Measured) -> Table:
    """List the speakers whose models err most at the EER threshold."""
    miss_rates, false_alarm_rates = system.roc.rates
    threshold = np.append(system.roc.thresholds, np.inf)[np.abs(miss_rates - false_alarm_rates).argmin()]
    is_wrong = (system.scores >= threshold) != system.is_target
    model_speakers, _ = system.sides.people
    speaker_of_model, names = model_speakers.factorize()
    speaker = speaker_of_model.astype(np.int32)[system.sides.trials.model.codes]

    def error_rates(among: np.ndarray) -> np.ndarray:
        n_trials = np.bincount(speaker[among], minlength=len(names))
        return np.bincount(speaker[among & is_wrong], minlength=len(names)) / n_trials.clip(1)

    miss, false_alarm = error_rates(system.is_target), error_rates(~system.is_target)
    worst = np.argsort(-(miss + false_alarm), kind="stable")[:_N_HARDEST]
    rows = [[names[i], f"{miss[i]:.1%}", f"{false_alarm[i]:.1%}"] for i in worst]
    return [["Speaker", "Misses", "False alarms"], *rows]


def _hardest(system: _Measured) -> dict[str, Table]:
    return {
        "Hardest speakers, at the EER threshold": _hardest_speakers(system),
        "Lowest-scoring targets": _hardest_trials(system, system.is_target, -system.scores),
        "Highest-scoring nontargets": _hardest_trials(system, ~system.is_target, system.scores),
    }


def _in_words(name: str, metrics: summary.Metrics) -> dict[str, Any]:
    """Return the part of a list's section that needs no scores."""
    found = metrics["lists"][name]
    section = {"name": name, "metrics": found, "notes": summary.list_notes(found)}
    if not found["systems"]:
        return section
    return section | {
        "findings": findings.findings(found),
        "basis": findings.basis(found),
        "scarcity": findings.scarcity(found),
        "short": tables.short_table(found["systems"], tables.main_cost(metrics)),
    }


def findings_as_html(metrics: summary.Metrics) -> str:
    """Return the opening of the report, for a notebook."""
    sections = [_in_words(name, metrics) for name in tables.evaluation_lists(metrics)]
    return rendered("findings.html", sections=sections, warnings=summary.run_warnings(metrics))


def _section(name: str, metrics: summary.Metrics, scored: Scored, folder: Path) -> dict[str, Any]:
    found, point = metrics["lists"][name], tables.main_cost(metrics)
    if not found["systems"]:
        return _in_words(name, metrics)
    best = sorted(found["systems"], key=lambda system: found["systems"][system]["eer"])[:_MOST_DRAWN]
    drawn = found | {"systems": {system: own for system, own in found["systems"].items() if system in best}}
    systems = {system: _Measured.of(scored, system) for system in drawn["systems"]}
    plots = {
        "leading": _leading_plots(systems, drawn, point),
        "by_condition": _condition_plots(scored, drawn, point) if name in tables.evaluation_lists(metrics) else (),
        "others": _other_plots(systems, drawn),
    }
    return {
        **_in_words(name, metrics),
        **{place: [_publish(plot, folder) for plot in own] for place, own in plots.items()},
        "condition_notes": summary.condition_notes(found),
        "table": summary.rows(found["systems"]),
        "hardest": {system: _hardest(measured) for system, measured in systems.items()},
    }


def write_report(
    root: Path, metrics: summary.Metrics, lists: Mapping[str, Scored], maps: Mapping[str, FeatureMaps]
) -> None:
    """Write report.html, and each of its figures as a PDF under figures/.

    Parameters
    ----------
    root : Path
        The workspace.
    metrics : mapping
        The content of metrics.json.
    lists : mapping
        The scores on each list of `metrics`, by the list's name.
    maps : mapping
        The features of each system that has binary ones, by the system's name.
    """
    sections = {name: _section(name, metrics, lists[name], root / "figures" / name) for name in metrics["lists"]}
    feature_figures = {
        system: [_publish(plot, root / "figures") for plot in _feature_plots(system, own_maps)]
        for system, own_maps in maps.items()
    }
    skipped_by: dict[str, list[str]] = {line: [] for line in metrics["skipped"]["files"]}
    for system, skipped in metrics["skipped"]["by_system"].items():
        for line in skipped["files"]:
            skipped_by[line].append(system)
    write_page(
        root / "report.html",
        "page.html",
        metrics=metrics,
        sections=[section for name, section in sections.items() if name in tables.evaluation_lists(metrics)],
        development=[section for name, section in sections.items() if name not in tables.evaluation_lists(metrics)],
        point=operating_point(tables.main_cost(metrics)),
        maps=feature_figures,
        skipped_by=skipped_by,
        training=summary.training_notes(metrics),
        warnings=summary.run_warnings(metrics),
        thresholds=summary.threshold_rows(metrics["calibration"]) if metrics["calibration"] else None,
    )
