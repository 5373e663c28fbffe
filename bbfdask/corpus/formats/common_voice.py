"""Mozilla's Common Voice: TSV files that name the speaker as `client_id`, beside a folder of `clips`."""

from pathlib import Path

import pandas as pd

from bbfdask.corpus.formats.parts.format import Format
from bbfdask.corpus.formats.parts.manifest import absolute, folder_of, joined, located, with_standard_names
from bbfdask.corpus.formats.parts.request import Request
from bbfdask.corpus.formats.parts.rows import read_rows
from bbfdask.corpus.model import Corpus

_SPLITS = ("train.tsv", "dev.tsv", "test.tsv")  # parts of validated.tsv


def _tables(request: Request) -> list[Path]:
    """Return the tables of one language's folder, or of all languages under the folder of a release."""

    def of_language(folder: Path) -> list[Path]:
        if not (folder / "clips").is_dir():
            return []
        names = ["validated.tsv"] if (folder / "validated.tsv").exists() else _SPLITS
        return [folder / name for name in names if (folder / name).exists()]

    if tables := of_language(request.path):
        return tables
    names = (name for name in request.files if name.endswith(("/validated.tsv", *_SPLITS)))
    return [
        table for folder in sorted({(request.path / name).parent for name in names}) for table in of_language(folder)
    ]


def recognises(request: Request) -> bool:
    if request.is_bare_folder:
        return bool(_tables(request))
    return "client_id" in request.columns or {"up_votes", "down_votes"} <= set(request.columns)


def _utterances(path: Path, audio: bool) -> pd.DataFrame:
    rows, folder = with_standard_names(read_rows(path), audio=audio), folder_of(path)
    names = rows.cells["path"]
    if (folder / "clips").is_dir():  # the first releases leave out the extension
        names = names.where(names.str.contains("[./]"), names + ".mp3")
    return located(rows, absolute(names, [folder, folder / "clips", folder / "audios"]), audio=audio)


def read(request: Request) -> Corpus:
    """Read one table, or all those of a folder."""
    tables = [request.manifest] if request.manifest else _tables(request)
    utterances = joined([_utterances(table, request.audio) for table in tables], request.path)
    # A contributor's gender is only on the clips that they made after giving it.
    sexes = utterances["sex"].replace("", None)
    utterances["sex"] = sexes.fillna(sexes.groupby(utterances["speaker"]).transform("first")).fillna("").astype("str")
    if request.manifest:
        return Corpus(utterances)
    others = f" and {len(tables) - 1} more" if len(tables) > 1 else ""
    return Corpus(utterances, notes=(f"Read {tables[0]}{others} as Common Voice.",))


FORMAT = Format(name="Common Voice", recognises=recognises, read=read, reads_manifest=True)
