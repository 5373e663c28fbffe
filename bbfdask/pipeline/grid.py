"""A sweep file: a grid of settings."""

import math
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from bbfdask.errors import InputError
from bbfdask.pipeline.settings import Options, build, flattened, read_toml, resolve, unknown
from bbfdask.systems import DEFAULT, SYSTEMS
from bbfdask.systems.base import Settings, System

MOST_POINTS = 1000
MEASURES = ("eer", "eer_low", "eer_high", "eer_change", "change_low", "change_high", "min_dcf", "min_cllr")
COSTS = ("train_seconds", "model_bytes")
_FREE_OPTIONS = ("seed", "sample_rate", "enroll_seconds", "test_seconds")  # the others shape the lists or the metrics
Label = str | float


class _File(Settings):
    title: str = ""
    system: str = DEFAULT
    settings: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, list[Any] | dict[str, dict[str, Any]]] = Field(description="a table of settings, each with a list.")


class Point(NamedTuple):
    labels: tuple[Label, ...]
    options: Options
    system: System


class Grid(NamedTuple):
    """`points` are every combination of the labels on the `axes`, the last axis changing fastest."""

    title: str
    options: Options
    axes: dict[str, list[Label]]
    points: list[Point]


def _axis(name: str, given: list[Any] | dict[str, dict[str, Any]]) -> dict[Label, dict[str, Any]]:
    """The settings behind each label."""
    if name in ("list", *MEASURES, *COSTS) or not name.replace("_", "").isalnum() or not name.isascii():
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


def _point(labels: tuple[Label, ...], settings: dict[str, Any], base: Options) -> Point:
    if not isinstance(name := settings.pop("system"), str) or name not in SYSTEMS:
        raise unknown("system", str(name), SYSTEMS)
    # As in a config file, a key with a system's name in front is for that system alone.
    others = {other for other in SYSTEMS if other != name}
    options, systems = resolve([name], {k: v for k, v in settings.items() if k.rpartition(".")[0] not in others})
    if fixed := [key for key, value in options if key not in _FREE_OPTIONS and value != getattr(base, key)]:
        raise InputError(f"{fixed[0]} must be the same at all points. Move it to [settings].")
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
        base = build(Options, {key: value for key, value in common.items() if key in Options.model_fields})
        points = []
        for labels in product(*axes.values()):
            own = [flattened(axis[label]) for axis, label in zip(axes.values(), labels, strict=True)]
            points.append(_point(labels, common | {key: value for each in own for key, value in each.items()}, base))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return Grid(file.title or path.stem, base, {name: list(axis) for name, axis in axes.items()}, points)
