"""Who speaks when in one recording. The shipped network finds that, whatever system then judges the voices."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import uniform_filter1d

from bbfdask.frontend.cepstra import mel_powers, relative_log_bands
from bbfdask.frontend.vad import marked
from bbfdask.frontend.waveform import Waveform, inside
from bbfdask.models import linear, voices
from bbfdask.models.voice_net import VoiceNet
from bbfdask.stages.kinds import Fitted, FromAudio
from bbfdask.stages.networks import SHIFT_MS, WINDOW_MS
from bbfdask.stages.shipped import BAND_FLOOR, ShippedNetwork, shipped_network, usual_mean_share, usual_mels

HOP_FRAMES = 24
_MEAN_FRAMES = 200  # the mean spectrum is that of the crops that the network was trained on
_HOPS_AT_ONCE, _CONTEXT_HOPS = 250, 8
TURN = np.dtype([("start", float), ("end", float), ("voice", float)])


@dataclass(frozen=True)
class InWindows(FromAudio):
    """A stage that hears a recording's speech in overlapping windows, with the pauses left out."""

    network: ShippedNetwork

    @classmethod
    def at(cls, rate: int) -> Self:
        return cls(rate, shipped_network(rate))

    def windows(self, data: Waveform, fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers (n_hops, HOP_FRAMES) of the frames of each hop, and a unit vector of its window."""
        window, shift = data.n_samples(WINDOW_MS), data.n_samples(SHIFT_MS)
        powers = mel_powers(data, window, shift, usual_mels(self.rate))
        centres = data.centres(np.arange(len(powers)), window, shift)
        speech = np.flatnonzero(inside(marked(data).regions or (), centres) & powers.any(axis=1))
        frames = speech[: len(speech) - len(speech) % HOP_FRAMES].reshape(-1, HOP_FRAMES)
        network, vectors = fitted[self.network].prepared(VoiceNet), []
        for start in range(0, len(frames), _HOPS_AT_ONCE):
            first = max(start - _CONTEXT_HOPS, 0)
            bands = self._bands(powers[frames[first : start + _HOPS_AT_ONCE + _CONTEXT_HOPS].ravel()])
            vectors.append(network.in_windows(bands, HOP_FRAMES, voices.WINDOW_HOPS)[start - first :][:_HOPS_AT_ONCE])
        return frames, linear.unit(np.concatenate(vectors)) if vectors else np.empty((0, 0), np.float32)

    def _bands(self, powers: np.ndarray) -> np.ndarray:
        """Return what the network hears, with the mean spectrum taken around each frame."""
        logs, share = relative_log_bands(powers, 0, BAND_FLOOR), usual_mean_share(self.rate)
        spectra = uniform_filter1d(logs, _MEAN_FRAMES, axis=0)
        return logs - share * spectra - (1 - share) * spectra.mean(axis=1, keepdims=True)

    def work(self, seconds: float) -> float:
        return 1.5e-3 * seconds


@dataclass(frozen=True)
class FindTurns(InWindows):
    """A row of `TURN` for each stretch of one voice without a pause, in seconds. Voice 0 speaks most."""

    name = "find-turns"
    dims = ("turn", "start_end_voice")
    takes_whole_files = True

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        frames, vectors = self.windows(data, fitted)
        if not len(frames):
            return np.empty((0, len(TURN.descr)))
        frame, voice = frames.ravel(), np.repeat(voices.find_voices(vectors), HOP_FRAMES)
        firsts = np.flatnonzero((np.diff(frame, prepend=-2) > 1) | (np.diff(voice, prepend=-1) != 0))
        lasts = np.append(firsts[1:], len(frame)) - 1
        seconds = (np.column_stack([frame[firsts], frame[lasts] + 1]) * SHIFT_MS + (WINDOW_MS - SHIFT_MS) / 2) / 1000
        return np.column_stack([seconds, voice[firsts]])

    def nbytes(self, seconds: float) -> float:
        return TURN.itemsize * (1 + seconds / 2)


@dataclass(frozen=True)
class MeanWindow(InWindows):
    """The mean of the windows' vectors, or zeros if there is too little speech for one."""

    name = "mean-window"
    dims = ("session", "feature")

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        _, vectors = self.windows(data, fitted)
        if not len(vectors):
            return np.zeros((1, len(fitted[self.network]["output.bias"])), np.float32)
        return linear.unit(vectors.mean(axis=0, keepdims=True))
