"""The settings of a run, from a TOML file and from `[SYSTEM.]KEY=VALUE`."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field, field_validator

from bbfdask.config import build, flattened, read_toml, unknown
from bbfdask.errors import InputError
from bbfdask.evaluation.costs import operating_points
from bbfdask.stages.system import Settings, System
from bbfdask.systems import DEFAULT, SYSTEMS, system_class


class Options(Settings):
    """The settings that belong to no one system."""

    seed: int = Field(0, ge=0, description="Seeds every random choice.")
    sample_rate: int | None = Field(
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
    task: str | None = Field(None, description="The NIST SRE task; auto means core-core or short2-short3.")
    max_trials: int = Field(1_000_000, ge=100, description="The most trials in a list that the run makes itself.")
    by_phrase: bool | None = Field(
        None, description="Make a model for each speaker and phrase; auto means for text-dependent systems."
    )
    enroll_seconds: float | None = Field(None, ge=0.5, description="Enrol on only this much of each model's audio.")
    test_seconds: float | None = Field(None, ge=0.1, description="Test on only the first so many seconds.")
    by: tuple[str, ...] = Field(("sex",), description="Manifest columns to break the metrics down by.")
    costs: tuple[str, ...] = Field((), description="More operating points, each as `Ptarget:Cmiss:Cfa`.")
    calibration_prior: float = Field(0.5, gt=0, lt=1, description="The target prior that calibration is best at.")
    calibration_conditions: int | None = Field(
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
        """The options of `read_corpus`."""
        return self.model_dump(include={"pattern", "task", "sex", "condition", "seed"})

    @field_validator("by", "costs", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


class RunSettings(NamedTuple):
    options: Options
    systems: dict[str, System]


def _unknown_setting(key: str, known: Iterable[str]) -> InputError:
    others = {name: system_class(name).model_fields for name in SYSTEMS}
    elsewhere = {each for fields in others.values() for each in fields}
    close = get_close_matches(key, {*known, *elsewhere}, n=1)
    if not close or close[0] in known:
        return unknown("setting", key, known)
    owners = ", ".join(name for name, fields in others.items() if close[0] in fields)
    guess = "" if close[0] == key else f"Did you mean {close[0]}? "
    return InputError(f"There is no setting {key!r} in this run. {guess}It belongs to {owners}: add a --system.")


def corpus_options(settings: Mapping[str, Any] | None, *more: str) -> Options:
    """For a command that reads a corpus and trains nothing. It takes the settings that bear on that, and `more`."""
    known = {"pattern", "task", "sex", "condition", "channel", "speech_labels", "worker_timeout", *more}
    if strange := [key for key in settings or {} if key not in known]:
        raise unknown("setting of this command named", strange[0], known)
    return build(Options, settings or {})


def resolve(
    names: Sequence[str] = (), settings: Mapping[str, Any] | None = None, config: Path | None = None
) -> RunSettings:
    """`settings` beat `config`, and in either a system's own key beats a bare one, which goes to all systems."""
    stored = read_toml(config) if config else {}
    listed = stored.pop("systems", [DEFAULT])
    names = names or ([listed] if isinstance(listed, str) else listed)
    if strange := [name for name in names if name not in SYSTEMS]:
        raise unknown("system", str(strange[0]), SYSTEMS)
    kinds: dict[str, type[Settings]] = {"": Options, **{name: system_class(name) for name in names}}
    # A file may cover other systems too.
    flat = flattened({key: value for key, value in stored.items() if key in names or key not in SYSTEMS})
    values: dict[str, dict[str, Any]] = {owner: {} for owner in kinds}
    for layer in (flat, settings or {}):
        for full_key in sorted(layer, key=lambda key: "." in key):
            prefix, _, key = full_key.rpartition(".")
            if prefix not in kinds:
                raise unknown("system in this run named", prefix, names)
            owners = [prefix] if prefix else list(kinds)
            if not (takers := [owner for owner in owners if key in kinds[owner].model_fields]):
                raise _unknown_setting(key, {key for owner in owners for key in kinds[owner].model_fields})
            for owner in takers:
                values[owner][key] = layer[full_key]
    options = build(Options, values[""])
    operating_points(options.costs)
    return RunSettings(options, {name: build(system_class(name), values[name], f"{name}.") for name in names})
