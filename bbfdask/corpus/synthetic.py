"""Synthetic source-filter voices, for the demo and the tests. They sound like vowels, not like speech."""

from pathlib import Path

import numpy as np
import pandas as pd
import soundfile as sf
from scipy import signal

from bbfdask.files import replacing, write_text

# Roughly the first four formants of six vowels, in Hz.
_VOWELS = np.array([
    [300, 2250, 3000, 3700], [480, 1900, 2550, 3500], [720, 1200, 2500, 3500],
    [550, 880, 2450, 3400], [330, 900, 2300, 3300], [500, 1450, 2450, 3450],
])  # fmt: skip


class Voice:
    """A pitch, a vocal tract and a way of saying each vowel."""

    def __init__(self, rng: np.random.Generator, sex: str) -> None:
        self._pitch = rng.uniform(*((175, 250) if sex == "f" else (90, 145)))
        self._formants = _VOWELS * rng.normal(1.14 if sex == "f" else 1, 0.04) * rng.normal(1, 0.05, 4)
        self._formants *= rng.normal(1, 0.02, _VOWELS.shape)
        self._bandwidths = np.array([70, 100, 140, 190]) * rng.uniform(0.7, 1.4, 4)
        self._tilt, self._breath = rng.uniform(0.8, 0.96), rng.uniform(0.005, 0.03)

    def _syllable(self, rng: np.random.Generator, rate: int) -> np.ndarray:
        n = int(rng.uniform(0.12, 0.28) * rate)
        pitch = self._pitch * np.linspace(rng.normal(1, 0.09), rng.normal(1, 0.09), n)
        pulses = np.diff(np.floor(np.cumsum(pitch) / rate), prepend=0)
        sound = signal.lfilter([1], [1, -self._tilt], pulses - pulses.mean()) + self._breath * rng.standard_normal(n)
        formants = np.minimum(rng.choice(self._formants) * rng.normal(1, 0.03, 4), 0.47 * rate)
        for pole in np.exp((2j * formants - self._bandwidths) * np.pi / rate):
            sound = signal.lfilter([1], [1, -2 * pole.real, abs(pole) ** 2], sound)
        sound *= signal.windows.tukey(n, 0.4) * rng.uniform(0.5, 1) / sound.std()
        return np.append(sound, np.zeros(int(rng.uniform(0.01, 0.08) * rate)))

    def say(self, rng: np.random.Generator, seconds: float, rate: int) -> np.ndarray:
        """Return `seconds` of random syllables at `rate` Hz, over faint noise."""
        n_syllables = int(seconds / 0.13) + 1  # enough even if all are the shortest
        sound = np.concatenate([self._syllable(rng, rate) for _ in range(n_syllables)])[: int(seconds * rate)]
        return 0.08 * sound + 0.0008 * rng.standard_normal(len(sound))


def write_corpus(
    folder: Path, *, n_speakers: int = 40, n_sessions: int = 2, n_takes: int = 4, seconds: float = 3, rate: int = 16000
) -> Path:
    """Write a corpus of synthetic voices as SPEAKER/SESSION/TAKE.flac. Files that exist are left alone.

    Parameters
    ----------
    folder
        Where to write.
    n_speakers, n_sessions, n_takes
        The speakers in all, the sessions of each, and the takes in each session.
    seconds, rate
        The length of each take, and its sample rate in hertz.

    Returns
    -------
    Path
        The corpus's manifest.
    """
    rows = []
    for i in range(n_speakers):
        speaker, sex = f"voice{i:02}", "fm"[i % 2]
        voice = Voice(np.random.default_rng(i), sex)
        for session, take in np.ndindex(n_sessions, n_takes):
            name = f"{speaker}/s{session}/{take}.flac"
            rows.append((name, speaker, f"s{session}", sex))
            if not (path := folder / name).exists():
                gain, colour = np.random.default_rng([i, session, 1]).uniform([0.8, -0.1], [1.2, 0.1])
                sound = signal.lfilter(
                    [gain, colour], [1], voice.say(np.random.default_rng([i, session, take, 2]), seconds, rate)
                )
                with replacing(path) as scratch:
                    sf.write(scratch, sound, rate, format="FLAC")
    if not (manifest := folder / "manifest.csv").exists():
        write_text(manifest, pd.DataFrame(rows, columns=["path", "speaker", "session", "sex"]).to_csv(index=False))
    return manifest
