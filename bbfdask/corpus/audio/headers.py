"""The rate and length of recordings, for the few manifests and folders that cannot be understood without them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import soundfile as sf

from bbfdask.corpus.audio.sources import AudioError


class Length(NamedTuple):
    """The sample rate and the duration of a recording; NaN if it cannot be used."""

    rate: float
    seconds: float


def measure(path: str) -> Length:
    """Return the true length of a recording, which is found by decoding it."""
    from bbfdask.corpus.audio.probe import probe  # slow to import, and commands that read only lists seldom come here

    try:
        facts = probe(Path(path))
    except (AudioError, OSError, ValueError):
        return Length(np.nan, np.nan)
    return Length(facts.rate, facts.n_samples / facts.rate)


def _header(path: str) -> Length:
    try:
        with sf.SoundFile(path) as audio:
            return Length(audio.samplerate, audio.frames / audio.samplerate)
    except (sf.LibsndfileError, TypeError, ValueError):
        return measure(path)


def read_headers(paths: pd.Series) -> pd.DataFrame:
    """Return the `rate` and `seconds` that each file declares, indexed like `paths`; NaN if it cannot be used."""
    numbers, distinct = pd.factorize(paths)
    facts = np.array([_header(path) for path in distinct], float).reshape(-1, 2)
    return pd.DataFrame(facts[numbers], index=paths.index, columns=["rate", "seconds"])
