"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bbfdask.errors import InputError
from bbfdask.systems import BUILTIN, DEFAULT, SYSTEMS

Corpus = Annotated[
    Path, Argument(metavar="CORPUS", help="A folder of audio, a manifest, a Kaldi directory, TIMIT or SRE.")
]
Workspace = Annotated[Path, Argument(metavar="DIR", help="The folder of `init`, or the --out folder of a run.")]
Sets = Annotated[list[str] | None, Option("--set", metavar="[SYSTEM.]KEY=VALUE", help="A setting; may be repeated.")]
CorpusSets = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting for reading the corpus, such as channel=A.")
]
Pattern = Annotated[str | None, Option(help="How file names give speakers, such as '{phrase}_{speaker}_{take}'.")]
Workers = Annotated[int | None, Option(min=1, help="Local worker processes. [default: one a core, and 2 GB]")]
AllowCommands = Annotated[bool, Option("--allow-commands", help="Run the shell commands in a wav.scp.")]
Out = Annotated[Path, Option(metavar="DIR", help="The workspace. A rerun in it computes only what has changed.")]
Systems = Annotated[
    list[str] | None,
    Option(
        metavar="[LABEL=]SYSTEM",
        help=f"{BUILTIN}, {', '.join(SYSTEMS)}, or MODULE:NAME; may be repeated. [default: {BUILTIN}, {DEFAULT}]",
    ),
]
System = Annotated[str | None, Option(metavar="NAME", help="A trained system. [default: the last run's first]")]
_MODELS = f"{BUILTIN}, a .bbf file, a workspace, an ONNX file, or hf:OWNER/REPO[/FILE][@REVISION]"
Model = Annotated[str, Option("--model", metavar="MODEL", help=f"{_MODELS}.")]
RunModel = Annotated[
    str | None, Option("--model", metavar="MODEL", help=f"Score with a system that is trained already: {_MODELS}.")
]
NetworkSets = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="How an ONNX file is fed, such as preset=3d-speaker.")
]
Channel = Annotated[str | None, Option(help="A, B or mix, for a two-channel recording.")]
Cost = Annotated[
    str | None,
    Option(metavar="PTARGET:CMISS:CFA", help="The prior and costs to decide at, or sre08 etc. [default: 0.5:1:1]"),
]
Seed = Annotated[int | None, Option(help="Seeds every random choice. [default: 0]")]
Background = Annotated[Path | None, Option(help="A list of utterances, or another corpus.")]
Enroll = Annotated[Path | None, Option(help="Lines of `model utterance...`.")]
Trials = Annotated[list[Path] | None, Option(help="A trial list; may be repeated.")]
DevTrials = Annotated[Path | None, Option(help="Trials of other speakers, to calibrate and fuse on.")]
Key = Annotated[Path | None, Option(help="The labels of unlabelled trial lists.")]
Columns = Annotated[
    list[str] | None,
    Option(
        metavar="[FILE=]NAMES",
        help="A list's columns, such as model,test,-,score, if its layout is not known; may be repeated.",
    ),
]
SkipBad = Annotated[bool, Option("--skip-bad", help="Leave out unusable files, and count them.")]
AllowOverlap = Annotated[bool, Option("--allow-overlap", help="Accept, and record, leaks between lists.")]
Profile = Annotated[Path | None, Option(help="A profile for Slurm, SGE, PBS or LSF jobs.")]
DryRun = Annotated[bool, Option("--dry-run", help="Only check, and forecast the time, disk and memory.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Join a running Dask scheduler.")]
TlsCaFile = Annotated[Path | None, Option(help="The certificate authority of --scheduler.")]
TlsCert = Annotated[Path | None, Option(help="This client's certificate.")]
TlsKey = Annotated[Path | None, Option(help="This client's private key.")]


def settings_of(sets: list[str] | None, **named: Any) -> dict[str, Any]:
    """Gather the texts of --set, and the `named` options that were given, which beat them.

    >>> settings_of(["seed=1", "norm = s"], seed=2, pattern=None)
    {'seed': 2, 'norm': 's'}
    """
    if malformed := [text for text in sets or [] if "=" not in text]:
        raise InputError(f"--set {malformed[0]}: expected KEY=VALUE, such as seed=1.")
    given = {key.strip(): value.strip() for key, _, value in (text.partition("=") for text in sets or [])}
    return given | {key: value for key, value in named.items() if value is not None}


def placement(
    workers: int | None,
    cluster: Path | None,
    scheduler: str | None,
    tls_ca_file: Path | None,
    tls_cert: Path | None,
    tls_key: Path | None,
) -> dict[str, Any]:
    """Return the options that say where the work runs, as keywords."""
    tls = {"tls_ca_file": tls_ca_file, "tls_cert": tls_cert, "tls_key": tls_key}
    return {"workers": workers, "cluster": cluster, "scheduler": scheduler, **tls}
