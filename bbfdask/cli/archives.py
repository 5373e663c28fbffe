"""The commands that go through many recordings with a trained system."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import bbfdask
from bbfdask.cli.arguments import (
    AllowCommands,
    Channel,
    Corpus,
    Cost,
    Model,
    NetworkSets,
    Pattern,
    Profile,
    Scheduler,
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
from bbfdask.errors import shorten
from bbfdask.systems import BUILTIN

if TYPE_CHECKING:
    from pandas import DataFrame

app = typer.Typer()
Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Audio files, and folders of them.")]
Table = Annotated[Path, Option("--out", metavar="FILE.csv", help="The table to write.")]
Work = Annotated[Path | None, Option(metavar="DIR", help="Where to keep the vectors. [default: FILE.work]")]
_N_SHOWN = 10


def _print_as_json(found: Mapping[str, Any]) -> None:
    def plain(value: Any) -> Any:
        is_table = hasattr(value, "columns")
        return value.astype(object).where(value.notna(), None).to_dict("records") if is_table else value

    print_json({key: plain(value) for key, value in found.items()})


def _print_first(table: "DataFrame") -> None:
    if len(table):
        cells = table.head(_N_SHOWN).dropna(axis=1, how="all").round(2).astype(str)
        print_table([list(cells), *([shorten(cell) for cell in row] for row in cells.itertuples(index=False))])


def _print_ending(found: Mapping[str, Any], written: str, *, has_own_folder: bool = False) -> None:
    for line in found["skipped"]:
        print(f"Skipped: {shorten(line)}")
    print(f"Wrote {written}.")
    if has_own_folder:
        print(f"{found['work']} keeps the voiceprints, so a second call is quick. Delete it when you are done.")


@app.command()
def search(
    workspace: Workspace, paths: Paths, out: Table,
    names: Annotated[
        list[str] | None, Option("--name", help="Whom to look for; may be repeated. [default: all who are enrolled]")
    ] = None,
    cost: Cost = None,
    far: Annotated[
        float | None, Option(metavar="RATE", help="The share of the recordings of strangers that may get a hit.")
    ] = None,
    system: System = None,
    channel: Annotated[str | None, Option(help="A, B or mix, to search only that. [default: each]")] = None,
    as_json: AsJson = False, workers: Workers = None, cluster: Profile = None, scheduler: Scheduler = None,
    tls_ca_file: TlsCaFile = None, tls_cert: TlsCert = None, tls_key: TlsKey = None,
) -> None:  # fmt: skip
    """Find where enrolled speakers talk."""
    from bbfdask.report.hits import summary_of

    found = bbfdask.search(
        workspace, paths, out, names=names or (), system=system, cost=cost, far=far, channel=channel,
        **placement(workers, cluster, scheduler, tls_ca_file, tls_cert, tls_key),
    )  # fmt: skip
    if as_json:
        return _print_as_json(found)
    print(*summary_of(found), sep="\n")
    _print_first(found["hits"].drop_duplicates(["name", "path"]).drop(columns="channel"))
    _print_ending(found, f"{out} and {out.with_suffix('.html')}")


@app.command()
def group(
    paths: Paths, out: Table, model: Model = BUILTIN, sets: NetworkSets = None,
    speakers: Annotated[int | None, Option(min=1, metavar="N", help="The number of speakers, if you know it.")] = None,
    manifest: Annotated[Path | None, Option(metavar="FILE.csv", help="Also write the groups as a corpus.")] = None,
    channel: Channel = None, work: Work = None,
    as_json: AsJson = False, workers: Workers = None, cluster: Profile = None, scheduler: Scheduler = None,
    tls_ca_file: TlsCaFile = None, tls_cert: TlsCert = None, tls_key: TlsKey = None,
) -> None:  # fmt: skip
    """Sort unlabelled recordings by voice."""
    found = bbfdask.group(
        paths, out, model=model, settings=settings_of(sets), speakers=speakers, manifest=manifest, channel=channel,
        work=work, **placement(workers, cluster, scheduler, tls_ca_file, tls_cert, tls_key),
    )  # fmt: skip
    if as_json:
        return _print_as_json(found)
    table = found["groups"]
    print(
        f"Sorted {table['group'].count():,} recording(s) into {found['speakers']:,} group(s), with {found['system']}."
    )
    for reason, count in table["reason"].value_counts().items():
        print(f"Left {count:,} without a group: {reason}.")
    if found["note"]:
        print(found["note"])
    _print_ending(found, f"{out} and {manifest}" if manifest else str(out), has_own_folder=not work)


@app.command()
def audit(
    corpus: Corpus, out: Table, model: Model = BUILTIN,
    sets: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting for the corpus, or for an ONNX file.")
    ] = None,
    pattern: Pattern = None,
    background: Annotated[Path | None, Option(help="The training data: a list of utterances, or a corpus.")] = None,
    work: Work = None, allow_commands: AllowCommands = False,
    as_json: AsJson = False, workers: Workers = None, cluster: Profile = None, scheduler: Scheduler = None,
    tls_ca_file: TlsCaFile = None, tls_cert: TlsCert = None, tls_key: TlsKey = None,
) -> None:  # fmt: skip
    """Find a corpus's wrong labels, second names and copies."""
    found = bbfdask.audit(
        corpus, out, model=model, settings=settings_of(sets, pattern=pattern), background=background, work=work,
        allow_commands=allow_commands,
        **placement(workers, cluster, scheduler, tls_ca_file, tls_cert, tls_key),
    )  # fmt: skip
    if as_json:
        return _print_as_json(found)
    utterances = found["utterances"]
    suspects = utterances[utterances["score"] > 0]
    print(f"{len(suspects):,} of {len(utterances):,} utterances fit someone else better than their speaker.")
    _print_first(suspects)
    for table, what in (("speakers", "names may be one person's"), ("copies", "utterances hold the same sound")):
        n_across = (found[table]["split"] != found[table]["other_split"]).sum()
        print(f"{len(found[table]):,} pair(s) of {what}" + (f"; {n_across:,} lie across splits." if n_across else "."))
        _print_first(found[table].replace("", None))
    _print_ending(
        found,
        f"{out}, {out.with_suffix('.speakers.csv')} and {out.with_suffix('.copies.csv')}",
        has_own_folder=not work,
    )
