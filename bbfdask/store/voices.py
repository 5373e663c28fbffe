"""Enrolled speakers. Each keeps a copy of their recordings, so that any later system can model them."""

import json
import os
import shutil
import unicodedata
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from bbfdask.errors import InputError
from bbfdask.files import write_json
from bbfdask.keys import digest

_RECORD = "speaker.json"


@dataclass(frozen=True)
class Voice:
    """`folder` holds the `recordings`, and the models made from them."""

    name: str
    folder: Path
    recordings: list[Path]
    channel: str | None


class Voices:
    """A folder for each speaker, named by a digest so that any name is safe. Its record says which copies count."""

    def __init__(self, root: Path) -> None:
        self._root = root / "speakers"

    def _home(self, name: str) -> Path:
        return self._root / digest(unicodedata.normalize("NFC", name))

    def _lock(self) -> FileLock:
        self._root.mkdir(mode=0o700, exist_ok=True)
        return FileLock(self._root / ".lock")

    @staticmethod
    def _read(record: Path) -> Voice:
        facts = json.loads(record.read_bytes())
        folder = record.with_name(facts["folder"])
        return Voice(facts["name"], folder, [folder / name for name in facts["recordings"]], facts["channel"])

    def all(self) -> list[Voice]:
        return sorted(map(self._read, self._root.glob(f"*/{_RECORD}")), key=lambda voice: voice.name)

    def get(self, name: str) -> Voice | None:
        return self._read(record) if (record := self._home(name) / _RECORD).exists() else None

    def refuse_existing(self, name: str) -> None:
        if self.get(name):
            raise InputError(f"{name!r} is already enrolled. Add --replace to start anew, or choose another name.")

    def add(
        self,
        name: str,
        recordings: Sequence[Path],
        labels: Sequence[Path | None],
        channel: str | None,
        *,
        replace: bool,
    ) -> Voice:
        with self._lock():
            if not replace:
                self.refuse_existing(name)
            folder = self._home(name) / uuid.uuid4().hex
            folder.mkdir(parents=True)
            copies = [folder / f"{i}.audio" for i in range(len(recordings))]
            for source, copy in zip(recordings, copies, strict=True):
                with source.open("rb") as original, copy.open("wb") as file:
                    shutil.copyfileobj(original, file)
                    file.flush()
                    os.fsync(file.fileno())  # unlike the cache, this cannot be computed again
            for label, copy in zip(labels, copies, strict=True):
                if label:
                    shutil.copyfile(label, copy.with_suffix(".phn"))
            facts = {
                "name": name,
                "folder": folder.name,
                "recordings": [copy.name for copy in copies],
                "channel": channel,
            }
            write_json(folder.with_name(_RECORD), facts)
            for earlier in folder.parent.glob("*/"):
                if earlier != folder:
                    shutil.rmtree(earlier)
        return Voice(name, folder, copies, channel)

    def remove(self, name: str) -> None:
        with self._lock():
            if not self._home(name).exists():
                raise InputError(f"{name!r} is not enrolled.")
            (self._home(name) / _RECORD).unlink(missing_ok=True)
            shutil.rmtree(self._home(name))
