"""Speech regions from outside labels."""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from bbfdask.corpus.audio.clips import Regions
from bbfdask.corpus.ids import locate, without_suffix
from bbfdask.corpus.tables import Table, find_delimiter, lines, split
from bbfdask.errors import InputError

_SPELLINGS = {"start": "start start_s start_time begin onset", "end": "end end_s end_time stop"}
_NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_RTTM_TYPES = "SPEAKER SPKR-INFO SEGMENT NOSCORE NO_RT_METADATA LEXEME NON-LEX NON-SPEECH FILLER EDIT IP SU CB A/P"
_ORDERS = {3: ["id", "start", "end"], 4: ["-", "id", "start", "end"], 5: ["-", "id", "start", "end", "channel"]}
_TO_THE_END = 1e6  # seconds, past the end of any recording

_ROUNDING_SECONDS = 0.01  # a span's ends move to whole samples


def _is_rttm(path: Path) -> bool:
    line = next((line.strip() for _, line in lines(path)), "")
    kind, *fields = re.split(r'[\s,;|"]+', line.lstrip('"'))
    return line.startswith(";;") or (len(fields) > 3 and kind in _RTTM_TYPES.split())


def _rttm(path: Path) -> pd.DataFrame:
    """Read the `id`, `channel`, `start` and `end` of each SPEAKER line, indexed by its number."""
    numbered = [(number, line) for number, line in lines(path) if not line.lstrip().startswith(";;")]
    rows, delimiter = [], find_delimiter([line for _, line in numbered[:200]])
    for number, line in numbered:
        kind, *fields = split(line, delimiter if delimiter != "\t" else " ")
        if kind.upper() != "SPEAKER" and kind.upper() in _RTTM_TYPES.split():
            continue
        try:
            if kind.upper() != "SPEAKER":
                raise ValueError(kind)
            name, channel, *span = fields[:4]
            start, duration = (float(text.replace(",", ".")) for text in span)
        except ValueError:
            raise InputError(f"{path}, line {number}: expected SPEAKER, id, channel, start and duration.") from None
        rows.append((number, name, channel, start, start + duration))
    if not rows:
        raise InputError(f"{path} has no SPEAKER lines, so it labels no speech.")
    return pd.DataFrame(rows, columns=["line", "id", "channel", "start", "end"]).set_index("line")


def _spans(path: Path) -> pd.DataFrame:
    """Read the same from `id start end`, Kaldi's segments, or a header with an id before start and end."""
    table = Table.open(path, _NAMES)
    header = table.header or _ORDERS.get(table.width, [])
    ids = [i for i, name in enumerate(header) if name not in ("start", "end", "channel")]
    if not ids or not {"start", "end"} <= set(header) or len(ids) > 2:
        raise table.refuse(table.first_line, "expected `id start end`, Kaldi segments or RTTM.")
    rows = table.read_text()
    names = rows[max((i for i in ids if i < header.index("start")), default=ids[0])]
    table.require(names, "id")
    start, end = (table.numbers(rows[header.index(name)], name) for name in _SPELLINGS)
    channel = rows[header.index("channel")] if "channel" in header else pd.Series("", rows.index)
    if not (valid := channel.str.fullmatch("[A-Za-z0-9]?")).all():
        raise table.refuse(int((~valid).idxmax()), "expected `id start end`, or Kaldi segments with a channel A or B.")
    end = np.where(end == -1, _TO_THE_END, end)
    return pd.DataFrame({"id": names, "channel": channel, "start": start, "end": end})


def _letters(channels: pd.Series) -> pd.Series:
    """Return channels as letters; empty where the labels name none.

    RTTM counts from 1, but a file that has a 0 counts from there. Kaldi writes nothing but 0 when it means any channel.
    """
    channels = channels.str.removesuffix(".0")
    numbers = {int(name) for name in channels.unique() if name.isascii() and name.isdigit()}
    first = 0 if 0 in numbers else 1
    letters = {str(n): chr(ord("A") + n - first) for n in numbers if numbers != {0} and n < 26}
    channels = channels.str.upper().replace(letters)
    return channels.where(channels.str.fullmatch("[A-Z]"), "")


