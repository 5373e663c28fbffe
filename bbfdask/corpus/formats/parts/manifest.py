"""From the rows of a manifest to utterances: what manifests of every format have in common."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bbfdask.corpus.formats.parts.folder import likeliest
from bbfdask.corpus.formats.parts.rows import RARER_SPELLINGS, SPELLINGS, Rows, read_rows
from bbfdask.corpus.formats.parts.spans import read_spans
from bbfdask.corpus.ids import composed, with_forward_slashes, without_suffix
from bbfdask.corpus.model import SPAN_COLUMNS, Corpus, NoAudioError, as_sexes, utterance_table
from bbfdask.corpus.streams import is_pipe
from bbfdask.errors import InputError, listing


def folder_of(path: Path) -> Path:
    """Return the folder that holds a manifest. For a pipe, that is where the user stands."""
    return Path.cwd() if is_pipe(path) else path.absolute().parent


def headings_for(column: str, headings: Sequence[str]) -> list[str]:
    """Return those of the `headings` that mean the standard `column`. More than one is ambiguous."""
    if column in headings:
        return [column]
    usual = [name for name in SPELLINGS[column].split() if name in headings]
    return usual or [name for name in RARER_SPELLINGS.get(column, "").split() if name in headings][:1]


def with_standard_names(rows: Rows, *, audio: bool) -> Rows:
    """Return `rows` with their columns under the standard names. Without `audio`, ids may stand in for paths."""
    names = {"command": "command_"}  # a manifest runs nothing
    for column in SPELLINGS:
        if len(found := headings_for(column, list(rows.cells))) > 1:
            raise InputError(f"{rows.path} has two columns that mean {column!r}: {found[0]} and {found[1]}. Keep one.")
        names |= dict.fromkeys(found, column)
    cells = rows.cells.rename(columns=names)
    if "utterance" in cells and "speaker" in cells:
        has_paths = "path" in cells and (cells["path"] != "").any()
        if not audio:
            ids = cells["utterance"]
            cells["path"] = cells["path"].where(cells["path"] != "", ids) if has_paths else ids
        elif not has_paths:
            raise NoAudioError(rows.path)
    if missing := [name for name in ("path", "speaker") if name not in cells]:
        found_names = ", ".join(name[:30] for name in rows.cells.columns[:12])
        raise InputError(
            f"{rows.path}: a manifest needs a header with columns path and speaker, "
            f"but it has {found_names} (no {missing[0]}). Rename or add a column."
        )
    rows = rows.with_cells(cells)
    for name in cells.columns.intersection(["utterance", "path", "speaker"]):
        rows.require(name)
    return rows.with_cells(cells.assign(path=with_forward_slashes(cells["path"])))


def absolute(paths: pd.Series, places: Sequence[Path]) -> pd.Series:
    """Return `paths` with the relative ones starting at whichever of the `places` holds them."""
    is_absolute = paths.str.match(r"/|[A-Za-z]:/")
    from_place = f"{likeliest(places, paths[~is_absolute].array)}{os.sep}" + paths
    return paths.where(is_absolute, from_place) if is_absolute.any() else from_place


def _channels(rows: Rows) -> pd.Series:
    """Return the channels as letters. Numbers count from 0 if there is one, and a lone 1 is refused as ambiguous."""
    column = rows.cells["channel"].str.upper().replace({"L": "A", "LEFT": "A", "R": "B", "RIGHT": "B", "MIX": "mix"})
    numbers = {int(value) for value in column.unique() if value.isascii() and value.isdigit() and len(value) < 3}
    if numbers == {1}:
        raise rows.refuse((column == "1").idxmax(), "channel 1 could be the first or the second. Write A or B.")
    first = 0 if 0 in numbers else 1
    column = column.replace({str(n): chr(ord("A") + n - first) for n in numbers if n < 26})
    if not (valid := column.str.fullmatch("[A-Z]|mix|")).all():
        reason = f"the channel {column[~valid].iloc[0][:40]!r} is not A, B or mix."
        raise rows.refuse(valid.idxmin(), f"{reason} Rename the column if it means something else.")
    return column


def _default_ids(cells: pd.DataFrame, is_head: np.ndarray) -> pd.Series:
    """Make each row's id from its path without the extension, its channel and its span.

    A row that `is_head` gives only a length from the file's start. If the file has no other span, its id has none.
    """
    ids = without_suffix(cells["path"])
    if "channel" in cells:
        ids = ids.where(cells["channel"].isin(["", "mix"]), ids + "-" + cells["channel"].str.lower())
    if (cut := cells["start"].notna() | cells["end"].notna()).any():
        spans = "@" + cells["start"].fillna(0).astype("str") + "-" + cells["end"].astype("str").fillna("end")
        if is_head.any():
            cut &= ~is_head | (spans.groupby(ids).transform("nunique") > 1)
        ids = ids.where(~cut, ids + spans)
    return ids


def utterances_of(rows: Rows) -> pd.DataFrame:
    """Return the utterance table of rows with ids, whole paths and spans. A row that is there twice counts once."""
    cells = rows.cells.assign(speaker=composed(rows.cells["speaker"]))
    for name in ("utterance", "speaker"):
        if (broken := cells[name].str.contains("[\n\r\0]")).any():
            raise rows.refuse(broken.idxmax(), f"the {name} holds a line break or a null character.")
    if "sex" in cells:
        cells["sex"] = as_sexes(cells["sex"])
    if (shared := cells["utterance"].duplicated(keep=False)).any():
        cells = cells[~(shared & cells.duplicated())]
        clash = cells.loc[cells["utterance"].duplicated(keep=False), "utterance"].sort_values(kind="stable")
        if len(clash):
            named = listing((f"{rows.unit} {number}: {name[:200]}" for number, name in clash.items()), len(clash))
            raise InputError(f"{rows.path}: rows that differ have the same utterance id. Give each its own:{named}")
    return utterance_table(cells)


def located(rows: Rows, paths: pd.Series, *, audio: bool, durations_cut: bool = False) -> pd.DataFrame:
    """Return the utterance table of rows with standard names, whose files are at `paths`."""
    cells = rows.cells.assign(channel=_channels(rows)) if "channel" in rows.cells else rows.cells
    # Without ids of their own, the rows are named by their spans, which must not depend on the kind of run.
    spans = read_spans(rows, paths if audio or "utterance" not in cells else None, durations_cut=durations_cut)
    cells = cells.assign(start=spans.start, end=spans.end)
    if "utterance" not in cells:
        cells["utterance"] = _default_ids(cells, spans.is_head)
    return utterances_of(rows.with_cells(cells.assign(path=paths)))


def joined(tables: Sequence[pd.DataFrame], folder: Path) -> pd.DataFrame:
    """Join the utterance tables of several manifests in `folder`. An utterance that is in two counts once."""
    if len(tables) == 1:
        return tables[0]
    table = pd.concat(tables)
    table = table.fillna(dict.fromkeys(table.columns.drop(list(SPAN_COLUMNS)), ""))
    table = table[~table[["path", "command", "speaker", *SPAN_COLUMNS]].reset_index().duplicated().to_numpy()]
    if len(clash := table.index[table.index.duplicated()]):
        raise InputError(
            f"The manifests in {folder} give the id {clash[0][:200]} to different utterances. Name one file."
        )
    return table


def read_manifest(path: Path, *, audio: bool = True) -> Corpus:
    """Read a table or JSON file with a path and a speaker in each row. Columns of other names are kept as text.

    Parameters
    ----------
    path
        The manifest. Relative paths start at its folder.
    audio
        Whether the recordings are needed. If not, the utterance ids may stand in for the paths.

    Returns
    -------
    Corpus
    """
    rows = with_standard_names(read_rows(path), audio=audio)
    return Corpus(located(rows, absolute(rows.cells["path"], [folder_of(path)]), audio=audio))
