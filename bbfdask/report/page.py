"""report.html: one file that needs no network."""

import base64
import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from bbfdask.corpus.lists.sides import Sides
from bbfdask.evaluation.assessment import Scored
from bbfdask.evaluation.costs import operating_points
from bbfdask.evaluation.metrics import Roc
from bbfdask.files import write_text
from bbfdask.report import features, figures, summary
from bbfdask.report.views import FeatureMaps

_N_HARDEST = 5


def _labels(scored: Scored) -> np.ndarray:
    assert scored.sides.trials.label is not None
    return scored.sides.trials.label


def _figures(scored: Scored, found: summary.Metrics, costs: list[str]) -> Iterator[tuple[str, str, Figure]]:
    own = {name: scored.common_to(name) for name in found["systems"]}
    scores = {name: (each.scores[name], _labels(each)) for name, each in own.items()}
    llrs = {
        name: (values, _labels(each)) for name, each in own.items() if not isinstance(values := each.llrs[name], str)
    }
    rocs = {name: Roc.of(*labelled) for name, labelled in scores.items()}
    caption = "DET curves. Left of and below the dotted lines, a rate rests on fewer than 30 errors."
    yield "det", caption, figures.det(rocs, operating_points(costs))
    yield "scores", "Score histograms.", figures.histograms(scores)
    caption = "Bayes error. The gap between actual and minimum is what calibration loses."
    yield (
        "bayes-error",
        caption if llrs else "The least Bayes error that calibration could give.",
        figures.bayes_error(rocs, llrs),
    )
    if rates := {name: m["identification"]["cmc"] for name, m in found["systems"].items() if m["identification"]}:
        yield "cmc", "Closed-set identification (CMC).", figures.cmc(rates)


def _feature_figures(maps: FeatureMaps) -> Iterator[tuple[str, str, Figure]]:
    yield "pairs", "How often each two frequencies are compared.", features.pairs(maps)
    yield "weights", "The mean size of their weights.", features.weights(maps)


def _embed(figure: Figure, stem: Path) -> str:
    figures.save(figure, stem, ("pdf",))
    figure.savefig(svg := io.BytesIO(), format="svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _hardest(sides: Sides, scores: np.ndarray) -> dict[str, list[list[str]]]:
    """The worst trials of each kind, and the speakers whose models err most at the EER threshold."""
    trials, label = sides.trials, sides.trials.label
    assert label is not None
    tables = {}
    for title, rows, sign in (("Lowest-scoring targets", label, 1), ("Highest-scoring nontargets", ~label, -1)):
        n = min(_N_HARDEST, int(rows.sum()))
        worst = sorted(
            np.argpartition(np.where(rows, sign * scores, np.inf), n - 1)[:n], key=lambda i: sign * scores[i]
        )
        tables[title] = [
            ["Model", "Test", "Score"],
            *([trials.model[i], trials.test[i], f"{scores[i]:.4g}"] for i in worst),
        ]
    roc = Roc.of(scores, label)
    threshold = np.append(roc.thresholds, np.inf)[np.abs(roc.rates[0] - roc.rates[1]).argmin()]
    wrong = (scores >= threshold) != label
    numbers, speakers = sides.people[0].factorize()
    speaker = numbers.astype(np.int32)[trials.model.codes]
    miss, false_alarm = (
        np.bincount(speaker[rows & wrong], minlength=len(speakers))
        / np.bincount(speaker[rows], minlength=len(speakers)).clip(1)
        for rows in (label, ~label)
    )
    worst = list(np.argsort(-(miss + false_alarm), kind="stable")[:_N_HARDEST])
    ranked = ([speakers[i], f"{miss[i]:.1%}", f"{false_alarm[i]:.1%}"] for i in worst)
    return {"Hardest speakers, at the EER threshold": [["Speaker", "Misses", "False alarms"], *ranked]} | tables


def write_report(
    root: Path, metrics: summary.Metrics, lists: Mapping[str, Scored], maps: Mapping[str, FeatureMaps]
) -> None:
    """Write report.html under `root`, and each of its figures as a PDF under figures/."""
    sections = []
    for name, found in metrics["lists"].items():
        section: dict[str, Any] = {"name": name, "found": found, "notes": summary.list_notes(found)}
        if found["systems"]:
            drawn = _figures(lists[name], found, metrics["options"]["costs"])
            section["figures"] = [
                (text, _embed(figure, root / "figures" / name / kind)) for kind, text, figure in drawn
            ]
            section["table"] = summary.rows(found["systems"])
            own = {system: lists[name].common_to(system) for system in found["systems"]}
            section["hardest"] = {system: _hardest(each.sides, each.scores[system]) for system, each in own.items()}
        sections.append(section)
    by_system = {
        name: [
            (text, _embed(figure, root / "figures" / f"{name}-{kind}")) for kind, text, figure in _feature_figures(each)
        ]
        for name, each in maps.items()
    }
    skipped_by: dict[str, list[str]] = {line: [] for line in metrics["skipped"]["files"]}
    for system, each in metrics["skipped"]["by_system"].items():
        for line in each["files"]:
            skipped_by[line].append(system)
    pages = jinja2.Environment(loader=jinja2.PackageLoader("bbfdask.report", ""), autoescape=True)
    page = pages.get_template("page.html").render(
        metrics=metrics,
        sections=sections,
        maps=by_system,
        skipped_by=skipped_by,
        training=summary.training_notes(metrics),
        warnings=summary.run_warnings(metrics),
        thresholds=summary.threshold_rows(metrics["calibration"]) if metrics["calibration"] else None,
    )
    write_text(root / "report.html", page)
