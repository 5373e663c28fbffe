"""The background as the per-client boosting systems hold it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bbfdask.stages.kinds import Arrays, Background, Fit, Fitted, Utterance
from bbfdask.stages.sampling import sessions, some_speakers, spread

_UTTERANCES_EACH = 20
_LEAST_SESSIONS, _MOST_SESSIONS, _SESSION_BYTES = 12, 3000, 2**28
_SESSIONS_EACH = 3  # on average, where that leaves speakers out


@dataclass(frozen=True)
class Negatives(Fit):
    """The frames that every client is trained against, with the speaker of each."""

    name = "negatives"

    n_speakers: int
    n_frames: int
    seed: int

    def select(self, background: Sequence[Utterance]) -> Sequence[Utterance]:
        return spread(some_speakers(background, self.n_speakers, self.seed), _UTTERANCES_EACH * self.n_speakers)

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
    version = 2

    n_columns: int
    seed: int

    @property
    def _most_sessions(self) -> int:
        from bbfdask.bbf.refit import TILE_FRAMES

        return max(min(_MOST_SESSIONS, _SESSION_BYTES // (4 * TILE_FRAMES * self.n_columns)), _LEAST_SESSIONS)

    def select(self, background: Sequence[Utterance]) -> Sequence[Utterance]:
        most = self._most_sessions // _SESSIONS_EACH
        return spread(some_speakers(background, most, self.seed), _MOST_SESSIONS // _SESSIONS_EACH, least_each=2)

    def fit(self, data: Background, fitted: Fitted) -> Arrays:
        from bbfdask.bbf.refit import as_tile

        chosen = sessions(self.source, data, self._most_sessions, self.seed)
        found = [(*as_tile(frames), speaker) for speaker, frames in chosen]
        return dict(zip(("tiles", "n_frames", "speaker"), map(np.array, zip(*found, strict=True)), strict=True))
