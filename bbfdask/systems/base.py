"""The base of every system: its settings, and the recipe that turns them into stages."""

from abc import abstractmethod
from copy import copy
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from bbfdask.systems.stages import Scorer

Norm = Literal["none", "z", "t", "zt", "s", "as"]


class Context(NamedTuple):
    """What a recipe knows of the run: its sample rate and seed, and the size of the background."""

    rate: int
    seed: int
    n_speakers: int
    seconds: float


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)


def changed(owner: type[Settings], key: str, default: object) -> Any:
    """The field `key` of `owner`, with another default."""
    field = copy(owner.model_fields[key])
    field.default = default
    return field


class System(Settings):
    """A system's fields are its settings."""

    # The least speech that `enroll` and `verify` take.
    min_enrolment_seconds: ClassVar[float] = 1.0
    min_test_seconds: ClassVar[float] = 0.3

    norm: Norm = Field("none", description="Score normalization: none, z, t, zt, s, or as (adaptive S-norm).")
    cohort_size: int = Field(32, ge=3, description="The most background speakers to normalize against.")
    cohort_top: int = Field(16, ge=2, description="The highest cohort scores that adaptive S-norm uses.")
    cohort_apart: bool = Field(True, description="Keep the cohort, at most half of the background, out of training.")

    @abstractmethod
    def recipe(self, context: Context) -> Scorer: ...
