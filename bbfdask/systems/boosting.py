"""The stages of a system that boosts one model for each client."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from bbfdask.keys import number
from bbfdask.systems.base import Context, Settings
from bbfdask.systems.stages import (
    Arrays,
    Background,
    Enrolment,
    Fit,
    Fitted,
    PerUtterance,
    Refined,
    Scorer,
    Stepper,
    Stepwise,
    Tests,
    Utterance,
)
from bbfdask.systems.variants import sessions, spread

_SECONDS_PER_DIFFERENCE = 1.5e-10  # of the search, for each pair of bins and drawn frame
_MOST_SESSIONS, _SESSION_BYTES = 3000, 2**28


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
        for utterance, rows in data:
            frames = np.concatenate(self.source.pieces(rows))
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
    client_share: float | None
    n_thresholds: int | None
    max_frames: int
    seed: int

    def start(self, enrolment: Enrolment, fitted: Fitted, part: tuple[int, int]) -> Stepper:
        from bbfdask.bbf.boost import Booster  # Numba is slow to import, and only workers need it

        pool = fitted[self.negatives]
        return Booster(
            self.client(enrolment), pool["frames"][enrolment.others(pool["speaker"])], subset=self.subset,
            client_share=self.client_share, n_thresholds=self.n_thresholds, seed=number(self.seed, enrolment.key),
            part=part,
        )  # fmt: skip

    def client(self, enrolment: Enrolment) -> np.ndarray:
        stride = -(-sum(map(len, enrolment.data)) // self.max_frames)
        return np.concatenate([frames[::stride] for rows in enrolment.data for frames in self.source.pieces(rows)])

    def step_seconds(self, n_rows: int, shapes: Callable[[Fit, str], tuple[int, ...]]) -> float:
        n_frames, n_bins = shapes(self.negatives, "frames")
        return (n_frames + min(n_rows, self.max_frames)) * self.subset * n_bins**2 / 2 * _SECONDS_PER_DIFFERENCE


@dataclass(frozen=True)
class Sessions(Fit):
    """A tile of frames from each of many short background sessions."""

    name = "sessions"

    seed: int

    def select(self, background: Sequence[Utterance]) -> Sequence[Utterance]:
        return spread(background, _MOST_SESSIONS // 3)

    def fit(self, data: Background, fitted: Fitted) -> Arrays:
        from bbfdask.bbf.refit import TILE_FRAMES, as_tile

        most = min(_MOST_SESSIONS, _SESSION_BYTES // (TILE_FRAMES * next(iter(data))[1][0].nbytes))
        found = [(*as_tile(frames), speaker) for speaker, frames in sessions(self.source, data, most, 500, self.seed)]
        return dict(zip(("tiles", "n_frames", "speaker"), map(np.array, zip(*found, strict=True)), strict=True))


@dataclass(frozen=True)
class Refit(Refined):
    """The boosted features with new weights, and one that always fires, whose weight is the offset."""

    name = "refit"
    dims = ("feature", "k1_k2_threshold_weight")

    base: Boost
    sessions: Sessions

    def refine(self, model: np.ndarray, enrolment: Enrolment, fitted: Fitted) -> np.ndarray:
        from bbfdask.bbf import refit
        from bbfdask.bbf.scoring import Features

        pool, features, client = fitted[self.sessions], Features(model), self.base.client(enrolment)
        others = enrolment.others(pool["speaker"])
        rates = (features.count_tiles(pool["tiles"]) / pool["n_frames"][:, None])[others]
        weights = refit.discriminant(features.count(client) / len(client), rates, pool["speaker"][others])
        weights, offset = refit.standardized(weights, rates)
        return np.vstack([np.column_stack([model[:, :3], weights]), [0, 0, 0, offset]])


@dataclass(frozen=True)
class Votes(Scorer):
    """The mean vote of a model's features over a test's frames."""

    name = "votes"

    def score(self, models: Sequence[np.ndarray], tests: Tests, fitted: Fitted) -> Iterator[np.ndarray]:
        from bbfdask.bbf.scoring import ModelSet, normalized

        ready = ModelSet([normalized(model) for model in models] if isinstance(self.models, Boost) else models)
        return (ready.score(frames, chosen) for frames, chosen in tests)


class BoostingSettings(Settings):
    n_rounds: int = Field(512, ge=1, le=100_000, description="Features in a model. More can be added later.")
    subset: float = Field(0.05, gt=0, le=1, description="The share of the frames drawn in each round.")
    n_thresholds: int | None = Field(None, ge=1, description="Candidate thresholds for each pair; none means all.")
    background_speakers: int = Field(250, ge=1, description="The most background speakers to train against.")
    background_frames: int = Field(200, ge=1, description="The most speech frames from each of them.")
    client_frames: int = Field(100_000, ge=1, description="A longer enrolment is thinned out to this many frames.")
    client_share: float | None = Field(
        None, gt=0, lt=1, description="The client's share of the weight at the start; none means its share of frames."
    )
    refit: bool = Field(False, description="Weigh the features anew, by how their rates vary within speakers.")

    def boosted(self, frames: PerUtterance, training: PerUtterance, context: Context) -> Scorer:
        """Score `frames`, with models that are trained on the pieces of `training`."""
        negatives = Negatives(training, self.background_speakers, self.background_frames, context.seed)
        boost = Boost(
            training, self.n_rounds, negatives, self.subset, self.client_share, self.n_thresholds, self.client_frames,
            context.seed,
        )  # fmt: skip
        return Votes(frames, Refit(training, boost, Sessions(training, context.seed)) if self.refit else boost)
