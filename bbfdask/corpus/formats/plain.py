"""A manifest of no toolkit in particular: a table or JSON file with a path and a speaker in each row."""

from bbfdask.corpus.formats.parts.format import Format
from bbfdask.corpus.formats.parts.manifest import read_manifest
from bbfdask.corpus.formats.parts.request import Request
from bbfdask.corpus.model import Corpus


def recognises(request: Request) -> bool:
    return request.manifest is not None


def read(request: Request) -> Corpus:
    return read_manifest(request.manifest or request.path, audio=request.audio)


FORMAT = Format(name="a manifest", recognises=recognises, read=read, reads_manifest=True)
