"""A corpus that is just folders of audio: SPEAKER/FILE, SPEAKER/SESSION/FILE, or names that follow a pattern."""

import os
import re
from collections import Counter
from pathlib import Path

import pandas as pd

from bbfdask.corpus.ids import AUDIO_SUFFIXES, without_suffix
from bbfdask.corpus.manifest import SEXES
from bbfdask.corpus.model import MAX_UTTERANCES, Corpus, utterance_table
from bbfdask.corpus.tables import lines
from bbfdask.errors import InputError, listing
from bbfdask.files import reading

_AUDIO_START = re.compile(
    rb"(RIFF|RF64)....WAVE|fLaC|OggS|ID3|NIST_1A|FORM....AIF|\.snd|\xff[\xfb\xf3\xe3]|....ftypM4A", re.DOTALL
)
# Levels above the speakers in LibriSpeech, VoxCeleb and their like.
_WRAPPER = re.compile(
    r"(?i)wavs?|flac|aac|audio|data|librispeech|vox(celeb)?[12]?(_\w+)?|"
    r"(train|dev|test|eval|val|valid|validation)(-(clean|other)\S*)?"
)
_SEX_FILES = ("spk2gender", "SPEAKERS.TXT", "vox1_meta.csv", "vox2_meta.csv")
_NOT_CORPUS = ("__MACOSX", "$RECYCLE.BIN", "@eaDir")


def walk(root: Path) -> list[str]:
    """The paths of the files under `root`, relative to it, without hidden ones and without workspaces."""

    def fail(error: OSError) -> None:
        raise InputError(f"Cannot read the folder {error.filename}: {error.strerror}.")

    found: list[str] = []
    for folder, folders, files in os.walk(root, onerror=fail, followlinks=True):
        here = Path(folder)
        if "bbfdask.json" in files and here != root:
            folders.clear()
            continue
        own = ("store", "speakers") if "bbfdask.json" in files else ()
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".") and name not in (*_NOT_CORPUS, *own)
            and not ((here / name).is_symlink() and here.resolve().is_relative_to((here / name).resolve()))  # a loop
        ]  # fmt: skip
        found += [(here / name).relative_to(root).as_posix() for name in files if not name.startswith(".")]
        if len(found) > MAX_UTTERANCES:
            raise InputError(f"{root} holds more than the limit of {MAX_UTTERANCES:,} files. Use a part of it.")
    if odd := [name for name in found if re.search("[\n\r\udc80-\udcff]", name)]:
        raise InputError(
            f"Rename these files in {root}; their names are not plain UTF-8 text:{listing(map(ascii, odd), len(odd))}"
        )
    return sorted(found)


def _is_audio(path: Path) -> bool:
    if path.suffix.lower()[1:] in AUDIO_SUFFIXES:
        return True
    if not path.is_file():
        return False
    with reading(path), path.open("rb") as file:
        return _AUDIO_START.match(file.read(12)) is not None


def _by_pattern(root: Path, names: pd.Series, pattern: str) -> pd.DataFrame:
    pieces = re.split(r"\{([A-Za-z]\w*)\}", without_suffix(pd.Series([pattern]))[0])
    fields = pieces[1::2]
    if (
        "speaker" not in fields
        or len(set(fields)) < len(fields)
        or {"path", "command", "start", "end", "channel"} & set(fields)
    ):
        raise InputError(
            f"The pattern {pattern!r} needs {{speaker}}, and may have {{session}}, {{sex}} and others once each."
        )
    parts = (
        f"(?P<{piece}>[^/]+?)" if i % 2 else re.escape(piece).replace(r"\*", "[^/]*") for i, piece in enumerate(pieces)
    )
    rows = without_suffix(names).str.extract(f"(?:^|/){''.join(parts)}$")
    if len(odd := names[rows["speaker"].isna()]):
        raise InputError(f"These files in {root} do not fit the pattern {pattern!r}:{listing(odd, len(odd))}")
    return rows


def _unwrapped(root: Path, names: pd.Series) -> pd.Series:
    """Without the levels above the speakers. One folder named like such a level, among many, is a speaker."""
    while (deep := names.str.count("/") > 1).any():
        top = names.str.replace("/.*", "", regex=True)
        wrappers = {name for name in top[deep].unique() if _WRAPPER.fullmatch(name)}
        if len(wrappers) < len(others := set(top.unique()) - wrappers):
            break
        if others:
            raise InputError(
                f"In {root}, {min(wrappers)} looks like a part of the corpus, but {min(others)} like a speaker. "
                "Say which level names the speakers, as in --pattern '{speaker}/*' (or background_pattern)."
            )
        names = names.str.replace("^[^/]*/", "", regex=True)
    return names


def _by_folders(root: Path, names: pd.Series) -> pd.DataFrame:
    depth = names.str.count("/")
    if depth.min() == 0 or depth.max() > 2:
        example = names[depth.idxmin() if depth.min() == 0 else depth.idxmax()]
        raise InputError(
            f"Cannot tell whose speech {root / example} is. Put each speaker's files in SPEAKER/ or SPEAKER/SESSION/, "
            "or say how the names go, as in --pattern '{phrase}_{speaker}_{take}'."
        )
    return names.str.extract("^(?P<speaker>[^/]+)/(?:(?P<session>[^/]+)/)?").fillna("")


def _sexes(root: Path) -> dict[str, str]:
    found = {}
    for folder in (root.absolute().parent, root) if _WRAPPER.fullmatch(root.absolute().name) else (root,):
        for path in filter(Path.is_file, (folder / name for name in _SEX_FILES)):
            for _, line in lines(path):
                speaker, *rest = re.split(r"\s*[|\t,]\s*" if re.search("[|\t,]", line) else " +", line.strip())
                found[speaker] = next((SEXES[field.lower()] for field in rest if SEXES.get(field.lower())), "")
    return found


def read_folder(root: Path, files: list[str], pattern: str | None = None) -> Corpus:
    """An utterance's id is its path under `root`, without the extension."""
    paths = pd.Series([name for name in files if _is_audio(root / name)], dtype="str")
    if paths.empty:
        raise InputError(
            f"{root} holds no audio. Give a folder of speakers' folders, a manifest or a Kaldi data directory."
        )
    names = paths if pattern else _unwrapped(root, paths)
    rows = _by_pattern(root, names, pattern) if pattern else _by_folders(root, names)
    ids = rows["utterance"] if "utterance" in rows else without_suffix(names)
    rows["utterance"] = ids.where(~ids.duplicated(keep=False), paths)
    rows["path"], rows["speaker"] = f"{root.absolute()}{os.sep}" + paths, rows["speaker"].str.normalize("NFC")
    rows["sex"] = (
        rows["sex"].str.lower().replace(SEXES)
        if "sex" in rows
        else rows["speaker"].map(_sexes(root)).astype("str").fillna("")
    )
    layout = f"names like {pattern}" if pattern else "SPEAKER/SESSION/FILE" if rows["session"].any() else "SPEAKER/FILE"
    note = f"Read {root} as {layout}: {len(rows):,} audio files of {rows['speaker'].nunique():,} speakers."
    if others := Counter(Path(name).suffix or Path(name).name for name in set(files) - set(paths)):
        note += f" Passed over {others.total():,} other files ({', '.join(sorted(others)[:5])})."
    return Corpus(utterance_table(rows), notes=(note,))
