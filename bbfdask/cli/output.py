"""Printing results."""

import json
import math
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from datetime import timedelta
from typing import Annotated, Any

import typer

from bbfdask.errors import shorten
from bbfdask.report import findings, summary

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
_MOST_LLR_IN_WORDS = math.log(1000)  # no development list is long enough to vouch for more


def print_json(value: object) -> None:
    print(json.dumps(value, indent=1, allow_nan=False))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print rows of text in aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  " + "   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def rule_in_words(found: Mapping[str, Any]) -> str:
    """Say how a single answer was decided."""
    if found["far"]:
        return f"Decided {summary.false_alarm_rule(found['far'])}"
    return "Decided at Ptarget {p_target:g}, Cmiss {c_miss:g}, Cfa {c_fa:g}.".format(**found["cost"])


def _ratio_in_words(llr: float) -> str:
    """Say what a likelihood ratio means.

    >>> _ratio_in_words(-3.1)
    'These recordings are about 22 times as likely from two people as from one.'
    """
    ratio = math.exp(min(abs(llr), _MOST_LLR_IN_WORDS))
    times = f"{'over' if abs(llr) >= _MOST_LLR_IN_WORDS else 'about'} {float(f'{ratio:.2g}'):,g} times"
    ways = "one person as from two" if llr >= 0 else "two people as from one"
    return f"These recordings are {times} as likely from {ways}."


def print_comparison(found: Mapping[str, Any]) -> None:
    """Print the answer of `compare`."""
    if found["decision"]:
        print(
            "The same speaker (accept)."
            if found["decision"] == "accept"
            else "Not taken for the same speaker (reject)."
        )
        print(f"{_ratio_in_words(found['llr'])} LLR {found['llr']:.2f}, score {found['score']:.6g}.")
        print(f"{rule_in_words(found)} That takes an LLR of {found['threshold']:.2f}.")
    else:
        print(shorten(found["note"]), f"Score {found['score']:.6g}.", sep="\n")
    first, second = found["speech_seconds"]
    print(
        f"Pretrained system {found['system']} at {found['sample_rate']} Hz, on {first:g} s and {second:g} s of speech."
    )
    for line in found["warnings"]:
        print(f"Take care: {shorten(line)}")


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
    for name, found in metrics["lists"].items():
        if found["systems"] and not found["development"]:
            print(f"On {name}:", *filter(None, [*findings.findings(found), findings.scarcity(found)]))
    print(f"Scores, metrics.json, results.csv, results.tex and report.html are in {out}")


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:,.1f} MB"


def _print_forecast_in_words(found: Mapping[str, Any]) -> None:
    if found["tasks"]:
        rows = [
            [name, f"{found['tasks'][name]:,}", f"{stage['seconds']:,.1f}", _size(stage["bytes"])]
            for name, stage in found["stages"].items()
        ]
        print_table([["stage", "tasks", "core seconds", "disk"], *rows])
    for name, parts in found["stored"].items():
        counts = (f"{count['done']:,} of {count['done'] + count['left']:,} {part}" for part, count in parts.items())
        print(f"{name} has stored {' and '.join(counts)}.")
    time = timedelta(seconds=round(found["seconds"]))
    print(f"The run would take about {time} of one core's time, and {_size(found['bytes'])} more of the disk.")
    if found["tasks"]:
        print(f"A worker needs about {_size(found['memory'])}. Up to {found['jobs']:,} job(s) would be kept busy.")
    print(*found["notes"], "Nothing was trained or written.", sep="\n")


def print_forecast(found: Mapping[str, Any], *, as_json: bool) -> None:
    """Print what a dry run has found. If it has a job script, standard output gets that alone."""
    if found["script"]:
        print(found["script"], flush=True)
    with redirect_stdout(sys.stderr if found["script"] else sys.stdout):
        if as_json:
            print_json(found)
        else:
            _print_forecast_in_words(found)
