"""The commands that run experiments and look after their workspaces."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import bbfdask
from bbfdask.cli.arguments import (
    AllowCommands,
    AllowOverlap,
    Background,
    Columns,
    Corpus,
    CorpusSets,
    DevTrials,
    DryRun,
    Enroll,
    Key,
    Out,
    Pattern,
    Profile,
    RunModel,
    Scheduler,
    Seed,
    Sets,
    SkipBad,
    Systems,
    TlsCaFile,
    TlsCert,
    TlsKey,
    Trials,
    Workers,
    Workspace,
    placement,
    settings_of,
)
from bbfdask.cli.output import AsJson, print_comparison, print_forecast, print_json, print_run, print_table
from bbfdask.report import sweep_summary

app = typer.Typer()


@app.command()
def demo(
    out: Annotated[Path, Option(help="Where to put it all.")] = Path("bbfdask-demo"), workers: Workers = None
) -> None:
    """Run the whole job on a small synthetic corpus."""
    print_run(found := bbfdask.demo(out, workers=workers), out)
    print(f"\nTwo recordings need no run:\n$ bbfdask compare {shlex.join(found['comparison']['recordings'])}")
    print_comparison(found["comparison"])


@app.command()
def run(
    corpus: Corpus, out: Out, system: Systems = None, model: RunModel = None, sets: Sets = None,
    config: Annotated[Path | None, Option(help="Settings in a TOML file.")] = None,
    seed: Seed = None,
    seeds: Annotated[int, Option(min=1, metavar="N", help="Train so many times on the same lists.")] = 1,
    pattern: Pattern = None,
    background: Background = None, enroll: Enroll = None, trials: Trials = None, key: Key = None,
    dev_trials: DevTrials = None, columns: Columns = None,
    skip_bad: SkipBad = False, allow_overlap: AllowOverlap = False, allow_commands: AllowCommands = False,
    workers: Workers = None, cluster: Profile = None, dry_run: DryRun = False, scheduler: Scheduler = None,
    tls_ca_file: TlsCaFile = None, tls_cert: TlsCert = None, tls_key: TlsKey = None,
    performance_report: Annotated[Path | None, Option(help="Save Dask's performance report as HTML.")] = None,
    as_json: AsJson = False,
) -> None:  # fmt: skip
    """Train systems, score trials, and write a report.

    Lists that are not given are made. `bbfdask settings` shows what --set takes.
    """
    place = placement(workers, cluster, scheduler, tls_ca_file, tls_cert, tls_key)
    found = bbfdask.run(
        corpus, out, systems=system or (), model=model, seeds=seeds,
        settings=settings_of(sets, seed=seed, pattern=pattern), config=config,
        background=background, enroll=enroll, trials=trials or (), key=key, dev_trials=dev_trials,
        skip_bad=skip_bad, allow_overlap=allow_overlap, allow_commands=allow_commands,
        columns=columns or (), performance_report=performance_report, dry_run=dry_run,
        quiet=dry_run and as_json, **place,
    )  # fmt: skip
    if dry_run:
        print_forecast(found, as_json=as_json)
    elif as_json:
        print_json(found)
    else:
        print_run(found, out)


@app.command()
def sweep(
    grid: Annotated[Path, Argument(metavar="GRID", help="A TOML file of settings, such as those in sweeps/.")],
    corpus: Corpus, out: Out,
    clients: Annotated[int | None, Option(min=2, help="Keep only so many models, to save time.")] = None,
    sets: Sets = None, seed: Seed = None, pattern: Pattern = None,
    background: Background = None, enroll: Enroll = None, trials: Trials = None, key: Key = None,
    dev_trials: DevTrials = None, columns: Columns = None,
    skip_bad: SkipBad = False, allow_overlap: AllowOverlap = False, allow_commands: AllowCommands = False,
    workers: Workers = None, cluster: Profile = None, dry_run: DryRun = False, scheduler: Scheduler = None,
    tls_ca_file: TlsCaFile = None, tls_cert: TlsCert = None, tls_key: TlsKey = None, as_json: AsJson = False,
) -> None:  # fmt: skip
    """Measure a grid of settings, and plot the errors."""
    place = placement(workers, cluster, scheduler, tls_ca_file, tls_cert, tls_key)
    table = bbfdask.sweep(
        grid, corpus, out, settings=settings_of(sets, seed=seed, pattern=pattern), background=background,
        enroll=enroll, trials=trials or (), key=key, skip_bad=skip_bad, allow_overlap=allow_overlap,
        allow_commands=allow_commands, clients=clients, dev_trials=dev_trials,
        columns=columns or (), dry_run=dry_run,
        quiet=dry_run and as_json, **place,
    )  # fmt: skip
    if dry_run:
        return print_forecast(table, as_json=as_json)
    if as_json:
        return print_json({"rows": json.loads(sweep_summary.as_rows(table).to_json(orient="records"))})
    print(f"\n{table.attrs['title']}")
    print_table(sweep_summary.sweep_rows(table))
    print(
        *sweep_summary.sweep_notes(table.attrs),
        f"The table, scores and report are in {out / 'sweeps' / grid.stem}",
        sep="\n",
    )


def _fact_as_text(value: object) -> str:
    if isinstance(value, dict) and value:
        return ", ".join(f"{name}: {count:,}" for name, count in value.items())
    return "unknown" if value is None else str(value)


def _print_check(found: dict[str, Any]) -> None:
    print(*found["notes"], sep="\n")
    facts = {name: value for name, value in found.items() if name not in ("notes", "problems")}
    print_table([[name.replace("_", " "), _fact_as_text(value)] for name, value in facts.items()])
    problems = found["problems"]
    print(f"{len(problems):,} problem(s):" if problems else "No problems.", *problems, sep="\n  ")


@app.command()
def check(
    corpus: Corpus, sets: CorpusSets = None, pattern: Pattern = None, allow_commands: AllowCommands = False,
    workers: Workers = None, as_json: AsJson = False,
) -> None:  # fmt: skip
    """Summarize a corpus, and list every problem in it.

    Exits with 1 if there is one.
    """
    found = bbfdask.check(
        corpus, settings=settings_of(sets, pattern=pattern), allow_commands=allow_commands, workers=workers
    )
    if as_json:
        print_json(found)
    else:
        _print_check(found)
    raise typer.Exit(1 if found["problems"] else 0)


@app.command()
def status(workspace: Workspace, as_json: AsJson = False) -> None:
    """Show what is done, what is left, and the disk used."""
    found = bbfdask.status(workspace)
    if as_json:
        return print_json(found)
    print(f"Last run: {found['state']}")
    for name, parts in found["systems"].items():
        print(name)
        print_table([[part, f"{count['done']:,} done", f"{count['left']:,} left"] for part, count in parts.items()])
    print("Disk")
    print_table([[name, f"{size / 1e6:,.1f} MB"] for name, size in found["bytes"].items()])


@app.command()
def clean(workspace: Workspace) -> None:
    """Free the stored features.

    They can be computed again. Models, scores and speakers stay.
    """
    print(f"Freed {bbfdask.clean(workspace) / 1e6:,.1f} MB.")


@app.command()
def settings() -> None:
    """List every setting, with its default."""
    from bbfdask.experiment.reference import settings_page

    print(settings_page(), end="")
