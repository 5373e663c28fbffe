"""The stages of a system that boosts one model for each client."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from bbfdask.errors import InputError
from bbfdask.keys import number
from bbfdask.systems.base import Settings
from bbfdask.systems.stages import (
    Arrays,
    Background,
    Enrolment,
    Fit,
    Fitted,
    PerUtterance,
    Scorer,
    Stepper,
    Stepwise,
    Tests,
    Utterance,
)

_SECONDS_PER_DIFFERENCE = 1.5e-10  # of the search, for each pair of bins and drawn frame


@dataclass(frozen=True)
class Negatives(Fit):
    """The frames that every client is trained against, with the speaker of each."""

    name = "negatives"

    n_speakers: int
    n_frames: int
    seed: int

    def select(self, background: Sequence[Utterance]) -> Sequence[Utterance]:
        speakers = sorted(
            {utterance.speaker for utterance in background}, key=lambda s: number(self.seed, "negatives", s)
        )
        chosen = set(speakers[: self.n_speakers])
        return [utterance for utterance in background if utterance.speaker in chosen]

    def fit(self, data: Background, fitted: Fitted) -> Arrays:
        # Each frame draws a lot, and a speaker's lowest lots stay: a fair sample that never holds all their speech.
        kept: dict[int, list[np.ndarray]] = defaultdict(list)
        for utterance, frames in data:
            lots = np.random.default_rng(number(self.seed, utterance.content)).random(len(frames))
            best = np.argsort(lots)[: self.n_frames]
            lots, frames = lots[best], frames[best]
            if earlier := kept[utterance.speaker]:
                lots, frames = np.concatenate([earlier[0], lots]), np.concatenate([earlier[1], frames])
            best = np.argsort(lots)[: self.n_frames]
            kept[utterance.speaker] = [lots[best], frames[best]]
        speakers = sorted(kept)
        return {
            "frames": np.concatenate([kept[speaker][1] for speaker in speakers]),
            "speaker": np.repeat(speakers, [len(kept[speaker][1]) for speaker in speakers]),
        }


@dataclass(frozen=True)
class Boost(Stepwise):
    name = "boost"
    dims = ("round", "k1_k2_threshold_alpha")

    negatives: Negatives
    subset: float
    n_thresholds: int | None
    max_frames: int
    seed: int

    def start(self, enrolment: Enrolment, fitted: Fitted, part: tuple[int, int]) -> Stepper:
        from bbfdask.bbf.boost import Booster  # Numba is slow to import, and only workers need it

        pool = fitted[self.negatives]
        others = pool["frames"][~np.isin(pool["speaker"], enrolment.own)] if enrolment.own else pool["frames"]
        if not len(others):
            raise InputError("The background has no speaker besides the client. Add other speakers to it.")
        stride = -(-sum(map(len, enrolment.data)) // self.max_frames)
        client = np.concatenate([frames[::stride] for frames in enrolment.data])
        seed = number(self.seed, enrolment.key)
        return Booster(client, others, subset=self.subset, n_thresholds=self.n_thresholds, seed=seed, part=part)

    def step_seconds(self, n_rows: int, shapes: Callable[[Fit, str], tuple[int, ...]]) -> float:
        n_frames, n_bins = shapes(self.negatives, "frames")
        return (n_frames + min(n_rows, self.max_frames)) * self.subset * n_bins**2 / 2 * _SECONDS_PER_DIFFERENCE


@dataclass(frozen=True)
class Votes(Scorer):
    """The mean vote of a model's features over a test's frames."""

    name = "votes"

    def score(self, models: Sequence[np.ndarray], tests: Tests, fitted: Fitted) -> Iterator[np.ndarray]:
        from bbfdask.bbf.scoring import ModelSet

        ready = ModelSet(models)
        return (ready.score(frames, chosen) for frames, chosen in tests)


class BoostingSettings(Settings):
    n_rounds: int = Field(512, ge=1, le=100_000, description="Features in a model. More can be added later.")
    subset: float = Field(0.05, gt=0, le=1, description="The share of the frames drawn in each round.")
    n_thresholds: int | None = Field(None, ge=1, description="Candidate thresholds for each pair; none means all.")
    background_speakers: int = Field(250, ge=1, description="The most background speakers to train against.")
    background_frames: int = Field(200, ge=1, description="The most speech frames from each of them.")
    client_frames: int = Field(100_000, ge=1, description="A longer enrolment is thinned out to this many frames.")

    def boosted(self, frames: PerUtterance, seed: int) -> Scorer:
        negatives = Negatives(frames, self.background_speakers, self.background_frames, seed)
        models = Boost(frames, self.n_rounds, negatives, self.subset, self.n_thresholds, self.client_frames, seed)
        return Votes(frames, models)
