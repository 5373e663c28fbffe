"""The background as the systems that boost a model for each speaker hold it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bbfdask.bbf.refit import TILE_FRAMES, as_tile
from bbfdask.models import Arrays
from bbfdask.stages.data import Background, Utterance
from bbfdask.stages.kinds import Fit, Fitted
from bbfdask.stages.sampling import sessions, some_speakers, spread
from bbfdask.stages.workload import FitCost, Workload

_UTTERANCES_EACH = 20
_LEAST_SESSIONS, _MOST_SESSIONS, _SESSION_BYTES = 12, 3000, 2**28
_SESSIONS_EACH = 3  # on average, where that leaves speakers out


@dataclass(frozen=True)
class Negatives(Fit):
    """The frames that every speaker model is trained against, with the speaker of each."""

    name = "negatives"
    holds = "the spectra of single frames of the background's speech, grouped by speaker"

    n_speakers: int
    n_frames: int
    seed: int

    def select(self, background: Sequence[Utterance]) -> Sequence[Utterance]:
        return spread(some_speakers(background, self.n_speakers, self.seed), _UTTERANCES_EACH * self.n_speakers)

    def cost(self, given: Workload) -> FitCost:
        n_bytes = given.nbytes * min(given.n_speakers * self.n_frames / max(given.n_frames, 1), 1)
        return FitCost(alone=1e-7 * given.n_frames, nbytes=n_bytes, held=2 * n_bytes)

    def _lowest(self, keys: np.ndarray, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lowest = np.argsort(keys)[: self.n_frames]
        return keys[lowest], frames[lowest]

    def fit(self, data: Background, fitted: Fitted) -> Arrays:
        # A speaker's frames with the lowest random keys stay: a fair sample that never holds all their speech.
        kept_keys, kept_frames = dict[int, np.ndarray](), dict[int, np.ndarray]()
        for utterance, rows in data:
            speaker, frames = utterance.speaker, self.source.frames(rows)
            keys, frames = self._lowest(utterance.random_keys(self.seed, len(frames)), frames)
            if speaker in kept_keys:
                keys, frames = self._lowest(
                    np.append(kept_keys[speaker], keys), np.vstack([kept_frames[speaker], frames])
                )
            kept_keys[speaker], kept_frames[speaker] = keys, frames
        speakers = sorted(kept_frames)
        return {
            "frames": np.concatenate([kept_frames[speaker] for speaker in speakers]),
            "speaker": np.repeat(speakers, [len(kept_frames[speaker]) for speaker in speakers]),
        }


@dataclass(frozen=True)
class Sessions(Fit):
    """A tile of frames from each of many short background sessions."""

    name = "sessions"
    holds = "the spectra of frames from short stretches of the background's speech, grouped by speaker"
    version = 2

    n_columns: int
    seed: int

    @property
    def _most_sessions(self) -> int:
        return max(min(_MOST_SESSIONS, _SESSION_BYTES // (4 * TILE_FRAMES * self.n_columns)), _LEAST_SESSIONS)

    def select(self, background: Sequence[Utterance]) -> Sequence[Utterance]:
        most = self._most_sessions // _SESSIONS_EACH
        return spread(some_speakers(background, most, self.seed), _MOST_SESSIONS // _SESSIONS_EACH, least_each=2)

    def cost(self, given: Workload) -> FitCost:
        n_bytes = min(given.n_sessions, self._most_sessions) * 4 * TILE_FRAMES * self.n_columns
        return FitCost(alone=2e-9 * given.nbytes, nbytes=n_bytes, held=2 * n_bytes)

    def fit(self, data: Background, fitted: Fitted) -> Arrays:
        chosen = sessions(self.source, data, self._most_sessions, self.seed)
        tiles, n_frames, speakers = zip(*((*as_tile(frames), speaker) for speaker, frames in chosen), strict=True)
        return {"tiles": np.array(tiles), "n_frames": np.array(n_frames), "speaker": np.array(speakers)}
