"""Scoring by the votes of a client's own features, and the settings of the systems that do."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from bbfdask.bbf.evidence import attribute
from bbfdask.errors import InputError
from bbfdask.stages.boosting import Boost
from bbfdask.stages.explaining import Explaining
from bbfdask.stages.features import Classed, Spectral
from bbfdask.stages.kinds import Fitted, FromAudio, Scorer, Tests
from bbfdask.stages.negatives import Negatives, Sessions
from bbfdask.stages.reweighing import Mask, Reweigh
from bbfdask.stages.system import Context, System

_MOST_REFIT = 4096  # it holds their covariance


@dataclass(frozen=True)
class Votes(Explaining):
    """The mean vote of a model's features over a test's frames."""

    name = "votes"

    models: Boost | Reweigh

    def _weighed(self, model: np.ndarray) -> np.ndarray:
        from bbfdask.bbf.scoring import normalized

        return normalized(model, self.models.n_classes) if isinstance(self.models, Boost) else model

    @property
    def _refitted(self) -> bool:
        return isinstance(self.models, Reweigh) and self.models.sessions is not None

    def score(self, models: Sequence[np.ndarray], tests: Tests, fitted: Fitted) -> Iterator[np.ndarray]:
        from bbfdask.bbf.scoring import CosineSet, ModelSet

        ready = CosineSet(models) if self._refitted else ModelSet([self._weighed(model) for model in models])
        return (ready.score(frames, chosen) for frames, chosen in tests)

    def sounds(self, fitted: Fitted) -> list[str]:
        return list(self.source.sounds) if isinstance(self.source, Classed) else ["all"]

    def features(self, model: np.ndarray, fitted: Fitted) -> np.ndarray:
        return self._weighed(model)[:, :4]

    def evidence(self, model: np.ndarray, frames: np.ndarray, fitted: Fitted) -> np.ndarray:
        from bbfdask.bbf.scoring import Features, lengths

        def seen(rows: np.ndarray) -> np.ndarray:
            """The frames of each feature's class."""
            return np.isfinite(rows).sum(axis=0)[model[:, 0].astype(int)].clip(1)

        if self._refitted:
            usual = model[:, 4] * len(frames) / seen(frames)
            scale = lengths(Features(model).count(frames) / len(frames) - model[:, 4], model[:, 5])
        else:
            others = fitted[(self.models if isinstance(self.models, Boost) else self.models.base).negatives]["frames"]
            usual, scale = Features(model).count(others) / seen(others), np.ones(())
        return attribute(frames, self.features(model, fitted), usual, len(self.spectral.hertz)) / (len(frames) * scale)


class BoostingSystem(System):
    n_rounds: int = Field(512, ge=1, le=100_000, description="Features in a model. More can be added later.")
    subset: float = Field(0.05, gt=0, le=1, description="The share of the frames drawn in each round.")
    n_thresholds: int | None = Field(None, ge=1, description="Candidate thresholds for each pair; none means all.")
    background_speakers: int = Field(250, ge=1, description="The most background speakers to train against.")
    background_frames: int = Field(200, ge=1, description="The most speech frames from each of them.")
    client_frames: int = Field(100_000, ge=1, description="A longer enrolment is thinned out to this many frames.")
    client_share: float | None = Field(
        None, gt=0, lt=1, description="The client's share of the weight at the start; none means its share of frames."
    )
    booster: Literal["adaboost", "corrective", "brownboost"] = Field("adaboost", description="The boosting rule.")
    brownboost_error: float = Field(
        0.1, ge=1e-4, lt=0.5, description="The share of the weight that BrownBoost may get wrong."
    )
    sound_classes: bool = Field(
        False, description="A model for vowels and one for consonants by .phn labels, or else by voicing."
    )
    refit: bool = Field(False, description="Weigh the features anew, by how their rates vary within speakers.")
    mask: Path | None = Field(None, description="Scale the weights by the pairs.npz of `inspect` on clean speech.")

    @property
    def reads_phones(self) -> bool:
        return self.sound_classes

    def boosted(
        self, spectral: Spectral, context: Context, vary: Callable[[FromAudio], FromAudio] = lambda frames: frames
    ) -> Scorer:
        """Score `spectral`'s frames, with models that are trained on what `vary` makes of them."""
        if self.refit and self.n_rounds > _MOST_REFIT:
            raise InputError(f"The refit takes up to {_MOST_REFIT:,} rounds. Lower n_rounds, or set refit=false.")
        frames = Classed(context.rate, spectral, context.phones) if self.sound_classes else spectral
        n_classes = 2 if self.sound_classes else 1
        negatives = Negatives(training := vary(frames), self.background_speakers, self.background_frames, context.seed)
        boost = Boost(
            training, self.n_rounds, negatives, self.subset, self.client_share, self.n_thresholds, self.client_frames,
            self.booster,
            self.brownboost_error if self.booster == "brownboost" else None, n_classes,
            context.seed,
        )  # fmt: skip
        sessions = Sessions(training, n_classes * spectral.width, context.seed) if self.refit else None
        mask = Mask(*context.file(self.mask), spectral) if self.mask else None
        reweighed = sessions or mask or self.booster == "corrective"
        return Votes(frames, Reweigh(training, boost, sessions, mask) if reweighed else boost)
