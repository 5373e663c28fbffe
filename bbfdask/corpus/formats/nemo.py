"""NeMo's manifests: JSON lines with `audio_filepath`, `offset`, `duration` and the speaker as `label`."""

from pathlib import Path

from bbfdask.corpus.formats.parts.folder import recipe_places
from bbfdask.corpus.formats.parts.format import Format
from bbfdask.corpus.formats.parts.manifest import absolute, folder_of, headings_for, located, with_standard_names
from bbfdask.corpus.formats.parts.request import Request
from bbfdask.corpus.formats.parts.rows import read_rows
from bbfdask.corpus.model import Corpus
from bbfdask.errors import InputError

# NeMo counts channels from 0.
_CHANNELS = {str(number): chr(ord("A") + number) for number in range(26)} | {"average": "mix"}


def recognises(request: Request) -> bool:
    return headings_for("path", request.columns) in (["audio_filepath"], ["audio_filename"])


def read(request: Request) -> Corpus:
    """Read a manifest. A duration always cuts, as it does in NeMo, where 0 stands for the rest of the file."""
    rows = read_rows(request.manifest or request.path)
    cells = rows.cells
    if "label" in cells and not headings_for("speaker", list(cells)):
        if (cells["label"] == "infer").all():
            raise InputError(f"{rows.path} is for diarization: every label is 'infer'. Give each row its speaker.")
        cells = cells.rename(columns={"label": "speaker"})
    if "duration" in cells:
        cells = cells.assign(duration=cells["duration"].replace(["0", "0.0"], ""))
    if "channel_selector" in cells:
        cells = cells.assign(channel=cells["channel_selector"].replace(_CHANNELS))
    rows = with_standard_names(rows.with_cells(cells), audio=request.audio)
    paths = rows.cells["path"]
    if (at_home := paths.str.startswith("~/")).any():
        paths = paths.where(~at_home, str(Path.home()) + paths.str[1:])
    paths = absolute(paths, recipe_places(folder_of(rows.path)))
    return Corpus(located(rows, paths, audio=request.audio, durations_cut=True))


FORMAT = Format(name="a NeMo manifest", recognises=recognises, read=read, reads_manifest=True)
