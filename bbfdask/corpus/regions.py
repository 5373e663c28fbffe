"""Speech regions from outside labels."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from bbfdask.corpus.clips import Regions
from bbfdask.corpus.ids import locate, without_suffix
from bbfdask.corpus.tables import Table, lines
from bbfdask.errors import InputError

_NAMES = {name: name for name in ("start", "end")}


def _rttm(path: Path) -> pd.DataFrame:
    rows = []
    for number, line in lines(path):
        if (fields := line.split())[0] == "SPEAKER":
            try:
                rows.append((number, fields[1], fields[2], float(fields[3]), float(fields[3]) + float(fields[4])))
            except (IndexError, ValueError):
                raise InputError(f"{path}, line {number}: expected SPEAKER, id, channel, start and duration.") from None
    return pd.DataFrame(rows, columns=["line", "id", "channel", "start", "end"]).set_index("line")


def _spans(path: Path) -> pd.DataFrame:
    table = Table.open(path, _NAMES)
    if table.width not in (3, 4) or (table.header and table.header[-2:] != list(_NAMES)):
        raise table.refuse(table.first_line, "expected `id start end`, Kaldi segments or RTTM.")
    rows = pd.concat(table.chunks(text=range(table.width)))
    start, end = (table.numbers(rows.iloc[:, i], name) for i, name in zip((-2, -1), _NAMES, strict=True))
    return pd.DataFrame({"id": rows.iloc[:, -3], "channel": "", "start": start, "end": end})


def read_regions(path: Path, utterances: pd.DataFrame) -> dict[str, Regions]:
    """Each utterance's speech, in seconds from the start of its file.

    An id in the labels names a recording (its Kaldi id, or its file's name) or else an utterance, whose times then
    count from that utterance's start.
    """
    is_rttm = next(lines(path), (0, ""))[1].lstrip().startswith(("SPEAKER ", "SPEAKER\t", "SPKR-INFO", ";;"))
    labels = _rttm(path) if is_rttm else _spans(path)
    if (wrong := ~((labels["start"] >= 0) & (labels["end"] >= labels["start"]))).any():
        raise InputError(f"{path}, line {wrong.idxmax()}: start and end must be seconds, with 0 <= start <= end.")
    groups = labels.groupby("id")
    ids = pd.Index(groups.groups)
    stems = without_suffix(utterances["path"]).str.replace(".*/", "", regex=True)
    stems = stems.where(utterances["path"].groupby(stems).transform("nunique") == 1, "")
    by_recording = locate(pd.Index(utterances["recording"].where(utterances["recording"] != "", stems)), ids)
    by_utterance = locate(utterances.index, ids)
    if max(by_recording.max(), by_utterance.max()) < 0:
        raise InputError(
            f"{path} names no utterance or recording of the corpus. Its first id is {labels['id'].iloc[:1].tolist()}."
        )
    found: dict[str, Regions] = defaultdict(tuple)
    for (name, row), recording, utterance in zip(utterances.iterrows(), by_recording, by_utterance, strict=True):
        if max(recording, utterance) >= 0:
            mine = groups.get_group(ids[recording if recording >= 0 else utterance])
            if len(row["channel"]) == 1 and mine["channel"].nunique() > 1:  # RTTM counts channels from 1
                mine = mine[mine["channel"].isin([row["channel"], str(ord(row["channel"]) - ord("A") + 1)])]
            offset = 0 if recording >= 0 else np.nan_to_num(row["start"])
            found[name] = tuple(map(tuple, (mine[["start", "end"]] + offset).to_numpy().tolist()))
    return found
