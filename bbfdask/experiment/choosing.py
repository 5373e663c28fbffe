"""The systems of a run and their settings, from a TOML file and from `[SYSTEM.]KEY=VALUE`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from bbfdask.code import Code
from bbfdask.config import build, flattened, read_toml, unknown
from bbfdask.errors import InputError
from bbfdask.evaluation.costs import operating_points
from bbfdask.experiment.labels import Choices, Kinds, labelled
from bbfdask.experiment.options import Options
from bbfdask.experiment.pretrained import Pretrained
from bbfdask.experiment.records import FUSION
from bbfdask.experiment.trained.naming import NETWORK_SETTINGS, is_network, open_model
from bbfdask.experiment.trained.portable import Portable
from bbfdask.files import File
from bbfdask.stages.system import IS_CODE, Settings, System
from bbfdask.systems import BUILTIN, DEFAULT, SYSTEMS, system_class

_THE_RUN = ""  # stands among the systems' names for the owner of the `Options`
_CUTTING = ("enroll_seconds", "test_seconds", "several_voices")
OWN_OPTIONS = ("sample_rate", *_CUTTING)  # one system may have its own
FREE_OPTIONS = ("seed", *OWN_OPTIONS)  # a sweep's points may differ in these; the others shape the lists or the metrics


class RunSettings(NamedTuple):
    """The run's own options, and each of its systems by name.

    The `dispensable` ones are only defaults, which the user has given no setting. `model` is what --model names,
    whose members are among the systems. Some systems may have their `own_options`.
    """

    options: Options
    systems: dict[str, System]
    dispensable: Sequence[str] = ()
    model: Portable | None = None
    own_options: Mapping[str, Options] = MappingProxyType({})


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


def _built(kind: type[System], values: Mapping[str, Any], label: str) -> System:
    """Return a system with the user's `values`. Here alone is code imported that a setting names."""
    code = {key: Code.named(value).text for key, value in values.items() if IS_CODE in kind.model_fields[key].metadata}
    return build(kind, {**values, **code}, f"{label}.")


def assign(systems: Mapping[str, type[System]], assignments: Iterable[Assignment]) -> RunSettings:
    """Build the options and the `systems`, by label. A bare key goes to all that have it; the last value counts."""
    kinds: dict[str, type[Settings]] = {_THE_RUN: Options, **systems}
    values: dict[str, dict[str, Any]] = {owner: {} for owner in kinds}
    own = defaultdict[str, dict[str, Any]](dict)
    for system, key, value in assignments:
        if system and key in OWN_OPTIONS:
            own[system][key] = value
            continue
        if not system:
            for each in own.values():
                each.pop(key, None)
        addressed = [system] if system else list(kinds)
        owners = [owner for owner in addressed if key in kinds[owner].model_fields]
        if not owners:
            raise _unknown_setting(key, {known for owner in addressed for known in kinds[owner].model_fields})
        for owner in owners:
            values[owner][key] = value
    options = build(Options, values[_THE_RUN])
    operating_points(options.costs)  # refuses a bad one now, rather than after the training
    return RunSettings(
        options,
        {label: _built(kind, values[label], label) for label, kind in systems.items()},
        own_options={label: build(Options, values[_THE_RUN] | each, f"{label}.") for label, each in own.items()},
    )


def _by_label(kinds: Kinds, *sources: Mapping[str, Any]) -> list[Assignment]:
    """Return the assignments of `sources` in their order. One to a system goes to its variants, whose own beat it."""
    assignments = []
    for source in sources:
        for each in sorted(in_order_of_precedence(source), key=lambda each: each.system in kinds.keys() - SYSTEMS):
            variants = [
                label for label, kind in kinds.items() if each.system in SYSTEMS and kind is system_class(each.system)
            ]
            labels = variants or [label for label in (_THE_RUN, *kinds) if label == each.system]
            if not labels:
                raise unknown("system in this run named", each.system, kinds)
            if each.system in kinds and kinds[each.system] is None and each.key not in _CUTTING:
                raise InputError(f"{BUILTIN} is trained already, so it has no setting {each.key}. bbf-net is its like.")
            assignments += [each._replace(system=label) for label in labels]
    return assignments


def resolve(
    names: Choices = (),
    settings: Mapping[str, Any] | None = None,
    config: Path | None = None,
    model: File | None = None,
) -> RunSettings:
    """Work out the settings of a run.

    Parameters
    ----------
    names : sequence or mapping
        The systems, as `labelled` takes them. The default is those that `config` lists, or else, without a `model`,
        the default systems.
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
    asked = names or listed
    kinds = labelled(asked or ([] if model else [BUILTIN, DEFAULT]))
    learners, for_network = {label: kind for label, kind in kinds.items() if kind}, {}
    in_run = {*kinds, *(name for name in file if name in SYSTEMS and system_class(name) in learners.values())}
    from_file = flattened({key: value for key, value in file.items() if key in in_run or key not in SYSTEMS})
    assignments = _by_label(kinds, from_file, settings or {})
    if model and is_network(model):
        for_network = {key: value for system, key, value in assignments if not system and key in NETWORK_SETTINGS}
        theirs = {key for kind in learners.values() for key in kind.model_fields}
        assignments = [each for each in assignments if each.key not in for_network.keys() - theirs]
    chosen = assign(learners, assignments)
    systems = {
        label: chosen.systems.get(label) or Pretrained.of(open_model(BUILTIN), adapts=True)[BUILTIN] for label in kinds
    }
    if model is None:
        is_chosen = asked or systems[DEFAULT].model_fields_set
        return chosen._replace(systems=systems, dispensable=[] if is_chosen else [DEFAULT])
    portable = open_model(model, for_network)
    if systems and portable.fusion:
        raise InputError(f"{model} is a fusion, which cannot be fused again. Leave --system out.")
    if systems and portable.name in (*systems, FUSION):
        raise InputError(f"--model and this run would both have a system named {portable.name}. Rename the model.")
    return chosen._replace(systems={**Pretrained.of(portable, adapts=False), **systems}, model=portable)
