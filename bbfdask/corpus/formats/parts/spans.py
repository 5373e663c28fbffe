"""The columns of a manifest that cut utterances out of their files. Each is read or refused, never passed over."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bbfdask.corpus.audio.headers import measure, read_headers
from bbfdask.corpus.formats.parts.rows import Rows
from bbfdask.corpus.tables import NUMBER

_ROLES = (
    dict.fromkeys(["start", "begin", "beg", "beginning", "onset", "offset"], "start")
    | dict.fromkeys(["end", "stop", "finish"], "end")
    | dict.fromkeys(["duration", "dur", "length", "len"], "duration")
)
# Words that mean a start and an end only when a manifest has both.
_PAIRS = [
    ("onset", "offset"), ("from", "to"), ("in", "out"), ("first", "last"), ("tmin", "tmax"), ("xmin", "xmax"),
    ("t0", "t1"), ("t1", "t2"), ("from", "until"), ("from", "till"), ("st", "et"), ("stime", "etime"),
]  # fmt: skip
_SAMPLES = 0.0  # in place of a unit's length, which for samples depends on the file
_UNITS = (
    dict.fromkeys(["", "s", "sec", "secs", "second", "seconds", "ssmsec", "hhmmss", "hhmmssms"], 1.0)
    | dict.fromkeys(["ms", "msec", "msecs", "millis", "millisecond", "milliseconds"], 1e-3)
    | dict.fromkeys(["us", "microseconds"], 1e-6)
    | dict.fromkeys(["min", "mins", "minutes"], 60.0)
    | dict.fromkeys(["sample", "samples", "samp"], _SAMPLES)
)
# A name without its underscores, as in seg_start_time_ms, sampleOffset or ELAN's "Begin Time - ss.msec".
_NAME = re.compile(
    "(?:seg|segment|utt|utterance|clip|audio|wav|turn|span|chunk|cut|trim|region|time)*?t??"
    f"(?P<before>samples?)?(?P<word>{'|'.join([*_ROLES, *(word for pair in _PAIRS for word in pair)])})"
    f"(?:time|timestamp|ts|t|pos|position|point|index|idx|at|in)*?(?P<unit>{'|'.join(_UNITS)})"
)
_SYNONYMS = dict.fromkeys(["n_samples", "num_samples", "nsamples"], "duration_samples") | {
    "seconds": "duration", "speech_start": "start", "speech_end": "end",
}  # fmt: skip
_OTHER_SCALES = {"date", "year", "month", "day", "age", "utc", "tz", "timezone", "dc", "db", "pitch", "text", "char"}
_RANGE_NAME = re.compile(r"(?:time_?)?(?:vad|span|segment|interval|range|region|time|timestamp|start_end)s?")
_RANGE = r"[\[(]+\s*[\d.:]+\s*[-,;]\s*[\d.:]+.*|\d+[.:][\d.:]+\s*(?:-+>?|–|,|;| |to)\s*\d[\d.:]*"  # noqa: RUF001
_CLOCK = r"(?:(\d+):)?(\d+):([0-5]\d(?:\.\d*)?)"
GROUPED = r"[1-9]\d{0,2}[.,]\d{3}"  # 1,500 and 1.500 may each be 1.5 or 1500
_FILES_COMPARED = 200
_SLACK_SECONDS = 0.1  # lists round their times
_STAND_IN_RATE = 16000  # for a file that cannot be read, and so is never cut


class _Column(NamedTuple):
    """A column's name, the `word` in it that tells its role, and the length of its `unit` in seconds."""

    name: str
    word: str
    unit: float


class _Times(NamedTuple):
    """A column's values, and which of them are clock times such as 1:02.5, or neither times nor numbers nor empty."""

    values: np.ndarray
    is_clock: pd.Series
    is_unreadable: pd.Series


def _times(text: pd.Series) -> _Times:
    text = text.str.replace(",", ".").str.replace("\u2212", "-")
    is_number, is_clock = text.str.fullmatch(NUMBER, case=False), text.str.fullmatch(_CLOCK)
    values = np.array(pc.cast(pa.array(text.where(is_number)), pa.float64()))
    is_number &= ~np.isinf(values)
    if is_clock.any():
        values[is_clock] = (text[is_clock].str.extract(_CLOCK).astype(float).fillna(0) @ [3600, 60, 1]).round(9)
    return _Times(values, is_clock, is_unreadable=~is_number & ~is_clock & (text != ""))


