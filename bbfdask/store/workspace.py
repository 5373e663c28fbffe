"""The output folder: its format version, its lock and its layout."""

import errno
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import ClassVar, TypeVar

from bbfdask.errors import WorkspaceError
from bbfdask.files import SCRATCH, nearest_existing
from bbfdask.migrations import RETIRED_FILES, upgraded
from bbfdask.store.fits import FIT_NAME, note_made
from bbfdask.store.groups import discarding_nothing
from bbfdask.store.locks import Lock
from bbfdask.store.privacy import private_folder
from bbfdask.store.records import (
    ATTEMPTS,
    BACKGROUND,
    LIST_NAMES,
    MADE_LISTS,
    MARKER,
    RESULTS,
    RUN,
    SYSTEMS,
    DamagedRecordError,
    MarkerRecord,
    RecordKind,
)

T = TypeVar("T")
FORMAT = 2
REPORT_FILES = ("metrics.json", "report.html", "figures", "results.csv", "results.tex")
_OUTPUTS = ("store", "scores", "protocol", *REPORT_FILES, "speakers", "sweeps", "inspect", "superseded")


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


def _refuse_taken(root: Path) -> None:
    taken = [name for name in _OUTPUTS if (root / name).exists()]
    if taken and not MARKER.path_in(root).exists():  # another run may have made both just now
        raise WorkspaceError(
            f"{root} is not a workspace, and a run would overwrite its {taken[0]}. Choose another --out."
        )


@dataclass(frozen=True)
class Workspace:
    root: Path
    is_dry: ClassVar[bool] = False

    @classmethod
    def open(cls, root: Path, *, create: bool = False) -> "Workspace":
        root = root.absolute()
        if create and not MARKER.path_in(root).exists():
            _refuse_taken(root)
            with explaining_disk_errors(root):
                MARKER.write(root, MarkerRecord(format=FORMAT))
                private_folder(root, "store")
        if (version := cls(root).format) not in range(1, FORMAT + 1):
            raise WorkspaceError(
                f"{root} has workspace format {version}; this version reads up to {FORMAT}. Upgrade bbfdask."
            )
        return cls(root)

    @property
    def format(self) -> int:
        """The format on disk. An old one stays until something writes to the store, and is upgraded as it is read."""
        try:
            return MARKER.read(self.root, 'write {"format": 1} in it, which the next run upgrades').format
        except OSError:
            fault = f"{self.root} is not a workspace: it has no readable {self.marker.name}."
            raise WorkspaceError(f"{fault} Give the --out folder of a run, or make one with `bbfdask init`.") from None

    @property
    def store(self) -> Path:
        return self.root / "store"

    @property
    def marker(self) -> Path:
        return MARKER.path_in(self.root)

    def relative(self, path: Path) -> str:
        """How records name a path, so that the workspace can be moved."""
        return path.relative_to(self.root).as_posix()

    def path_of(self, recorded: str) -> Path:
        """Return the path that a record names. One outside the store is refused, since damaged groups are deleted."""
        parts = Path(recorded).parts
        if parts[:1] != (self.store.name,) or ".." in parts:
            raise DamagedRecordError(f"A record in {self.store} names a path outside it. Restore it from a copy.")
        return self.root / recorded

    def folder(self, kind: str, name: str, key: str) -> Path:
        """Where the artifacts of one stage lie."""
        return self.store / kind / f"{name}-{key[:16]}"

    def count_done(self, groups: Mapping[str, int]) -> dict[str, int]:
        """Return how much is done and left, given how much each of some `groups` holds once it is there."""
        done = sum(count for path, count in groups.items() if (self.root / path).exists())
        return {"done": done, "left": sum(groups.values()) - done}

    def recall(self, kind: RecordKind[T]) -> T | None:
        """Return one of the workspace's own records, or None if there is none."""
        stored_format = self.format
        remedy = "move it away and run the experiment again; enrolled speakers are kept"
        try:
            return kind.read(self.store, remedy, lambda found: upgraded(kind.name, found, stored_format))
        except FileNotFoundError:
            return None
        except PermissionError:
            raise WorkspaceError(f"{self.store} is private. Ask its owner to share it with your group.") from None

    def record(self, kind: RecordKind[T], record: T) -> None:
        kind.write(self.store, record)

    @cached_property
    def superseded(self) -> Path:
        """Where this command puts the results that it displaces. The folder exists only once there are any."""
        stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
        names = chain([stamp], (f"{stamp}_{n}" for n in count(2)))
        return next(path for name in names if not (path := self.root / "superseded" / name).exists())

    def supersede(self, paths: Iterable[Path]) -> None:
        """Move those of these files and folders that exist to the same places under `superseded`."""
        for path in filter(Path.exists, paths):
            target = self.superseded / path.relative_to(self.root)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, target)

    def _check_records(self, say: Callable[[str], None]) -> None:
        """Stop at a damaged record before any work is done. One that a run makes again is only set aside."""
        made_lists = [MADE_LISTS.named(path.stem) for path in self.store.glob(f"*{MADE_LISTS.name}.json")]
        backgrounds = [BACKGROUND.named(path.stem) for path in self.store.glob(f"{BACKGROUND.name}-*.json")]
        needed: list[RecordKind] = [SYSTEMS, LIST_NAMES, RESULTS, *made_lists]
        made_again: list[RecordKind] = [RUN, ATTEMPTS, *backgrounds]
        for kind in needed:
            self.recall(kind)
        for kind in made_again:
            try:
                self.recall(kind)
            except DamagedRecordError:
                path = kind.path_in(self.store)
                kept = path.rename(path.with_name(f"{path.name}.damaged-{uuid.uuid4().hex[:8]}"))
                say(f"{path} is damaged. It is kept as {kept.name}, and will be made again.")

    def _upgrade(self) -> None:
        changed: list[RecordKind] = [SYSTEMS, LIST_NAMES, RUN]
        for kind in changed:
            if record := self.recall(kind):
                self.record(kind, record)
        for path in self.store.glob(f"fits/*/{FIT_NAME}"):
            note_made(path)
        for name in RETIRED_FILES:
            (self.store / name).unlink(missing_ok=True)
        MARKER.write(self.root, MarkerRecord(format=FORMAT))

    def is_busy(self) -> bool:
        return Lock(self.root).is_held()

    @contextmanager
    def locked(self, say: Callable[[str], None]) -> Iterator[None]:
        """Be the only writer, after any other has ended."""
        with explaining_disk_errors(self.root), Lock(self.root).held(say):
            for left in self.store.glob(f"*/*/{SCRATCH}"):
                shutil.rmtree(left, ignore_errors=True)
            for left in self.root.glob(".keys-*"):
                shutil.rmtree(left, ignore_errors=True)
            private_folder(self.root, "store")
            self._check_records(say)
            if self.format < FORMAT:
                self._upgrade()
            yield


class DryWorkspace(Workspace):
    """A workspace as a dry run sees it. It need not exist yet, and what is recorded in it is forgotten."""

    is_dry = True

    @classmethod
    def open(cls, root: Path, *, create: bool = False) -> Workspace:
        _refuse_taken(root := root.absolute())
        nearest = nearest_existing(root)
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise WorkspaceError(f"Cannot write in {nearest}. Choose another --out.")
        return super().open(root)

    @property
    def format(self) -> int:
        return super().format if self.marker.exists() else FORMAT

    def record(self, kind: RecordKind[T], record: T) -> None:
        pass

    @contextmanager
    def locked(self, say: Callable[[str], None]) -> Iterator[None]:
        with discarding_nothing():
            yield
