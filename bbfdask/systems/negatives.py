"""The background as the per-client boosting systems hold it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bbfdask.keys import number
from bbfdask.systems.sampling import sessions, spread
from bbfdask.systems.stages import Arrays, Background, Fit, Fitted, Utterance

_UTTERANCES_EACH = 20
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
        return spread([each for each in background if each.speaker in chosen], _UTTERANCES_EACH * self.n_speakers)

    def fit(self, data: Background, fitted: Fitted) -> Arrays:
        # Each frame draws a lot, and a speaker's lowest lots stay: a fair sample that never holds all their speech.
        kept: dict[int, list[np.ndarray]] = defaultdict(list)
        for utterance, rows in data:
            frames = self.source.frames(rows)
            lots = utterance.lots(self.seed, len(frames))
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
class Sessions(Fit):
    """A tile of frames from each of many short background sessions."""

    name = "sessions"

    seed: int

    def select(self, background: Sequence[Utterance]) -> Sequence[Utterance]:
        return spread(background, _MOST_SESSIONS // 3)

    def fit(self, data: Background, fitted: Fitted) -> Arrays:
        from bbfdask.bbf.refit import TILE_FRAMES, as_tile

        most = min(_MOST_SESSIONS, _SESSION_BYTES // (TILE_FRAMES * 4 * next(iter(data))[1].shape[1]))
        found = [(*as_tile(frames), speaker) for speaker, frames in sessions(self.source, data, most, self.seed)]
        return dict(zip(("tiles", "n_frames", "speaker"), map(np.array, zip(*found, strict=True)), strict=True))
