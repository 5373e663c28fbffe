"""The base of every system: its settings, and the recipe that turns them into stages."""

from abc import abstractmethod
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


def norm_field(default: Norm) -> Any:
    return Field(default, description="Score normalization: none, z, t, zt, s, or as (adaptive S-norm).")


class System(Settings):
    """A system's fields are its settings."""

    # The least speech that `enroll` and `verify` take.
    min_enrolment_seconds: ClassVar[float] = 1.0
    min_test_seconds: ClassVar[float] = 0.3

    norm: Norm = norm_field("none")
    cohort_size: int = Field(
        32, ge=3, description="Background speakers set aside for normalization; at most half of them are taken."
    )
    cohort_top: int = Field(16, ge=2, description="The highest cohort scores that adaptive S-norm uses.")

    @abstractmethod
    def recipe(self, context: Context) -> Scorer: ...
