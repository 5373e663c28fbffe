"""A sweep's table as rows and sentences."""

import math
from typing import TYPE_CHECKING

from bbfdask.report.summary import MOST_GROUPS_SHOWN, Metrics, with_interval

if TYPE_CHECKING:
    from pandas import DataFrame
    from xarray import Dataset

_EXTRA_DIMENSIONS = {"eer_by": "by_group", "min_dcf_at": "by_cost"}  # of a sweep's table, by their variable


def as_rows(table: "Dataset") -> "DataFrame":
    """Flatten a sweep's table to a row for each point and list. Each group and each cost becomes a column."""
    axes = [*map(str, table["eer"].dims)]
    rows = table.drop_dims(_EXTRA_DIMENSIONS.values(), errors="ignore").to_dataframe(axes)
    for name, dimension in _EXTRA_DIMENSIONS.items():
        if name in table:
            for label in table[dimension].values:
                rows[f"{name} {label}"] = table[name].sel({dimension: label}).values.ravel()
    return rows.reset_index()


def sweep_rows(table: "Dataset") -> list[list[str]]:
    """Lay out a sweep's table as text, with a row for each list and point under a header."""
    axes, rows = [*map(str, table["eer"].dims)], as_rows(table)
    groups = list(table["by_group"].values[:MOST_GROUPS_SHOWN]) if "eer_by" in table else []
    lines = [[*axes, "EER (%)", "less the first point's", *groups, "minCllr", "s a model", "kB"]]
    for name in table["list"].values:
        for row in rows[rows["list"] == name].to_dict("records"):
            group_eers = [row[f"eer_by {group}"] for group in groups]
            lines.append(
                [
                    *(str(row[axis]) for axis in axes),
                    with_interval(row["eer"], (row["eer_low"], row["eer_high"]), ".2f", 100),
                    with_interval(row["eer_change"], (row["change_low"], row["change_high"]), "+.2f", 100),
                    *("-" if math.isnan(rate) else f"{100 * rate:.2f}" for rate in group_eers),
                    f"{row['min_cllr']:.3f}",
                    f"{row['train_seconds']:.2f}",
                    f"{row['model_bytes'] / 1000:.1f}",
                ]
            )
    return lines


def sweep_notes(facts: Metrics) -> list[str]:
    """Return what a reader must know about a sweep's figures, given its table's attributes."""
    notes = [f"{facts['models']:,} models. Brackets are 95% intervals from one bootstrap over speakers for all points."]
    if facts["comparisons"] > 1:
        notes.append(f"Those of the changes are corrected for {facts['comparisons']:,} comparisons.")
    if facts["skipped_utterances"]:
        notes.append(
            f"Skipped {facts['skipped_utterances']:,} utterance(s) that are bad for some point. All points are "
            f"measured on the trials in common, without {facts['skipped_trials']:,}."
        )
    if facts["overlap"]:
        notes.append("Overlap was allowed, so the figures are too good.")
    return notes + facts.get("breakdown_notes", "").splitlines()
