"""The figures of one trial list, and what all figures share."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import expit, ndtri

from bbfdask.errors import abridge
from bbfdask.evaluation.costs import OperatingPoint
from bbfdask.evaluation.metrics import Roc
from bbfdask.files import replacing
from bbfdask.report.summary import ENOUGH_ERRORS

_PERCENTS = np.array([0.001, 0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80])
_MARKERS = "osD^vP*X"
_LONGEST_LABEL, _LONGEST_CONDITION = 26, 14  # characters
_MOST_POINTS = 2000  # a longer DET curve is thinned out


class Labelled(NamedTuple):
    """The (n_trials,) scores of one system, and their labels."""

    scores: np.ndarray
    is_target: np.ndarray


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
    figure, (axes,) = stacked_axes(1, size, left=0.9)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(color="0.9")
    return figure, axes


def _over_legend(x_label: str, y_label: str, height: float, n_entries: int, left: float = 0.9) -> tuple[Figure, Axes]:
    """Return `labelled_axes` of that `height` in inches, in a figure with room below for `_add_legend`."""
    room = 0.2 + 0.19 * math.ceil(n_entries / 2)
    figure, axes = labelled_axes(x_label, y_label, (5.2, height + room))
    axes.set_position(
        (left / 5.2, (room + 0.5) / (height + room), (5.05 - left) / 5.2, (height - 0.6) / (height + room))
    )
    return figure, axes


def _add_legend(figure: Figure) -> None:
    figure.legend(fontsize=8, loc="lower center", ncols=2, frameon=False)


def literal(text: str) -> str:
    """Escape a user's `text`, which Matplotlib would take for mathematics between dollar signs."""
    return text.replace("$", r"\$")


def save(figure: Figure, stem: Path, kinds: tuple[str, ...] = ("pdf", "png"), *, private: bool = False) -> list[Path]:
    """Write a figure in one or more formats.

    Parameters
    ----------
    figure : Figure
    stem : Path
        The files' path, without a suffix.
    kinds : tuple of str
        The suffixes, which name the formats.
    private : bool
        Whether only their owner may read the files.

    Returns
    -------
    list of Path
    """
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
    """Return the normal deviates of `rates`, which are their places on a DET plot's axes."""
    return ndtri(np.clip(rates, 1e-9, 1 - 1e-9))


def _visible_points(miss: np.ndarray, false_alarm: np.ndarray) -> np.ndarray:
    """Choose among the points of a curve, given as deviates, so that they lie evenly along it."""
    if len(miss) <= _MOST_POINTS:
        return np.arange(len(miss))
    places = np.linspace(-12, 12, 4 * _MOST_POINTS)  # the whole range of the difference of two deviates
    return np.unique(np.searchsorted(miss - false_alarm, places).clip(max=len(miss) - 1))


def _det_limits(n_trials: int) -> np.ndarray:
    return _deviate([np.clip(0.5 / n_trials, 1e-5, 1e-3), 0.9])


def det(rocs: Mapping[str, Roc], points: Mapping[str, OperatingPoint]) -> Figure:
    """Draw each system's DET curve, with a mark at its minimum cost for each operating point."""
    n_entries = len(rocs) + min(len(points), len(_MARKERS)) + 1
    figure, axes = _over_legend("False alarms (%)", "Misses (%)", 4.8, n_entries)
    for i, (name, roc) in enumerate(rocs.items()):
        miss, false_alarm = map(_deviate, roc.rates)
        shown = _visible_points(miss, false_alarm)
        axes.plot(false_alarm[shown], miss[shown], color=f"C{i}", label=literal(abridge(name, _LONGEST_LABEL)))
        for marker, point in zip(_MARKERS, points.values(), strict=False):
            best = roc.costs(point).argmin()
            axes.plot(false_alarm[best], miss[best], marker, color=f"C{i}", markerfacecolor="white")
    for marker, name in zip(_MARKERS, points, strict=False):
        axes.plot([], [], marker, color="0.3", markerfacecolor="white", label=f"minDCF {name}")
    n_targets, n_nontargets = roc.targets.sum(), roc.nontargets.sum()
    axes.axvline(
        float(_deviate(ENOUGH_ERRORS / n_nontargets)), color="0.4", linestyle=":", label=f"{ENOUGH_ERRORS} errors"
    )
    axes.axhline(float(_deviate(ENOUGH_ERRORS / n_targets)), color="0.4", linestyle=":")
    axes.axline((0, 0), slope=1, color="0.8", linewidth=0.8)
    labels = [f"{percent:g}" for percent in _PERCENTS]
    axes.set_xticks(ndtri(_PERCENTS / 100), labels)
    axes.set_yticks(ndtri(_PERCENTS / 100), labels)
    axes.set(xlim=_det_limits(n_nontargets), ylim=_det_limits(n_targets))
    _add_legend(figure)
    return figure


