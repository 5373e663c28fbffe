"""Tables, audio and vectors that a Python caller has in memory. They become files, so that one reader serves all."""

import hashlib
import inspect
import os
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from bbfdask.corpus.audio.sources import AudioError, file_of, from_samples, is_samples
from bbfdask.corpus.ids import without_suffix
from bbfdask.errors import InputError
from bbfdask.experiment.protocols import Lists
from bbfdask.files import File, replacing
from bbfdask.store.workspace import Workspace

F = TypeVar("F", bound=Callable[..., Any])
Table: TypeAlias = File | pd.DataFrame


def _write_once(path: Path, content: bytes) -> Path:
    """Leave a file that is right already as it is, so that what was found in it still counts."""
    if not path.exists() or path.read_bytes() != content:
        with replacing(path) as scratch:
            scratch.write_bytes(content)
    return path


class InMemory:
    """Writes what is in memory to the store of a `workspace`, or else to `scratch`. Paths pass as they are."""

    def __init__(self, workspace: File | None, scratch: Path) -> None:
        self._workspace, self._scratch = workspace, scratch

    @property
    def _folder(self) -> Path:
        if self._workspace is None:
            return self._scratch
        return Workspace.open(Path(self._workspace), create=True).store / "inputs"

    def table(self, given: Any, name: str) -> Any:
        """Return the file of a DataFrame, or a list of such for a list. A named index is a column."""
        if isinstance(given, list | tuple):
            return [self.table(each, f"{name}-{n}" if n > 1 else name) for n, each in enumerate(given, 1)]
        if isinstance(given, Mapping):
            return [self.table(each, Path(label).name) for label, each in given.items()]
        if not isinstance(given, pd.DataFrame | pd.Series | pd.Index):
            return given
        table = pd.DataFrame(given)
        table = table.reset_index() if any(table.index.names) and not isinstance(given, pd.Index) else table
        has_names = all(isinstance(column, str) for column in table)
        return _write_once(
            self._folder / f"{name}.{'csv' if 'path' in table else 'txt'}",
            table.to_csv(index=False, header=has_names).encode(),
        )

    def _audio(self, recording: Any, row: Any) -> str:
        if not is_samples(recording):
            return os.path.abspath(recording) if isinstance(recording, str | os.PathLike) else ""  # noqa: PTH100
        try:
            source = from_samples("", *recording)
        except AudioError as error:
            raise InputError(f"The recording in row {row!r} {error}.") from None
        samples = np.asarray(recording[0])
        name = hashlib.sha256(
            f"{recording[1]} {samples.shape} {samples.dtype}".encode() + samples.tobytes()
        ).hexdigest()
        path = self._folder / f"audio/{name[:32]}.wav"  # a header may hold the time, so the samples name it
        return str(path if path.exists() else _write_once(path, file_of(source).read_bytes()))

    def corpus(self, given: Any, name: str = "corpus") -> Any:
        """Return the manifest of a DataFrame whose `path` holds files or (samples, rate), or else its `table`."""
        if isinstance(given, pd.DataFrame) and "path" in given:
            if not {"utterance", "start", "end", "channel"} & {*given, *given.index.names}:
                ids = [row if is_samples(each) else each for row, each in given["path"].items()]
                given = given.assign(utterance=without_suffix(pd.Series(map(str, ids), given.index)))
            given = given.assign(path=[self._audio(each, row) for row, each in given["path"].items()])
        return self.table(given, name)

    def lists(
        self, background: Any, enroll: Any, trials: Any, dev: Any, key: Any, columns: Sequence[str] | str
    ) -> Lists:
        files = self.table(enroll, "enroll"), self.table(trials, "trials"), self.table(dev, "dev-trials")
        return Lists.of(self.corpus(background, "background"), *files, self.table(key, "key"), columns)

    def settings(self, given: Mapping[str, Any] | None, **named: Any) -> dict[str, Any]:
        """Return the settings with a file for any dict of vectors, and with those `named` ones that are given."""
        settings = dict(given or {}) | {key: value for key, value in named.items() if value is not None}
        for key, value in settings.items():
            if key.rpartition(".")[2] == "vectors" and isinstance(value, Mapping):
                settings[key] = path = self._folder / f"{key}.npz"
                with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
                    for utterance, vector in value.items():  # `savez` would take some ids for its own arguments
                        with archive.open(f"{utterance}.npy", "w") as member:
                            np.save(member, vector)
        return settings


@contextmanager
def as_files(workspace: File | None = None) -> Iterator[InMemory]:
    """Yield `InMemory` whose files stay in `workspace`, where workers see them, or else last for the block."""
    with TemporaryDirectory(prefix="bbfdask-") as scratch:
        yield InMemory(workspace, Path(scratch))


def taking_tables(*names: str) -> Callable[[F], F]:
    """Let a function that reads these arguments as files, and keeps none of them, be given DataFrames too."""

    def decorate(function: Any) -> Any:
        @wraps(function)
        def with_files(*arguments: Any, **keywords: Any) -> Any:
            given = inspect.signature(function).bind(*arguments, **keywords)
            with as_files() as in_memory:
                for name in given.arguments.keys() & names:
                    given.arguments[name] = in_memory.corpus(given.arguments[name], name)
                return function(*given.args, **given.kwargs)

        return with_files

    return decorate
