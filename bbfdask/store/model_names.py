"""The names of a run's own speaker models. They are spread over small files, so that finding one reads few others."""

from collections.abc import Mapping
from dataclasses import dataclass

from bbfdask.errors import WorkspaceError
from bbfdask.keys import digest, number
from bbfdask.store.records import MODEL_NAMES, NamesRecord
from bbfdask.store.workspace import Workspace

_NAMES_A_FILE = 2000
_REMEDY = "run the experiment again; enrolled speakers are kept"


def keep_names(workspace: Workspace, keys: Mapping[str, str]) -> NamesRecord:
    """Store the key of each model under its name, and return the record that leads to them."""
    folder = workspace.folder("names", "models", digest(keys))
    files: list[dict[str, str]] = [{} for _ in range(len(keys) // _NAMES_A_FILE + 1)]
    for name, key in keys.items():
        files[number(name) % len(files)][name] = key
    for position, names in enumerate(files):
        MODEL_NAMES.named(str(position)).write(folder, names)
    return NamesRecord(folder=workspace.relative(folder), n_files=len(files))


@dataclass(frozen=True)
class ModelNames:
    """The names that a trained system's `record` leads to, or holds."""

    workspace: Workspace
    record: NamesRecord | dict[str, str]

    def _file(self, record: NamesRecord, position: int) -> dict[str, str]:
        folder = self.workspace.path_of(record.folder)
        try:
            return MODEL_NAMES.named(str(position)).read(folder, _REMEDY)
        except FileNotFoundError:
            raise WorkspaceError(f"Something is missing from {folder}. Restore it, or {_REMEDY}.") from None

    def key_of(self, name: str) -> str | None:
        """Return the key of the model `name`, or None if the run has no such model."""
        if isinstance(self.record, dict):
            return self.record.get(name)
        return self._file(self.record, number(name) % self.record.n_files).get(name)

    def only(self, name: str) -> dict[str, str]:
        """Return the part of `all` that is about `name`."""
        return {} if (key := self.key_of(name)) is None else {name: key}

    def all(self) -> dict[str, str]:
        """Return every model's key, in the order of the names."""
        if isinstance(self.record, dict):
            return dict(sorted(self.record.items()))
        files = [self._file(self.record, position) for position in range(self.record.n_files)]
        return dict(sorted(pair for names in files for pair in names.items()))
