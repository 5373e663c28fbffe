"""A corpus that is just folders of audio: SPEAKER/FILE, SPEAKER/SESSION/FILE, or names that follow a pattern."""

import os
import re
from collections import Counter
from pathlib import Path

import pandas as pd

from bbfdask.corpus.formats.parts.folder import audio_files
from bbfdask.corpus.formats.parts.folder_levels import advice, doubt_about
from bbfdask.corpus.formats.parts.format import Format
from bbfdask.corpus.formats.parts.patterns import match_pattern
from bbfdask.corpus.formats.parts.request import Request
from bbfdask.corpus.ids import without_suffix
from bbfdask.corpus.model import SEXES, Corpus, NoAudioError, utterance_table
from bbfdask.corpus.tables import lines
from bbfdask.errors import InputError, listing

# Levels above the speakers in LibriSpeech, VoxCeleb, VCTK and their like.
_WRAPPER = re.compile(
    r"(?i)wavs?|wav48(_silence_trimmed)?|vctk(-corpus\S*)?|flac|aac|audio|data|librispeech|vox(celeb)?[12]?(_\w+)?|"
    r"(train|dev|test|eval|val|valid|validation)(-(clean|other)\S*)?"
)
_SEX_FILES = ("spk2gender", "SPEAKERS.TXT", "vox1_meta.csv", "vox2_meta.csv")


def _by_pattern(root: Path, names: pd.Series, pattern: str) -> pd.DataFrame:
    """Return a column for each field of `pattern`. All `names` must fit it."""
    rows = match_pattern(names, pattern)
    if len(odd := names[rows["speaker"].isna()]):
        raise InputError(f"These files in {root} do not fit the pattern {pattern!r}:{listing(odd, len(odd))}")
    if "sex" in rows:  # male/01 and female/01 are two people
        rows["sex"] = rows["sex"].str.lower().replace(SEXES)
        has_namesake = rows.groupby("speaker")["sex"].transform("nunique") > 1
        rows["speaker"] = rows["speaker"].mask(has_namesake, rows["sex"] + "-" + rows["speaker"])
    return rows


def _unwrapped(root: Path, names: pd.Series) -> pd.Series:
    """Return `names` without the levels above the speakers. One folder named like such, among many, is a speaker."""
    while (deep := names.str.count("/") > 1).any():
        top = names.str.replace("/.*", "", regex=True)
        wrappers = {name for name in top[deep].unique() if _WRAPPER.fullmatch(name)}
        if len(wrappers) < len(others := set(top.unique()) - wrappers):
            break
        if others:
            raise InputError(
                f"In {root}, {min(wrappers)} looks like a part of the corpus, but {min(others)} like a speaker. "
                + advice(names, skip=1)
            )
        names = names.str.replace("^[^/]*/", "", regex=True)
    return names


def _by_folders(root: Path, paths: pd.Series, names: pd.Series) -> pd.DataFrame:
    """Return the `speaker` and `session` of each of the unwrapped `names`. Messages show the whole `paths`."""
    depth = names.str.count("/")
    if depth.min() == 0 or depth.max() > 2:
        example = paths[depth.idxmin() if depth.min() == 0 else depth.idxmax()]
        raise InputError(
            f"Cannot tell whose speech {root / example} is: it is not in SPEAKER/ or SPEAKER/SESSION/. {advice(names)}"
        )
    return names.str.extract("^(?P<speaker>[^/]+)/(?:(?P<session>[^/]+)/)?").fillna("")


def _sexes(root: Path) -> dict[str, str]:
    """Return the sex of each speaker, from the tables that Kaldi, LibriSpeech and VoxCeleb keep beside the audio."""
    found = {}
    for folder in (root.absolute().parent, root) if _WRAPPER.fullmatch(root.absolute().name) else (root,):
        for path in filter(Path.is_file, (folder / name for name in _SEX_FILES)):
            for _, line in lines(path):
                speaker, *rest = re.split(r"\s*[|\t,]\s*" if re.search("[|\t,]", line) else " +", line.strip())
                found[speaker] = next((SEXES[field.lower()] for field in rest if SEXES.get(field.lower())), "")
    return found


def recognises(request: Request) -> bool:
    return request.path.is_dir()


def read(request: Request) -> Corpus:
    """Read a folder. An utterance's id is its path under the folder, without the extension."""
    root, pattern = request.path, request.pattern
    paths = pd.Series(audio_files(root, request.files), dtype="str")
    if paths.empty and "utt2spk" in request.files:
        raise NoAudioError(root)
    if paths.empty:
        raise InputError(
            f"{root} holds no audio. Give a folder of speakers' folders, a manifest or a Kaldi data directory."
        )
    names = paths if pattern else _unwrapped(root, paths)
    rows = _by_pattern(root, names, pattern) if pattern else _by_folders(root, paths, names)
    ids = rows["utterance"] if "utterance" in rows else without_suffix(names)
    rows["utterance"] = ids.where(~ids.duplicated(keep=False), paths)
    rows["path"], rows["speaker"] = f"{root.absolute()}{os.sep}" + paths, rows["speaker"].str.normalize("NFC")
    if "sex" not in rows:
        rows["sex"] = rows["speaker"].map(_sexes(root)).astype("str").fillna("")
    has_sessions = not pattern and rows["session"].any()
    levels = "SPEAKER/SESSION/FILE" if has_sessions else "SPEAKER/FILE"
    layout = f"names like {pattern}" if pattern else levels
    note = f"Read {root} as {layout}: {len(rows):,} audio files of {rows['speaker'].nunique():,} speakers."
    if others := Counter(Path(name).suffix or Path(name).name for name in set(request.files) - set(paths)):
        note += f" Passed over {others.total():,} other files ({', '.join(sorted(others)[:5])})."
    return Corpus(utterance_table(rows), notes=(note,), doubt="" if pattern else doubt_about(root, names))


FORMAT = Format(
    name="a folder of audio",
    recognises=recognises,
    read=read,
    options={"pattern": "{path} is {name}, which names its speakers. A pattern is for folders of audio."},
)
