"""A Kaldi data directory: wav.scp and utt2spk, and perhaps segments, spk2gender and utt2uniq."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from bbfdask.corpus.commands import plain_file, refuse_commands
from bbfdask.corpus.folder import recipe_places
from bbfdask.corpus.model import SEXES, Corpus, utterance_table
from bbfdask.corpus.request import Request
from bbfdask.corpus.tables import lines
from bbfdask.errors import InputError, listing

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


def entries(path: Path) -> Iterator[tuple[int, str, str]]:
    """Each line's number, key and the rest."""
    seen: dict[str, tuple[int, str]] = {}
    for number, line in lines(path):
        key, *rest = line.strip().split(maxsplit=1)
        if not rest:
            raise InputError(f"{path}, line {number}: expected an id, a space and a value, but found {key[:80]!r}.")
        first, value = seen.setdefault(key, (number, rest[0]))
        if value != rest[0]:
            raise InputError(f"{path}, line {number}: {key[:80]} has another value on line {first}. Keep one.")
        if first == number:
            yield number, key, value


def _mapping(path: Path) -> dict[str, str]:
    return {key: value for _, key, value in entries(path)}


def recipe_folder(folder: Path, name: str) -> Path:
    """Where the relative path `name`, in a file of `folder`, starts."""
    return next((place for place in recipe_places(folder) if os.path.exists(f"{place}/{name}")), Path.cwd())  # noqa: PTH110


def _recordings(path: Path, may_hold_commands: bool) -> dict[str, _Recording]:
    found, commands = {}, []
    for number, key, value in entries(path):
        if plain := plain_file(value[:-1]) if value.endswith("|") else (value, ""):
            name = plain[0].replace("\\", "/")
            found[key] = _Recording(
                name if name.startswith("/") else str(recipe_folder(path.parent, name) / name), plain[1]
            )
        else:
            found[key] = _Recording(command=value[:-1].strip())
            commands.append(f"line {number}: {value}")
    if not may_hold_commands:
        refuse_commands(path, commands)
    return found


def _segment(key: str, value: str) -> _Segment | None:
    """The segment of a line `utterance recording start end [channel]`, if it is one."""
    try:
        recording, first, last, *sides = value.split()
        start, end, (side,) = float(first), float(last), [_SEGMENT_CHANNELS[each.upper()] for each in sides] or [""]
    except (ValueError, KeyError):
        return None
    if 0 <= start < math.inf and (end == -1 or start < end < math.inf):
        return _Segment(key, recording, start, math.nan if end == -1 else end, side)
    return None


def _segments(path: Path, recordings: dict[str, _Recording] | None) -> Iterator[_Segment]:
    for number, key, value in entries(path):
        if (segment := _segment(key, value)) is None:
            raise InputError(f"{path}, line {number}: expected `utterance recording start end`, with start < end.")
        if recordings is not None and segment.recording not in recordings:
            raise InputError(f"{path}, line {number}: the recording {segment.recording[:80]} is not in wav.scp.")
        yield segment


def _speakers(folder: Path) -> dict[str, str]:
    """The speaker of each utterance."""
    if (folder / "utt2spk").exists() or not (folder / "spk2utt").exists():
        return _mapping(folder / "utt2spk")
    found: dict[str, str] = {}
    for number, speaker, names in entries(folder / "spk2utt"):
        for name in names.split():
            if found.setdefault(name, speaker) != speaker:
                raise InputError(f"{folder / 'spk2utt'}, line {number}: {name[:80]} has another speaker too. Keep one.")
    return found


def _sexes(path: Path) -> dict[str, str]:
    return {speaker: SEXES.get(sex.lower(), "") for speaker, sex in _mapping(path).items()} if path.exists() else {}


def _originals(folder: Path, names: pd.Series) -> pd.Series:
    """What each utterance is a copy of, by utt2uniq; empty for the others."""
    if not (folder / "utt2uniq").exists():
        return pd.Series("", names.index)
    originals = names.map(_mapping(folder / "utt2uniq")).astype("str").fillna("")
    return originals.where(originals != names, "")


def recognises(request: Request) -> bool:
    folder = request.path
    return folder.is_dir() and ((folder / "wav.scp").exists() or (not request.audio and (folder / "utt2spk").exists()))


def read(request: Request) -> Corpus:
    """A directory that only goes with vectors needs no wav.scp; its recordings' ids stand in for their paths."""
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
    rows["sex"] = rows["speaker"].map(_sexes(folder / "spk2gender")).astype("str").fillna("")
    return Corpus(utterance_table(rows.assign(copy_of=_originals(folder, rows["utterance"]))))
