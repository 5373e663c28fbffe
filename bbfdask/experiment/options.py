"""The settings of a run, from a TOML file and from `[SYSTEM.]KEY=VALUE`."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field, field_validator

from bbfdask.auto import Auto
from bbfdask.config import build, flattened, read_toml, unknown
from bbfdask.errors import InputError
from bbfdask.evaluation.costs import operating_points
from bbfdask.stages.system import Settings, System
from bbfdask.systems import DEFAULT, SYSTEMS, system_class

_THE_RUN = ""  # stands among the systems' names for the owner of the `Options`


class Options(Settings):
    """The settings that belong to no one system."""

    seed: int = Field(0, ge=0, description="Seeds every random choice.")
    sample_rate: Auto[int] = Field(
        None, ge=4000, le=48000, description="The run's rate; auto means 16000 if most audio is wideband, or else 8000."
    )
    channel: str | None = Field(
        None, pattern="^([A-Z]|mix)$", description="The channel (A, B or mix) of multi-channel files that name none."
    )
    speech_labels: Path | None = Field(None, description="Speech regions (RTTM, or `id start end`) to replace the VAD.")
    pattern: str | None = Field(None, description="How file names give speakers, such as `{phrase}_{speaker}_{take}`.")
    background_pattern: str | None = Field(None, description="The same for a background corpus.")
    sex: Literal["m", "f"] | None = Field(None, description="Keep one sex of the corpus and the background.")
    condition: int | None = Field(None, ge=1, le=9, description="Keep one common condition of a NIST SRE key.")
    task: Auto[str] = Field(None, description="The NIST SRE task; auto means core-core or short2-short3.")
    max_trials: int = Field(1_000_000, ge=100, description="The most trials in a list that the run makes itself.")
    by_phrase: Auto[bool] = Field(
        None, description="Make a model for each speaker and phrase; auto means for text-dependent systems."
    )
    enroll_seconds: float | None = Field(None, ge=0.5, description="Enrol on only this much of each model's audio.")
    test_seconds: float | None = Field(None, ge=0.1, description="Test on only the first so many seconds.")
    by: tuple[str, ...] = Field(("sex",), description="Manifest columns to break the metrics down by.")
    costs: tuple[str, ...] = Field((), description="More operating points, each as `Ptarget:Cmiss:Cfa`.")
    calibration_prior: float = Field(0.5, gt=0, lt=1, description="The target prior that calibration is best at.")
    calibration_conditions: Auto[int] = Field(
        None, ge=0, le=5000,
        description="Random conditions to calibrate in; auto means 10 for each development speaker, up to 200.",
    )  # fmt: skip
    parallel: Literal["auto", "clients", "split"] = Field(
        "auto", description="Boosting: a task for each client, or each round's search split over the workers."
    )
    checkpoint_seconds: float = Field(30, ge=0, description="How often a model is saved while it is boosted.")
    worker_timeout: float = Field(3600, gt=0, description="Seconds to wait while there is no worker.")

    @property
    def selection(self) -> dict[str, Any]:
        """The keyword arguments of `read_corpus`."""
        return self.model_dump(include={"pattern", "task", "sex", "condition", "seed"})

    @field_validator("by", "costs", mode="before")
    @classmethod
    def _split_at_commas(cls, value: Any) -> Any:
        return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


class RunSettings(NamedTuple):
    """The run's own options, and each of its systems by name."""

    options: Options
    systems: dict[str, System]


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


def corpus_options(settings: Mapping[str, Any] | None, *more: str) -> Options:
    """Return the options of a command that reads a corpus and trains nothing.

    Parameters
    ----------
    settings : mapping or None
        The user's settings. Those that do not bear on reading a corpus are refused.
    *more : str
        Other keys that this command accepts.

    Returns
    -------
    Options
    """
    known = {"pattern", "task", "sex", "condition", "channel", "speech_labels", "worker_timeout", *more}
    if strange := [key for key in settings or {} if key not in known]:
        raise unknown("setting of this command named", strange[0], known)
    return build(Options, settings or {})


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
    names: Sequence[str] = (), settings: Mapping[str, Any] | None = None, config: Path | None = None
) -> RunSettings:
    """Work out the settings of a run.

    Parameters
    ----------
    names : sequence of str
        The systems. The default is those that `config` lists, or else the default system.
    settings : mapping, optional
        Values by `KEY` or `SYSTEM.KEY`. They beat those of `config`.
    config : Path, optional
        A TOML file of settings. Its tables for other systems are ignored.

    Returns
    -------
    RunSettings

    Examples
    --------
    >>> options, systems = resolve(["gmm", "bbf"], {"bbf.vad_db": 20, "vad_db": 25, "seed": 7})
    >>> options.seed, systems["gmm"].vad_db, systems["bbf"].vad_db
    (7, 25.0, 20.0)
    """
    file = read_toml(config) if config else {}
    listed = file.pop("systems", [DEFAULT])
    names = names or ([listed] if isinstance(listed, str) else listed)
    if strange := [name for name in names if name not in SYSTEMS]:
        raise unknown("system", str(strange[0]), SYSTEMS)
    from_file = flattened({key: value for key, value in file.items() if key in names or key not in SYSTEMS})
    return assign(names, in_order_of_precedence(from_file, settings or {}))
