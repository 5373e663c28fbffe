"""Printing results."""

import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer

from bbfdask.report import summary

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def print_json(value: object) -> None:
    print(json.dumps(value, indent=1, allow_nan=False))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print rows of text in aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  " + "   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_list(found: Mapping[str, Any]) -> None:
    """Print the metrics of one trial list, and the notes on them."""
    if found["systems"]:
        print_table(summary.rows(found["systems"]))
    for note in summary.list_notes(found):
        print(f"  {note}")


def print_run(metrics: Mapping[str, Any], out: object) -> None:
    """Print the metrics of every list of a run, and where its files are."""
    for name, found in metrics["lists"].items():
        print(f"\n{name} (development list)" if found["development"] else f"\n{name}")
        print_list(found)
    print()
    for line in [*summary.training_notes(metrics), *summary.run_warnings(metrics)]:
        print(line)
    print(f"Scores, metrics.json and report.html are in {out}")
