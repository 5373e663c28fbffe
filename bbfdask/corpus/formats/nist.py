"""A NIST SRE tree, known by its training lists and SPHERE files."""

from bbfdask.corpus.formats.parts.request import Request
from bbfdask.corpus.formats.parts.sre import read_sre
from bbfdask.corpus.model import Corpus


def recognises(request: Request) -> bool:
    return request.is_bare_folder and {".trn", ".sph"} <= {name[-4:].lower() for name in request.files}


def read(request: Request) -> Corpus:
    return read_sre(request.path, request.files, task=request.task, sex=request.sex, condition=request.condition)
