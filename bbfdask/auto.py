"""The type of a setting whose value the run can work out for itself."""

from typing import Annotated, TypeVar

T = TypeVar("T")
AUTO = "auto"

# In `n_mels: Auto[int] = Field(None, ...)`, None stands for the "auto" that a user writes.
Auto = Annotated[T | None, AUTO]
