"""SpeechBrain's manifests: CSV with an `ID` column, or JSON by id. Spans count samples, and paths have placeholders."""

import os
import re

import pandas as pd

from bbfdask.corpus.formats.parts.folder import likeliest, recipe_places
from bbfdask.corpus.formats.parts.format import Format
from bbfdask.corpus.formats.parts.manifest import absolute, folder_of, headings_for, located, with_standard_names
from bbfdask.corpus.formats.parts.request import Request
from bbfdask.corpus.formats.parts.rows import Rows, is_json, read_rows
from bbfdask.corpus.formats.parts.spans import GROUPED
from bbfdask.corpus.model import Corpus

_PLACEHOLDER = r"^(?:\$\{?[\w.]+\}?|\{\w+\})"  # $data_root in CSV, and {data_root} in JSON
_LEAST_SAMPLES = 1000  # a longest span of fewer than these is no speech, so the numbers are seconds


def recognises(request: Request) -> bool:
    columns = request.columns
    if "id" not in columns:
        return False
    if not headings_for("path", columns):  # it may go with vectors
        return "spk_id" in columns
    has_its_columns = "wav" in columns and not {"duration", "stop", "spk_id"}.isdisjoint(columns)
    return has_its_columns or is_json(request.manifest or request.path)


def _with_inner_spans(cells: pd.DataFrame) -> pd.DataFrame:
    """Return `cells` with the spans that are given inside another field as the columns `start` and `stop`.

    JSON may give `wav` as an object with `file`, `start` and `stop`, and old CSV has `start:0 stop:9` in `wav_opts`.
    """
    has_inner_start = "wav_start" in cells
    if "wav_file" in cells:
        files = cells["wav_file"].where(cells["wav_file"] != "", cells.get("wav", ""))
        cells = cells.drop(columns="wav_file").assign(wav=files)
    for name in ("start", "stop"):
        if name not in cells and f"wav_{name}" in cells:
            cells = cells.rename(columns={f"wav_{name}": name})
        elif name not in cells and "wav_opts" in cells:
            cells = cells.assign(**{name: cells["wav_opts"].str.extract(rf"\b{name}:(\S+)")[0].fillna("")})
    return cells.assign(stop="") if has_inner_start and "stop" not in cells else cells


def _with_units(rows: Rows) -> Rows:
    """Return `rows` with the unit in the names of `start` and `stop`. It is samples, unless the numbers cannot be."""
    cells = rows.cells
    if "stop" not in cells:
        return rows
    text = cells.reindex(columns=["start", "stop", "duration"], fill_value="")
    start, stop, duration = (pd.to_numeric(text[name].str.replace(",", "."), errors="coerce") for name in text)
    lengths = stop - start.fillna(0)
    # Some people write seconds under this header.
    has_fractions = ((start % 1 > 0) | (stop % 1 > 0)).any()
    are_seconds = (
        has_fractions or 0 < lengths.max() < _LEAST_SAMPLES or ((lengths > 0) & (lengths <= duration + 1)).all()
    )
    has_thousands = (text["stop"].str.fullmatch(GROUPED) & (lengths > duration + 1)).any()
    if are_seconds and not has_thousands:
        return rows
    unit = "ms" if (lengths / duration).between(990, 1010).all() else "sample"
    # Without a stop, or with one at its start, a span goes on to the end of the file, whatever the duration.
    stops = text["stop"].mask((lengths == 0) | (text["stop"] == ""), "-1")
    return rows.with_cells(cells.assign(stop=stops).rename(columns={"start": f"start_{unit}", "stop": f"stop_{unit}"}))


def _whole_paths(rows: Rows, *, audio: bool) -> pd.Series:
    """Return absolute paths. A placeholder is the environment variable of its name, or a folder with the files."""
    paths, places = rows.cells["path"], recipe_places(folder_of(rows.path))
    rests = paths.str.replace(_PLACEHOLDER, "", regex=True)
    marked = paths[rests != paths]
    for placeholder, theirs in rests[marked.index].groupby(marked.str.extract(f"({_PLACEHOLDER})")[0]):
        name, files = re.sub(r"[${}]", "", placeholder)[:60], theirs.str.lstrip("/")
        root = os.environ.get(name) or os.environ.get(name.upper())
        if not root:
            root = str(likeliest(places, files.array))
            if audio and not any(os.path.exists(f"{root}/{file}") for file in files.head(20)):  # noqa: PTH110
                raise rows.refuse(
                    files.index[0],
                    f"the placeholder {name} is not set, and {files.iloc[0][:200]} is not in or above the manifest's "
                    f"folder. Put {name}=FOLDER before the command, or run it from that folder.",
                )
        paths = paths.mask(paths.index.isin(files.index), f"{os.path.abspath(root)}/" + files)  # noqa: PTH100
    return absolute(paths, places)


def read(request: Request) -> Corpus:
    rows = read_rows(request.manifest or request.path)
    cells = _with_inner_spans(rows.cells)
    if not headings_for("utterance", list(cells)):
        cells = cells.rename(columns={"id": "utterance"})
    rows = _with_units(with_standard_names(rows.with_cells(cells), audio=request.audio))
    return Corpus(located(rows, _whole_paths(rows, audio=request.audio), audio=request.audio))


FORMAT = Format(name="a SpeechBrain manifest", recognises=recognises, read=read, reads_manifest=True)
