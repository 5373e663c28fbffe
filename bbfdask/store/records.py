"""The workspace's JSON records. Their damage is noticed as they are read."""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from bbfdask.errors import WorkspaceError


class DamagedRecordError(WorkspaceError):
    """A record is not what was written. It is left as it is, since it may hold what nothing else does."""


class _Calibration(BaseModel):
    linear: tuple[list[float], float]
    conditional: str | None
    false_alarms: tuple[int, list[float], list[float], list[float], list[float]] | None
    checks_decoy: bool
    of_ratios: tuple[list[float], float] | None


class _Cohort(BaseModel):
    folder: str
    speakers: list[int]
    segments: list[str]
    models: list[str]
    within: list[list[float]]


class _Context(BaseModel):
    rate: int
    seed: int
    n_speakers: int
    seconds: float


class _System(BaseModel):
    wideband: bool
    settings: dict[str, Any]
    context: _Context
    enrolment_key: str
    fits: list[str]
    models_folder: str
    models: dict[str, str]
    cohort: _Cohort
    background: str
    channel: str | None
    calibration: _Calibration | None


class _Fusion(BaseModel):
    members: list[str]
    calibration: _Calibration


class _ListsBeingMade(BaseModel, extra="forbid"):
    hashes: dict[str, str]


class _MadeLists(_ListsBeingMade):
    made: list[str]
    basis: str
    facts: str
    n_utterances: int
    left_out: list[str]


class _Run(BaseModel):
    state: str
    systems: dict[str, dict[str, dict[str, Any]]] = {}


class _Speaker(BaseModel):
    name: str
    folder: str
    recordings: list[str]
    channel: str | None


class _Marker(BaseModel):
    format: int


_SHAPES: dict[str, Any] = {
    "bbfdask": _Marker,
    "speaker": _Speaker,
    "systems": dict[str, _System | _Fusion],
    "protocol": _MadeLists | _ListsBeingMade,
    "phrase-protocol": _MadeLists | _ListsBeingMade,
    "lists": dict[str, dict[str, str]],
    "results": dict[str, str],
    "run": _Run,
}


@cache
def _checker(name: str) -> TypeAdapter:
    return TypeAdapter(_SHAPES.get(name, dict[str, list[Any]]))


def read_record(path: Path, remedy: str, upgrade: Callable[[Any], Any] = lambda record: record) -> dict[str, Any]:
    """The record at `path`, after `upgrade`. If it is damaged, the error ends with `remedy`."""
    data = path.read_bytes()
    try:
        record = upgrade(json.loads(data))
        _checker(path.stem).validate_python(record)
    except (ValueError, KeyError, TypeError, AttributeError):  # pydantic's error is a ValueError
        raise DamagedRecordError(f"{path} is damaged. Restore it from a copy, or {remedy}.") from None
    return record
