"""The command line that repeats a run, whether that came from a shell or from Python."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from bbfdask.code import name_of
from bbfdask.config import unset_words
from bbfdask.experiment.labels import Choices, with_labels
from bbfdask.experiment.options import Options
from bbfdask.files import File
from bbfdask.systems import SYSTEMS, system_class


def _as_text(value: Any) -> str:
    if callable(value):
        return name_of(value)
    if isinstance(value, list | tuple):
        return ",".join(map(_as_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def command_line(
    start: Sequence[File], out: File, systems: Choices, settings: Mapping[str, Any], options: Mapping[str, Any]
) -> str:
    """Return the command for a POSIX shell. `options` are by their Python names, and a list repeats one.

    >>> command_line(["run", "my data"], "out", {"big": "gmm"}, {"seed": 1}, {"trials": ["a", "b"], "skip_bad": True})
    "bbfdask run 'my data' --out out --system big=gmm --set seed=1 --trials a --trials b --skip-bad"
    """
    words = ["bbfdask", *(f"./{each}" if str(each).startswith("-") else str(each) for each in start), "--out", str(out)]
    for label, system in with_labels(systems):
        words += ["--system", label if label == system else f"{label}={_as_text(system)}"]
    for key, value in settings.items():
        words += ["--set", f"{key}={_unset_word(key) if value is None else _as_text(value)}"]
    for name, values in options.items():
        option = "--" + name.replace("_", "-")
        for value in filter(None, values if isinstance(values, list | tuple) else [values]):
            words += [option] if value is True else [option, str(value)]
    return shlex.join(words)


def _unset_word(key: str) -> str:
    """Return what the command line has for None in the setting `key`."""
    name = key.rpartition(".")[2]
    owners = [Options.model_fields, *(system_class(each).model_fields for each in SYSTEMS)]
    return next((word for fields in owners if name in fields for word in unset_words(fields[name])), "none")
