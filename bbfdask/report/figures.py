"""The figures of one trial list, and what all figures share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import expit, ndtri

from bbfdask.evaluation.costs import OperatingPoint
from bbfdask.evaluation.metrics import Roc
from bbfdask.files import replacing

Labelled = tuple[np.ndarray, np.ndarray]  # scores, and whether each is a target's
_PERCENTS = np.array([0.001, 0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80])
_MARKERS = "osD^vP*X"
_MOST_POINTS = 2000


def stacked_axes(
    n_panels: int, size: tuple[float, float], *, left: float, right: float = 0.15
) -> tuple[Figure, list[Axes]]:
    """Return a figure of `size` inches and its panels from the top down, between margins of `left` and `right` inches.

    The margins are fixed, because an automatic layout takes as long as the drawing itself.
    """
    (width, height), figure = size, Figure(figsize=size)
    top, bottom = 0.1, 0.5
    pitch = height / n_panels
    panel_size = (width - left - right) / width, (pitch - top - bottom) / height
    lower_edges = [(i * pitch + bottom) / height for i in reversed(range(n_panels))]
    return figure, [figure.add_axes((left / width, edge, *panel_size)) for edge in lower_edges]


def labelled_axes(x_label: str, y_label: str, size: tuple[float, float] = (5.2, 4)) -> tuple[Figure, Axes]:
    """Return a figure of `size` inches and its one panel, which has a grid."""
    figure, (axes,) = stacked_axes(1, size, left=0.75)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(color="0.9")
    return figure, axes


def literal(text: str) -> str:
    """A user's `text`, which Matplotlib would take for mathematics between dollar signs."""
    return text.replace("$", r"\$")


def save(figure: Figure, stem: Path, kinds: tuple[str, ...] = ("pdf", "png"), *, private: bool = False) -> list[Path]:
    files = [stem.with_name(f"{stem.name}.{kind}") for kind in kinds]
    # While a figure has a layout engine, even the one called "none", each file costs two drawings.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    for path in files:
        with replacing(path, private=private) as scratch:
            figure.savefig(scratch, format=path.suffix[1:], dpi=130)
    return files


def _deviate(rates: Any) -> np.ndarray:
    return ndtri(np.clip(rates, 1e-9, 1 - 1e-9))


def det(rocs: Mapping[str, Roc], points: Mapping[str, OperatingPoint]) -> Figure:
    """Marks show each minimum cost. Left of and below the dotted lines, a rate rests on fewer than 30 errors."""
    figure, axes = labelled_axes("False alarms (%)", "Misses (%)", (5.2, 5.2))
    for i, (name, roc) in enumerate(rocs.items()):
        miss, false_alarm = map(_deviate, roc.rates)
        shown = np.unique(
            np.searchsorted(miss - false_alarm, np.linspace(-12, 12, 4 * _MOST_POINTS)).clip(max=len(miss) - 1)
        )
        shown = shown if len(miss) > _MOST_POINTS else np.arange(len(miss))
        axes.plot(false_alarm[shown], miss[shown], color=f"C{i}", label=f"{name} (EER {roc.eer():.2%})")
        for marker, point in zip(_MARKERS, points.values(), strict=False):
            best = roc.costs(point).argmin()
            axes.plot(false_alarm[best], miss[best], marker, color=f"C{i}", markerfacecolor="white")
    for marker, name in zip(_MARKERS, points, strict=False):
        axes.plot([], [], marker, color="0.3", markerfacecolor="white", label=f"minDCF {name}")
    n_targets, n_nontargets = roc.targets.sum(), roc.nontargets.sum()
    axes.axvline(float(_deviate(30 / n_nontargets)), color="0.4", linestyle=":", label="30 errors")
    axes.axhline(float(_deviate(30 / n_targets)), color="0.4", linestyle=":")
    axes.axline((0, 0), slope=1, color="0.8", linewidth=0.8)
    labels, limits = [f"{p:g}" for p in _PERCENTS], _deviate([np.clip(0.5 / n_nontargets, 1e-5, 1e-3), 0.9])
    axes.set_xticks(ndtri(_PERCENTS / 100), labels)
    axes.set_yticks(ndtri(_PERCENTS / 100), labels)
    axes.set(xlim=limits, ylim=_deviate([np.clip(0.5 / n_targets, 1e-5, 1e-3), 0.9]))
    axes.legend(fontsize=8, loc="upper right")
    return figure


def histograms(scores: Mapping[str, Labelled]) -> Figure:
    figure, panels = stacked_axes(len(scores), (5.2, 0.8 + 1.8 * len(scores)), left=0.35)
    for axes, (name, (values, is_target)) in zip(panels, scores.items(), strict=True):
        edges = np.histogram_bin_edges(values, 60)
        for label, rows, colour in (("nontarget", ~is_target, "0.5"), ("target", is_target, "C2")):
            axes.stairs(
                np.histogram(values[rows], edges, density=True)[0],
                edges,
                fill=True,
                alpha=0.6,
                color=colour,
                label=label,
            )
        axes.set(xlabel=f"{name} score", ylabel="Density", yticks=[])
    figure.axes[0].legend(fontsize=8)
    return figure


def bayes_error(rocs: Mapping[str, Roc], llrs: Mapping[str, Labelled]) -> Figure:
    """The normalized cost at each prior: the least possible, and that of the calibrated decisions."""
    figure, axes = labelled_axes("Prior log odds of a target", "Normalized Bayes error")
    odds = np.linspace(-8, 4, 121)
    weights = np.array([OperatingPoint(prior).weights for prior in expit(odds)])
    for i, (name, roc) in enumerate(rocs.items()):
        axes.plot(odds, (weights @ np.array(roc.hull.rates)).min(axis=1), "--", color=f"C{i}", label=f"{name}, minimum")
        if name in llrs:
            llr, is_target = llrs[name]
            below = [np.searchsorted(np.sort(llr[rows]), -odds) / rows.sum() for rows in (is_target, ~is_target)]
            axes.plot(
                odds, weights[:, 0] * below[0] + weights[:, 1] * (1 - below[1]), color=f"C{i}", label=f"{name}, actual"
            )
    axes.axhline(1, color="0.4", linewidth=0.8, label="deciding by the prior alone")
    axes.set(ylim=(0, 1.3), xlim=(odds[0], odds[-1]))
    axes.legend(fontsize=8)
    return figure


def cmc(rates: Mapping[str, list[float]]) -> Figure:
    figure, axes = labelled_axes("Rank", "Tests identified (%)")
    for name, found in rates.items():
        axes.plot(range(1, len(found) + 1), 100 * np.array(found), ".-", label=name)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.legend(fontsize=8)
    return figure
