"""The output folder: its format version, its lock and its layout."""

import errno
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from bbfdask.errors import WorkspaceError
from bbfdask.files import write_json
from bbfdask.migrations import CHANGED_RECORDS, upgraded

FORMAT = 2
MARKER = "bbfdask.json"
_OUTPUTS = ("store", "scores", "protocol", "metrics.json", "report.html", "figures", "speakers", "sweeps", "inspect")


@contextmanager
def explaining_disk_errors(root: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            remedy = f"Free some space (`bbfdask clean {root}` may help) and run again; finished work is kept."
            raise WorkspaceError(f"The disk that holds {root} is full. {remedy}") from None
        if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG):
            raise WorkspaceError(f"Cannot write {error.filename or root}: {error.strerror}.") from None
        raise


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def open(cls, root: Path, *, create: bool = False) -> "Workspace":
        root = root.absolute()
        if create and not (root / MARKER).exists():
            taken = [name for name in _OUTPUTS if (root / name).exists()]
            if taken and not (root / MARKER).exists():
                raise WorkspaceError(
                    f"{root} is not a workspace, and a run would overwrite its {taken[0]}. Choose another --out."
                )
            with explaining_disk_errors(root):
                write_json(root / MARKER, {"format": FORMAT})
        if (version := cls(root).format) not in range(1, FORMAT + 1):
            raise WorkspaceError(
                f"{root} has workspace format {version}; this version reads up to {FORMAT}. Upgrade bbfdask."
            )
        return cls(root)

    @property
    def format(self) -> int:
        """The format on disk. An old one stays until something writes to the store, and is upgraded as it is read."""
        try:
            return json.loads(self.marker.read_bytes())["format"]
        except (OSError, ValueError, KeyError, TypeError):
            raise WorkspaceError(
                f"{self.root} is not a workspace: it has no readable {MARKER}. Give the --out folder of a run."
            ) from None

    @property
    def store(self) -> Path:
        return self.root / "store"

    @property
    def marker(self) -> Path:
        return self.root / MARKER

    def relative(self, path: Path) -> str:
        """How records name a path, so that the workspace can be moved."""
        return path.relative_to(self.root).as_posix()

    def folder(self, kind: str, name: str, key: str) -> Path:
        """Where the artifacts of one stage lie."""
        return self.store / kind / f"{name}-{key[:16]}"

    def recall(self, name: str) -> dict[str, Any]:
        """One of the workspace's own records; empty if there is none."""
        stored_format = self.format
        try:
            record = json.loads((self.store / f"{name}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return {}
        return upgraded(name, record, stored_format)

    def record(self, name: str, value: dict[str, Any]) -> None:
        write_json(self.store / f"{name}.json", value)

    def _upgrade(self) -> None:
        for name in CHANGED_RECORDS:
            self.record(name, self.recall(name))
        write_json(self.marker, {"format": FORMAT})

    @property
    def _lock(self) -> FileLock:
        return FileLock(self.root / ".lock")

    def is_busy(self) -> bool:
        try:
            with self._lock.acquire(blocking=False):
                return False
        except Timeout:
            return True

    @contextmanager
    def locked(self, say: Callable[[str], None]) -> Iterator[None]:
        """Be the only writer. The system frees the lock of a process that dies."""
        with explaining_disk_errors(self.root):
            if self.is_busy():
                say(f"Another run is using {self.root}; waiting for it to end.")
            with self._lock:
                for left in self.store.glob("*/*/.*.partial"):
                    shutil.rmtree(left, ignore_errors=True)
                for left in self.root.glob(".keys-*"):
                    shutil.rmtree(left, ignore_errors=True)
                if self.format < FORMAT:
                    self._upgrade()
                yield
