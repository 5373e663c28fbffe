"""The workspace's JSON records, each with its type. Damage is noticed as a record is read."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, TypeAdapter

from bbfdask.errors import WorkspaceError
from bbfdask.files import write_json

T = TypeVar("T")


class DamagedRecordError(WorkspaceError):
    """A record is not what was written. It is left as it is, since it may hold what nothing else does."""


class CalibrationRecord(BaseModel):
    """`linear` and `of_ratios` are weights and an offset. `conditional` is the path of a group of arrays.

    `earlier` is the calibration that a pretrained system came with, beside which this one has a `share`.
    """

    linear: tuple[list[float], float]
    conditional: str | None
    false_alarms: tuple[int, list[float], list[float], list[float], list[float]] | None
    checks_decoy: bool
    of_ratios: tuple[list[float], float] | None
    earlier: "CalibrationRecord | None" = None
    share: float = 1.0


class CohortRecord(BaseModel):
    """The keys of the cohort's segments and models, and the folders that hold them.

    `means` and `spreads` are those of the cohort's own models, which only ZT-norm needs.
    """

    speakers: list[int]
    folder: str
    segments: list[str]
    models_folder: str
    models: list[str]
    means: list[float]
    spreads: list[float]


class ContextRecord(BaseModel):
    rate: int
    seed: int
    n_speakers: int
    seconds: float
    files: dict[str, str]
    phones: str
    vector_length: int = 0


class NamesRecord(BaseModel):
    """Where a run's model names are kept: in `n_files` files in `folder`."""

    folder: str
    n_files: int


class SystemRecord(BaseModel):
    """A trained system, with every setting as it was resolved. Paths start at the workspace.

    `models` leads from the names of the run's own models to their keys; format 1 has them all in place. `background`
    names the record of the background's speakers, and `enrolment_key` changes whenever speaker models would.
    `other_band` is the version that takes this one's place for audio of the other bandwidth.
    """

    kind: str
    origin: str | None
    wideband: bool
    settings: dict[str, Any]
    context: ContextRecord
    enrolment_key: str
    fits: list[str]
    models_folder: str
    models: NamesRecord | dict[str, str]
    descriptions_folder: str | None = None
    cohort: CohortRecord
    background: str
    channel: str | None
    calibration: CalibrationRecord | None
    other_band: "SystemRecord | None" = None


class FusionRecord(BaseModel):
    members: list[str]
    calibration: CalibrationRecord


class ListsRecord(BaseModel):
    """The lists that a run made. `made` is empty until all are written, and `hashes` shows which were edited since.

    `basis` and `facts` stand for the settings and the corpus that they were made from, and `left_out` are the
    utterances that were bad then.
    """

    hashes: dict[str, str]
    made: list[str] = []
    basis: str = ""
    facts: str = ""
    n_utterances: int = 0
    left_out: list[str] = []


class RunRecord(BaseModel):
    """What the last run is doing. `systems` has, for each system's models and scores, how many each group holds."""

    state: str
    systems: dict[str, dict[str, dict[str, int]]] = {}


class AttemptRecord(BaseModel):
    """One start of a run. Its `ending` is finished, interrupted, failed or killed, and `peak_memory` is in bytes."""

    started: str
    ending: str
    log: str
    seconds: float
    stages: dict[str, dict[str, int | float]]
    peak_memory: dict[str, int]


class SpeakerRecord(BaseModel):
    name: str
    folder: str
    recordings: list[str]
    channel: str | None
    narrowband: bool | None = None  # format 1 does not say


class MarkerRecord(BaseModel):
    format: int


@dataclass(frozen=True)
class RecordKind(Generic[T]):
    """A record's file `name`, without .json, and the type of its content."""

    name: str
    shape: Any

    def named(self, name: str) -> "RecordKind[T]":
        """Return another record of the same type."""
        return RecordKind(name, self.shape)

    def path_in(self, folder: Path) -> Path:
        return folder / f"{self.name}.json"

    def read(self, folder: Path, remedy: str, upgrade: Callable[[Any], Any] = lambda record: record) -> T:
        """Return the record in `folder`, after `upgrade`. If it is damaged, the error ends with `remedy`."""
        data = (path := self.path_in(folder)).read_bytes()
        try:
            return _adapter(self.shape).validate_python(upgrade(json.loads(data)))
        except (ValueError, KeyError, TypeError, AttributeError):  # pydantic's error is a ValueError
            raise DamagedRecordError(f"{path} is damaged. Restore it from a copy, or {remedy}.") from None

    def write(self, folder: Path, record: T) -> None:
        write_json(self.path_in(folder), _adapter(self.shape).dump_python(record))


@cache
def _adapter(shape: Any) -> TypeAdapter:
    return TypeAdapter(shape)


TrainedSystems = dict[str, SystemRecord | FusionRecord]

MARKER = RecordKind[MarkerRecord]("bbfdask", MarkerRecord)
SPEAKER = RecordKind[SpeakerRecord]("speaker", SpeakerRecord)
SYSTEMS = RecordKind[TrainedSystems]("systems", TrainedSystems)
RUN = RecordKind[RunRecord]("run", RunRecord)
# The attempts since the last run that finished.
ATTEMPTS = RecordKind[list[AttemptRecord]]("attempts", list[AttemptRecord])
MADE_LISTS = RecordKind[ListsRecord]("protocol", ListsRecord)
# For each name under scores/, the paths and the hash of the trial list that has it.
LIST_NAMES = RecordKind[dict[str, dict[str, str]]]("lists", dict[str, dict[str, str]])
# For each result file, a key of all that it was made from.
RESULTS = RecordKind[dict[str, str]]("results", dict[str, str])
# For each hash of audio in a background, its speakers. The file's name ends with a key.
BACKGROUND = RecordKind[dict[str, list[int]]]("background", dict[str, list[int]])
# Some of a run's model names, with the keys of their models.
MODEL_NAMES = RecordKind[dict[str, str]]("names", dict[str, str])
