"""The commands that look into a trained system, or take a part of it elsewhere."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import bbfdask
from bbfdask.cli.arguments import (
    AllowCommands,
    Channel,
    Corpus,
    CorpusSets,
    Pattern,
    Profile,
    Scheduler,
    SkipBad,
    System,
    TlsCaFile,
    TlsCert,
    TlsKey,
    Workers,
    Workspace,
    placement,
    settings_of,
)
from bbfdask.cli.output import AsJson, print_json, print_table
from bbfdask.errors import InputError

app = typer.Typer()


def _print_features(features: list[dict[str, Any]], n_shown: int) -> None:
    print(f"The heaviest of {len(features):,} features. One fires if the first less the second reaches its threshold.")
    formats = {
        "First": "{hertz1:.0f} Hz, +{ms1:g} ms",
        "Second": "{hertz2:.0f} Hz, +{ms2:g} ms",
        "Threshold": "{threshold:.4g}",
        "Weight": "{weight:+.4g}",
        "Sound": "{sound}",
    }
    rows = [[form.format(**feature) for form in formats.values()] for feature in features[:n_shown]]
    print_table([list(formats), *rows])


@app.command()
def inspect(
    workspace: Workspace,
    name: Annotated[str | None, Argument(help="An enrolled speaker or a model of the run; else all, pooled.")] = None,
    audio: Annotated[Path | None, Argument(help="A recording, to see what drives its score.")] = None,
    system: System = None,
    out: Annotated[Path | None, Option(help="The folder for the figures. [default: in DIR/inspect]")] = None,
    beside: Annotated[Path | None, Option(metavar="DIR", help="Another workspace, whose map to draw too.")] = None,
    top: Annotated[int | None, Option(min=0, help="How many features to print. [default: 10; all as JSON]")] = None,
    channel: Channel = None, as_json: AsJson = False,
) -> None:  # fmt: skip
    """Show a model's binary features, and what drove a score."""
    if top is not None and not name:
        raise InputError("--top lists one model's features. Give its name, or leave --top out.")
    found = bbfdask.inspect(workspace, name, audio, system=system, out=out, beside=beside, channel=channel)
    if as_json:
        return print_json(found | {"features": found["features"][:top]} if name else found)
    if features := found.get("features"):
        _print_features(features, 10 if top is None else top)
    if "score" in found:
        print(f"Score {found['score']:.6g}. The raw evidence is {found['evidence']:+.4g}, most of all from:")
        print("  " + ", ".join("{hertz:g} Hz ({evidence:+.3g})".format(**each) for each in found["bands"]))
        print("  " + ", ".join("{seconds:g} s ({evidence:+.3g})".format(**each) for each in found["moments"]))
    print(f"The figures of {found['system']} are in {Path(found['files'][0]).parent}")


@app.command()
def embed(
    workspace: Workspace, corpus: Corpus,
    out: Annotated[Path, Option(help="An .npz, or a Kaldi .ark, which gets an .scp beside it.")],
    system: System = None,
    raw: Annotated[bool, Option("--raw", help="The vectors before the back end.")] = False,
    sets: CorpusSets = None, pattern: Pattern = None, skip_bad: SkipBad = False, allow_commands: AllowCommands = False,
    workers: Workers = None, cluster: Profile = None, scheduler: Scheduler = None,
    tls_ca_file: TlsCaFile = None, tls_cert: TlsCert = None, tls_key: TlsKey = None,
) -> None:  # fmt: skip
    """Write a vector for each utterance of a corpus."""
    vectors = bbfdask.embed(
        workspace, corpus, out, system=system, raw=raw, settings=settings_of(sets, pattern=pattern),
        **placement(workers, cluster, scheduler, tls_ca_file, tls_cert, tls_key),
        skip_bad=skip_bad, allow_commands=allow_commands,
    )  # fmt: skip
    print(f"Wrote {len(vectors):,} vectors of {len(next(iter(vectors.values()))):,} numbers to {out}")


@app.command()
def pack(
    workspace: Workspace, out: Annotated[Path, Option(metavar="FILE.bbf", help="The model file to write.")],
    system: System = None, as_json: AsJson = False,
) -> None:  # fmt: skip
    """Write a trained system as one file, for --model."""
    found = bbfdask.pack(workspace, out, system=system)
    if as_json:
        return print_json(found)
    print(f"Wrote {found['system']} to {out}, {found['bytes'] / 1e6:,.1f} MB.")
    print("It has no enrolled or evaluated speaker's model, and no name, path or audio. Derived from voices are:")
    print(*(f"  {line}" for line in found["derived"] or ["Nothing."]), sep="\n")
    if not found["calibrated"]:
        print("It has no calibration, so it gives scores but no decisions.")


@app.command()
def export_onnx(
    workspace: Workspace, out: Annotated[Path, Option(help="The .onnx file to write.")], system: System = None
) -> None:
    """Write a trained network as an ONNX file."""
    bbfdask.export_onnx(workspace, out, system=system)
    print(f"Wrote {out}")
