"""The shell commands that Kaldi and lhotse give in place of files."""

import argparse
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from bbfdask.errors import InputError, listing


class PlainFile(NamedTuple):
    """A file, and its channel as a letter; empty for all of them."""

    path: str
    channel: str = ""


def plain_file(command: str) -> PlainFile | None:
    """Return the file of a sph2pipe or flac command that only decodes, so that it need not be run; or else None.

    >>> plain_file("sph2pipe -f wav -p -c 2 call.sph")
    PlainFile(path='call.sph', channel='B')
    """
    if re.search(r"[|;&<>$`*?~()]", command):
        return None
    try:
        program, *words = shlex.split(command)
    except ValueError:
        return None
    if Path(program).name == "sph2pipe":
        parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
        parser.add_argument("-f")
        parser.add_argument("-p", action="store_true")
        parser.add_argument("-c", choices=["1", "2"])
        try:
            options, files = parser.parse_known_args(words)
        except argparse.ArgumentError:
            return None
        channel = {"1": "A", "2": "B", None: ""}[options.c]
    elif Path(program).name == "flac":
        files, channel = [w for w in words if not re.fullmatch("-[cds]+|--(decode|stdout|(totally-)?silent)", w)], ""
    else:
        return None
    return PlainFile(files[0], channel) if len(files) == 1 and not files[0].startswith("-") else None


def refuse_commands(path: Path, commands: list[str]) -> None:
    """Stop if the file at `path` has any `commands`, each given with its place."""
    if commands:
        raise InputError(
            f"{path} has {len(commands):,} shell commands, which are not run unasked. If you trust them, "
            f"add --allow-commands:{listing((line[:300] for line in commands), len(commands), 5)}"
        )
