"""The commands that run experiments and look after their workspaces."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import bbfdask
from bbfdask.cli.output import AsJson, print_json, print_run, print_table
from bbfdask.errors import InputError

app = typer.Typer()
Corpus = Annotated[
    Path, Argument(metavar="CORPUS", help="A folder of audio, a manifest, a Kaldi directory, TIMIT or SRE.")
]
Workspace = Annotated[Path, Argument(metavar="DIR", help="The --out folder of a run.")]
Sets = Annotated[list[str] | None, Option("--set", metavar="[SYSTEM.]KEY=VALUE", help="A setting; may be repeated.")]
Pattern = Annotated[str | None, Option(help="How file names give speakers, such as '{phrase}_{speaker}_{take}'.")]
Workers = Annotated[int | None, Option(min=1, help="Local worker processes. [default: one a core]")]
AllowCommands = Annotated[bool, Option("--allow-commands", help="Run the shell commands in a wav.scp.")]


def _settings(sets: list[str] | None, **named: Any) -> dict[str, Any]:
    if odd := [text for text in sets or [] if "=" not in text]:
        raise InputError(f"--set {odd[0]}: expected KEY=VALUE, such as n_rounds=256.")
    given = {key.strip(): value.strip() for key, _, value in (text.partition("=") for text in sets or [])}
    return given | {key: value for key, value in named.items() if value is not None}


@app.command()
def demo(
    out: Annotated[Path, Option(help="Where to put it all.")] = Path("bbfdask-demo"), workers: Workers = None
) -> None:
    """Run the whole job on a small synthetic corpus."""
    from bbfdask.pipeline.clusters import Local

    print_run(bbfdask.demo(out, cluster=Local(workers)), out)


@app.command()
def run(
    corpus: Corpus,
    out: Annotated[Path, Option(help="The workspace. A rerun in it computes only what has changed.")],
    system: Annotated[list[str] | None, Option(help="A system to run; may be repeated.")] = None,
    sets: Sets = None,
    config: Annotated[Path | None, Option(help="Settings in a TOML file.")] = None,
    seed: Annotated[int | None, Option(help="Seeds every random choice. [default: 0]")] = None,
    pattern: Pattern = None,
    background: Annotated[Path | None, Option(help="A list of utterances, or another corpus.")] = None,
    enroll: Annotated[Path | None, Option(help="Lines of `model utterance...`.")] = None,
    trials: Annotated[list[Path] | None, Option(help="A trial list; may be repeated.")] = None,
    key: Annotated[Path | None, Option(help="The labels of unlabelled trial lists.")] = None,
    dev_trials: Annotated[Path | None, Option(help="Trials of other speakers, to calibrate and fuse on.")] = None,
    skip_bad: Annotated[bool, Option("--skip-bad", help="Leave out unusable files, and count them.")] = False,
    allow_overlap: Annotated[bool, Option("--allow-overlap", help="Accept, and record, leaks between lists.")] = False,
    allow_commands: AllowCommands = False,
    workers: Workers = None,
    cluster: Annotated[Path | None, Option(help="A profile for Slurm, SGE, PBS or LSF jobs.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the job script of --cluster, and stop.")] = False,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Join a running Dask scheduler.")] = None,
    tls_ca_file: Annotated[Path | None, Option(help="The certificate authority of --scheduler.")] = None,
    tls_cert: Annotated[Path | None, Option(help="This client's certificate.")] = None,
    tls_key: Annotated[Path | None, Option(help="This client's private key.")] = None,
    performance_report: Annotated[Path | None, Option(help="Save Dask's performance report as HTML.")] = None,
) -> None:
    """Train systems, score trials, and write metrics and a report. Lists that are not given are made."""
    from bbfdask.pipeline.clusters import Local, Remote
    from bbfdask.pipeline.jobs import Jobs

    if sum(choice is not None for choice in (workers, cluster, scheduler)) > 1:
        raise InputError("Give only one of --workers, --cluster and --scheduler.")
    if (tls_ca_file or tls_cert or tls_key) and not scheduler:
        raise InputError("The --tls options go with --scheduler. Other clusters get their own keys.")
    if dry_run:
        if not cluster:
            raise InputError("--dry-run prints a job script, so it needs --cluster.")
        print(Jobs(cluster, out).script())
        return
    place = (
        Jobs(cluster, out)
        if cluster
        else Remote(scheduler, tls_ca_file, tls_cert, tls_key)
        if scheduler
        else Local(workers)
    )
    metrics = bbfdask.run(
        corpus, out, systems=system or (), settings=_settings(sets, seed=seed, pattern=pattern), config=config,
        background=background, enroll=enroll, trials=trials or (), key=key, dev_trials=dev_trials, cluster=place,
        skip_bad=skip_bad, allow_overlap=allow_overlap, allow_commands=allow_commands,
        performance_report=performance_report,
    )  # fmt: skip
    print_run(metrics, out)


@app.command()
def check(
    corpus: Corpus, sets: Sets = None, pattern: Pattern = None, allow_commands: AllowCommands = False,
    workers: Workers = None, as_json: AsJson = False,
) -> None:  # fmt: skip
    """Summarize a corpus, and list every problem in it. Exits with 1 if there is one."""
    from bbfdask.pipeline.clusters import Local

    found = bbfdask.check(
        corpus, settings=_settings(sets, pattern=pattern), allow_commands=allow_commands, cluster=Local(workers)
    )
    if as_json:
        print_json(found)
    else:
        print(*found["notes"], sep="\n")
        facts = {name: value for name, value in found.items() if name not in ("notes", "problems")}
        counts = {
            name: ", ".join(f"{k}: {n:,}" for k, n in value.items())
            for name, value in facts.items()
            if isinstance(value, dict)
        }
        print_table(
            [
                [name.replace("_", " "), counts.get(name) or ("unknown" if value is None else str(value))]
                for name, value in facts.items()
            ]
        )
        print(
            f"{len(found['problems']):,} problem(s):" if found["problems"] else "No problems.",
            *found["problems"],
            sep="\n  ",
        )
    raise typer.Exit(bool(found["problems"]))


@app.command()
def status(workspace: Workspace, as_json: AsJson = False) -> None:
    """Show what is done, what is left, and the disk used."""
    found = bbfdask.status(workspace)
    if as_json:
        return print_json(found)
    print(f"Last run: {found['state']}")
    for name, parts in found["systems"].items():
        print(name)
        print_table([[part, f"{n['done']:,} done", f"{n['left']:,} left"] for part, n in parts.items()])
    print("Disk")
    print_table([[name, f"{size / 1e6:,.1f} MB"] for name, size in found["bytes"].items()])


@app.command()
def clean(workspace: Workspace) -> None:
    """Free the stored features, which can be computed again. Models, scores and speakers stay."""
    print(f"Freed {bbfdask.clean(workspace) / 1e6:,.1f} MB.")


@app.command()
def settings() -> None:
    """List every setting, with its default."""
    from bbfdask.pipeline.reference import settings_page

    print(settings_page(), end="")
