"""The rate and length of recordings, for the few manifests and folders that cannot be understood without them."""

from pathlib import Path

import numpy as np
import pandas as pd
import soundfile as sf

from bbfdask.corpus.audio.sources import AudioError


def measure(path: str) -> tuple[float, float]:
    """The sample rate and the seconds of a recording, found by decoding it; NaN if it cannot be used."""
    from bbfdask.corpus.audio.probe import probe  # slow to import, and commands that read only lists seldom come here

    try:
        facts = probe(Path(path))
    except (AudioError, OSError, ValueError):
        return np.nan, np.nan
    return facts.rate, facts.n_samples / facts.rate


def _header(path: str) -> tuple[float, float]:
    try:
        with sf.SoundFile(path) as audio:
            return audio.samplerate, audio.frames / audio.samplerate
    except (sf.LibsndfileError, TypeError, ValueError):
        return measure(path)


def read_headers(paths: pd.Series) -> pd.DataFrame:
    """The `rate` and `seconds` that each file declares, indexed like `paths`; NaN if it cannot be used."""
    numbers, distinct = pd.factorize(paths)
    facts = np.array([_header(path) for path in distinct], float).reshape(-1, 2)
    return pd.DataFrame(facts[numbers], index=paths.index, columns=["rate", "seconds"])
