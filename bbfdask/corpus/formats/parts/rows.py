"""The rows of a manifest as text, whether it is a table or JSON."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from bbfdask.corpus.model import MAX_UTTERANCES
from bbfdask.corpus.streams import open_text
from bbfdask.corpus.tables import Table, column_name
from bbfdask.errors import InputError

Record = dict[str, Any]
# The headings of each standard column. A manifest that has two of one column's is ambiguous.
SPELLINGS = {
    "path": "path file filename file_name filepath file_path audio audio_path wav wav_path",
    "speaker": "speaker speaker_id speakerid spk spk_id",
    "utterance": "utterance utterance_id utt utt_id",
    "session": "session session_id",
    "sex": "sex gender",
    "phrase": "phrase",
    "channel": "channel side",
}
# These count only where a manifest has none of the above, the first before the second.
RARER_SPELLINGS = {
    "path": "audio_filepath audio_filename audio_file wav_filename wav_file",
    "speaker": "client_id speaker_name spkid talker",
}
_HEADINGS = " ".join([*SPELLINGS.values(), *RARER_SPELLINGS.values(), "start end offset duration"]).split()
_MOST_KEYS = 500


@dataclass(frozen=True)
class Rows:
    """The rows of the manifest `path`. The `cells` are text, and empty where there is no value.

    Their index numbers them for messages, which call a row by its `unit`: "line", or "entry" in JSON without lines.
    """

    path: Path
    cells: pd.DataFrame
    unit: str = "line"

    def with_cells(self, cells: pd.DataFrame) -> "Rows":
        return replace(self, cells=cells)

    def refuse(self, number: int, reason: str) -> InputError:
        return InputError(f"{self.path}, {self.unit} {number}: {reason}")

    def require(self, column: str) -> None:
        """Refuse a row that has no value in `column`."""
        if (empty := self.cells[column] == "").any():
            raise self.refuse(empty.idxmax(), f"the {column} is missing.")


def is_json(path: Path) -> bool:
    """Return whether a file is JSON, by its name or by how it starts."""
    if path.name.removesuffix(".gz").endswith((".json", ".jsonl")):
        return True
    with open_text(path) as file:
        start = "".join(file.read(4096).split())
    return start.startswith(('{"', "[{", "{}", "[]"))


def _parsed(text: str, path: Path, line: int | None = None) -> Any:
    """Parse one line of a file, or without `line` all of it. There the keys may be ids, so none may be lost."""

    def as_record(pairs: list[tuple[str, Any]]) -> Record:
        record: Record = {}
        for key, value in pairs:
            if record.setdefault(key, value) is not value and record[key] != value:
                raise InputError(f"{path} has two different entries for {key[:60]!r} in one object. Keep one.")
        return record

    try:
        return json.loads(text, object_pairs_hook=None if line else as_record)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {line or error.lineno}: this is not valid JSON ({error.msg}).") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}, line {line or 1}: this JSON is nested too deeply or has a huge number.") from None


def _is_keyed(value: Any) -> bool:
    """Return whether `value` is SpeechBrain's object of records by their ids."""
    return isinstance(value, dict) and all(isinstance(each, dict) for each in value.values())


def _unit(path: Path) -> str:
    """Return what numbers the records of a JSON file: "line" if it has one on each, or else "entry"."""
    with open_text(path) as file:
        first = next((line for line in file if line.strip()), "")
    if not first.lstrip().startswith("{") or not first.rstrip().endswith("}"):
        return "entry"
    try:
        return "entry" if _is_keyed(json.loads(first)) else "line"
    except (RecursionError, ValueError):
        return "entry"


def _values(path: Path, unit: str) -> Iterator[tuple[int, Any]]:
    with open_text(path) as file:
        if unit == "line":
            yield from ((n, _parsed(line.rstrip(), path, n)) for n, line in enumerate(file, 1) if line.strip())
            return
        whole = _parsed(file.read(), path)
    if _is_keyed(whole):
        whole = [{"id": key} | record | {"id": key} for key, record in whole.items()]  # first, and not overridden
    yield from enumerate(whole if isinstance(whole, list) else [whole], 1)


def json_records(path: Path) -> tuple[str, Iterator[tuple[int, Record]]]:
    """Return the unit that numbers the objects of a JSON file, and the objects with their numbers.

    The file has an object on each line, a list of them, or one object that holds them by id.
    """
    unit = _unit(path)

    def records() -> Iterator[tuple[int, Record]]:
        count = 0
        for count, (number, value) in enumerate(_values(path, unit), 1):
            if not isinstance(value, dict):
                raise InputError(f"{path}, {unit} {number}: expected a JSON object.")
            if count > MAX_UTTERANCES:
                raise InputError(f"{path} has more than the limit of {MAX_UTTERANCES:,} utterances. Split it.")
            yield number, value
        if not count:
            raise InputError(f"{path} is empty.")

    return unit, records()


def _flat(record: Record) -> dict[str, str]:
    """Return a record's values as text. An inner object's `file` under `wav` becomes `wav_file`."""
    flat: dict[str, str] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{key}_{inner}": str(each) for inner, each in value.items() if each is not None}
        elif value is not None:
            flat[key] = str(value).strip()
    return flat


def _named(path: Path, cells: pd.DataFrame, names: list[str], unit: str) -> Rows:
    names = [name or f"column_{i + 1}" for i, name in enumerate(names)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path} has two columns that mean {twice[0][:60]!r}. Rename or delete one.")
    return Rows(path, cells.set_axis(names, axis=1), unit)


def rows_of_records(path: Path, unit: str, records: Iterable[tuple[int, Record]]) -> Rows:
    """Return a row for each numbered record, and a column for each key that any of them has."""
    flat = [(number, _flat(record)) for number, record in records]
    if len({key for _, record in flat for key in record}) > _MOST_KEYS:
        raise InputError(f"{path} is no manifest: its objects have more than {_MOST_KEYS} different keys.")
    try:
        cells = pd.DataFrame([record for _, record in flat], index=[number for number, _ in flat], dtype="str")
    except UnicodeEncodeError:
        raise InputError(f"{path} has an escape that is no character, such as \\ud800. Correct it.") from None
    return _named(path, cells.fillna(""), [column_name(key) for key in cells], unit)


def _table(path: Path) -> Table:
    if path.name.removesuffix(".gz").endswith((".yaml", ".yml")):
        raise InputError(f"{path} is YAML. Give a CSV or JSON file; for lhotse, `lhotse copy` writes .jsonl.")
    return Table.open(path, {heading: heading for heading in _HEADINGS})


def columns_of(path: Path) -> list[str]:
    """Return the names in a table's header, if it has one, or in the first object of a JSON file."""
    if not is_json(path):
        return _table(path).header or []
    _, records = json_records(path)
    _, first = next(records)
    return list(dict.fromkeys(map(column_name, [*first, *_flat(first)])))


def read_rows(path: Path) -> Rows:
    """Read the rows of a table with a header, or of a JSON file."""
    if is_json(path):
        return rows_of_records(path, *json_records(path))
    table = _table(path)
    if not table.header:
        raise InputError(f"{path}: a manifest needs a header with columns path and speaker, but it has no such header.")
    table.refuse_past(MAX_UTTERANCES, "utterances")
    return _named(path, table.read_text(), table.header, "line")
