"""What the module of each corpus format declares about itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from bbfdask.corpus.formats.parts.request import Request
from bbfdask.corpus.model import Corpus


@dataclass(frozen=True, kw_only=True)
class Format:
    """A corpus format.

    Attributes
    ----------
    name
        What a message calls a corpus of this format, as in "PATH is a NeMo manifest".
    recognises
        Tells whether a request is for such a corpus.
    read
        Reads it.
    options
        The fields of `Request` that no other format takes. Each has the message for a user who gives it with another
        format, in which `{path}` stands for the corpus and `{name}` for the name of that format.
    reads_manifest
        Whether it reads `Request.manifest`. If that file was found in a folder, the user is told so.
    selects_sex
        Whether `read` itself keeps only `Request.sex`, as it must if the corpus's own lists depend on that.
    may_have_copies
        Whether to look for utterances that repeat another's take.
    """

    name: str
    recognises: Callable[[Request], bool]
    read: Callable[[Request], Corpus]
    options: Mapping[str, str] = field(default_factory=dict)
    reads_manifest: bool = False
    selects_sex: bool = False
    may_have_copies: bool = True
