"""Telling what kind of corpus a path is."""

from dataclasses import replace
from pathlib import Path

from bbfdask.corpus.folder import read_folder, walk
from bbfdask.corpus.kaldi import read_kaldi
from bbfdask.corpus.manifest import NAMES, read_manifest
from bbfdask.corpus.model import Corpus
from bbfdask.corpus.sre import read_sre
from bbfdask.corpus.tables import Table
from bbfdask.corpus.timit import SENTENCE, read_timit
from bbfdask.errors import InputError


def is_corpus(path: Path) -> bool:
    """Rather than a list of utterance ids."""
    return (
        path.is_dir() or path.name == "wav.scp" or bool({"path", "speaker"} & {*(Table.open(path, NAMES).header or [])})
    )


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
    """Read a manifest, a Kaldi data directory, TIMIT, a NIST SRE tree or a folder of audio. No audio is decoded.

    Without `audio`, a manifest or Kaldi directory need not say where the recordings are.
    """
    if not path.exists():
        raise InputError(f"The corpus {path} does not exist.")
    path = path.parent if path.name == "wav.scp" else path
    if not path.is_dir():
        corpus = read_manifest(path, audio=audio)
    elif (path / "wav.scp").exists() or (not audio and (path / "utt2spk").exists()):
        corpus = read_kaldi(path, allow_commands=allow_commands or not audio)  # nothing will run them
    elif not pattern and (manifests := [p for p in (path / "manifest.csv", path / "manifest.tsv") if p.exists()]):
        corpus = replace(read_manifest(manifests[0], audio=audio), notes=(f"Read {manifests[0]}.",))
    else:
        files = walk(path)
        suffixes = {name[-4:].lower() for name in files}
        if not pattern and {".trn", ".sph"} <= suffixes:
            return read_sre(path, files, task=task, sex=sex, condition=condition)
        is_timit = not pattern and any(map(SENTENCE.search, files))
        corpus = read_timit(path, files, seed=seed) if is_timit else read_folder(path, files, pattern)
    if sex:
        if corpus.protocol.trials or not (kept := corpus.utterances["sex"] == sex).any():
            raise InputError(f"Cannot keep only sex {sex!r} of {path}: it has no such speakers, or a fixed protocol.")
        corpus = replace(corpus, utterances=corpus.utterances[kept])
    return corpus
