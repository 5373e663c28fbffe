"""Enrolled speakers. Each keeps a copy of their recordings, so that any later system can model them.

A speaker's record names the folder of their present enrolment, whose recordings never change. Writers take a lock,
and switch the record only when all else is on disk. Readers take none, so they need no right to write.
A new speaker leaves the indexes true, though not whole. Any other change first deletes them.
"""

import os
import shutil
import unicodedata
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar
from urllib.parse import quote

import numpy as np

from bbfdask.errors import BbfdaskError, InputError
from bbfdask.files import SCRATCH, flush_to_disk, scratch_beside
from bbfdask.keys import digest
from bbfdask.store.groups import discard, write_group
from bbfdask.store.locks import Lock
from bbfdask.store.privacy import private_folder
from bbfdask.store.records import SPEAKER, DamagedRecordError, SpeakerRecord

T = TypeVar("T")
_INDEXES, _MOST_INDEXES = ".indexes", 4


@dataclass(frozen=True)
class EnrolledSpeaker:
    """One enrolment. `folder` holds the `recordings`, and the models made from them.

    `narrowband` says whether any recording is telephone speech, if that is known.
    """

    name: str
    folder: Path
    recordings: tuple[Path, ...]
    channel: str | None
    narrowband: bool | None


def inspection_name(name: str, form: Literal["NFC", "NFD"] = "NFC") -> str:
    """The folder under inspect/SYSTEM that has the figures of the speaker `name`."""
    return f"model-{quote(unicodedata.normalize(form, name), safe='')[:200]}"


def _delete(folder: Path) -> None:
    """Remove a folder, all at once as readers see it. Unlike a cache, it must really go, so a failure is raised."""
    shutil.rmtree(folder.rename(scratch_beside(folder)))


