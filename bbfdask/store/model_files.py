"""Model files (.bbf): a record and groups of arrays in a ZIP archive, whose comment is a checksum of all before it."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from bbfdask.errors import InputError
from bbfdask.files import flush_to_disk, reading, replacing
from bbfdask.store.records import CalibrationRecord, ContextRecord

FORMAT = 1
MOST_BYTES = 2**31  # of a file, and of its content
_MOST_RECORD_BYTES = 2**20
_RECORD = "model.json"
_SEAL, _SEAL_BYTES = b"bbfdask sha256:", 15 + 64
_ZIP_START = b"PK\x03\x04"
_NONSENSE = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, LookupError, TypeError, RuntimeError, MemoryError
)  # fmt: skip


class PackedSystem(BaseModel):
    """A trained system of the class `kind`. `fits` and the cohort's parts are the names of groups."""

    kind: str
    settings: dict[str, Any]
    context: ContextRecord
    wideband: bool
    origin: str | None
    fits: list[str]
    cohort: str
    calibration: CalibrationRecord | None


class ModelRecord(BaseModel):
    """Each of the `members` has a system for each bandwidth that it tells apart. Several members have a `fusion`.

    `derived` says in words what comes from people's voices.
    """

    format: int = FORMAT
    members: list[list[PackedSystem]]
    fusion: CalibrationRecord | None
    derived: list[str]


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} is over the limit of {MOST_BYTES >> 30} GB for a model file and for what it holds.")


def _seal_of(data: bytes | memoryview) -> bytes:
    return _SEAL + hashlib.sha256(data[:-_SEAL_BYTES]).hexdigest().encode()


class ModelFileWriter:
    """Gathers groups of arrays, and then writes them with the record that names them."""

    def __init__(self) -> None:
        self._groups: list[Mapping[str, np.ndarray]] = []

    def add(self, arrays: Mapping[str, np.ndarray]) -> str:
        """Return the name of a new group of these `arrays`."""
        self._groups.append(arrays)
        return str(len(self._groups))

    def write(self, path: Path, record: ModelRecord) -> None:
        """Write the file, whole or not at all. It may hold voiceprints, so only its owner can read it."""
        if sum(array.nbytes for group in self._groups for array in group.values()) > MOST_BYTES - _MOST_RECORD_BYTES:
            raise _too_large(path)
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.comment = bytes(_SEAL_BYTES)
            archive.writestr(zipfile.ZipInfo(_RECORD), record.model_dump_json(indent=1))
            for number, group in enumerate(self._groups, 1):
                for name, array in group.items():
                    np.save(content := io.BytesIO(), array, allow_pickle=False)
                    entry = zipfile.ZipInfo(f"{number}/{name}.npy")
                    archive.writestr(entry, content.getvalue(), zipfile.ZIP_DEFLATED, compresslevel=1)
        data = buffer.getbuffer()
        data[-_SEAL_BYTES:] = _seal_of(data)
        with replacing(path, private=True) as scratch:
            scratch.write_bytes(data)
            flush_to_disk(scratch)


class ModelFile:
    """The file at `path`, once it is found whole. `record` leads to its groups. Nothing in it is run or unpickled."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path), path.open("rb") as file:
            if path.stat().st_size > MOST_BYTES:
                raise _too_large(path)
            if file.peek(len(_ZIP_START))[: len(_ZIP_START)] != _ZIP_START:
                raise InputError(f"{path} is not a model file, or is damaged. `bbfdask pack` makes one.")
            data = file.read(MOST_BYTES)
        if data[-_SEAL_BYTES:] != _seal_of(memoryview(data)):
            raise self.damaged("its checksum does not match")
        with self.noticing_damage():
            self._archive = zipfile.ZipFile(io.BytesIO(data))
            self.record = self._read_record()

    def damaged(self, how: str) -> InputError:
        return InputError(f"{self.path} is damaged: {how}. Get another copy, or pack it again.")

    @contextmanager
    def noticing_damage(self) -> Iterator[None]:
        """Turn a failure to make sense of the content, inside the block, into a message."""
        try:
            yield
        except _NONSENSE:
            raise self.damaged("its content is not what `bbfdask pack` writes") from None

    def _read_record(self) -> ModelRecord:
        entries = self._archive.infolist()
        if sum(entry.file_size for entry in entries) > MOST_BYTES:
            raise _too_large(self.path)
        if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
            raise ValueError("other methods do not stop at an entry's stated size")
        with self._archive.open(_RECORD) as file:
            record = json.loads(file.read(_MOST_RECORD_BYTES))
        if record["format"] > FORMAT:
            raise InputError(
                f"{self.path} has model format {record['format']}; this version reads up to {FORMAT}. Upgrade bbfdask."
            )
        return ModelRecord.model_validate(record)

    def group(self, name: str) -> dict[str, np.ndarray]:
        """Return the arrays of the group `name`."""
        arrays = {}
        with self.noticing_damage():
            for entry in self._archive.namelist():
                if entry.startswith(f"{name}/"):
                    with self._archive.open(entry) as file:
                        arrays[Path(entry).stem] = np.lib.format.read_array(file, allow_pickle=False)
        return arrays