def breakdown(eers: Mapping[str, Mapping[str, tuple[float, Sequence[float] | None]]]) -> Figure:
    """Draw each system's EER and its interval in each condition, given those by system and condition."""
    conditions = list(dict.fromkeys(each for own in eers.values() for each in own))
    height = 0.7 + len(conditions) * (0.25 + 0.09 * len(eers))
    figure, axes = _over_legend("Equal error rate (%)", "", height, len(eers), left=1.7)
    for i, (name, own) in enumerate(eers.items()):
        places = np.array([conditions.index(each) for each in own]) + 0.8 * ((i + 0.5) / len(eers) - 0.5)
        ends = 100 * np.array([interval or (eer, eer) for eer, interval in own.values()]).reshape(-1, 2)
        axes.hlines(places, *ends.T, color=f"C{i}", linewidth=1.2)
        label = literal(abridge(name, _LONGEST_LABEL))
        axes.plot([100 * eer for eer, _ in own.values()], places, "o", color=f"C{i}", markersize=4, label=label)
    axes.set_yticks(
        range(len(conditions)), [literal(abridge(each, _LONGEST_CONDITION)) for each in conditions], fontsize=9
    )
    axes.set(ylim=(len(conditions) - 0.5, -0.5), xlim=(0, None))
    axes.grid(False, axis="y")
    _add_legend(figure)
    return figure


def histograms(scores: Mapping[str, Labelled]) -> Figure:
    """Draw the target and nontarget scores of each system, in a panel of its own."""
    figure, panels = stacked_axes(len(scores), (5.2, 0.8 + 1.8 * len(scores)), left=0.35)
    for axes, (name, (values, is_target)) in zip(panels, scores.items(), strict=True):
        edges = np.histogram_bin_edges(values, 60)
        for label, rows, colour in (("nontarget", ~is_target, "0.5"), ("target", is_target, "C2")):
            density, _ = np.histogram(values[rows], edges, density=True)
            axes.stairs(density, edges, fill=True, alpha=0.6, color=colour, label=label)
        axes.set(xlabel=f"{name} score", ylabel="Density", yticks=[])
    figure.axes[0].legend(fontsize=8)
    return figure


def _share_below(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.sort(scores), thresholds) / len(scores)


def bayes_error(rocs: Mapping[str, Roc], llrs: Mapping[str, Labelled]) -> Figure:
    """Draw the least possible cost at each prior and, for the systems in `llrs`, the cost of their decisions."""
    figure, axes = labelled_axes("Prior log odds of a target", "Normalized Bayes error")
    log_odds = np.linspace(-8, 4, 121)
    points = [OperatingPoint(prior) for prior in expit(log_odds)]
    for i, (name, roc) in enumerate(rocs.items()):
        least = [roc.hull.min_dcf(point) for point in points]
        axes.plot(log_odds, least, "--", color=f"C{i}", label=f"{name}, minimum")
        if name in llrs:
            llr, is_target = llrs[name]
            thresholds = -log_odds
            miss, false_alarm = _share_below(llr[is_target], thresholds), 1 - _share_below(llr[~is_target], thresholds)
            actual = [point.cost(*rates) for point, *rates in zip(points, miss, false_alarm, strict=True)]
            axes.plot(log_odds, actual, color=f"C{i}", label=f"{name}, actual")
    axes.axhline(1, color="0.4", linewidth=0.8, label="deciding by the prior alone")
    axes.set(ylim=(0, 1.3), xlim=(log_odds[0], log_odds[-1]))
    axes.legend(fontsize=8)
    return figure


def cmc(rates: Mapping[str, list[float]]) -> Figure:
    """Draw each system's share of tests whose speaker is within each rank."""
    figure, axes = labelled_axes("Rank", "Tests identified (%)")
    for name, shares in rates.items():
        axes.plot(range(1, len(shares) + 1), 100 * np.array(shares), ".-", label=name)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.legend(fontsize=8)
    return figure
