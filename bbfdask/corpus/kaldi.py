"""A Kaldi data directory: wav.scp and utt2spk, and perhaps segments and spk2gender."""

import argparse
import math
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from bbfdask.corpus.manifest import SEXES
from bbfdask.corpus.model import Corpus, utterance_table
from bbfdask.corpus.tables import lines
from bbfdask.errors import InputError, listing

_SEGMENT_CHANNELS = {"0": "A", "1": "B", "A": "A", "B": "B"}


def entries(path: Path) -> Iterator[tuple[int, str, str]]:
    """Each line's number, key and the rest."""
    seen: dict[str, tuple[int, str]] = {}
    for number, line in lines(path):
        key, *rest = line.strip().split(maxsplit=1)
        if not rest:
            raise InputError(f"{path}, line {number}: expected an id and a value, but found only {key!r}.")
        first, value = seen.setdefault(key, (number, rest[0]))
        if value != rest[0]:
            raise InputError(f"{path}, line {number}: {key} has another value on line {first}. Keep one.")
        if first == number:
            yield number, key, value


def _plain_pipe(command: str) -> tuple[str, str] | None:
    """The file and channel of a sph2pipe or flac command that only decodes."""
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
    return (files[0], channel) if len(files) == 1 and not files[0].startswith("-") else None


def recipe_folder(folder: Path, name: str) -> Path:
    """Relative paths start at the recipe's folder: above the data directory, or where the user stands."""
    places = [folder.absolute(), *folder.absolute().parents[:3], Path.cwd()]
    return next((place for place in places if (place / name).exists()), Path.cwd())


def _recordings(path: Path, allow_commands: bool) -> dict[str, tuple[str, str, str]]:
    """The path, channel and command of each recording."""
    found, commands = {}, []
    for number, key, value in entries(path):
        plain = _plain_pipe(value[:-1]) if value.endswith("|") else (value, "")
        if plain:
            name = plain[0].replace("\\", "/")
            found[key] = (name if name.startswith("/") else str(recipe_folder(path.parent, name) / name), plain[1], "")
        else:
            found[key] = ("", "", value[:-1].strip())
            commands.append(f"line {number}: {value}")
    if commands and not allow_commands:
        raise InputError(
            f"{path} has {len(commands):,} shell commands, which are not run unasked. "
            f"If you trust them, add --allow-commands:{listing(commands, len(commands), 5)}"
        )
    return found


def _segments(path: Path, recordings: dict[str, tuple[str, str, str]]) -> Iterator[tuple[str, str, float, float, str]]:
    for number, key, value in entries(path):
        try:
            recording, first, last, *side = value.split()
            start, end, (channel,) = float(first), float(last), [_SEGMENT_CHANNELS[c.upper()] for c in side] or [""]
            if not (0 <= start < math.inf and (end == -1 or start < end < math.inf)):
                raise ValueError
        except (ValueError, KeyError):
            raise InputError(
                f"{path}, line {number}: expected `utterance recording start end`, with start < end."
            ) from None
        if recording not in recordings:
            raise InputError(f"{path}, line {number}: the recording {recording} is not in wav.scp.")
        yield key, recording, start, math.nan if end == -1 else end, channel


def read_kaldi(folder: Path, *, allow_commands: bool = False) -> Corpus:
    if (folder / "wav.scp").exists():
        recordings = _recordings(folder / "wav.scp", allow_commands)
    elif (folder / "segments").exists():  # a directory that only goes with vectors
        recordings = {(name := value.split()[0]): (name, "", "") for _, _, value in entries(folder / "segments")}
    else:
        recordings = {key: (key, "", "") for _, key, _ in entries(folder / "utt2spk")}
    if (folder / "segments").exists():
        segments = list(_segments(folder / "segments", recordings))
    else:
        segments = [(key, key, math.nan, math.nan, "") for key in recordings]
    if (folder / "spk2utt").exists() and not (folder / "utt2spk").exists():
        speakers = {name: key for _, key, value in entries(folder / "spk2utt") for name in value.split()}
    else:
        speakers = {key: value for _, key, value in entries(folder / "utt2spk")}
    if odd := sorted({segment[0] for segment in segments} ^ set(speakers)):
        raise InputError(
            f"{folder}: these utterances have either no speaker in utt2spk or no audio:{listing(odd, len(odd))}"
        )
    sexes = {key: value for _, key, value in entries(folder / "spk2gender")} if (folder / "spk2gender").exists() else {}
    rows = pd.DataFrame(segments, columns=["utterance", "recording", "start", "end", "side"])
    rows[["path", "channel", "command"]] = pd.DataFrame(
        [recordings[key] for key in rows["recording"]], columns=range(3)
    )
    rows["channel"] = rows["channel"].where(rows["channel"] != "", rows.pop("side"))
    rows["speaker"] = rows["utterance"].map(speakers)
    rows["sex"] = rows["speaker"].map(lambda speaker: SEXES.get(sexes.get(speaker, "").lower(), ""))
    return Corpus(utterance_table(rows))
