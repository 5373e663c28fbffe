"""The commands that use a trained system."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import bbfdask
from bbfdask.cli.arguments import Channel, Workspace
from bbfdask.cli.output import AsJson, print_json, print_table
from bbfdask.report.summary import false_alarm_rule

app = typer.Typer()
System = Annotated[str | None, Option(help="A trained system, or fusion. [default: the last run's first]")]
Name = Annotated[str, Argument(help="The speaker.")]
Audio = Annotated[Path, Argument(help="The recording to test; - is standard input.")]
Cost = Annotated[
    str | None,
    Option(metavar="PTARGET:CMISS:CFA", help="The prior and costs to decide at, or sre08 etc. [default: 0.5:1:1]"),
]
Far = Annotated[float | None, Option(metavar="RATE", help="Decide so that this share of strangers pass, such as 0.01.")]


def _print_basis(found: dict[str, Any]) -> None:
    """Print what an answer rests on: the system, the speech, and the rule that decided or the reason for none."""
    if found["far"]:
        rule = f"Decided {false_alarm_rule(found['far'])}"
    else:
        rule = "Decided at Ptarget {p_target:g}, Cmiss {c_miss:g}, Cfa {c_fa:g}.".format(**found["cost"])
    models = "enrolled speakers" if found["models"] == "enrolled" else "the run's own models"
    print(f"System {found['system']}, on {models} and {found['speech_seconds']:g} s of speech. {found['note'] or rule}")


@app.command()
def enroll(
    workspace: Workspace, name: Name, audio: Annotated[list[Path], Argument(help="Recordings of them.")],
    replace: Annotated[bool, Option("--replace", help="Overwrite an enrolment of this name.")] = False,
    system: System = None, channel: Channel = None, as_json: AsJson = False,
) -> None:  # fmt: skip
    """Enrol a speaker on recordings."""
    found = bbfdask.Speakers(workspace, system, channel=channel).enroll(name, audio, replace=replace)
    if as_json:
        return print_json(found)
    print(f"Enrolled {name} on {found['recordings']} recording(s), {found['seconds']} s.")


@app.command()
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
    """Delete an enrolled speaker's recordings, models and inspections."""
    note = bbfdask.Speakers(workspace).remove(name)
    print(f"Removed {name}.")
    if note:
        print(note)
