"""Telling what kind of corpus a path is."""

from dataclasses import replace
from pathlib import Path

from bbfdask.corpus.copies import with_copies_marked
from bbfdask.corpus.formats import common_voice, folders, kaldi, lhotse, nemo, nist, plain, speechbrain, timit
from bbfdask.corpus.formats.parts.format import Format
from bbfdask.corpus.formats.parts.manifest import headings_for
from bbfdask.corpus.formats.parts.request import Request
from bbfdask.corpus.formats.parts.rows import columns_of, is_json
from bbfdask.corpus.model import Corpus
from bbfdask.corpus.streams import is_pipe
from bbfdask.errors import InputError

# The first that recognises a corpus reads it.
FORMATS = (
    kaldi.FORMAT,
    lhotse.FORMAT,
    nemo.FORMAT,
    speechbrain.FORMAT,
    common_voice.FORMAT,
    plain.FORMAT,
    nist.FORMAT,
    timit.FORMAT,
    folders.FORMAT,
)


def is_corpus(path: Path) -> bool:
    """Return whether `path` is a corpus, as opposed to a list of utterance ids."""
    if path.is_dir() or path.name == "wav.scp" or is_json(path):
        return True
    columns = columns_of(path)
    return bool(headings_for("path", columns) or headings_for("speaker", columns))


def _refuse_others_options(request: Request, chosen: Format) -> None:
    """Refuse an option that belongs to another format than the `chosen` one, which would pass it over."""
    for other in FORMATS:
        for option, message in other.options.items():
            if getattr(request, option) and option not in chosen.options:
                raise InputError(message.format(path=request.path, name=chosen.name))


def _of_one_sex(corpus: Corpus, sex: str, path: Path) -> Corpus:
    if corpus.protocol.trials:
        raise InputError(f"Cannot keep only sex {sex!r} of {path}: it has a fixed protocol.")
    sexes = corpus.utterances["sex"]
    if not (sexes == sex).any():
        corpus.require_speakers()  # the likelier cause
        found = ", ".join(repr(each[:20]) for each in sexes[sexes != ""].unique()[:5])
        reason = f"its sexes are {found}; write them as m and f" if found else "it gives no speaker's sex"
        raise InputError(f"Cannot keep only sex {sex!r} of {path}: {reason}.")
    return replace(corpus, utterances=corpus.utterances[sexes == sex])


def read_corpus(
    path: Path,
    *,
    pattern: str | None = None,
    allow_commands: bool = False,
    task: str | None = None,
    sex: str | None = None,
    condition: int | None = None,
    seed: int = 0,
    audio: bool = True,
) -> Corpus:
    """Read a corpus in any of the `FORMATS`.

    Parameters
    ----------
    path
        A folder or a manifest.
    pattern
        For a folder of audio, what the parts of each file's path mean, as in `{phrase}_{speaker}_*`.
    allow_commands
        Whether a Kaldi or lhotse corpus may give shell commands in place of files.
    task, condition
        For NIST SRE, the lists to read, such as `core-core`, and the common condition to keep.
    sex
        Keep only the speakers of this sex, "m" or "f".
    seed
        Decides the random choices of a corpus's own protocol, such as TIMIT's background.
    audio
        Whether the recordings are needed. If not, a manifest or Kaldi directory need not say where they are.

    Returns
    -------
    Corpus
        Its speakers may be in doubt: see `Corpus.require_speakers`.
    """
    if not is_pipe(path) and not path.exists():
        raise InputError(f"The corpus {path} does not exist.")
    path = path.parent if path.name in ("wav.scp", "utt2spk") else path
    request = Request(
        path=path,
        pattern=pattern,
        allow_commands=allow_commands,
        task=task,
        sex=sex,
        condition=condition,
        seed=seed,
        audio=audio,
    )
    chosen = next(each for each in FORMATS if each.recognises(request))
    _refuse_others_options(request, chosen)
    corpus = chosen.read(request)
    if chosen.reads_manifest and request.manifest not in (None, path):
        corpus = replace(corpus, notes=(f"Read {request.manifest}.", *corpus.notes))
    if chosen.may_have_copies:
        corpus = with_copies_marked(corpus)
    return _of_one_sex(corpus, sex, path) if sex and not chosen.selects_sex else corpus
