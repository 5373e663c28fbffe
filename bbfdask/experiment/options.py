"""The settings of a run that belong to no one system."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from bbfdask.auto import Auto
from bbfdask.config import build, unknown
from bbfdask.stages.system import Settings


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
    several_voices: Auto[bool] = Field(
        None,
        description="Score the best voice of each test, which may hold several; auto means for SRE's summed tasks.",
    )
    by: tuple[str, ...] = Field(
        ("sex",), description="Manifest columns to break the metrics down by; `sex+room` crosses two."
    )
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
    def splits_tests(self) -> bool:
        """Whether each voice of a test is scored on its own."""
        return (self.task or "").lower().endswith("summed") if self.several_voices is None else self.several_voices

    @property
    def selection(self) -> dict[str, Any]:
        """The keyword arguments of `read_corpus`."""
        return self.model_dump(include={"pattern", "task", "sex", "condition", "seed"})

    @field_validator("by", "costs", mode="before")
    @classmethod
    def _split_at_commas(cls, value: Any) -> Any:
        return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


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


def checked_channel(given: str | None) -> str | None:
    """Return a command's `channel` as the setting of that name would have it. Raises `InputError` for a bad one."""
    return build(Options, {"channel": given or None}).channel
