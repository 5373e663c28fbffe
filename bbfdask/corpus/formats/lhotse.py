"""Lhotse's manifests: recordings with supervisions, or cuts. Each supervision is an utterance."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bbfdask.corpus.formats.parts.commands import plain_file, refuse_commands
from bbfdask.corpus.formats.parts.folder import recipe_places
from bbfdask.corpus.formats.parts.format import Format
from bbfdask.corpus.formats.parts.manifest import absolute, folder_of, headings_for, joined, utterances_of
from bbfdask.corpus.formats.parts.request import Request
from bbfdask.corpus.formats.parts.rows import Record, columns_of, is_json, json_records, rows_of_records
from bbfdask.corpus.model import SPAN_COLUMNS, TEXT_COLUMNS, Corpus
from bbfdask.corpus.tables import column_name
from bbfdask.errors import InputError

# As in recordings.jsonl.gz, cuts_train.jsonl or librispeech_supervisions_dev-clean.jsonl.gz.
_FILE = re.compile(
    r"(?P<prefix>(?:.*[-_.])?)(?P<kind>recordings|supervisions|cuts)(?P<rest>(?:[-_.].*)?\.jsonl?(?:\.gz)?)"
)
_KINDS = {"supervisions": "cuts", "tracks": "cuts", "sources": "recordings", "recording_id": "supervisions"}
_OWN_COLUMNS = {"utterance", "cut", "language", *TEXT_COLUMNS, *SPAN_COLUMNS} - {"session", "phrase"}
_NOTES = {
    "altered": "Left out {:,} item(s) that lhotse alters or mixes as it loads them. Save their audio first.",
    "unsupervised": "Left out {:,} cut(s) without a supervision.",
    "channels": "Took the first channel of {:,} supervision(s) that name several files or a part of a file's channels.",
}


class _Source(NamedTuple):
    channels: list[int]
    kind: str
    place: str


class _Recording(NamedTuple):
    sources: list[_Source]
    is_altered: bool


def _kind(columns: list[str]) -> str | None:
    """Return what a JSON file holds, by the keys of its first object. One with paths of its own is not lhotse's."""
    if "id" not in columns or headings_for("path", columns):
        return None
    return next((kind for key, kind in _KINDS.items() if key in columns), None)


def _in_folder(folder: Path, kind: str) -> list[Path]:
    return sorted(path for path in folder.iterdir() if (found := _FILE.fullmatch(path.name)) and found["kind"] == kind)


def _manifests(folder: Path) -> tuple[str, list[Path]]:
    """Return the kind and the files to read: the supervisions of a folder, or its cuts if it lacks those."""
    supervisions, cuts = _in_folder(folder, "supervisions"), _in_folder(folder, "cuts")
    if cuts and not (supervisions and _in_folder(folder, "recordings")):
        return "cuts", cuts
    return "supervisions", supervisions


def recognises(request: Request) -> bool:
    if request.is_bare_folder:
        _, paths = _manifests(request.path)
        return any(is_json(path) and _kind(columns_of(path)) for path in paths)
    return bool(request.manifest and _kind(request.columns) and is_json(request.manifest))


def _partner(path: Path, kind: str) -> Path:
    """Return the file of another `kind` that goes with `path`: the one named alike, or the only one in its folder."""
    candidates, name = _in_folder(folder_of(path), kind), _FILE.fullmatch(path.name)
    stem = f"{name['prefix']}{kind}{name['rest'].partition('.json')[0]}.json" if name else None
    if alike := [each for each in candidates if stem and each.name.startswith(stem)]:
        return alike[0]
    if len(candidates) != 1:
        raise InputError(f"{path} needs lhotse's {kind} beside it, in {stem or kind + '.json'}l.gz. Or give cuts.")
    return candidates[0]


