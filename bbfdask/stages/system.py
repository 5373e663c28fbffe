"""The base of every system: its settings, and the recipe that turns them into stages."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from bbfdask.errors import require_extra
from bbfdask.stages.data import Utterance
from bbfdask.stages.kinds import Scorer

Norm = Literal["none", "z", "t", "zt", "s", "as"]
IS_CODE = "code"  # marks a setting that names code. Its value is then the `text` of a `Code`.


class Context(NamedTuple):
    """What a recipe knows of the run: its sample rate and seed, and the size of the background.

    `files` has a hash for each path that a setting names. `phones` is a hash of the corpus's phone labels, if any.
    `vector_length` is that of the user's vectors, if the system takes those. `transcripts` is a hash of the corpus's,
    if a system reads them, and `all_transcribed` says that no speech lacks one. `phrases` has the background's
    utterances of each phrase. A trained system stores none of those three.
    """

    rate: int
    seed: int
    n_speakers: int
    seconds: float
    files: Mapping[str, str] = MappingProxyType({})
    phones: str = ""
    vector_length: int = 0
    transcripts: str = ""
    all_transcribed: bool = False
    phrases: Sequence[Sequence[Utterance]] = ()

    def file(self, path: Path) -> tuple[str, str]:
        """Return the file's path and the SHA-256 of its content, which keys a stage on that file."""
        return str(path), self.files[str(path)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)

    def in_effect(self, context: Context) -> dict[str, Any]:
        """The value that each setting which may be "auto" has in this run."""
        return {}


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
    max_seconds: ClassVar[float] = math.inf  # of an enrolment or test utterance
    text_dependent: ClassVar[bool] = False  # lists that the run makes then have a model for each speaker and phrase
    rejects_wrong_phrases: ClassVar[bool] = False  # and the run then makes a list of those too
    reads_transcripts: ClassVar[bool] = False
    extra: ClassVar[tuple[str, str] | None] = None  # an optional module that it needs, and the extra that brings it

    norm: Norm = Field("none", description="Score normalization: none, z, t, zt, s, or as (adaptive S-norm).")
    cohort_size: int = Field(32, ge=3, description="The most background speakers to normalize against.")
    cohort_top: int = Field(16, ge=2, description="The highest cohort scores that adaptive S-norm uses.")
    cohort_apart: bool = Field(True, description="Keep the cohort, at most half of the background, out of training.")

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        # Otherwise a class that a function defines would be pickled with that function's variables.
        cls.__pydantic_parent_namespace__ = None

    def model_post_init(self, _: Any) -> None:
        if self.extra:
            require_extra(*self.extra)

    def require_trainable(self) -> None:
        """Raise `InputError` if a run could not train it. A system that is trained already is not asked."""

    @property
    def learns(self) -> bool:
        """Whether any of its stages reads the background."""
        return True

    @property
    def origin(self) -> str | None:
        """Where it has any part from that was trained elsewhere. Its results are then marked as pretrained."""
        return None

    def rate_in(self, run_rate: int) -> int:
        """Return the sample rate that it works at in a run at `run_rate` Hz."""
        return run_rate

    @property
    def adaptive_top(self) -> int | None:
        """How many of the highest cohort scores its normalization uses; None means all."""
        return self.cohort_top if self.norm == "as" else None

    @property
    def reads_phones(self) -> bool:
        return False

    @property
    def supplied(self) -> Path | None:
        """The file of vectors that it takes in place of audio."""
        return None

    def resolved(self, context: Context) -> dict[str, Any]:
        """All its settings, with none left to "auto". This is what a trained system stores."""
        return self.model_dump(mode="json") | self.in_effect(context)

    @abstractmethod
    def recipe(self, context: Context) -> Scorer: ...