class EnrolledSpeakers:
    """A folder for each speaker, named by a digest so that any name is safe."""

    def __init__(self, root: Path) -> None:
        self._workspace, self._root = root, root / "speakers"

    def _home(self, name: str) -> Path:
        return self._root / digest(unicodedata.normalize("NFC", name))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with Lock(private_folder(self._workspace, "speakers")).held():
            for left in self._root.glob(SCRATCH):  # by a removal that was killed
                shutil.rmtree(left)
            yield

    def _read(self, home: Path) -> EnrolledSpeaker | None:
        remedy = "use `bbfdask remove` on that speaker (or delete the record's folder), and enrol them again"
        try:
            facts = SPEAKER.read(home, remedy)
        except (FileNotFoundError, NotADirectoryError):
            return None
        folder = home / Path(facts.folder).name
        if self._home(facts.name) != home:
            path = SPEAKER.path_in(home)
            raise DamagedRecordError(f"{path} is damaged: it has another's name. Restore it, or {remedy}.")
        recordings = tuple(folder / Path(name).name for name in facts.recordings)
        return EnrolledSpeaker(facts.name, folder, recordings, facts.channel, facts.narrowband)

    def homes(self) -> set[str]:
        """Return the names of the speakers' folders."""
        # A glob would take a closed folder for an empty one.
        names = os.listdir(self._root) if self._root.exists() else []  # noqa: PTH208
        return {name for name in names if not name.startswith(".")}

    def all(self, without: Set[str] = frozenset()) -> list[EnrolledSpeaker]:
        """Return all who are enrolled, but for those whose homes are among those `without`."""
        voices = (self._read(self._root / home) for home in self.homes() - without)
        return sorted(filter(None, voices), key=lambda voice: voice.name)

    def get(self, name: str) -> EnrolledSpeaker | None:
        return self._read(self._home(name))

    def snapshot(
        self, load: Callable[[EnrolledSpeaker], T], names: Sequence[str] = (), without: Set[str] = frozenset()
    ) -> dict[EnrolledSpeaker, T]:
        """What `load` gives for each speaker who was enrolled at one moment, or only for those of these `names`.

        If an enrolment goes while it is loaded, a later moment is taken. `without` is as for `all`.
        """
        loaded: dict[EnrolledSpeaker, T] = {}
        while True:
            voices = list(filter(None, map(self.get, names))) if names else self.all(without)
            try:
                for voice in voices:
                    if voice not in loaded:
                        loaded[voice] = load(voice)
            except (BbfdaskError, OSError):
                if self.get(voice.name) == voice:
                    raise
            else:
                return {voice: loaded[voice] for voice in voices}

    @contextmanager
    def holding(self, voice: EnrolledSpeaker) -> Iterator[bool]:
        """Keep `voice` from being replaced or removed. Yields whether anything may be stored about it."""
        with ExitStack() as stack:
            is_held = False
            with suppress(OSError):  # the workspace is read-only
                stack.enter_context(self._writing())
                is_held = True
            if self.get(voice.name) != voice:
                raise InputError(f"{voice.name!r} was replaced or removed meanwhile. Try again.")
            yield is_held

    def index_path(self, key: str) -> Path:
        """Return where the index of `key` lies: a group with copies of many speakers' models, to read at one go."""
        return self._root / _INDEXES / f"{key}.zarr"

    def keep_index(
        self,
        key: str,
        voices: Sequence[EnrolledSpeaker],
        arrays: Mapping[str, np.ndarray],
        attributes: Mapping[str, Any],
    ) -> None:
        """Store an index of `voices`, unless any of them has changed meanwhile or the workspace is read-only."""
        with suppress(OSError), self._writing():
            if all(voice.folder.exists() for voice in voices):
                others = sorted(self.index_path(key).parent.glob("*.zarr"), key=lambda path: -path.stat().st_mtime_ns)
                for path in [self.index_path(key), *others[_MOST_INDEXES - 1 :]]:
                    discard(path)
                write_group(self.index_path(key), arrays, attributes=attributes)

    def _delete_indexes(self) -> None:
        if (self._root / _INDEXES).exists():
            _delete(self._root / _INDEXES)

    def refuse_taken(self, name: str, *, replace: bool) -> None:
        """Refuse to enrol over a damaged record or, unless told to `replace` it, over an enrolment."""
        if self.get(name) and not replace:
            raise InputError(f"{name!r} is already enrolled. Add --replace to start anew, or choose another name.")

    @contextmanager
    def adding(
        self,
        name: str,
        recordings: Sequence[Path],
        labels: Sequence[Path | None],
        channel: str | None,
        *,
        narrowband: bool,
        replace: bool,
    ) -> Iterator[EnrolledSpeaker]:
        """A new enrolment, to store models in. It takes the place of any old one when the block ends."""
        with self._writing():
            self.refuse_taken(name, replace=replace)
            home = self._home(name)
            folder = home / uuid.uuid4().hex
            copies = tuple(folder / f"{i}.audio" for i in range(len(recordings)))
            voice = EnrolledSpeaker(name, folder, copies, channel, narrowband)
            try:
                folder.mkdir(parents=True)
                for recording, label, copy in zip(recordings, labels, voice.recordings, strict=True):
                    shutil.copyfile(recording, copy)
                    if label:
                        shutil.copyfile(label, copy.with_suffix(".phn"))
                flush_to_disk(*folder.iterdir(), folder, home, self._root)  # unlike models, these cannot be made again
                yield voice
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                with suppress(OSError):  # it stays if it has an earlier enrolment
                    home.rmdir()
                raise
            if self.get(name):
                self._delete_indexes()
            names = [copy.name for copy in voice.recordings]
            record = SpeakerRecord(
                name=name, folder=folder.name, recordings=names, channel=channel, narrowband=narrowband
            )
            SPEAKER.write(home, record)
            for earlier in [path for path in home.iterdir() if path.is_dir() and path != folder]:
                _delete(earlier)
            self._delete_inspections(name)

    def _delete_inspections(self, name: str) -> list[Path]:
        names = {inspection_name(name), inspection_name(name, "NFD")}  # release 0.1.0 kept the form that was typed
        folders = [system / each for system in self._workspace.glob("inspect/*") for each in names]
        folders = [folder for folder in folders if folder.exists()]
        for folder in folders:
            shutil.rmtree(folder)
        return folders

    def remove(self, name: str) -> None:
        """Delete all that was derived from the speaker `name`, whatever state their record is in."""
        with self._writing():
            inspections = self._delete_inspections(name)
            if self._home(name).exists():
                self._delete_indexes()
                _delete(self._home(name))
                flush_to_disk(self._root)
            elif not inspections:
                raise InputError(f"{name!r} is not enrolled.")
