"""Scoring by the votes of a speaker model's own features, and the settings of the systems that do."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from bbfdask.bbf.evidence import attribute
from bbfdask.bbf.model import BoostedModel, FeatureTable, RefittedModel, normalized
from bbfdask.bbf.scoring import BoostedModelSet, Features, RefittedModelSet, scaled_rms
from bbfdask.errors import InputError
from bbfdask.matrices import Matrices
from bbfdask.stages.boosting import Boost
from bbfdask.stages.data import TrialBlock
from bbfdask.stages.explaining import Explaining
from bbfdask.stages.features import Spectral
from bbfdask.stages.kinds import Fitted, FromAudio, Scorer
from bbfdask.stages.negatives import Negatives, Sessions
from bbfdask.stages.recognizers import NO_RECOGNIZER, Recognizer, Source, origin_of, pinned, recognizer_for
from bbfdask.stages.reweighing import Mask, Reweigh
from bbfdask.stages.sound_classes import Classed
from bbfdask.stages.system import Context, System

_MOST_REFIT_ROUNDS = 4096  # the refit holds the covariance of that many features


def _frames_in_class(features: FeatureTable, frames: np.ndarray) -> np.ndarray:
    """Return how many of `frames` are of each feature's sound class, or 1 if none is, so that it can divide."""
    return np.isfinite(frames).sum(axis=0)[features.k1].clip(min=1)


@dataclass(frozen=True)
class Votes(Explaining):
    """Scores a test by the weighted firing rates of a speaker model's features on its frames."""

    name = "votes"

    models: Boost | Reweigh

    @property
    def _boost(self) -> Boost:
        return self.models if isinstance(self.models, Boost) else self.models.base

    @property
    def _is_refitted(self) -> bool:
        return isinstance(self.models, Reweigh) and self.models.sessions is not None

    def _with_final_weights(self, model: np.ndarray) -> np.ndarray:
        """Normalize the raw alphas that `Boost` stores. Those of `Reweigh` are final already."""
        return normalized(model, self.models.n_classes) if isinstance(self.models, Boost) else model

    def score(self, models: Matrices, tests: TrialBlock, fitted: Fitted) -> Iterator[np.ndarray]:
        final = [self._with_final_weights(model) for model in models]
        model_set = RefittedModelSet(final) if self._is_refitted else BoostedModelSet(final)
        return (model_set.score(frames, chosen) for frames, chosen in tests)

    def trial_seconds(self, test_seconds: np.ndarray) -> np.ndarray:
        return self._boost.n_steps * (1e-10 * self.source.n_frames(1) * test_seconds + 3e-9)

    def test_seconds(self, seconds: float) -> float:
        return 1e-9 * self.source.nbytes(seconds)

    def sounds(self, fitted: Fitted) -> list[str]:
        return list(self.source.sounds) if isinstance(self.source, Classed) else ["all"]

    def features(self, model: np.ndarray, fitted: Fitted) -> np.ndarray:
        final = BoostedModel(self._with_final_weights(model))
        return final.with_weights(final.weights)  # without a refitted model's further columns

    def evidence(self, model: np.ndarray, frames: np.ndarray, fitted: Fitted) -> np.ndarray:
        if self._is_refitted:
            refitted = RefittedModel(model)
            # Its rates are shares of all frames, but a feature can only fire on those of its class.
            usual_rates = refitted.mean_rates * len(frames) / _frames_in_class(refitted, frames)
            deviations = Features(model).count(frames) / len(frames) - refitted.mean_rates
            divisor = len(frames) * float(scaled_rms(deviations, refitted.gains))
        else:
            background = fitted[self._boost.negatives]["frames"]
            usual_rates = Features(model).count(background) / _frames_in_class(FeatureTable(model), background)
            divisor = len(frames)
        return attribute(frames, self.features(model, fitted), usual_rates, len(self.spectral.hertz)) / divisor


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
    recognizer: Source = Field(NO_RECOGNIZER, description="What finds the vowels where there are no such labels.")
    refit: bool = Field(False, description="Weigh the features anew, by how their rates vary within speakers.")
    mask: Path | None = Field(None, description="Scale the weights by the pairs.npz of `inspect` on clean speech.")

    @property
    def reads_phones(self) -> bool:
        return self.sound_classes

    @property
    def origin(self) -> str | None:
        return origin_of(self.recognizer) if self.sound_classes else None

    def _vowels_by(self, context: Context) -> Recognizer | None:
        is_needed = self.sound_classes and not context.phones and self.recognizer != NO_RECOGNIZER
        return recognizer_for(self.recognizer, context) if is_needed else None

    @property
    def _client_share(self) -> float | None:
        """BrownBoost would give up on all of a client who weighs less than its error, so it starts from a balance."""
        is_left_open = "client_share" not in self.model_fields_set
        return 0.5 if self.booster == "brownboost" and is_left_open else self.client_share

    def in_effect(self, context: Context) -> dict[str, Any]:
        name = pinned(self.recognizer) if self._vowels_by(context) else NO_RECOGNIZER
        return super().in_effect(context) | {"recognizer": name, "client_share": self._client_share}

    def boosted(
        self, spectral: Spectral, context: Context, vary: Callable[[FromAudio], FromAudio] = lambda frames: frames
    ) -> Scorer:
        """Return the stages that boost a model for each speaker, and score tests by its votes.

        Parameters
        ----------
        spectral : Spectral
            The front end.
        context : Context
        vary : callable, optional
            Turns the stage that gives a test's frames into the one that gives the frames to train on.

        Returns
        -------
        Scorer
        """
        if self.refit and self.n_rounds > _MOST_REFIT_ROUNDS:
            raise InputError(
                f"The refit takes up to {_MOST_REFIT_ROUNDS:,} rounds. Lower n_rounds, or set refit=false."
            )
        frames = (
            Classed(context.rate, spectral, context.phones, self._vowels_by(context))
            if self.sound_classes
            else spectral
        )
        n_classes = 2 if self.sound_classes else 1
        training = vary(frames)
        negatives = Negatives(
            training, n_speakers=self.background_speakers, n_frames=self.background_frames, seed=context.seed
        )
        boost = Boost(
            training,
            n_steps=self.n_rounds,
            negatives=negatives,
            subset=self.subset,
            client_share=self._client_share,
            n_thresholds=self.n_thresholds,
            max_frames=self.client_frames,
            booster=self.booster,
            tolerance=self.brownboost_error if self.booster == "brownboost" else None,
            n_classes=n_classes,
            seed=context.seed,
        )
        if not (self.refit or self.mask or self.booster == "corrective"):
            return Votes(frames, models=boost)
        sessions = Sessions(training, n_columns=n_classes * spectral.width, seed=context.seed) if self.refit else None
        mask = Mask(*context.file(self.mask), spectral) if self.mask else None
        return Votes(frames, models=Reweigh(training, base=boost, sessions=sessions, mask=mask))
