"""Random rooms, sounds and microphones, as what they do to mel bands. A network's training mixes them into its crops.

That costs a small part of doing it to the samples, so every crop can have a condition of its own.
"""

import numpy as np
from numpy.random import Generator
from scipy import fft

from bbfdask.frontend import channels, noises
from bbfdask.frontend.cepstra import PREEMPHASIS, fft_length, mel_bank, mel_centres, mel_powers
from bbfdask.frontend.waveform import Waveform

_SOUNDS = (*[noises.steady, noises.everyday] * 3, noises.hum, noises.music)  # in their proportions
_SOUND_SECONDS = 3
_EARLY_FRAMES, _LATE_FRAMES = 2, 54  # of a room's response: the first colour the voice, and the rest trail it
_LINE_CHANCE = 0.4


def _rooms(rng: Generator, n: int, rate: int, shift: int, averaging: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the power gains of the early sound (n, n_mels), and of each later frame (n, n_frames, n_mels)."""
    responses = np.zeros((n, (_EARLY_FRAMES + _LATE_FRAMES) * shift), np.float32)
    for row in responses:
        response = channels.room(rng, rate)[: len(row)]
        row[: len(response)] = response
    early, late = np.split(responses, [_EARLY_FRAMES * shift], axis=1)
    n_fft = 2 * (len(averaging) - 1)
    early, late = (np.abs(fft.rfft(part, n_fft)) ** 2 @ averaging for part in (early, late.reshape(n, -1, shift)))
    return early, np.pad(late, ((0, 0), (_EARLY_FRAMES, 0), (0, 0)))


def _microphone(rng: Generator, rate: int, hertz: np.ndarray) -> np.ndarray:
    """Return a power gain at each of `hertz`. Narrowband speech has often come down a telephone line too."""
    gain_db = channels.microphone(rng, rate)
    if rate <= 8000 and rng.random() < _LINE_CHANCE:
        gain_db += channels.telephone_line(rng, rate)
    return 10 ** (np.interp(hertz, np.linspace(0, rate / 2, len(gain_db)), gain_db) / 10)


def draw_conditions(rng: Generator, n: int, rate: int, window: int, shift: int, n_mels: int) -> dict[str, np.ndarray]:
    """Draw `n` sounds, and some times as many rooms and microphones, for frames of `window` samples, `shift` apart.

    Returns
    -------
    dict of ndarray
        - `sounds` (n, n_frames, n_mels): the power of each band, at any level;
        - `early` (2 n, n_mels) and `late` (2 n, n_frames, n_mels): each room's power gains, by their delay;
        - `microphones` (8 n, n_mels): power gains;
        - `loudness` (n_mels,): weights that add bands up to the power before pre-emphasis;
        - `widths` (n_mels,): how many bins of the spectrum each band takes in.
    """
    bank, hertz = mel_bank(n_mels, fft_length(window), rate), mel_centres(n_mels, rate)
    widths = np.maximum(bank.sum(axis=0), 1e-6)
    samples = (_SOUNDS[i % len(_SOUNDS)](rng, rng, _SOUND_SECONDS * rate, rate) for i in range(n))
    sounds = [mel_powers(Waveform.of(each / (each.std() + 1e-20), rate), window, shift, n_mels) for each in samples]
    early, late = _rooms(rng, 2 * n, rate, shift, bank / widths)
    emphasis = 1 + PREEMPHASIS**2 - 2 * PREEMPHASIS * np.cos(2 * np.pi * np.maximum(hertz, 100) / rate)
    microphones = [_microphone(rng, rate, hertz) for _ in range(8 * n)]
    found = {"sounds": sounds, "early": early, "late": late, "microphones": microphones}
    return {
        name: np.array(each, np.float32)
        for name, each in (found | {"loudness": 1 / emphasis, "widths": widths}).items()
    }
