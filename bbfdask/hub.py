"""Fetching a model from the Hugging Face Hub, by a name of the form hf:OWNER/REPO[/FILE][@REVISION]."""

import fnmatch
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bbfdask.errors import InputError, listing, require_extra

PREFIX = "hf:"
_NAME = re.compile(r"hf:(?P<repo>[^/@]+/[^/@]+)(?:/(?P<file>[^@]+))?(?:@(?P<revision>.+))?")
_SUFFIXES = (".onnx", ".bbf")
_COMMIT = re.compile(r"@[0-9a-f]{40}$")


class Download(NamedTuple):
    """A file or a folder in the hub's local cache, and the `name` that leads to exactly it, with its commit."""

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


def _failure(name: str, error: Exception) -> InputError:
    return InputError(
        f"Cannot fetch {name}. Check the name and the network; a private or gated model needs `hf auth login`. "
        f"The hub's client says: {' '.join(str(error).split())[:400]}"
    )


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
        raise _failure(name, error) from None
    commit = path.parents[file.count("/")].name  # the cache keeps each commit's files in a folder of its name
    return Download(path, f"{PREFIX}{repo}/{file}@{commit}")


@cache
def download_folder(name: str) -> Download:
    """Fetch the settings and weights of the model hf:OWNER/REPO[@REVISION], unless the hub's cache has them."""
    if not (parts := _NAME.fullmatch(name)) or parts["file"]:
        raise InputError(f"{name} is not of the form {PREFIX}OWNER/REPO[@REVISION].")
    from huggingface_hub import hf_hub_download

    repo, _, revision = parts.groups()
    try:
        folder = Path(hf_hub_download(repo, "config.json", revision=revision)).parent  # whose name is the commit
        files = [each for each in _files_of(repo, folder.name) if "/" not in each]
        weights = fnmatch.filter(files, "model*.safetensors") or fnmatch.filter(files, "pytorch_model*.bin")
        for file in [*fnmatch.filter(files, "*.json"), *weights]:
            hf_hub_download(repo, file, revision=folder.name)
    except Exception as error:
        raise _failure(name, error) from None
    return Download(folder, f"{PREFIX}{repo}@{folder.name}")


def with_commit(name: str) -> str:
    """Return the name that leads to exactly the model that hf:OWNER/REPO[@REVISION] is now."""
    return name if _COMMIT.search(name) else download_folder(name).name