def _holds_times(text: pd.Series) -> bool:
    given = text[text != ""].head(1000)
    return len(given) > 0 and _times(given).is_unreadable.mean() < 0.5


def _span_columns(cells: pd.DataFrame) -> Iterator[tuple[str, _Column]]:
    """Yield each column whose name says what it holds, with its role: "start", "end" or "duration"."""
    named = []
    for name in cells:
        if found := _NAME.fullmatch(_SYNONYMS.get(name, name).replace("_", "")):
            named.append(_Column(name, found["word"], _UNITS[found["unit"] or found["before"] or ""]))
    roles, words = dict(_ROLES), {column.word for column in named if _holds_times(cells[column.name])}
    if pair := next((pair for pair in _PAIRS if words.issuperset(pair)), None):
        roles |= dict(zip(pair, ("start", "end"), strict=True))
    for column in sorted(named, key=lambda column: column.unit == _SAMPLES):  # seconds need no audio
        role = roles.get(column.word)
        if role == "start" or (role and (cells[column.name] != "").any()):
            yield role, column


def _glued_start(name: str, names: pd.Index) -> str | None:
    """Return the word for a start within a name like startframe, if another column is named so for the end."""
    for word in ("start", "begin", "onset"):
        if word in name and any(name.replace(word, other) in names for other in ("end", "stop", "offset", "duration")):
            return word
    return None


def _refuse_unread(rows: Rows, read: dict[str, list[_Column]]) -> None:
    """Refuse a column that looks like a part of the span which no other column gives."""
    names = {column.name for columns in read.values() for column in columns}
    lacking = {
        "start": not read["start"],
        "end": not read["end"] and not (read["start"] and read["duration"]),
        "duration": bool(read["start"]) and not read["end"] and not read["duration"],
    }
    for name in rows.cells.columns.difference(list(names), sort=False):
        words, text = name.split("_"), rows.cells[name]
        if lacking["start"] and _RANGE_NAME.fullmatch(name) and (ranges := text.str.fullmatch(_RANGE)).any():
            raise rows.refuse(
                ranges.idxmax(),
                f"the {name} {text[ranges].iloc[0][:40]!r} looks like a span. "
                "Give it as the two columns start and end, or rename the column if it means something else.",
            )
        roles = {word: "duration" if word == "frames" else _ROLES.get(word) for word in words}
        if glued := _glued_start(name, rows.cells.columns):
            roles[glued] = "start"
        word = next((word for word, role in roles.items() if role and lacking[role]), None)
        if word and _OTHER_SCALES.isdisjoint(words) and _holds_times(text):
            raise rows.refuse(
                (text != "").idxmax(),
                f"the column {name[:60]} looks like a part of a span, but its unit or meaning is unknown. "
                "Give spans as start and end in seconds, start_ms and end_ms, or start_sample and end_sample. "
                f"If it is no span, rename it without the word {word!r}.",
            )


