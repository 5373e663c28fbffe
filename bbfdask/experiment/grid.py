"""A sweep file: a grid of settings."""

import math
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from bbfdask.config import build, flattened, read_toml, unknown
from bbfdask.errors import InputError
from bbfdask.experiment.options import Options, resolve
from bbfdask.stages.system import Settings, System
from bbfdask.systems import DEFAULT, SYSTEMS, system_class

MOST_POINTS = 1000
MEASURES = ("eer", "eer_low", "eer_high", "eer_change", "change_low", "change_high", "min_dcf", "min_cllr")
COSTS = ("train_seconds", "model_bytes")
_FREE_OPTIONS = ("seed", "sample_rate", "enroll_seconds", "test_seconds")  # the others shape the lists or the metrics
Label = str | float


class _File(Settings):
    title: str = ""
    system: str = DEFAULT
    settings: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, list[Any] | dict[str, dict[str, Any]]] = Field(description="It is a table of settings with lists.")


class Point(NamedTuple):
    labels: tuple[Label, ...]
    options: Options
    system: System


class Grid(NamedTuple):
    """`points` are every combination of the labels on the `axes`, the last axis changing fastest.

    `options` are the first point's, by which any lists are made.
    """

    title: str
    options: Options
    axes: dict[str, list[Label]]
    points: list[Point]


def _axis(name: str, given: list[Any] | dict[str, dict[str, Any]]) -> dict[Label, dict[str, Any]]:
    """The settings behind each label."""
    if (
        name in ("list", "by_group", "by_cost", "eer_by", "min_dcf_at", *MEASURES, *COSTS)
        or not name.replace("_", "").isalnum()
        or not name.isascii()
    ):
        raise InputError(f"{name!r} cannot name an axis. Use other letters, digits and _.")
    if isinstance(given, dict):
        axis: dict[Label, dict[str, Any]] = dict(given.items())
    else:
        numeric = all(type(value) in (int, float) for value in given)
        texts = [str(value).lower() if isinstance(value, bool) else str(value) for value in given]
        axis = {value if numeric else text: {name: value} for value, text in zip(given, texts, strict=True)}
    if not axis or len(axis) < len(given):
        raise InputError(f"The axis {name} is empty or has a value twice.")
    return axis


def _system(settings: Mapping[str, Any]) -> str:
    if not isinstance(name := settings["system"], str) or name not in SYSTEMS:
        raise unknown("system", str(name), SYSTEMS)
    return name


def _point(labels: tuple[Label, ...], common: dict[str, Any], own: dict[str, Any], names: set[str]) -> Point:
    """As in a run, a bare key goes to those of the grid's systems, `names`, that have it."""
    name = _system(common | own)
    elsewhere = {key for each in names for key in system_class(each).model_fields} - {*system_class(name).model_fields}
    layers = [
        {
            key.removeprefix(f"{name}."): layer[key]
            for key in sorted(layer, key=lambda key: "." in key)
            if key not in {"system", *elsewhere} and key.rpartition(".")[0] not in {*SYSTEMS} - {name}
        }
        for layer in (common, own)
    ]
    options, systems = resolve([name], layers[0] | layers[1])
    return Point(labels, options, systems[name])


def read_grid(path: Path, settings: Mapping[str, Any]) -> Grid:
    """`settings` beat those of the file, and the grid beats both."""
    stored = read_toml(path)
    try:
        file = build(_File, stored)
        axes = {name: _axis(name, given) for name, given in file.grid.items()}
        if not axes or math.prod(map(len, axes.values())) > MOST_POINTS:
            raise InputError(f"A grid needs an axis, and can have up to {MOST_POINTS:,} points.")
        common = {"system": file.system, **flattened(file.settings), **settings}
        owns = {
            labels: {
                k: v
                for axis, label in zip(axes.values(), labels, strict=True)
                for k, v in flattened(axis[label]).items()
            }
            for labels in product(*axes.values())
        }
        names = {_system(common | own) for own in owns.values()}
        points = [_point(labels, common, own, names) for labels, own in owns.items()]
        for key in Options.model_fields.keys() - _FREE_OPTIONS:
            if len({getattr(point.options, key) for point in points}) > 1:
                raise InputError(f"{key} must be the same at all points. Move it to [settings].")
        if (
            points[0].options.calibration_conditions
            or points[0].options.calibration_prior != Options().calibration_prior
        ):
            raise InputError("A sweep calibrates nothing. Leave out calibration_prior and calibration_conditions.")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return Grid(file.title or path.stem, points[0].options, {name: list(axis) for name, axis in axes.items()}, points)
