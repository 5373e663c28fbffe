"""A Kaldi data directory: wav.scp and utt2spk, and perhaps segments, spk2gender and utt2uniq."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from bbfdask.corpus.formats.parts.commands import PlainFile, plain_file, refuse_commands
from bbfdask.corpus.formats.parts.folder import recipe_places
from bbfdask.corpus.formats.parts.format import Format
from bbfdask.corpus.formats.parts.request import Request
from bbfdask.corpus.model import Corpus, as_sexes, utterance_table
from bbfdask.corpus.tables import lines
from bbfdask.errors import InputError, listing

_MORE_FIELDS = re.compile(r"[\s,;].*")
_SEGMENT_CHANNELS = {"0": "A", "1": "B", "A": "A", "B": "B"}


class _Recording(NamedTuple):
    path: str = ""
    channel: str = ""
    command: str = ""


class _Segment(NamedTuple):
    utterance: str
    recording: str
    start: float = math.nan
    end: float = math.nan
    side: str = ""


def keyed_lines(path: Path) -> Iterator[tuple[int, str, str]]:
    """Yield the number, the key and the rest of each line of one of Kaldi's tables."""
    for number, line in lines(path):
        key, *rest = line.strip().rstrip(",;").split(maxsplit=1)
        if not rest:
            raise InputError(f"{path}, line {number}: expected an id, a space and a value, but found {key[:80]!r}.")
        yield number, key, rest[0]


def _entries(path: Path) -> Iterator[tuple[int, str, str]]:
    """Yield the `keyed_lines` with each key once. A key that has two different values is refused."""
    seen: dict[str, tuple[int, str]] = {}
    for number, key, value in keyed_lines(path):
        first_number, first_value = seen.setdefault(key, (number, value))
        if value != first_value:
            raise InputError(f"{path}, line {number}: {key[:80]} has another value on line {first_number}. Keep one.")
        if first_number == number:
            yield number, key, value


def _mapping(path: Path) -> dict[str, str]:
    """Return the value of each key. A further column is refused where it would make two values of one."""
    found, spellings = {}, dict[str, str]()
    for number, key, value in _entries(path):
        if spellings.setdefault(_MORE_FIELDS.sub("", value), value) != value:
            raise InputError(
                f"{path}, line {number}: the value {value[:60]!r} starts like another. Keep two columns only."
            )
        found[key] = value
    return found


def _looked_up(names: pd.Series, path: Path) -> pd.Series:
    """Return the value of each name in the optional file `path`; empty where it has none."""
    values = _mapping(path) if path.exists() else {}
    found = names.map(values).astype("str")
    if values and found.isna().all():
        raise InputError(
            f"{path} has ids like {next(iter(values))[:60]!r}, utt2spk like {names.iloc[0][:60]!r}. Make them agree."
        )
    return found.fillna("")


def recipe_folder(folder: Path, name: str) -> Path:
    """Return the folder at which the relative path `name`, in a file of `folder`, starts."""
    return next((place for place in recipe_places(folder) if os.path.exists(f"{place}/{name}")), Path.cwd())  # noqa: PTH110


def _recordings(path: Path, may_hold_commands: bool) -> dict[str, _Recording]:
    """Read a wav.scp into the file or command of each recording."""
    found, commands = {}, []
    for number, key, value in _entries(path):
        if plain := plain_file(value[:-1]) if value.endswith("|") else PlainFile(value):
            name = plain.path.replace("\\", "/")
            whole = name if name.startswith("/") else str(recipe_folder(path.parent, name) / name)
            found[key] = _Recording(whole, plain.channel)
        else:
            found[key] = _Recording(command=value[:-1].strip())
            commands.append(f"line {number}: {value}")
    if not may_hold_commands:
        refuse_commands(path, commands)
    return found


def _segment(key: str, value: str) -> _Segment | None:
    """Parse a line `utterance recording start end [channel]`. Return None if it is not one."""
    try:
        recording, first, last, *sides = value.split()
        start, end = float(first), float(last)
        (side,) = [_SEGMENT_CHANNELS[each.upper()] for each in sides] or [""]
    except (ValueError, KeyError):
        return None
    if 0 <= start < math.inf and (end == -1 or start < end < math.inf):
        return _Segment(key, recording, start, math.nan if end == -1 else end, side)
    return None


def _segments(path: Path, recordings: dict[str, _Recording] | None) -> Iterator[_Segment]:
    for number, key, value in _entries(path):
        if (segment := _segment(key, value)) is None:
            raise InputError(f"{path}, line {number}: expected `utterance recording start end`, with start < end.")
        if recordings is not None and segment.recording not in recordings:
            raise InputError(f"{path}, line {number}: the recording {segment.recording[:80]} is not in wav.scp.")
        yield segment


def _speakers(folder: Path) -> dict[str, str]:
    """Return the speaker of each utterance, from utt2spk or else spk2utt."""
    if (folder / "utt2spk").exists() or not (folder / "spk2utt").exists():
        return _mapping(folder / "utt2spk")
    found: dict[str, str] = {}
    for number, speaker, names in _entries(folder / "spk2utt"):
        for name in names.split():
            if found.setdefault(name, speaker) != speaker:
                raise InputError(f"{folder / 'spk2utt'}, line {number}: {name[:80]} has another speaker too. Keep one.")
    return found


def recognises(request: Request) -> bool:
    folder = request.path
    return folder.is_dir() and ((folder / "wav.scp").exists() or (not request.audio and (folder / "utt2spk").exists()))


def read(request: Request) -> Corpus:
    """Read a directory. One that only goes with vectors needs no wav.scp: recordings' ids stand in for paths."""
    folder = request.path
    recordings = _recordings(folder / "wav.scp", request.may_hold_commands) if (folder / "wav.scp").exists() else None
    speakers = _speakers(folder)
    if (folder / "segments").exists():
        segments = list(_segments(folder / "segments", recordings))
    else:
        segments = [_Segment(key, key) for key in (speakers if recordings is None else recordings)]
    if odd := sorted({segment.utterance for segment in segments} ^ set(speakers)):
        named = listing((name[:200] for name in odd), len(odd))
        raise InputError(f"{folder}: these utterances have either no speaker in utt2spk or no audio:{named}")
    if not segments:
        raise InputError(f"{folder} lists no utterances.")
    rows = pd.DataFrame(segments)
    rows = rows.join(pd.DataFrame(recordings[key] if recordings else _Recording(key) for key in rows["recording"]))
    rows["channel"] = rows["channel"].where(rows["channel"] != "", rows.pop("side"))
    rows["speaker"] = rows["utterance"].map(speakers)
    sexes = as_sexes(_looked_up(rows["speaker"], folder / "spk2gender"))
    rows["sex"] = sexes.where(sexes.isin(["m", "f"]), "")
    rows["copy_of"] = _looked_up(rows["utterance"], folder / "utt2uniq")
    notes = []
    if (folder / "spk2gender").exists() and len(unknown := rows.loc[rows["sex"] == "", "speaker"].unique()):
        notes.append(f"spk2gender gives neither m nor f for {len(unknown):,} speaker(s), such as {unknown[0][:60]}.")
    return Corpus(utterance_table(rows), notes=tuple(notes))


FORMAT = Format(name="a Kaldi data directory", recognises=recognises, read=read)
