"""The systems that a user asks of a run, each under a label."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from bbfdask.code import Code, take_classes_anew
from bbfdask.config import unknown
from bbfdask.errors import InputError
from bbfdask.experiment.records import FUSION
from bbfdask.stages.system import System
from bbfdask.systems import BUILTIN, SYSTEMS, plugins, system_class

Choice: TypeAlias = str | type[System]
Choices: TypeAlias = Choice | Sequence[Choice] | Mapping[str, Choice]
Kinds = Mapping[str, type[System] | None]  # by label. builtin has no class.
_LABEL = re.compile(r"[A-Za-z0-9][A-Za-z0-9_+-]{0,59}")  # it names files, and a dot parts it from a setting


def is_label(text: str) -> bool:
    return bool(_LABEL.fullmatch(text))


def _kind(given: Any) -> type[System] | None:
    if isinstance(given, str) and given in (BUILTIN, *SYSTEMS):
        return None if given == BUILTIN else system_class(given)
    if isinstance(given, str) and ":" not in given and given not in plugins():
        raise unknown("system", given, [BUILTIN, *SYSTEMS, *plugins()])
    kind = Code.named(plugins().get(given, given)).load() if isinstance(given, str) else given
    if not (isinstance(kind, type) and issubclass(kind, System)):
        raise InputError(
            f"{given} is no system class. For a function from audio to a vector, use the system function, with the "
            "setting extractor."
        )
    return kind


def _with_label(given: Any) -> tuple[str, Any]:
    if not isinstance(given, str):
        return getattr(given, "__name__", str(given)), given
    label, is_labelled, system = (part.strip() for part in given.partition("="))
    return (label, system) if is_labelled else (given.rpartition(":")[2].rpartition(".")[2], given)


def with_labels(choices: Choices) -> list[tuple[str, Any]]:
    """Return each of `choices` once, after its label."""
    if isinstance(choices, Mapping):
        return list(choices.items())
    return list(dict.fromkeys(map(_with_label, choices if isinstance(choices, list | tuple) else [choices])))


def labelled(choices: Choices) -> Kinds:
    """Return the class of each system, by its label.

    A choice is a system's name, MODULE:NAME, or a class. LABEL= before it, or its key in a mapping, gives it a label.

    >>> {label: kind.__name__ for label, kind in labelled(["gmm", "big=gmm-ubm"]).items()}
    {'gmm': 'Gmm', 'big': 'GmmUbm'}
    """
    take_classes_anew()
    kinds: dict[str, type[System] | None] = {}
    for label, given in with_labels(choices):
        kind = _kind(given)
        if not is_label(label):
            raise InputError(f"{label!r} cannot be a label. Use up to 60 letters, digits, _, + and -.")
        if label.lower() in (FUSION, BUILTIN, *SYSTEMS) and label != given:
            raise InputError(f"The label {label} would pass for the system of that name. Choose another.")
        if label.lower() in map(str.lower, kinds):
            raise InputError(f"Two systems have the label {label}. Give each its own, as LABEL=SYSTEM.")
        kinds[label] = kind
    return kinds
