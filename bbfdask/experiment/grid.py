"""A sweep file: a grid of settings."""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from bbfdask.config import build, flattened, read_toml, unknown
from bbfdask.errors import InputError
from bbfdask.experiment.choosing import FREE_OPTIONS, Assignment, RunSettings, assign, in_order_of_precedence
from bbfdask.experiment.labels import is_label
from bbfdask.experiment.options import Options
from bbfdask.stages.system import Settings, System
from bbfdask.systems import BUILTIN, DEFAULT, SYSTEMS, plugins, system_class

MOST_POINTS = 1000
MEASURES = ("eer", "eer_low", "eer_high", "eer_change", "change_low", "change_high", "min_dcf", "min_cllr")
COSTS = ("train_seconds", "model_bytes")
_TABLE_NAMES = ("list", "by_group", "by_cost", "eer_by", "min_dcf_at", *MEASURES, *COSTS)  # no axis can have these
UNNAMED = "grid"  # what a grid that has no file is called
Label = str | float


class _SweepFile(Settings):
    title: str = ""
    system: str = DEFAULT
    settings: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, list[Any] | dict[str, dict[str, Any]]] = Field(description="It is a table of settings with lists.")


class Point(NamedTuple):
    """One combination of settings, with its label on each axis."""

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

    @property
    def chosen(self) -> RunSettings:
        """The points as a run's variants, each labelled by its values, or by its number where those make no label."""
        texts = (
            "_".join(f"{axis}-{label}" for axis, label in zip(self.axes, each.labels, strict=True))
            for each in self.points
        )
        labels = [text.replace(".", "p") for text in texts]
        if not all(map(is_label, labels)) or len({label.lower() for label in labels}) < len(labels):
            labels = [f"point-{number}" for number in range(1, len(labels) + 1)]
        by_label = dict(zip(labels, self.points, strict=True))
        return RunSettings(
            self.options,
            {label: point.system for label, point in by_label.items()},
            own_options={label: point.options for label, point in by_label.items()},
        )


def _axis(name: str, given: list[Any] | dict[str, dict[str, Any]]) -> dict[Label, dict[str, Any]]:
    """Return the settings behind each label. An axis is a list of one setting's values, or a table of variants."""
    if name in _TABLE_NAMES or not name.replace("_", "").isalnum() or not name.isascii():
        raise InputError(f"{name!r} cannot name an axis. Use other letters, digits and _.")
    axis: dict[Label, dict[str, Any]]
    if isinstance(given, dict):
        axis = dict(given.items())
    elif all(type(value) in (int, float) for value in given):
        axis = {value: {name: value} for value in given}
    else:
        axis = {str(value).lower() if isinstance(value, bool) else str(value): {name: value} for value in given}
    if not axis or len(axis) < len(given):
        raise InputError(f"The axis {name} is empty or has a value twice.")
    return axis


def _settings_at(labels: Sequence[Label], axes: Mapping[str, Mapping[Label, dict[str, Any]]]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for axis, label in zip(axes.values(), labels, strict=True):
        settings |= flattened(axis[label])
    return settings


def _system_name(sources: Sequence[Mapping[str, Any]]) -> str:
    name = next(source["system"] for source in reversed(sources) if "system" in source)
    if name == BUILTIN:
        raise InputError(f"{BUILTIN} is trained already, so it has no settings to sweep. Sweep bbf-net instead.")
    if not isinstance(name, str) or ":" in name or name in plugins():
        raise InputError("A sweep cannot take a system class of your own. Give `run` its variants, as LABEL=SYSTEM.")
    if name not in SYSTEMS:
        raise unknown("system", name, SYSTEMS)
    return name


def _point(labels: tuple[Label, ...], sources: Sequence[Mapping[str, Any]], all_systems: Collection[str]) -> Point:
    """Build a point from `sources` of settings, without those that are meant for the grid's other systems."""
    name = _system_name(sources)
    keys_of_all = {key for system in all_systems for key in system_class(system).model_fields}
    ignored_keys = {"system", *keys_of_all} - system_class(name).model_fields.keys()
    assignments = []
    for system, key, value in in_order_of_precedence(*sources):
        if system == name:  # a point has one system, so it may have its own seed or sample rate too
            assignments.append(Assignment("", key, value))
        elif system and system not in SYSTEMS:
            raise unknown("system in this run named", system, [name])
        elif not system and key not in ignored_keys:
            assignments.append(Assignment("", key, value))
    options, systems, *_ = assign({name: system_class(name)}, assignments)
    return Point(labels, options, systems[name])


def _check_options(points: Sequence[Point]) -> None:
    for key in Options.model_fields.keys() - FREE_OPTIONS:
        if len({getattr(point.options, key) for point in points}) > 1:
            raise InputError(f"{key} must be the same at all points. Move it to [settings].")


def read_grid(source: Path | Mapping[str, Any], settings: Mapping[str, Any]) -> Grid:
    """Read a sweep file, and work out the settings of all its points.

    Parameters
    ----------
    source : Path or mapping
        The TOML file, its content, or only its table `grid`.
    settings : mapping
        Values by `KEY` or `SYSTEM.KEY`. They beat the file's `[settings]`, and its `[grid]` beats both.

    Returns
    -------
    Grid
    """
    path = source if isinstance(source, Path) else Path(UNNAMED)
    content = read_toml(source) if isinstance(source, Path) else source if "grid" in source else {"grid": source}
    try:
        file = build(_SweepFile, content)
        axes = {name: _axis(name, given) for name, given in file.grid.items()}
        if not axes or math.prod(map(len, axes.values())) > MOST_POINTS:
            raise InputError(f"A grid needs an axis, and can have up to {MOST_POINTS:,} points.")
        from_file = {"system": file.system, **flattened(file.settings)}
        sources = {labels: [from_file, settings, _settings_at(labels, axes)] for labels in product(*axes.values())}
        all_systems = {_system_name(each) for each in sources.values()}
        points = [_point(labels, each, all_systems) for labels, each in sources.items()]
        _check_options(points)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return Grid(file.title or path.stem, points[0].options, {name: list(axis) for name, axis in axes.items()}, points)