def _refuse_misspelt(path: Path, labels: pd.DataFrame, matched: pd.Index) -> None:
    """Refuse an id that is nearly one of those `matched`, which would lose speech. Other unknown ids may stay."""

    def letters(ids: pd.Index) -> pd.Index:
        return ids.str.normalize("NFKC").str.lower().str.strip(".,;:")

    others = labels["id"][~labels["id"].isin(matched)].drop_duplicates()
    if len(odd := others[letters(pd.Index(others)).isin(letters(matched))]):
        reason = f"other lines spell the id {odd.iloc[0]!r} in another way. Spell it as the corpus does."
        raise InputError(f"{path}, line {odd.index[0]}: {reason}")


class _SortedRegions:
    """The regions `spans` (n, 2) of one recording, from which each segment takes its own without a look at the rest."""

    def __init__(self, spans: np.ndarray) -> None:
        self._spans = spans[np.argsort(spans[:, 0], kind="stable")]
        self._starts, ends = np.ascontiguousarray(self._spans.T)
        self._latest_ends = np.maximum.accumulate(ends)

    def near(self, start: float, end: float) -> Regions:
        """Return all that may reach into the span from `start` to `end`, either of which may be NaN for no limit."""
        first = 0 if np.isnan(start) else np.searchsorted(self._latest_ends, start - _ROUNDING_SECONDS)
        stop = None if np.isnan(end) else np.searchsorted(self._starts, end + _ROUNDING_SECONDS)
        return tuple(map(tuple, self._spans[first:stop].tolist()))


def read_regions(path: Path, utterances: pd.DataFrame) -> dict[str, Regions]:
    """Read labels of speech for a corpus.

    An id in the labels names a recording (its Kaldi id, or its file's name) or else an utterance, whose times then
    count from that utterance's start. An utterance of one channel takes only that channel's labels, unless the id
    itself names that side of the file.

    Parameters
    ----------
    path
        RTTM, Kaldi's segments, or a table of `id start end`.
    utterances
        The corpus's table.

    Returns
    -------
    dict
        The (start, end) pairs of each utterance, in seconds from the start of its file. Any other id gives no pairs.
    """
    labels = _rttm(path) if _is_rttm(path) else _spans(path)
    if (wrong := ~((labels["start"] >= 0) & (labels["end"] >= labels["start"]) & np.isfinite(labels["end"]))).any():
        raise InputError(f"{path}, line {wrong.idxmax()}: start and end must be seconds, with 0 <= start <= end.")
    labels = labels.assign(channel=_letters(labels["channel"]))
    groups = labels.groupby("id")
    ids = pd.Index(groups.groups)
    files = without_suffix(utterances["path"])
    stems = files.str.replace(".*/", "", regex=True)
    stems = stems.where(utterances["path"].groupby(stems).transform("nunique") == 1, "")
    recordings = utterances["recording"].where(utterances["recording"] != "", stems)
    by_recording, by_utterance = locate(pd.Index(recordings), ids), locate(utterances.index, ids)
    if max(by_recording.max(), by_utterance.max()) < 0:
        raise InputError(
            f"{path} names no utterance or recording of the corpus. Its first id is {labels['id'].iloc[0]!r}; "
            f"a valid one is {utterances.index[0]!r}."
        )
    _refuse_misspelt(path, labels, ids[np.setdiff1d(np.r_[by_recording, by_utterance], -1)])
    # Kaldi's recipes make a recording of each side of a call.
    is_side = recordings.groupby(files).transform("nunique") > 1
    is_side |= recordings.str.contains("[-_:][abAB12]$") & (recordings != stems)
    rows = utterances.assign(file=files, is_side=is_side)
    channels, spans = labels["channel"].to_numpy(), labels[["start", "end"]].to_numpy()
    has_several_channels = (groups["channel"].nunique() > 1).to_dict()

    @cache  # the many segments of a long recording share its labels
    def regions_of(name: str, channel: str | None, offset: float) -> _SortedRegions:
        mine = groups.indices[name]
        if channel:
            mine = mine[np.isin(channels[mine], [channel, ""])]
        return _SortedRegions(spans[mine] + offset)

    found: dict[str, Regions] = defaultdict(tuple)
    for row, recording, utterance in zip(rows.itertuples(), by_recording, by_utterance, strict=True):
        if recording >= 0:
            name, offset, names_whole_file = ids[recording], 0.0, not row.is_side
        elif utterance >= 0:
            name, offset = ids[utterance], np.nan_to_num(row.start)
            names_whole_file = row.file.endswith(f"/{row.Index}")
        else:
            continue
        takes_one_channel = len(row.channel) == 1 and (names_whole_file or has_several_channels[name])
        found[row.Index] = regions_of(name, row.channel if takes_one_channel else None, offset).near(row.start, row.end)
    return found
