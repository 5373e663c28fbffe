"""The plots of a sweep."""

from itertools import product
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bbfdask.report.figures import literal, save


def _draw_curves(axes: Axes, curves: dict[str, xr.Dataset], along: str) -> None:
    """Draw the EER against a numeric setting, as lines in the bands of their intervals."""
    for i, (label, curve) in enumerate(curves.items()):
        curve = curve.sortby(along)
        values = curve[along].values
        axes.plot(values, curve["eer"], "o-", color=f"C{i}", markersize=4, label=label)
        axes.fill_between(values, curve["eer_low"], curve["eer_high"], color=f"C{i}", alpha=0.12, lw=0)
    if values.min() > 0 and values.max() >= 8 * values.min():
        axes.set_xscale("log")
        axes.minorticks_off()
    axes.set_xticks(values, [str(value) for value in values])


def _draw_dots(axes: Axes, curves: dict[str, xr.Dataset], along: str) -> None:
    """Draw the EER for each named variant, as dots side by side on the bars of their intervals."""
    for i, (label, curve) in enumerate(curves.items()):
        names = curve[along].values
        places = np.arange(len(names)) + 0.6 * ((i + 0.5) / len(curves) - 0.5)
        axes.plot(places, curve["eer"], "o", color=f"C{i}", markersize=4, label=label)
        axes.vlines(places, curve["eer_low"], curve["eer_high"], color=f"C{i}")
    axes.set_xticks(range(len(names)), [literal(str(name)) for name in names], rotation=35, ha="right")


def _plot(table: xr.Dataset) -> Figure:
    """Draw a panel for each list: the EER along the last axis, with a curve for each combination of the others."""
    *others, along = [str(name) for name in table["eer"].dims if name != "list"]
    draw = _draw_curves if table[along].dtype.kind in "if" else _draw_dots
    figure = Figure(figsize=(1 + 4.6 * table.sizes["list"], 4.4), layout="constrained")
    (panels,) = figure.subplots(1, table.sizes["list"], squeeze=False)
    for axes, name in zip(panels, table["list"].values, strict=True):
        curves = {}
        for values in product(*(table[axis].values for axis in others)):
            fixed = dict(zip(others, values, strict=True))
            label = literal(", ".join(f"{axis} = {value}" for axis, value in fixed.items()))
            curves[label] = 100 * table.sel(fixed | {"list": name})
        draw(axes, curves, along)
        axes.set(xlabel=along, ylabel="EER (%), with 95% intervals", title=literal(name), ylim=(0, None))
        axes.grid(color="0.9")
    if others:
        panels[0].legend(fontsize=8)
    figure.suptitle(literal(f"{table.attrs['title']} ({table.attrs['models']:,} models)"))
    return figure


def write_plots(table: xr.Dataset, folder: Path) -> None:
    """Write the EERs of a sweep's `table` to eer.pdf and eer.png in `folder`."""
    save(_plot(table[["eer", "eer_low", "eer_high"]]), folder / "eer")
