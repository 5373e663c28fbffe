"""The commands that work on score files."""

import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import bbfdask
from bbfdask.cli.arguments import Columns, Pattern
from bbfdask.cli.output import AsJson, print_json, print_list

app = typer.Typer()
Key = Annotated[Path | None, Option(help="The trials' labels, unless the score file has them.")]
Manifest = Annotated[Path | None, Option(metavar="CORPUS", help="The corpus, for speakers, sessions and sexes.")]
Scores = Annotated[Path, Argument(help="A score file, or - for standard input.")]
Out = Annotated[Path, Option(help="The file to write, or - for standard output.")]
DevKey = Annotated[Path | None, Option(help="The labels of the development trials.")]
Prior = Annotated[float, Option(help="The target prior that the calibration is best at.")]


def _print_notes(found: Mapping[str, Any]) -> None:
    for note in found["notes"]:
        print(f"  {note}")


@app.command()
def evaluate(
    scores: Annotated[list[Path], Argument(help="One score file, or several to compare.")],
    key: Key = None,
    manifest: Manifest = None,
    pattern: Pattern = None,
    enroll: Annotated[Path | None, Option(help="The enrolment list, to count same-session targets.")] = None,
    by: Annotated[
        list[str] | None, Option(help="A manifest column to break the metrics down by. [default: sex]")
    ] = None,
    cost: Annotated[list[str] | None, Option(metavar="PTARGET:CMISS:CFA", help="Another operating point.")] = None,
    llr: Annotated[bool, Option("--llr", help="The scores are LLRs, calibrated on other speakers.")] = False,
    condition: Annotated[int | None, Option(help="Keep one common condition of a NIST key.")] = None,
    missing_as_rejected: Annotated[
        bool, Option("--missing-as-rejected", help="Count absent and NaN scores so.")
    ] = False,
    columns: Columns = None,
    as_json: AsJson = False,
) -> None:
    """Measure score files against a key."""
    found = bbfdask.evaluate(
        scores, key, manifest=manifest, pattern=pattern, enroll=enroll, by=by or (), costs=cost or (), llr=llr,
        condition=condition, missing_as_rejected=missing_as_rejected, columns=columns or (),
    )  # fmt: skip
    if as_json:
        return print_json(found)
    print_list(found)
    _print_notes(found)


def _print_calibration(found: dict[str, Any], out: Path, as_json: bool) -> None:
    from bbfdask.corpus.streams import is_standard_output

    with redirect_stdout(sys.stderr if is_standard_output(out) else sys.stdout):
        if as_json:
            return print_json(found)
        terms = " ".join(f"{weight:+.6g} * score{i + 1}" for i, weight in enumerate(found["weights"]))
        print(f"Wrote {found['trials']:,} log-likelihood ratios to {out}: {terms} {found['offset']:+.6g}")
        if found["metrics"]:
            print_list(found["metrics"])
        elif "not_measured" in found:
            print(f"No metrics: {found['not_measured']}.")
        _print_notes(found)


@app.command()
def calibrate(
    scores: Scores,
    out: Out,
    dev_scores: Annotated[Path | None, Option(help="The development scores, unless SCORES holds them too.")] = None,
    dev_key: DevKey = None, key: Key = None, manifest: Manifest = None, pattern: Pattern = None, prior: Prior = 0.5,
    columns: Columns = None, as_json: AsJson = False,
) -> None:  # fmt: skip
    """Turn scores into log-likelihood ratios."""
    found = bbfdask.calibrate(
        scores, out, dev_scores=dev_scores, dev_key=dev_key, key=key, manifest=manifest, pattern=pattern,
        prior=prior, columns=columns or (),
    )  # fmt: skip
    _print_calibration(found, out, as_json)


@app.command()
def fuse(
    scores: Annotated[list[Path], Argument(help="A score file of each system.")],
    out: Out,
    dev_scores: Annotated[list[Path] | None, Option(help="Each system's development scores, in order.")] = None,
    dev_key: DevKey = None, key: Key = None, manifest: Manifest = None, pattern: Pattern = None, prior: Prior = 0.5,
    columns: Columns = None, as_json: AsJson = False,
) -> None:  # fmt: skip
    """Combine several systems' scores into log-likelihood ratios."""
    found = bbfdask.fuse(
        scores, out, dev_scores=dev_scores or (), dev_key=dev_key, key=key, manifest=manifest, pattern=pattern,
        prior=prior, columns=columns or (),
    )  # fmt: skip
    _print_calibration(found, out, as_json)


@app.command()
def export(
    scores: Scores,
    out: Out,
    form: Annotated[str, Option("--format", help="kaldi, voxceleb, nist, sre10 or bosaris.")],
    sex: Annotated[str | None, Option(help="The models' sex, for sre10.")] = None,
    task: Annotated[str | None, Option(help="TRAIN-TEST, for sre10. [default: core-core]")] = None,
    columns: Columns = None,
) -> None:
    """Write scores in another toolkit's form."""
    for note in bbfdask.export(scores, out, form, sex=sex, task=task, columns=columns or ())["notes"]:
        print(note, file=sys.stderr)
