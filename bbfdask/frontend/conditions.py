"""Random recording conditions. One condition can be put on many recordings, as one office is on all its callers."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bbfdask.frontend import channels, noises


class Chances(NamedTuple):
    """The probability that a condition has each part: a fault from channels.py, or a sound from noises.py.

    `under_db` is the range of how far a sound lies under the voice, and `most_gain_db` how far the level may move.
    """

    room: float
    microphone: float
    clipping: float
    codec: float
    telephone_band: float
    steady: float
    everyday: float
    hum: float
    music: float
    under_db: tuple[float, float]
    most_gain_db: float
    machine: float = 0
    resonances: float = 0
    gate: float = 0


TRAINING = Chances(
    room=0.4, microphone=0.75, clipping=0.12, codec=0.15, telephone_band=0.08,
    steady=0.45, everyday=0.3, hum=0.2, music=0.12, under_db=(6, 35), most_gain_db=10,
)  # fmt: skip
# A system copes with the kinds of condition that it has trained on, and the world has others. So a calibration meets
# three more kinds, and fewer parts at once, which would mask each other. The level stays: no description shows it.
CALIBRATION = Chances(
    room=0.3, microphone=0.4, clipping=0.12, codec=0.08, telephone_band=0.08,
    steady=0.2, everyday=0.12, hum=0.15, music=0.12, under_db=(6, 26), most_gain_db=0,
    machine=0.15, resonances=0.15, gate=0.1,
)  # fmt: skip


class Condition(NamedTuple):
    """A room, its sounds, a microphone and what follows it, all drawn from `seed`."""

    seed: int
    chances: Chances = TRAINING

    def apply(self, samples: np.ndarray, rate: int, take: Generator) -> np.ndarray:
        """Make speech sound as if it was recorded in this condition.

        Parameters
        ----------
        samples : ndarray (n_samples,)
        rate : int
            In hertz.
        take : Generator
            Chooses which stretch of the condition's sounds is heard.

        Returns
        -------
        ndarray (n_samples,)
        """
        if not samples.any():
            return samples
        chances, sound = self.chances, samples.astype(np.float32)
        sources = [
            (noises.steady, chances.steady), (noises.everyday, chances.everyday), (noises.hum, chances.hum),
            (noises.music, chances.music), (noises.machine, chances.machine),
        ]  # fmt: skip
        # A stream for each part, so that no part's draws depend on the recording's length.
        place, device, amplifier, codec, *kinds = np.random.default_rng(self.seed).spawn(4 + len(sources))
        if place.random() < chances.room:
            sound = channels.convolved(sound, channels.room(place, rate))
        level = float(sound.std())
        for kind, (noise, chance) in zip(kinds, sources, strict=True):
            if kind.random() < chance:
                under_db = kind.uniform(*chances.under_db)
                heard = noise(kind, take, len(sound), rate)
                sound += heard * np.float32(level * 10 ** (-under_db / 20) / (heard.std() + 1e-20))
        if device.random() < chances.microphone:
            sound = channels.filtered(sound, channels.microphone(device, rate))
        if amplifier.random() < chances.clipping:
            sound = channels.clipped(sound, amplifier)
        if codec.random() < chances.codec:
            sound = channels.coded(sound, rate, codec)
        if codec.random() < chances.telephone_band and rate > 8000:
            sound = channels.filtered(sound, channels.band_limit(4000, rate))
        gain_db = device.uniform(-chances.most_gain_db, chances.most_gain_db)
        if device.random() < chances.resonances:
            sound = channels.filtered(sound, channels.jagged(device, device.uniform(2, 6)))
        if codec.random() < chances.gate:
            sound = channels.gated(sound, rate, codec)
        return sound * np.float32(samples.std() * 10 ** (gain_db / 20) / (sound.std() + 1e-20))
