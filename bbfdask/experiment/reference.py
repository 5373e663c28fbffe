"""The settings' manual, made from their definitions."""

from collections.abc import Mapping, Sequence
from typing import get_args

from pydantic.fields import FieldInfo

from bbfdask.config import unset_words
from bbfdask.experiment.options import Options
from bbfdask.systems import SYSTEMS, system_class

_HEAD = """# Settings

Give a setting as `--set KEY=VALUE`, which reaches every system that has it, or `--set SYSTEM.KEY=VALUE`. In a
`--config` TOML file, bare keys and a `systems` list go on top, and each system's keys in a table of its name. The
command line beats the file. A setting of the run that would have no effect is refused.
`bbfdask settings` prints this page."""


def _default(field: FieldInfo) -> str:
    """Return a setting's default as a user would write it."""
    if field.is_required():
        return "required"
    if field.default is None:
        return unset_words(field)[0]
    text = ",".join(field.default) if isinstance(field.default, tuple) else str(field.default).lower()
    return text or "none"


def _defaults(field_by_system: Mapping[str, FieldInfo]) -> str:
    """Return the systems' common default or, if they differ, each default with its systems."""
    systems_by_default: dict[str, list[str]] = {}
    for system, field in field_by_system.items():
        systems_by_default.setdefault(_default(field), []).append(system)
    if len(systems_by_default) == 1:
        return next(iter(systems_by_default))
    return "; ".join(f"{default} ({', '.join(systems)})" for default, systems in systems_by_default.items())


def _row(key: str, default: str, field: FieldInfo) -> str:
    meaning, choices = field.description, [each for each in get_args(field.annotation) if isinstance(each, str)]
    if choices and key != "norm":  # its description lists them already
        meaning = f"{meaning} One of: {', '.join(choices)}."
    return f"| `{key}` | {default} | {meaning} |"


def _section(title: str, rows: Sequence[str]) -> str:
    return "\n".join([f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|", *rows])


def settings_page() -> str:
    """Return the manual as Markdown, with each setting under the systems that share it."""
    # Systems share a setting if both its key and its description are the same.
    settings: dict[tuple[str, str | None], dict[str, FieldInfo]] = {}
    for system in SYSTEMS:
        for key, field in system_class(system).model_fields.items():
            settings.setdefault((key, field.description), {})[system] = field
    rows_by_systems: dict[tuple[str, ...], list[str]] = {}
    for (key, _), field_by_system in settings.items():
        row = _row(key, _defaults(field_by_system), next(iter(field_by_system.values())))
        rows_by_systems.setdefault(tuple(field_by_system), []).append(row)

    sections = [_section("The run", [_row(key, _default(field), field) for key, field in Options.model_fields.items()])]
    for systems in sorted(rows_by_systems, key=len, reverse=True):
        title = "All systems" if len(systems) == len(SYSTEMS) else ", ".join(systems)
        sections.append(_section(title, rows_by_systems[systems]))
    return "\n\n".join([_HEAD, *sections]) + "\n"
