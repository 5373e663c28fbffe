"""The commands that use a trained system."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import bbfdask
from bbfdask.cli.arguments import (
    AllowCommands,
    Channel,
    CorpusSets,
    Cost,
    Model,
    NetworkSets,
    Pattern,
    SkipBad,
    Workspace,
    settings_of,
)
from bbfdask.cli.output import AsJson, print_comparison, print_json, print_table, rule_in_words
from bbfdask.errors import InputError
from bbfdask.systems import BUILTIN
from bbfdask.usage import brief

app = typer.Typer()
System = Annotated[str | None, Option(help="A trained system, or fusion. [default: the last run's first]")]
Name = Annotated[str, Argument(help="The speaker.")]
Audio = Annotated[Path, Argument(help="The recording to test; - is standard input.")]
Far = Annotated[float | None, Option(metavar="RATE", help="Decide so that this share of strangers pass, such as 0.01.")]


def _print_basis(found: dict[str, Any]) -> None:
    """Print what an answer rests on: the system, the speech, and the rule that decided or the reason for none."""
    rule = rule_in_words(found)
    models = "enrolled speakers" if found["models"] == "enrolled" else "the run's own models"
    print(f"System {found['system']}, on {models} and {found['speech_seconds']:g} s of speech. {found['note'] or rule}")


@app.command()
@brief()
def compare(
    first: Annotated[Path, Argument(metavar="A", help="A recording of one person; - is standard input.")],
    second: Annotated[Path, Argument(metavar="B", help="Another.")],
    model: Model = BUILTIN, sets: NetworkSets = None, cost: Cost = None, far: Far = None, channel: Channel = None,
    as_json: AsJson = False,
) -> None:  # fmt: skip
    """Decide whether two recordings are of the same person."""
    found = bbfdask.compare(first, second, model=model, settings=settings_of(sets), cost=cost, far=far, channel=channel)
    (print_json if as_json else print_comparison)(found)


@app.command()
def init(
    workspace: Annotated[Path, Argument(metavar="DIR", help="The workspace to make.")],
    model: Model = BUILTIN, sets: NetworkSets = None, as_json: AsJson = False,
) -> None:  # fmt: skip
    """Make a workspace to enrol speakers in, without a corpus."""
    found = bbfdask.init(workspace, model=model, settings=settings_of(sets))
    if as_json:
        return print_json(found)
    print(
        f"{workspace} is ready, with {found['system']}. Next: bbfdask enroll {shlex.quote(str(workspace))} NAME AUDIO"
    )
    if not found["calibrated"]:
        print("It gives scores but no decisions until `bbfdask run CORPUS --model MODEL` has calibrated it.")


def _print_enrolled(found: dict[str, Any]) -> None:
    print("Enrolled {name} on {recordings} recording(s), {seconds} s.".format(**found))


@app.command()
def enroll(
    workspace: Workspace,
    name: Annotated[str | None, Argument(help="The speaker.")] = None,
    audio: Annotated[list[Path] | None, Argument(help="Recordings of them.")] = None,
    corpus: Annotated[
        Path | None, Option("--from", metavar="CORPUS", help="Enrol everyone in a folder or manifest instead.")
    ] = None,
    replace: Annotated[bool, Option("--replace", help="Overwrite an enrolment of this name.")] = False,
    allow_several_voices: Annotated[
        bool, Option("--allow-several-voices", help="Take a recording that seems to hold more than one voice.")
    ] = False,
    sets: CorpusSets = None, pattern: Pattern = None, skip_bad: SkipBad = False, allow_commands: AllowCommands = False,
    system: System = None, channel: Channel = None, as_json: AsJson = False,
) -> None:  # fmt: skip
    """Enrol a speaker on recordings, or everyone in a corpus."""
    if (name is None) == (corpus is None):
        raise InputError("Give either a NAME and recordings, or --from CORPUS.")
    speakers = bbfdask.Speakers(workspace, system, channel=channel)
    if corpus is None:
        if sets or pattern or skip_bad or allow_commands:
            raise InputError("--set, --pattern, --skip-bad and --allow-commands go with --from. Leave them out.")
        with brief():
            found = speakers.enroll(name, audio or [], replace=replace, allow_several_voices=allow_several_voices)
        return (print_json if as_json else _print_enrolled)(found)
    settings = settings_of(sets, pattern=pattern)
    found = speakers.enroll_from(
        corpus, replace=replace, allow_several_voices=allow_several_voices, skip_bad=skip_bad, settings=settings,
        allow_commands=allow_commands,
    )  # fmt: skip
    if as_json:
        return print_json(found)
    for each in found["enrolled"]:
        _print_enrolled(each)
    for line in found["skipped"]:
        print(f"Skipped: {line}")


@app.command()
@brief()
def verify(
    workspace: Workspace, name: Name, audio: Audio, cost: Cost = None, far: Far = None,
    system: System = None, channel: Channel = None, as_json: AsJson = False,
) -> None:  # fmt: skip
    """Decide whether a recording is the named speaker."""
    found = bbfdask.Speakers(workspace, system, channel=channel).verify(name, audio, cost=cost, far=far)
    if as_json:
        return print_json(found)
    if found["decision"]:
        print("{decision}: LLR {llr:.2f} against a threshold of {threshold:.2f}; score {score:.6g}".format(**found))
    else:
        print(f"score {found['score']:.6g}")
    _print_basis(found)


@app.command()
@brief()
def identify(
    workspace: Workspace, audio: Audio, cost: Cost = None, far: Far = None,
    top: Annotated[int, Option(min=1, help="How many candidates to show.")] = 5,
    run_models: Annotated[bool, Option("--run-models", help="Search the run's own models, not the enrolled.")] = False,
    system: System = None, channel: Channel = None, as_json: AsJson = False,
) -> None:  # fmt: skip
    """Name the speaker of a recording, or answer "unknown"."""
    speakers = bbfdask.Speakers(workspace, system, channel=channel)
    found = speakers.identify(audio, cost=cost, far=far, top=top, run_models=run_models)
    if as_json:
        return print_json(found)
    if found["identity"]:
        print(f"{found['identity']} (posterior {found['posterior']:.3f}, among {found['gallery']} speakers)")
    rows = []
    for candidate in found["candidates"]:
        llr = "" if candidate["llr"] is None else f"LLR {candidate['llr']:.2f}"
        rows.append([candidate["name"], f"score {candidate['score']:.6g}", llr])
    print_table(rows)
    _print_basis(found)


@app.command()
def speakers(workspace: Workspace, as_json: AsJson = False) -> None:
    """List the enrolled speakers."""
    names = bbfdask.Speakers(workspace).names()
    if as_json:
        return print_json({"speakers": names})
    print(*names or ["No one is enrolled."], sep="\n")


@app.command()
def remove(workspace: Workspace, name: Name) -> None:
    """Delete all that is kept of an enrolled speaker."""
    note = bbfdask.Speakers(workspace).remove(name)
    print(f"Removed {name}.")
    if note:
        print(note)
