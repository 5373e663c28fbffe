"""Endless batches for a network's training: crops of speech, each as a new voice and in a condition of its own.

All of it is made on the device that trains, from stored spectra, by the same operations for every batch.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bbfdask.models import Arrays

CROP_FRAMES = 200
_ROOM_CHANCE, _MICROPHONE_CHANCE = 0.4, 0.8
# The chance of each added sound, and the range of how many decibels it lies under the voice.
_SOUND, _BABBLE, _DISTORTION = (0.5, 5, 35), (0.15, 17, 33), (0.15, 12, 35)
_MASKED_SHARE = 0.1  # of the bands at most, so that no voice is known by one region alone
_ROOM_FFT = 256  # frames, which hold a crop and a room's tail
_NEPERS_A_DECIBEL = math.log(10) / 10


class Speech(NamedTuple):
    """What crops are cut from.

    Attributes
    ----------
    spectra : ndarray (n_frames, n_bins) of uint8
        Power in steps of `step_db`, speaker after speaker.
    speakers, n_frames : ndarray (n_here,)
        The number of each speaker who is in `spectra`, among all that the network learns, and their frames.
    banks : ndarray (n_voices, n_bins, n_mels)
        The mel filters that make each voice of a speaker. The first leave the voice as it is.
    conditions
        What `frontend.band_conditions.draw_conditions` gives, or None to leave the speech as it was recorded.
    mean_share, floor
        As for `frontend.cepstra.relative_log_bands`.
    """

    spectra: np.ndarray
    step_db: float
    speakers: np.ndarray
    n_frames: np.ndarray
    banks: np.ndarray
    conditions: Arrays | None
    mean_share: float
    floor: float


class Crops:
    """Cuts `speech` on `device`. A speaker's chance grows with the square root of their frames."""

    def __init__(self, speech: Speech, device: str) -> None:
        def there(array: np.ndarray) -> Tensor:
            return torch.as_tensor(array, device=device)

        self._speech, self._device = speech, device
        self._spectra, self._speakers, self._n_frames = map(there, (speech.spectra, speech.speakers, speech.n_frames))
        self._firsts = self._n_frames.cumsum(0) - self._n_frames
        self._chances = there(np.sqrt(speech.n_frames).cumsum() / np.sqrt(speech.n_frames).sum())
        self._banks = there(speech.banks).to(torch.bfloat16 if device == "cuda" else torch.float32)
        self._conditions = {name: there(array) for name, array in (speech.conditions or {}).items()}
        if self._conditions:
            self._conditions["late"] = torch.fft.rfft(self._conditions["late"], _ROOM_FFT, dim=1)

    def _uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, device=self._device)

    def _integers(self, limit: int, *shape: int) -> Tensor:
        return torch.randint(limit, shape, device=self._device)

    def _cut(self, voice: Tensor) -> tuple[Tensor, Tensor]:
        """Return the band powers (n, CROP_FRAMES, n_mels) of a crop in each `voice`, and each crop's speaker."""
        who = torch.searchsorted(self._chances, self._uniform(len(voice)).double()).clamp(max=len(self._chances) - 1)
        n_frames = self._n_frames[who, None]
        n_starts = torch.where(n_frames > CROP_FRAMES, n_frames - CROP_FRAMES, n_frames)
        frames = (self._uniform(len(voice), 1) * n_starts).long() + torch.arange(CROP_FRAMES, device=self._device)
        steps = self._spectra[self._firsts[who, None] + frames % n_frames]  # too few frames are repeated
        power = torch.exp(steps * (self._speech.step_db * _NEPERS_A_DECIBEL)).to(self._banks.dtype)
        return torch.bmm(power, self._banks[voice]).float(), self._speakers[who]

    def _level(self, bands: Tensor) -> Tensor:
        return (bands @ self._conditions["loudness"]).mean(dim=1)[:, None, None] + 1e-20

    def _gain(self, n: int, chance: float, least_db: float, most_db: float) -> Tensor:
        under_db = least_db + (most_db - least_db) * self._uniform(n, 1, 1)
        return torch.exp(-under_db * _NEPERS_A_DECIBEL) * (self._uniform(n, 1, 1) < chance)

    def _in_rooms(self, bands: Tensor) -> tuple[Tensor, Tensor]:
        """Return the voice as the room colours it, and the room's tail. Together they have a level of one."""
        early, late, n = self._conditions["early"], self._conditions["late"], len(bands)
        room, is_in_room = self._integers(len(early), n), self._uniform(n, 1, 1) < _ROOM_CHANCE
        bands = bands / self._level(bands)
        tail = torch.fft.irfft(torch.fft.rfft(bands, _ROOM_FFT, dim=1) * late[room], _ROOM_FFT, dim=1)
        tail = tail[:, :CROP_FRAMES].clamp(min=0) * is_in_room
        voice = bands * torch.where(is_in_room, early[room, None], 1.0)
        level = self._level(voice + tail)
        return voice / level, tail / level

    def _sounds(self, voice: Tensor) -> Tensor:
        """Return what else is heard beside each `voice`: a sound, other talk, and noise that follows its level."""
        sounds, widths, n = self._conditions["sounds"], self._conditions["widths"], len(voice)
        frames = self._integers(sounds.shape[1], n, 1) + torch.arange(CROP_FRAMES, device=self._device)
        sound = sounds[self._integers(len(sounds), n, 1), frames % sounds.shape[1]]
        babble = voice.roll(1, 0) + voice.roll(2, 0) + voice.roll(3, 0)
        distortion = voice.mean(dim=2, keepdim=True) * (widths / widths.mean())
        added = sound * (self._gain(n, *_SOUND) / self._level(sound))
        return added + babble * self._gain(n, *_BABBLE) + distortion * self._gain(n, *_DISTORTION)

    def _in_conditions(self, bands: Tensor) -> Tensor:
        microphones, widths, n = self._conditions["microphones"], self._conditions["widths"], len(bands)
        voice, tail = self._in_rooms(bands)
        other = tail + self._sounds(voice)
        total = voice + other + 1e-20
        # Two sounds in one band add up by their phases, so their powers do only on average.
        spread = (voice * other).sqrt() / total * (2 / widths.clamp(min=2)).sqrt()
        gains = microphones[self._integers(len(microphones), n), None]
        gains = torch.where(self._uniform(n, 1, 1) < _MICROPHONE_CHANCE, gains, 1.0)
        return total * torch.exp(spread * torch.randn_like(total)) * gains

    def _logs(self, bands: Tensor) -> Tensor:
        logs = torch.log(bands + self._speech.floor * bands.mean(dim=(1, 2), keepdim=True) + 1e-20)
        spectrum, share = logs.mean(dim=1, keepdim=True), self._speech.mean_share
        return logs - (share * spectrum + (1 - share) * spectrum.mean(dim=2, keepdim=True))

    def _masked(self, logs: Tensor) -> Tensor:
        n, _, n_mels = logs.shape
        band, first = torch.arange(n_mels, device=self._device), self._integers(n_mels, n, 1, 1)
        return logs * ((band < first) | (band >= first + self._integers(int(_MASKED_SHARE * n_mels) + 1, n, 1, 1)))

    def batch(self, n: int) -> tuple[Tensor, Tensor]:
        """Return `n` crops (n, CROP_FRAMES, n_mels), and the class of each, which stands for a voice of a speaker."""
        voice = self._integers(len(self._banks), n)
        bands, speaker = self._cut(voice)
        logs = self._logs(self._in_conditions(bands) if self._conditions else bands)
        return self._masked(logs), speaker * len(self._banks) + voice

    def as_recorded(self, n: int) -> Tensor:
        """Return `n` crops of the speakers' own voices, with nothing added or masked."""
        return self._logs(self._cut(torch.zeros(n, dtype=torch.long, device=self._device))[0])