class _Reader:
    """Turns the span columns of `rows` into seconds. `paths` are the files, or None if they are not to be opened."""

    def __init__(self, rows: Rows, paths: pd.Series | None) -> None:
        self._rows, self._paths = rows, paths

    @cached_property
    def headers(self) -> pd.DataFrame:
        if self._paths is None:
            return pd.DataFrame(np.nan, self._rows.cells.index, ["rate", "seconds"])
        return read_headers(self._paths)

    def _refuse_any(self, wrong: pd.Series, column: _Column, reason: str) -> None:
        if wrong.any():
            value = self._rows.cells[column.name][wrong].iloc[0]
            raise self._rows.refuse(wrong.idxmax(), f"the {column.name} {value[:40]!r} {reason}")

    def _seconds(self, column: _Column) -> np.ndarray:
        text = self._rows.cells[column.name]
        values, is_clock, unreadable = _times(text)
        self._refuse_any(unreadable, column, "is neither a number nor a time such as 1:02:03.5.")
        if column.unit < 1 and (column.unit == _SAMPLES or not text.str.fullmatch(r"(\d+\.\d{3})?").all()):
            self._refuse_any(
                text.str.fullmatch(GROUPED), column, "may have a thousands separator. Write it without one."
            )
        if column.unit == _SAMPLES:
            self._refuse_any(is_clock | (values % 1 > 0), column, "is not a whole number of samples.")
            seconds = values / self.headers["rate"].fillna(_STAND_IN_RATE).to_numpy()
        else:
            seconds = values if column.unit == 1 else np.where(is_clock, values, (values * column.unit).round(9))
        return np.where(values == -1, -1, seconds)  # Kaldi's mark for the file's end has no unit

    def seconds(self, columns: list[_Column]) -> np.ndarray:
        """Return the one time that `columns` give each row, or NaN."""
        found = np.full(len(self._rows.cells), np.nan)
        for column in columns:
            if column.unit == _SAMPLES and not np.isnan(found).any():
                break
            seconds = self._seconds(column)
            if (differs := np.abs(seconds - found) > _SLACK_SECONDS).any():
                raise self._rows.refuse(
                    self._rows.cells.index[differs.argmax()],
                    f"{columns[0].name} and {column.name} give different times. "
                    "Rename or delete the one that does not say where the utterance lies in its file.",
                )
            found = np.where(np.isnan(found), seconds, found)
        return found

    def refuse_partial(self, column: _Column) -> None:
        """Refuse a lone duration that is shorter than its file. Only some files are opened, evenly over the lengths."""
        if self._paths is None:
            return
        values = pd.Series(_times(self._rows.cells[column.name]).values, self._paths.index)
        values = values[values > 0].sort_values(kind="stable")
        values = values.iloc[np.unique(np.linspace(0, len(values) - 1, min(len(values), _FILES_COMPARED)).astype(int))]
        headers = read_headers(self._paths[values.index])
        unit = 1 / headers["rate"] if column.unit == _SAMPLES else column.unit
        most = values * unit + 2 * _SLACK_SECONDS
        if (values % 1 == 0).all():  # they may have been rounded down
            most = np.maximum(most, (values + 0.999) * unit)
        for number in most.index[most < headers["seconds"]].sort_values():
            if most[number] < (seconds := measure(self._paths[number]).seconds):  # a header may overstate
                raise self._rows.refuse(
                    number,
                    f"the {column.name} is {self._rows.cells[column.name][number][:40]}, but the file lasts "
                    f"{seconds:.2f} s. To use only that much of each file, add a column offset, with zeros "
                    "or the starts. To use whole files, delete or rename the column.",
                )


class Spans(NamedTuple):
    """Seconds, NaN for the file's own start and end. `is_head` marks the rows that give only a length from 0."""

    start: np.ndarray
    end: np.ndarray
    is_head: np.ndarray


def read_spans(rows: Rows, paths: pd.Series | None, *, durations_cut: bool = False) -> Spans:
    """Return the span of each row, from its start and its end or duration.

    `paths` are the rows' files, or None if they are not to be opened. A duration without a start describes the whole
    file, unless the format says that `durations_cut`.
    """
    columns: dict[str, list[_Column]] = {"start": [], "end": [], "duration": []}
    for role, column in _span_columns(rows.cells):
        columns[role].append(column)
    _refuse_unread(rows, columns)
    reader = _Reader(rows, paths)
    start, end = reader.seconds(columns["start"]), reader.seconds(columns["end"])
    is_head = np.zeros(len(start), bool)
    if columns["duration"] and (columns["start"] or durations_cut) and np.isnan(end).any():
        duration = reader.seconds(columns["duration"])
        is_head = np.isnan(end) & (np.nan_to_num(start) == 0)
        if is_head.all() and not durations_cut:
            duration[np.isclose(duration, reader.headers["seconds"], atol=_SLACK_SECONDS)] = np.nan
        duration[duration == -1] = np.nan
        end = np.where(np.isnan(end), (np.maximum(np.nan_to_num(start), 0) + duration).round(9), end)
        start[is_head] = np.nan
    elif columns["end"] and not columns["start"]:  # a duration that falls short of the end cannot be the whole file's
        start = (end - reader.seconds(columns["duration"])).round(9)
        start[start < _SLACK_SECONDS] = np.nan
    elif not columns["start"]:
        for column in columns["duration"]:
            reader.refuse_partial(column)
    end[end == -1] = np.nan
    if (wrong := (start < 0) | (end <= np.nan_to_num(start))).any():
        raise rows.refuse(rows.cells.index[wrong.argmax()], "start and end must be times, with 0 <= start < end.")
    return Spans(start, end, is_head)
