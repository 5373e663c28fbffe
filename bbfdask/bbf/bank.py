"""One bank of binary features for all speakers, which turns an utterance into a vector of firing rates.

A bank is a dict of arrays: the `centres` of its broad sound classes and their `shares` of the background's frames; and,
sorted by their class `sound`, its `features` (k1, k2, threshold) and their `rates` on the background.
"""

from collections.abc import Mapping

import numpy as np
from scipy import fft
from scipy.special import expit

from bbfdask.bbf.scoring import Features

_N_SHAPES = 8  # cosines across the spectrum: enough to tell vowels from fricatives, and too few to tell voices
_PRIOR_FRAMES = 4  # a class with fewer frames than this keeps mostly the background's rates
_RAREST = 0.03
_BATCH, _STEP = 16, 0.5  # the features that a round of boosting adds, and the share of a Newton step that it takes
_PER_FEATURE = ("sound", "features", "rates")


def _nearest(frames: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (frames[:, : centres.shape[1]] @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)


def _centres(spectra: np.ndarray, n_classes: int) -> np.ndarray:
    """By k-means on the smoothed `spectra`, from equal slices of their level. A class that empties is dropped."""
    smooth = fft.idct(fft.dct(spectra, norm="ortho")[:, :_N_SHAPES], n=spectra.shape[1], norm="ortho")
    sound = smooth.sum(axis=1).argsort(kind="stable").argsort() * n_classes // len(smooth)
    for _ in range(20):
        centres = np.array([smooth[sound == c].mean(axis=0) for c in np.unique(sound)])
        sound = _nearest(smooth, centres)
    return centres[np.unique(sound)]


def draw(frames: np.ndarray, n_bins: int, n_features: int, n_classes: int, seed: int) -> dict[str, np.ndarray]:
    """A bank of about `n_features` random features for `frames`, whose first `n_bins` columns are the frame's own."""
    rng, centres = np.random.default_rng(seed), _centres(frames[:, :n_bins], n_classes)
    sound, parts = _nearest(frames, centres), []
    for c, wanted in enumerate(map(len, np.array_split(range(n_features), len(centres)))):
        own, n = frames[sound == c], 2 * wanted + 8
        k1 = rng.integers(n_bins, size=n)
        k2 = (k1 + rng.integers(1, frames.shape[1], size=n)) % frames.shape[1]
        at = rng.integers(len(own), size=n)  # a random frame's difference is a threshold at a random quantile
        features = np.column_stack([k1, k2, own[at, k1] - own[at, k2]])
        rates = Features(features).count(own) / len(own)
        kept = np.argsort(np.abs(rates - 0.5) > 0.5 - _RAREST, kind="stable")[:wanted]
        parts.append((np.full(wanted, c), features[kept], rates[kept]))
    columns = dict(zip(_PER_FEATURE, map(np.concatenate, zip(*parts, strict=True)), strict=True))
    return {"centres": centres, "shares": np.bincount(sound) / len(sound), **columns}


def subset(bank: Mapping[str, np.ndarray], chosen: np.ndarray) -> dict[str, np.ndarray]:
    return {**bank, **{name: bank[name][np.sort(chosen)] for name in _PER_FEATURE}}


class Bank:
    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._centres, self._sound, self._rates = arrays["centres"], arrays["sound"], arrays["rates"]
        self._features = [Features(arrays["features"][self._sound == c]) for c in range(len(self._centres))]
        self._origin, self._scale = np.arcsin(np.sqrt(self._rates)), np.sqrt(arrays["shares"])[self._sound]

    def sounds(self, frames: np.ndarray) -> np.ndarray:
        """The class of each frame."""
        return _nearest(frames, self._centres)

    def counts(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each feature, the frames of its class on which it fires, and all those of its class."""
        sound = self.sounds(frames)
        fired = np.concatenate([features.count(frames[sound == c]) for c, features in enumerate(self._features)])
        return fired, np.bincount(sound, minlength=len(self._features))[self._sound]

    def vector(self, frames: np.ndarray) -> np.ndarray:
        """How each feature's rate differs from the background's, on a scale where all are equally noisy."""
        fired, seen = self.counts(frames)
        rates = (fired + _PRIOR_FRAMES * self._rates) / (seen + _PRIOR_FRAMES)
        return ((np.arcsin(np.sqrt(rates)) - self._origin) * self._scale).astype(np.float32)


def _pairs(speaker: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """For each session, two partners of its own speaker and two of any. Sessions are sorted by speaker."""
    _, starts, which, counts = np.unique(speaker, return_index=True, return_inverse=True, return_counts=True)
    first = np.tile(np.arange(len(speaker)), 2)
    own = starts[which[first]] + rng.integers(counts[which[first]])
    first, second = np.tile(first, 2), np.concatenate([own, rng.integers(len(speaker), size=len(first))])
    return first[first != second], second[first != second]


def select(vectors: np.ndarray, speaker: np.ndarray, n_features: int, seed: int) -> np.ndarray:
    """The `n_features` columns of `vectors` that logistic boosting picks to tell pairs of one speaker from others.

    A weak learner is the product of a pair's standardized values in one column. Each round sees fresh candidates.
    """
    rng = np.random.default_rng(seed)
    first, second = _pairs(speaker, rng)
    same, margins, chosen = speaker[first] == speaker[second], np.zeros(len(first)), []
    rounds = np.array_split(range(n_features), -(-n_features // _BATCH))
    for places, candidates in zip(rounds, np.array_split(rng.permutation(vectors.shape[1]), len(rounds)), strict=True):
        values = vectors[:, candidates].astype(np.float32)
        values = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-6)
        products, belief = values[first] * values[second], expit(margins)
        errors, doubt = (same - belief).astype(np.float32), (belief * (1 - belief)).astype(np.float32)
        best = np.argsort(-(errors @ products) / np.sqrt(doubt @ products**2 + 1), kind="stable")[: len(places)]
        terms = np.column_stack([products[:, best], np.ones(len(first))])
        margins += _STEP * terms @ np.linalg.solve((terms.T * doubt) @ terms + np.eye(len(best) + 1), errors @ terms)
        chosen.append(candidates[best])
    return np.concatenate(chosen)
