"""Fetching a model from the Hugging Face Hub, by a name of the form hf:OWNER/REPO[/FILE][@REVISION]."""

import re
from pathlib import Path
from typing import NamedTuple

from bbfdask.errors import InputError, listing, require_extra

PREFIX = "hf:"
_NAME = re.compile(r"hf:(?P<repo>[^/@]+/[^/@]+)(?:/(?P<file>[^@]+))?(?:@(?P<revision>.+))?")
_SUFFIXES = (".onnx", ".bbf")


class Download(NamedTuple):
    """A file in the hub's local cache, and the `name` that leads to exactly it, with its commit."""

    path: Path
    name: str


def _files_of(repo: str, revision: str | None) -> list[str]:
    """Return the files of a repository or, if the hub is out of reach, those that were fetched before."""
    from huggingface_hub import list_repo_files, snapshot_download

    try:
        return list_repo_files(repo, revision=revision)
    except Exception as error:  # those of its HTTP library share no other base with its own
        try:
            folder = Path(snapshot_download(repo, revision=revision, local_files_only=True))
        except OSError:
            raise error from None
        return [path.relative_to(folder).as_posix() for path in folder.rglob("*")]


def _only_model(repo: str, files: list[str]) -> str:
    if not (models := sorted(name for name in files if name.endswith(_SUFFIXES))):
        raise InputError(f"{PREFIX}{repo} has no .onnx or .bbf file. Choose a repository with an ONNX export.")
    if len(models) > 1:
        names = listing((f"{PREFIX}{repo}/{name}" for name in models), len(models))
        raise InputError(f"{PREFIX}{repo} has several models. Name one:{names}")
    return models[0]


def download(name: str) -> Download:
    """Fetch the model of this `name`, unless the hub's cache has it. Without a FILE, the repository must have one."""
    if not (parts := _NAME.fullmatch(name)):
        raise InputError(f"{name} is not of the form {PREFIX}OWNER/REPO[/FILE][@REVISION].")
    repo, file, revision = parts.groups()
    if file and not file.endswith(_SUFFIXES):
        raise InputError(f"{name} is neither an .onnx nor a .bbf file. Name one, or leave the file out.")
    require_extra("huggingface_hub", "onnx")
    from huggingface_hub import hf_hub_download

    try:
        file = file or _only_model(repo, _files_of(repo, revision))
        path = Path(hf_hub_download(repo, file, revision=revision))
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot fetch {name}. Check the name and the network; a private or gated model needs `hf auth login`. "
            f"The hub's client says: {' '.join(str(error).split())[:400]}"
        ) from None
    commit = path.parents[file.count("/")].name  # the cache keeps each commit's files in a folder of its name
    return Download(path, f"{PREFIX}{repo}/{file}@{commit}")
