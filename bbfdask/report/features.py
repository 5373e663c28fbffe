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
    """Return the places and labels of a few ticks. Bins are drawn equally wide, whatever their frequencies."""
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
    figure, (axes,) = stacked_axes(1, (5.2, 4), left=0.8, right=1.2)
    _draw_map(axes, hertz, values, label)
    return figure


def pairs(maps: FeatureMaps) -> Figure:
    """Draw how many features compare each two frequencies."""
    return _one_map(maps.hertz, maps.counts, "Features")


def weights(maps: FeatureMaps) -> Figure:
    """Draw the mean size of the weights for each two frequencies."""
    return _one_map(maps.hertz, maps.weights, "Mean size of the weight")


def pairs_beside(named: Mapping[str, FeatureMaps]) -> Figure:
    """Draw several `pairs` maps side by side, each under its name."""
    figure = Figure(figsize=(5.2 * len(named), 4.4), layout="constrained")
    for axes, (name, maps) in zip(figure.subplots(1, len(named), squeeze=False)[0], named.items(), strict=True):
        _draw_map(axes, maps.hertz, maps.counts, "Features")
        axes.set_title(literal(name), fontsize=10)
    return figure


def thresholds(maps: FeatureMaps) -> Figure:
    """Draw a histogram of the features' thresholds."""
    figure, axes = labelled_axes("Threshold", "Features")
    axes.stairs(*np.histogram(maps.thresholds, 100), fill=True)
    axes.set_yscale("log")
    return figure


def vad(view: TrialView) -> Figure:
    """Draw a test's level, above the frames that each way to find speech keeps."""
    figure = Figure(figsize=(8, 4), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    top.plot(view.times, np.maximum(view.levels, view.levels.max() - 80), linewidth=0.8)
    top.set(ylabel="Level (dBFS)")
    names = []
    for i, (name, mask) in enumerate(view.masks.items()):
        is_used = name == view.used
        bottom.fill_between(view.times, i - 0.35, i + 0.35, where=mask, color="C2" if is_used else "0.6", lw=0)
        names.append(f"{name} (used): {mask.mean():.0%}" if is_used else f"{name}: {mask.mean():.0%}")
    bottom.set_yticks(range(len(names)), names)
    bottom.set(xlabel="Seconds")
    return figure


def trial(view: TrialView) -> Figure:
    """Draw the evidence by time and frequency, smoothed over five frames, and its exact sums along both axes."""
    from scipy.ndimage import uniform_filter1d  # slow to import, and a run's report does not need it

    figure, evidence = Figure(figsize=(9, 5), layout="constrained"), np.nan_to_num(view.evidence)
    panels = figure.subplot_mosaic([["moments", "."], ["map", "bands"]], width_ratios=(5, 1), height_ratios=(1, 3))
    picture, moments, bands = panels["map"], panels["moments"], panels["bands"]
    smooth = np.where(np.isnan(view.evidence), np.nan, uniform_filter1d(evidence, 5, axis=0))
    time_range, bin_range = (view.times[0], view.times[-1]), (-0.5, len(view.hertz) - 0.5)
    norm = CenteredNorm(halfrange=np.nanquantile(np.abs(smooth), 0.995) or 1)
    picture.imshow(smooth.T, origin="lower", aspect="auto", extent=(*time_range, *bin_range), cmap="RdBu_r", norm=norm)
    picture.set_yticks(*_ticks(view.hertz))
    picture.set(xlabel="Seconds (grey: no speech)", ylabel="Hz", facecolor="0.8")
    by_moment, by_band = evidence.sum(axis=1), evidence.sum(axis=0)
    moments.fill_between(view.times, by_moment.clip(min=0), color="C3", lw=0)
    moments.fill_between(view.times, by_moment.clip(max=0), color="C0", lw=0)
    moments.set(xlim=time_range, xticks=[], ylabel="By moment", title="Red speaks for the speaker, blue against")
    bands.barh(range(len(by_band)), by_band, color=["C3" if amount > 0 else "C0" for amount in by_band])
    bands.set(ylim=bin_range, yticks=[], xlabel="By band")
    return figure
