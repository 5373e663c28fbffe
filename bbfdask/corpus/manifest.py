"""A corpus described by a CSV or TSV file."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from bbfdask.corpus.ids import without_suffix
from bbfdask.corpus.model import MAX_UTTERANCES, SPAN_COLUMNS, Corpus, utterance_table
from bbfdask.corpus.tables import Table
from bbfdask.errors import InputError, listing

_SPELLINGS = {
    "path": "path file filename file_name filepath file_path audio audio_path wav wav_path",
    "speaker": "speaker speaker_id speakerid spk spk_id",
    "utterance": "utterance utterance_id utt utt_id",
    "session": "session session_id",
    "sex": "sex gender",
    "phrase": "phrase",
    "channel": "channel side",
    "start": "start start_s start_time begin",
    "end": "end end_s end_time stop",
}
NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()}
SEXES = {"m": "m", "male": "m", "man": "m", "f": "f", "female": "f", "woman": "f"}
SEXES |= dict.fromkeys(["", "u", "unknown", "na", "n/a", "?", "-"], "")


def _channels(table: Table, column: pd.Series) -> pd.Series:
    """Channels as letters. Numbers count from 0, so a list that has no 0 but a 1 could mean either channel."""
    column = column.str.upper().replace({"L": "A", "LEFT": "A", "R": "B", "RIGHT": "B", "MIX": "mix"})
    numbers = {int(value) for value in column.unique() if value.isascii() and value.isdigit()}
    if numbers == {1}:
        raise table.refuse((column == "1").idxmax(), "channel 1 could be the first or the second. Write A or B.")
    first = 0 if 0 in numbers else 1
    column = column.replace({str(n): chr(ord("A") + n - first) for n in numbers if n < 26})
    if not (valid := column.str.fullmatch("[A-Z]|mix|")).all():
        line = (~valid).idxmax()
        reason = f"the channel {column[line]!r} is not A, B or mix. Rename the column if it means something else."
        raise table.refuse(line, reason)
    return column


def _spans(table: Table, rows: pd.DataFrame) -> None:
    start, end = (table.numbers(rows[n], n) if n in rows else np.full(len(rows), np.nan) for n in SPAN_COLUMNS)
    rows["start"], rows["end"] = start, (end := np.where(end == -1, np.nan, end))
    if (wrong := (start < 0) | (end <= np.nan_to_num(start)) | np.isinf(start) | np.isinf(end)).any():
        raise table.refuse(rows.index[wrong.argmax()], "start and end must be seconds, with 0 <= start < end.")


def _default_ids(rows: pd.DataFrame) -> pd.Series:
    ids = without_suffix(rows["path"])
    if "channel" in rows:
        ids = ids.where(rows["channel"].isin(["", "mix"]), ids + "-" + rows["channel"].str.lower())
    if (cut := rows["start"].notna() | rows["end"].notna()).any():
        ids = ids.where(
            ~cut, ids + "@" + rows["start"].fillna(0).astype("str") + "-" + rows["end"].astype("str").fillna("end")
        )
    return ids


def read_manifest(path: Path, *, audio: bool = True) -> Corpus:
    """Read a manifest. Relative paths start at its folder; columns of other names are kept as text.

    Without `audio`, the utterance ids may stand in for the paths.
    """
    table = Table.open(path, NAMES)
    naming = "utterance" if not audio and "utterance" in (table.header or []) else "path"
    if missing := [name for name in (naming, "speaker") if name not in (table.header or [])]:
        found = f"its header has {', '.join(table.header)}" if table.header else "it has no such header"
        raise InputError(
            f"{path}: a manifest needs a header with columns path and speaker, but {found} (no {missing[0]})."
        )
    header = [name or f"column_{i + 1}" for i, name in enumerate(table.header or [])]
    if twice := [name for name, n in Counter(header).items() if n > 1]:
        raise InputError(f"{path} has two columns that mean {twice[0]!r}. Rename or delete one.")
    table.refuse_past(MAX_UTTERANCES, "utterances")
    rows = pd.concat(table.chunks(text=range(table.width))).set_axis(header, axis=1)
    rows = rows.rename(columns={"command": "command_"})  # a manifest runs nothing
    if naming == "utterance":
        rows["path"] = rows["path"].where(rows["path"] != "", rows[naming]) if "path" in rows else rows[naming]
    for name in ("utterance", "path", "speaker"):
        if name in rows:
            table.require(rows[name], name)
    rows["path"], rows["speaker"] = rows["path"].str.replace("\\", "/"), rows["speaker"].str.normalize("NFC")
    if "sex" in rows:
        rows["sex"] = rows["sex"].str.lower().replace(SEXES)
    if "channel" in rows:
        rows["channel"] = _channels(table, rows["channel"])
    _spans(table, rows)
    if "utterance" not in rows:
        rows["utterance"] = _default_ids(rows)
    if (shared := rows["utterance"].duplicated(keep=False)).any():
        rows = rows.drop(rows[shared].index[rows[shared].duplicated()])
        clash = rows.loc[rows["utterance"].duplicated(keep=False), "utterance"].sort_values(kind="stable")
        if len(clash):
            named = listing((f"line {line}: {name}" for line, name in clash.items()), len(clash))
            raise InputError(f"{path}: rows that differ have the same utterance id. Give each its own:{named}")
    absolute = rows["path"].str.match(r"/|[A-Za-z]:/")
    rows["path"] = rows["path"].where(absolute, f"{path.absolute().parent}{os.sep}" + rows["path"])
    return Corpus(utterance_table(rows))
