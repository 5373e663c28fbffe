"""The settings' manual, made from their definitions."""

from collections.abc import Iterable, Iterator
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


def _shown(field: FieldInfo) -> str:
    default = "required" if field.is_required() else field.default
    if default is None:
        return unset_words(field)[0]
    return (",".join(default) if isinstance(default, tuple) else str(default).lower()) or "none"


def _table(title: str, rows: Iterable[tuple[str, str, FieldInfo]]) -> Iterator[str]:
    yield f"\n## {title}\n\n| Key | Default | Meaning |\n|---|---|---|"
    for key, default, field in rows:
        choices = [each for each in get_args(field.annotation) if isinstance(each, str) and key != "norm"]
        among = f" One of: {', '.join(choices)}." * bool(choices)
        yield f"| `{key}` | {default} | {field.description}{among} |"


def settings_page() -> str:
    """Markdown, with each setting under the systems that share it."""
    lines = [_HEAD, *_table("The run", ((key, _shown(field), field) for key, field in Options.model_fields.items()))]
    owners: dict[tuple[str, str | None], dict[str, FieldInfo]] = {}
    for name in SYSTEMS:
        for key, field in system_class(name).model_fields.items():
            owners.setdefault((key, field.description), {})[name] = field
    groups: dict[tuple[str, ...], list[tuple[str, str, FieldInfo]]] = {}
    for (key, _), fields in owners.items():
        defaults = {
            shown: [n for n, f in fields.items() if _shown(f) == shown] for shown in map(_shown, fields.values())
        }
        shown = "; ".join(value + f" ({', '.join(names)})" * (len(defaults) > 1) for value, names in defaults.items())
        groups.setdefault(tuple(fields), []).append((key, shown, next(iter(fields.values()))))
    for names, rows in sorted(groups.items(), key=lambda group: -len(group[0])):
        lines += _table("All systems" if len(names) == len(SYSTEMS) else ", ".join(names), rows)
    return "\n".join(lines) + "\n"
