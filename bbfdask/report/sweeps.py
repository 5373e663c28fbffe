"""The plots of a sweep."""

from itertools import product
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from bbfdask.report.figures import literal, save


def _plot(table: xr.Dataset) -> Figure:
    """A panel for each list: the EER along the last axis, with a curve for each combination of the others."""
    *others, along, _ = map(str, table["eer"].dims)
    labels, curves = table[along].values, list(product(*(table[name].values for name in others)))
    numeric = labels.dtype.kind in "if"
    table = table.sortby(along) if numeric else table
    figure = Figure(figsize=(1 + 4.6 * table.sizes["list"], 4.4), layout="constrained")
    for axes, name in zip(figure.subplots(1, table.sizes["list"], squeeze=False)[0], table["list"].values, strict=True):
        for i, values in enumerate(curves):
            row = 100 * table.sel(dict(zip(others, values, strict=True)) | {"list": name})
            label = literal(", ".join(f"{axis} = {value}" for axis, value in zip(others, values, strict=True)))
            x = row[along].values if numeric else np.arange(len(labels)) + 0.6 * ((i + 0.5) / len(curves) - 0.5)
            axes.plot(x, row["eer"], "o-" if numeric else "o", color=f"C{i}", markersize=4, label=label)
            if numeric:
                axes.fill_between(x, row["eer_low"], row["eer_high"], color=f"C{i}", alpha=0.12, lw=0)
            else:
                axes.vlines(x, row["eer_low"], row["eer_high"], color=f"C{i}")
        if numeric and labels.min() > 0 and labels.max() >= 8 * labels.min():
            axes.set_xscale("log")
            axes.minorticks_off()
        texts = [literal(str(each)) for each in labels]
        axes.set_xticks(
            labels if numeric else range(len(labels)),
            texts,
            rotation=0 if numeric else 35,
            ha="center" if numeric else "right",
        )
        axes.set(xlabel=along, ylabel="EER (%), with 95% intervals", title=literal(name), ylim=(0, None))
        axes.grid(color="0.9")
    if others:
        figure.axes[0].legend(fontsize=8)
    figure.suptitle(literal(f"{table.attrs['title']} ({table.attrs['models']:,} models)"))
    return figure


def write_plots(table: xr.Dataset, folder: Path) -> None:
    save(_plot(table[["eer", "eer_low", "eer_high"]]), folder / "eer")
