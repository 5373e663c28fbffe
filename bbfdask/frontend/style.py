"""How someone speaks, apart from the words: the pace and the pauses."""

import numpy as np

# The least and greatest usual value of each measure.
_RANGES = np.array([(np.log(5), np.log(40)), (0, 1.5), (0, 0.6)])
_N_CURVES = 12
N_MEASURES, N_MARKS = len(_RANGES), len(_RANGES) * _N_CURVES
_SHARES = np.array([0.5, 0.25, 0.25])  # of each measure, in the likeness of two styles


def style_of(n_letters: int, regions: np.ndarray) -> np.ndarray:
    """Return the log of the letters in a second of speech, the pauses in a second, and the share of time in pauses.

    `regions` (n, 2) are the starts and ends of the speech, in seconds. What lies before and after it is no pause.

    >>> style_of(3, np.array([(5.0, 7.0), (8.0, 9.0)])).tolist()
    [0.0, 0.25, 0.25]
    """
    speech, whole = np.diff(regions).sum(), regions[-1, 1] - regions[0, 0]
    return np.array([np.log(max(n_letters, 1) / speech), (len(regions) - 1) / whole, 1 - speech / whole])


def marks(style: np.ndarray) -> np.ndarray:
    """Return a vector of length one, whose product with another's falls as the two styles differ.

    Each measure is marked on a row of bell curves.
    """
    places = np.clip((style - _RANGES[:, 0]) / np.diff(_RANGES)[:, 0], 0, 1) * (_N_CURVES - 1)
    curves = np.exp(-0.5 * (np.arange(_N_CURVES) - places[:, None]) ** 2)
    return (curves / np.linalg.norm(curves, axis=1, keepdims=True) * np.sqrt(_SHARES)[:, None]).ravel()