@contextmanager
def _naming_faults(path: Path, unit: str, number: int, what: str) -> Iterator[None]:
    """Turn a missing field, or one of another type, into a message that names the record."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{path}, {unit} {number}: this lhotse {what} has no {error}.") from None
    except (TypeError, ValueError, AttributeError, IndexError, OverflowError):
        raise InputError(f"{path}, {unit} {number}: this is not a {what} as lhotse writes it.") from None


def _recording(record: Record) -> _Recording:
    sources = [_Source(list(each["channels"]), each["type"], each["source"].strip()) for each in record["sources"]]
    # Resampling keeps the times, and the run chooses its own rate.
    return _Recording(sources, any(each["name"] != "Resample" for each in record.get("transforms") or ()))


def _recordings(path: Path) -> dict[str, _Recording]:
    unit, records = json_records(path)
    found: dict[str, _Recording] = {}
    for number, record in records:
        with _naming_faults(path, unit, number, "recording"):
            if found.setdefault(str(record["id"]), recording := _recording(record)) != recording:
                raise InputError(f"{path}, {unit} {number}: another recording has the same id. Keep one.")
    return found


def _as_list(channels: Any) -> list[int]:
    return channels if isinstance(channels, list) else [channels]


class _Reader:
    """Turns one file of supervisions or cuts into utterances, and counts in `tally` what it does not take as it is."""

    def __init__(self, path: Path, request: Request, tally: Counter[str]) -> None:
        self._path, self._request, self._tally = path, request, tally
        self._unit, self._records = json_records(path)

    def _refuse(self, number: int, reason: str) -> InputError:
        return InputError(f"{self._path}, {self._unit} {number}: {reason}")

    def _audio(self, number: int, recording: _Recording, channels: list[int]) -> Record:
        """Return the `path` or `command`, and the `channel` within it, that hold the first of `channels`."""
        source = next((each for each in recording.sources if channels[0] in each.channels), None)
        if source is None:
            raise self._refuse(number, f"its recording has no channel {str(channels[0])[:20]}.")
        if len(source.channels) > 1 and set(channels) == set(source.channels):
            channel = "mix"
        else:
            channel = chr(ord("A") + source.channels.index(channels[0])) if len(source.channels) > 1 else ""
            if len(channels) > 1:
                self._tally["channels"] += 1
        if source.kind == "command":
            if plain := plain_file(source.place):
                return {"path": plain.path, "channel": plain.channel or channel}
            return {"command": source.place, "channel": channel}
        if source.kind != "file" and self._request.audio:
            raise self._refuse(number, f"its audio is of the type {source.kind[:20]!r}. Save it as files first.")
        return {"path": source.place.replace("\\", "/"), "channel": channel}

    def _row(self, supervision: Record, start: float, end: float) -> Record:
        custom = {column_name(key): value for key, value in (supervision.get("custom") or {}).items()}
        return {key: value for key, value in custom.items() if isinstance(value, str) and key not in _OWN_COLUMNS} | {
            "utterance": supervision["id"],
            "recording": supervision["recording_id"],
            "speaker": supervision.get("speaker"),
            "sex": supervision.get("gender"),
            "language": supervision.get("language"),
            "text": supervision.get("text") or custom.get("text"),
            "start": round(start, 9),
            "end": round(end, 9),
        }

    def supervisions(self) -> Iterator[tuple[int, Record]]:
        recordings = _recordings(partner := _partner(self._path, "recordings"))
        for number, record in self._records:
            with _naming_faults(self._path, self._unit, number, "supervision"):
                if (recording := recordings.get(name := str(record["recording_id"]))) is None:
                    raise self._refuse(number, f"the recording {name[:200]} is not in {partner.name}.")
                start = float(record["start"])
                row = self._row(record, start, start + float(record["duration"]))
                row |= self._audio(number, recording, _as_list(record.get("channel", 0)))
            if recording.is_altered:
                self._tally["altered"] += 1
            else:
                yield number, row

    def _of_cut(self, number: int, cut: Record) -> list[Record]:
        """Return a row for each supervision that lies within `cut`."""
        if cut["type"] == "PaddingCut":
            return []
        tracks = [track["cut"] | {"type": track["type"]} for track in cut.get("tracks", ())]
        if len(sounding := [track for track in tracks if track["type"] != "PaddingCut"]) == 1:  # only padded
            return self._of_cut(number, sounding[0])
        recording = _recording(cut["recording"]) if cut.get("recording") else None
        if cut["type"] == "MixedCut" or (recording and recording.is_altered):
            self._tally["altered"] += 1
            return []
        if recording is None and self._request.audio:
            raise self._refuse(number, "this cut has features but no recording. Give cuts with recordings.")
        cut_start, length, channels = float(cut["start"]), float(cut["duration"]), _as_list(cut["channel"])
        rows = []
        for supervision in cut["supervisions"]:
            # Its times count from the cut's start, and may reach past the cut on either side.
            start = float(supervision["start"])
            start, end = max(start, 0), min(start + float(supervision["duration"]), length)
            if start < end:
                row = self._row(supervision, cut_start + start, cut_start + end) | {"cut": cut["id"]}
                heard = [each for each in _as_list(supervision.get("channel", 0)) if each in channels] or channels
                rows.append(row | (self._audio(number, recording, heard) if recording else {"path": row["recording"]}))
        if not rows:
            self._tally["unsupervised"] += 1
        return rows

    def cuts(self) -> Iterator[tuple[int, Record]]:
        for number, cut in self._records:
            with _naming_faults(self._path, self._unit, number, "cut"):
                rows = self._of_cut(number, cut)
            yield from ((number, row) for row in rows)

    def utterances(self, kind: str) -> pd.DataFrame | None:
        """Return the utterance table of this file of "cuts" or "supervisions", or None if it has no usable one."""
        rows = rows_of_records(self._path, self._unit, self.cuts() if kind == "cuts" else self.supervisions())
        if rows.cells.empty:
            return None
        needed = ["utterance", "speaker", "path", "command"]
        cells = rows.cells.reindex(columns=rows.cells.columns.union(needed, sort=False), fill_value="")
        for name in ("utterance", "speaker"):
            rows.with_cells(cells).require(name)
        if not self._request.may_hold_commands:
            commands = cells.loc[cells["command"] != "", "command"].drop_duplicates()
            refuse_commands(self._path, [f"{self._unit} {number}: {line}" for number, line in commands.items()])
        cells = cells.astype(dict.fromkeys(SPAN_COLUMNS, float))
        if not (valid := (cells["start"] >= 0) & (cells["start"] < cells["end"]) & np.isfinite(cells["end"])).all():
            raise self._refuse(valid.idxmin(), "its start must not be negative, and its duration must be positive.")
        is_file = cells["command"] == ""
        cells["path"] = absolute(cells["path"], recipe_places(folder_of(self._path))).where(is_file, "")
        if "cut" in cells:  # windows over one supervision share its id
            is_divided = cells.groupby("utterance")["cut"].transform("nunique") > 1
            cells["utterance"] = cells["utterance"].mask(is_divided, cells["cut"] + "/" + cells["utterance"])
        return utterances_of(rows.with_cells(cells))


def read(request: Request) -> Corpus:
    """Read one manifest with its partner, or all the splits in a folder."""
    kind, paths = (_kind(request.columns) or "", [request.path]) if request.manifest else _manifests(request.path)
    if kind == "recordings":
        kind, paths = "supervisions", [_partner(request.path, "supervisions")]
    tally = Counter[str]()
    tables = [table for path in paths if (table := _Reader(path, request, tally).utterances(kind)) is not None]
    notes = [text.format(tally[key]) for key, text in _NOTES.items() if tally[key]]
    if not tables:
        raise InputError(" ".join([f"{request.path} has no utterance that can be read.", *notes]))
    others = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
    return Corpus(joined(tables, request.path), notes=(f"Read {paths[0]}{others} as lhotse's {kind}.", *notes))


FORMAT = Format(name="a lhotse corpus", recognises=recognises, read=read, reads_manifest=True)
