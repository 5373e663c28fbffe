"""An extractor of one's own, for the study in docs/studies.md."""

import numpy as np
from scipy.signal import spectrogram


def mean_spectrum(samples, rate):
    """Return the shape of the mean log spectrum of the louder half of a recording, and its deviation."""
    _, _, power = spectrogram(np.pad(samples, (0, 256)), rate, nperseg=256)
    logs = np.log(power + 1e-12)
    loud = logs[:, logs.mean(axis=0) >= np.median(logs.mean(axis=0))]
    return np.concatenate([loud.mean(axis=1) - loud.mean(), loud.std(axis=1)])
