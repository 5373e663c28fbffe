"""The systems of a run and their settings, from a TOML file and from `[SYSTEM.]KEY=VALUE`."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from bbfdask.config import build, flattened, read_toml, unknown
from bbfdask.errors import InputError
from bbfdask.evaluation.costs import operating_points
from bbfdask.experiment.naming import NETWORK_SETTINGS, is_network, open_model
from bbfdask.experiment.options import Options
from bbfdask.experiment.portable import Portable
from bbfdask.experiment.pretrained import Pretrained
from bbfdask.experiment.records import FUSION
from bbfdask.files import File
from bbfdask.stages.system import Settings, System
from bbfdask.systems import BUILTIN, DEFAULT, SYSTEMS, system_class

_THE_RUN = ""  # stands among the systems' names for the owner of the `Options`


class RunSettings(NamedTuple):
    """The run's own options, and each of its systems by name.

    The `dispensable` ones are only defaults, which the user has given no setting. `model` is what --model names,
    whose members are among the systems.
    """

    options: Options
    systems: dict[str, System]
    dispensable: Sequence[str] = ()
    model: Portable | None = None


class Assignment(NamedTuple):
    """One `[SYSTEM.]KEY=VALUE`. The `system` of a bare key is empty."""

    system: str
    key: str
    value: Any


def in_order_of_precedence(*sources: Mapping[str, Any]) -> Iterator[Assignment]:
    """Yield the assignments of all `sources`, so that each beats those before it.

    A later source beats an earlier one. Within one source, a system's own key beats a bare key.

    >>> file, command_line = {"gmm.seed": 1, "seed": 2}, {"seed": 3}
    >>> [assignment.value for assignment in in_order_of_precedence(file, command_line)]
    [2, 1, 3]
    """
    for source in sources:
        bare_keys, own_keys = [key for key in source if "." not in key], [key for key in source if "." in key]
        for full_key in bare_keys + own_keys:
            system, _, key = full_key.rpartition(".")
            yield Assignment(system, key, source[full_key])


def _unknown_setting(key: str, known: Collection[str]) -> InputError:
    """Return the error for a `key` that is not among the run's `known` ones. It names any systems that have the key."""
    fields_by_system = {name: system_class(name).model_fields for name in SYSTEMS}
    close = get_close_matches(key, set(known).union(*fields_by_system.values()), n=1)
    if not close or close[0] in known:
        return unknown("setting", key, known)
    meant = close[0]
    owners = ", ".join(name for name, fields in fields_by_system.items() if meant in fields)
    guess = "" if meant == key else f"Did you mean {meant}? "
    return InputError(f"There is no setting {key!r} in this run. {guess}It belongs to {owners}: add a --system.")


def assign(names: Sequence[str], assignments: Iterable[Assignment]) -> RunSettings:
    """Build the options and the systems `names`. A bare key goes to all that have it, and the last value counts."""
    kinds: dict[str, type[Settings]] = {_THE_RUN: Options, **{name: system_class(name) for name in names}}
    values: dict[str, dict[str, Any]] = {owner: {} for owner in kinds}
    for system, key, value in assignments:
        if system and system not in names:
            raise unknown("system in this run named", system, names)
        addressed = [system] if system else list(kinds)
        owners = [owner for owner in addressed if key in kinds[owner].model_fields]
        if not owners:
            raise _unknown_setting(key, {known for owner in addressed for known in kinds[owner].model_fields})
        for owner in owners:
            values[owner][key] = value
    options = build(Options, values[_THE_RUN])
    operating_points(options.costs)  # refuses a bad one now, rather than after the training
    return RunSettings(options, {name: build(system_class(name), values[name], f"{name}.") for name in names})


def resolve(
    names: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    config: Path | None = None,
    model: File | None = None,
) -> RunSettings:
    """Work out the settings of a run.

    Parameters
    ----------
    names : sequence of str
        The systems. The default is those that `config` lists, or else, without a `model`, the default systems.
    settings : mapping, optional
        Values by `KEY` or `SYSTEM.KEY`. They beat those of `config`.
    config : Path, optional
        A TOML file of settings. Its tables for other systems are ignored.
    model : str or path, optional
        A trained system to score with, as `open_model` takes it. It comes first.

    Returns
    -------
    RunSettings

    Examples
    --------
    >>> options, systems, *_ = resolve(["gmm", "bbf"], {"bbf.vad_db": 20, "vad_db": 25, "seed": 7})
    >>> options.seed, systems["gmm"].vad_db, systems["bbf"].vad_db
    (7, 25.0, 20.0)
    """
    file = read_toml(config) if config else {}
    listed = file.pop("systems", [])
    asked = list(names or ([listed] if isinstance(listed, str) else listed))
    names = asked or ([] if model else [BUILTIN, DEFAULT])
    if strange := [name for name in names if name not in (BUILTIN, *SYSTEMS)]:
        raise unknown("system", str(strange[0]), [BUILTIN, *SYSTEMS])
    from_file = flattened({key: value for key, value in file.items() if key in names or key not in SYSTEMS})
    assignments = list(in_order_of_precedence(from_file, settings or {}))
    if strange := [each.key for each in assignments if each.system == BUILTIN]:
        raise InputError(f"{BUILTIN} is trained already, so it has no setting {strange[0]}. bbf-net is its like.")
    learners, for_network = [name for name in names if name != BUILTIN], {}
    if model and is_network(model):
        for_network = {key: value for system, key, value in assignments if not system and key in NETWORK_SETTINGS}
        theirs = {key for name in learners for key in system_class(name).model_fields}
        assignments = [each for each in assignments if each.key not in for_network.keys() - theirs]
    options, systems, *_ = assign(learners, assignments)
    if BUILTIN in names:
        systems |= Pretrained.of(open_model(BUILTIN), adapts=True)
    systems = {name: systems[name] for name in names}
    if model is None:
        return RunSettings(
            options, systems, dispensable=[] if asked or systems[DEFAULT].model_fields_set else [DEFAULT]
        )
    portable = open_model(model, for_network)
    if systems and portable.fusion:
        raise InputError(f"{model} is a fusion, which cannot be fused again. Leave --system out.")
    if systems and portable.name in (*systems, FUSION):
        raise InputError(f"--model and this run would both have a system named {portable.name}. Rename the model.")
    return RunSettings(options, {**Pretrained.of(portable, adapts=False), **systems}, model=portable)
