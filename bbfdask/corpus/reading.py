"""Telling what kind of corpus a path is."""

from dataclasses import replace
from pathlib import Path

from bbfdask.corpus.copies import with_copies_marked
from bbfdask.corpus.formats import common_voice, folders, kaldi, lhotse, nemo, nist, plain, speechbrain, timit
from bbfdask.corpus.formats.parts.manifest import headings_for
from bbfdask.corpus.formats.parts.request import Request
from bbfdask.corpus.formats.parts.rows import columns_of, is_json
from bbfdask.corpus.model import Corpus
from bbfdask.corpus.streams import is_pipe
from bbfdask.errors import InputError

# The first that recognises a corpus reads it.
FORMATS = {
    kaldi: "a Kaldi data directory",
    lhotse: "a lhotse corpus",
    nemo: "a NeMo manifest",
    speechbrain: "a SpeechBrain manifest",
    common_voice: "Common Voice",
    plain: "a manifest",
    nist: "NIST SRE",
    timit: "TIMIT",
    folders: "a folder of audio",
}


def is_corpus(path: Path) -> bool:
    """Rather than a list of utterance ids."""
    if path.is_dir() or path.name == "wav.scp" or is_json(path):
        return True
    columns = columns_of(path)
    return bool(headings_for("path", columns) or headings_for("speaker", columns))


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
    """Read a corpus in any of the `FORMATS`. Its speakers may be in doubt: see `Corpus.require_speakers`.

    Without `audio`, a manifest or Kaldi directory need not say where the recordings are.
    """
    if not is_pipe(path) and not path.exists():
        raise InputError(f"The corpus {path} does not exist.")
    path = path.parent if path.name in ("wav.scp", "utt2spk") else path
    request = Request(path, pattern, allow_commands, task, sex, condition, seed, audio)
    reader = next(reader for reader in FORMATS if reader.recognises(request))
    if pattern and reader is not folders:
        raise InputError(f"{path} is {FORMATS[reader]}, which names its speakers. A pattern is for folders of audio.")
    if task and reader is not nist:
        raise InputError(f"{path} is {FORMATS[reader]}. The setting task is for NIST SRE.")
    corpus = reader.read(request)
    if reader is nist:  # it has chosen the sex, since its lists depend on that
        return corpus
    if reader is not kaldi and request.manifest not in (None, path):
        corpus = replace(corpus, notes=(f"Read {request.manifest}.", *corpus.notes))
    corpus = with_copies_marked(corpus)
    return _of_one_sex(corpus, sex, path) if sex else corpus
