"""What the user gave as a corpus, as the readers of all formats see it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bbfdask.corpus.formats.parts.folder import walk
from bbfdask.corpus.formats.parts.rows import columns_of

_MANIFESTS = ("manifest.csv", "manifest.tsv", "manifest.csv.gz", "manifest.tsv.gz")


@dataclass(frozen=True, kw_only=True)
class Request:
    """A file or folder, and the options of `read_corpus`. What is found out about it is found once."""

    path: Path
    pattern: str | None = None
    allow_commands: bool = False
    task: str | None = None
    sex: str | None = None
    condition: int | None = None
    seed: int = 0
    audio: bool = True

    @cached_property
    def manifest(self) -> Path | None:
        """The file that was given, or the one that describes the folder."""
        if not self.path.is_dir():
            return self.path
        return None if self.pattern else next(filter(Path.exists, (self.path / name for name in _MANIFESTS)), None)

    @cached_property
    def columns(self) -> list[str]:
        """The columns of the manifest, if there is one."""
        return columns_of(self.manifest) if self.manifest else []

    @property
    def is_bare_folder(self) -> bool:
        """Whether neither a manifest nor a pattern says how to read it."""
        return self.manifest is None and not self.pattern

    @cached_property
    def files(self) -> list[str]:
        """The paths of the files under the folder, relative to it."""
        return walk(self.path)

    @property
    def may_hold_commands(self) -> bool:
        """Whether the user allowed shell commands, or nothing will run them."""
        return self.allow_commands or not self.audio
