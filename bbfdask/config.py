"""Reading TOML files, and checking their values against a model, with messages that name the fault."""

import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from bbfdask.auto import AUTO
from bbfdask.errors import InputError
from bbfdask.files import reading

S = TypeVar("S", bound=BaseModel)


def unset_words(field: FieldInfo) -> tuple[str, ...]:
    """Return the words that a user may write for a setting's None, the usual one first.

    An `Auto` setting takes only "auto", so that "none" never turns anything on.
    """
    if type(None) not in get_args(field.annotation):
        return ()
    return (AUTO,) if AUTO in field.metadata else ("none", "all")


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """Return the error for a `name` that is not among the `known` ones, with the closest as a hint.

    >>> print(unknown("system", "gnm", ["bbf", "gmm"]))
    There is no system 'gnm'. Did you mean gmm?
    """
    known = sorted(known)
    close = get_close_matches(name, known, n=1)
    hint = f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(known)}."
    return InputError(f"There is no {what} {name!r}. {hint}")


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file. One that is unreadable or malformed raises an `InputError` that names it."""
    try:
        with reading(path):
            return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def flattened(table: Mapping[str, Any]) -> dict[str, Any]:
    """Turn the keys of a TOML table's inner tables into SYSTEM.KEY.

    >>> flattened({"gmm": {"norm": "z"}, "seed": 1})
    {'seed': 1, 'gmm.norm': 'z'}
    """
    inner = {name: each for name, each in table.items() if isinstance(each, dict)}
    flat = {key: value for key, value in table.items() if key not in inner}
    return flat | {f"{name}.{key}": value for name, each in inner.items() for key, value in each.items()}


def build(kind: type[S], values: Mapping[str, Any], owner: str = "") -> S:
    """Check a user's values against a model of settings, and raise an `InputError` that names every bad one.

    Parameters
    ----------
    kind : type
        The pydantic model.
    values : mapping
        The values by key, which may be text. The `unset_words` of a setting stand for None.
    owner : str
        What messages put before each key, such as "gmm.".

    Returns
    -------
    An instance of `kind`.
    """
    fields = kind.model_fields
    if kind.model_config.get("extra") == "forbid" and (strange := [key for key in values if key not in fields]):
        raise unknown("setting", strange[0], fields)
    values = {key: None if key in fields and each in unset_words(fields[key]) else each for key, each in values.items()}
    try:
        return kind(**values)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            key = str(next(iter(fault["loc"]), ""))
            if not key:  # a check of several settings together
                faults.append(f"{fault['msg']}.")
            elif fault["type"] == "missing":
                faults.append(f"{owner}{key} must be set. {fields[key].description or ''}".strip())
            else:
                faults.append(f"{owner}{key}={fault['input']!r}: {fault['msg']}.")
        raise InputError(f"Bad setting: {' '.join(faults)}") from None
