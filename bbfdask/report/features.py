"""Figures of binary features, after Fér (2012, figures 4.5 to 4.9), and of what made one score."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from bbfdask.report.figures import labelled_axes, literal, stacked_axes
from bbfdask.report.views import FeatureMaps, TrialView


class _PlainLogLabels(LogFormatter):
    """Labels such as 0.01. Powers of ten would need Matplotlib's mathematical typesetter, which is slow to start."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}" if super().__call__(x, pos) else ""


def _ticks(hertz: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Bins are drawn equally wide, whatever their scale."""
    places = np.unique(np.linspace(0, len(hertz) - 1, 6).round().astype(int))
    return places, [f"{each:.0f}" for each in hertz[places]]


def _draw_map(axes: Axes, hertz: np.ndarray, values: np.ndarray, label: str) -> None:
    """Draw a positive value for each two frequencies, on a logarithmic scale of colours."""
    shown = np.ma.masked_less_equal(values, 0)
    image = axes.imshow(shown, origin="lower", interpolation="none", norm=LogNorm(shown.min(), shown.max() * 1.01))
    axes.set_xticks(*_ticks(hertz))
    axes.set_yticks(*_ticks(hertz))
    axes.set(xlabel="Second frequency (Hz)", ylabel="First frequency (Hz)")
    bar_axes = axes.inset_axes((1.05, 0.05, 0.045, 0.9))
    axes.figure.colorbar(image, cax=bar_axes, label=label, format=_PlainLogLabels())
    bar_axes.yaxis.set_minor_formatter(_PlainLogLabels())


def _one_map(hertz: np.ndarray, values: np.ndarray, label: str) -> Figure:
    figure, (axes,) = stacked_axes(1, (5.2, 4), left=0.75, right=1.2)
    _draw_map(axes, hertz, values, label)
    return figure


def pairs(maps: FeatureMaps) -> Figure:
    return _one_map(maps.hertz, maps.counts, "Features")


def weights(maps: FeatureMaps) -> Figure:
    return _one_map(maps.hertz, maps.weights, "Mean size of the weight")


def pairs_beside(named: Mapping[str, FeatureMaps]) -> Figure:
    figure = Figure(figsize=(5.2 * len(named), 4.4), layout="constrained")
    for axes, (name, maps) in zip(figure.subplots(1, len(named), squeeze=False)[0], named.items(), strict=True):
        _draw_map(axes, maps.hertz, maps.counts, "Features")
        axes.set_title(literal(name), fontsize=10)
    return figure


def thresholds(maps: FeatureMaps) -> Figure:
    figure, axes = labelled_axes("Threshold", "Features")
    axes.stairs(*np.histogram(maps.thresholds, 100), fill=True)
    axes.set_yscale("log")
    return figure


def vad(view: TrialView) -> Figure:
    figure = Figure(figsize=(8, 4), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    top.plot(view.times, np.maximum(view.levels, view.levels.max() - 80), linewidth=0.8)
    top.set(ylabel="Level (dBFS)")
    for i, (name, mask) in enumerate(view.masks.items()):
        bottom.fill_between(
            view.times, i - 0.35, i + 0.35, where=mask, color="C2" if name == view.used else "0.6", lw=0
        )
    names = [f"{name}{' (used)' * (name == view.used)}: {mask.mean():.0%}" for name, mask in view.masks.items()]
    bottom.set_yticks(range(len(names)), names)
    bottom.set(xlabel="Seconds")
    return figure


def trial(view: TrialView) -> Figure:
    """The picture is smoothed over five frames; the sums are not."""
    from scipy.ndimage import uniform_filter1d  # slow to import, and a run's report does not need it

    figure, evidence = Figure(figsize=(9, 5), layout="constrained"), np.nan_to_num(view.evidence)
    axes = figure.subplot_mosaic("t.;mb", width_ratios=(5, 1), height_ratios=(1, 3))
    smooth = np.where(np.isnan(view.evidence), np.nan, uniform_filter1d(evidence, 5, axis=0))
    extent = view.times[0], view.times[-1], -0.5, len(view.hertz) - 0.5
    norm = CenteredNorm(halfrange=np.nanquantile(np.abs(smooth), 0.995) or 1)
    axes["m"].imshow(smooth.T, origin="lower", aspect="auto", extent=extent, cmap="RdBu_r", norm=norm)
    axes["m"].set_yticks(*_ticks(view.hertz))
    axes["m"].set(xlabel="Seconds (grey: no speech)", ylabel="Hz", facecolor="0.8")
    by_moment, by_band = evidence.sum(axis=1), evidence.sum(axis=0)
    for sign, colour in ((1, "C3"), (-1, "C0")):
        axes["t"].fill_between(view.times, sign * (sign * by_moment).clip(0), color=colour, lw=0)
        axes["b"].barh(range(len(by_band)), sign * (sign * by_band).clip(0), color=colour)
    axes["t"].set(xlim=extent[:2], xticks=[], ylabel="By moment", title="Red speaks for the speaker, blue against")
    axes["b"].set(ylim=extent[2:], yticks=[], xlabel="By band")
    return figure
