"""Finding the files of a folder, and the audio among them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from bbfdask.corpus.audio.containers import AUDIO_SUFFIXES, HEAD_BYTES, VIDEO_SUFFIXES, starts_like_audio
from bbfdask.corpus.model import MAX_UTTERANCES
from bbfdask.errors import InputError, listing
from bbfdask.files import reading

_NOT_CORPUS = ("__MACOSX", "$RECYCLE.BIN", "@eaDir")
_PATHS_TRIED = 20


def is_plain_name(name: str) -> bool:
    return not re.search("[\n\r\udc80-\udcff]", name)


def walk(root: Path, skipped: list[str] | None = None) -> list[str]:
    """Return the sorted paths of the files under `root`, relative to it, without hidden ones and workspaces.

    A closed folder or an unusable name is an error, unless there is a list of lines about what is `skipped`.
    """

    def fail(error: OSError) -> None:
        fault = f"Cannot read the folder {error.filename}: {error.strerror}."
        if skipped is None:
            raise InputError(fault)
        skipped.append(fault)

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
    odd = [name for name in found if not is_plain_name(name)]
    if skipped is not None:
        skipped += [f"{str(root / name)!a} has a name that is not plain UTF-8 text" for name in odd]
    elif odd:
        raise InputError(
            f"Rename these files in {root}; their names are not plain UTF-8 text:{listing(map(ascii, odd), len(odd))}"
        )
    return sorted(filter(is_plain_name, found))


def _is_audio(path: Path) -> bool:
    if path.suffix.lower()[1:] in AUDIO_SUFFIXES:
        return True
    if not path.is_file():
        return False
    with reading(path), path.open("rb") as file:
        return starts_like_audio(file.read(HEAD_BYTES))


def audio_files(root: Path, files: list[str]) -> list[str]:
    """Return those of the `files` under `root` that hold audio, by their extension or their first bytes.

    A video is passed over if its sound lies beside it under the same name.
    """
    found = {name: name.rpartition(".") for name in files if _is_audio(root / name)}
    sounds = {stem for stem, _, suffix in found.values() if suffix.lower() not in VIDEO_SUFFIXES}
    return [
        name for name, (stem, _, suffix) in found.items() if suffix.lower() not in VIDEO_SUFFIXES or stem not in sounds
    ]


def recipe_places(folder: Path) -> list[Path]:
    """Return where the relative paths in a toolkit's files may start: at or above `folder`, or where the user is."""
    return [folder.absolute(), *folder.absolute().parents[:3], Path.cwd()]


def likeliest(places: Sequence[Path], names: Sequence[str]) -> Path:
    """Return the first of the `places` under which most of a sample of the relative paths `names` exist."""
    sample = names[:: max(len(names) // _PATHS_TRIED, 1)]
    # Unlike Path.exists, this takes any text.
    return max(places, key=lambda place: sum(os.path.exists(f"{place}/{name}") for name in sample))  # noqa: PTH110
