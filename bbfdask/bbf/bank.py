"""One bank of binary features for all speakers, which turns an utterance into a vector of firing rates.

Frames are divided into a few broad sound classes, and each feature looks at one class. A bank is a dict of arrays:

- `centres` (n_classes, n_bins): the smoothed mean spectrum of each class;
- `shares` (n_classes,): each class's share of the background's frames;
- `sound` (n_features,): each feature's class, in ascending order;
- `features` (n_features, 3): each feature's k1, k2 and threshold;
- `rates` (n_features,): the share of the background's frames of its class on which each feature fires.
"""

import math
from collections.abc import Mapping

import numpy as np
from scipy import fft
from scipy.special import expit

from bbfdask.bbf.scoring import Features

_N_COSINES = 8  # across the spectrum: enough to tell vowels from fricatives, and too few to tell voices
_K_MEANS_ITERATIONS = 20
_PRIOR_FRAMES = 4  # a class with fewer frames than this keeps mostly the background's rates
_RAREST = 0.03  # a feature that fires, or fails to, on a smaller share of the frames says too little
_FEATURES_A_ROUND = 16
_STEP = 0.5  # the share of a Newton step that a round of boosting takes
_PER_FEATURE = ("sound", "features", "rates")


def _nearest_centre(frames: np.ndarray, centres: np.ndarray) -> np.ndarray:
    spectra = frames[:, : centres.shape[1]]
    # The nearest centre c is the one with the greatest x.c - |c|^2 / 2.
    return (spectra @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)


def _find_centres(spectra: np.ndarray, n_classes: int) -> np.ndarray:
    """Run k-means on the smoothed `spectra`, starting from equal slices by level. A class that empties is dropped."""
    cosines = fft.dct(spectra, norm="ortho")[:, :_N_COSINES]
    smooth = fft.idct(cosines, n=spectra.shape[1], norm="ortho")
    rank_by_level = smooth.sum(axis=1).argsort(kind="stable").argsort()
    sound = rank_by_level * n_classes // len(smooth)
    for _ in range(_K_MEANS_ITERATIONS):
        centres = np.array([smooth[sound == c].mean(axis=0) for c in np.unique(sound)])
        sound = _nearest_centre(smooth, centres)
    return centres[np.unique(sound)]


def _partners(k1: np.ndarray, n_bins: int, n_columns: int, reach: int | None, rng: np.random.Generator) -> np.ndarray:
    """Draw another column for each of `k1`: in any frame, and within `reach` bins of it if there is a reach."""
    columns = np.arange(n_columns)
    distance = np.abs(columns % n_bins - np.arange(n_bins)[:, None])
    is_allowed = (distance <= (reach or n_bins)) & (columns != np.arange(n_bins)[:, None])
    allowed_first = np.argsort(~is_allowed, axis=1, kind="stable")
    return allowed_first[k1, rng.integers(is_allowed.sum(axis=1)[k1])]


def _draw_features(
    frames: np.ndarray, n_bins: int, n_wanted: int, reach: int | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return random features (n_wanted, 3) for one class's `frames`, and their firing rates on those."""
    n_drawn, n_columns = 2 * n_wanted + 8, frames.shape[1]  # with spares, to stand in for those that say too little
    k1 = rng.integers(n_bins, size=n_drawn)
    k2 = _partners(k1, n_bins, n_columns, reach, rng)
    frame = rng.integers(len(frames), size=n_drawn)  # a random frame's difference is a threshold at a random quantile
    features = np.column_stack([k1, k2, frames[frame, k1] - frames[frame, k2]])
    rates = Features(features).count(frames) / len(frames)
    is_lopsided = np.abs(rates - 0.5) > 0.5 - _RAREST
    kept = np.argsort(is_lopsided, kind="stable")[:n_wanted]
    return features[kept], rates[kept]


def draw(
    frames: np.ndarray, n_bins: int, n_features: int, n_classes: int, seed: int, reach: int | None = None
) -> dict[str, np.ndarray]:
    """Find the sound classes of the background, and draw random features for each.

    Parameters
    ----------
    frames : ndarray (n_frames, n_columns)
        A sample of the background's frames.
    n_bins : int
        How many of the first columns are the frame's own bins. Any others are those of later frames.
    n_features : int
        The size of the bank, which the classes share evenly.
    n_classes : int
        The most sound classes.
    seed : int
    reach : int, optional
        How many bins apart a feature's two may lie. Near ones see the slopes of the spectrum, which a channel's smooth
        curve moves little.

    Returns
    -------
    dict of ndarray
        A bank, as the module describes it.
    """
    rng = np.random.default_rng(seed)
    centres = _find_centres(frames[:, :n_bins], n_classes)
    sound = _nearest_centre(frames, centres)
    sizes = [len(part) for part in np.array_split(range(n_features), len(centres))]
    drawn = [_draw_features(frames[sound == c], n_bins, size, reach, rng) for c, size in enumerate(sizes)]
    return {
        "centres": centres,
        "shares": np.bincount(sound) / len(sound),
        "sound": np.repeat(np.arange(len(centres)), sizes),
        "features": np.concatenate([features for features, _ in drawn]),
        "rates": np.concatenate([rates for _, rates in drawn]),
    }


def subset(bank: Mapping[str, np.ndarray], chosen: np.ndarray) -> dict[str, np.ndarray]:
    """Return the bank that has only the features at the positions `chosen`."""
    in_order = np.sort(chosen)
    return {**bank, **{name: bank[name][in_order] for name in _PER_FEATURE}}


def _stabilized(rates: np.ndarray) -> np.ndarray:
    """Apply the arcsine transform, after which a rate's sampling noise no longer depends on the rate."""
    return np.arcsin(np.sqrt(rates))


class Bank:
    """A bank that is ready to be applied to frames (n_frames, n_columns).

    Parameters
    ----------
    arrays : mapping of ndarray
        What `draw` or `subset` returns.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._centres, self._sound, self._rates = arrays["centres"], arrays["sound"], arrays["rates"]
        self._by_class = [Features(arrays["features"][self._sound == c]) for c in range(len(self._centres))]
        self._origin = _stabilized(self._rates)
        self._scale = np.sqrt(arrays["shares"])[self._sound]  # a rare class has few frames, and so noisy rates

    def sounds(self, frames: np.ndarray) -> np.ndarray:
        """Return the number of each frame's sound class."""
        return _nearest_centre(frames, self._centres)

    def counts(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return for each feature the number of frames that it fires on, and the number of frames in its class."""
        sound = self.sounds(frames)
        n_fired = np.concatenate([features.count(frames[sound == c]) for c, features in enumerate(self._by_class)])
        class_sizes = np.bincount(sound, minlength=len(self._by_class))
        return n_fired, class_sizes[self._sound]

    def vector(self, frames: np.ndarray) -> np.ndarray:
        """Return how each feature's rate differs from the background's, on a scale where all are equally noisy."""
        n_fired, n_seen = self.counts(frames)
        rates = (n_fired + _PRIOR_FRAMES * self._rates) / (n_seen + _PRIOR_FRAMES)
        return ((_stabilized(rates) - self._origin) * self._scale).astype(np.float32)


def _session_pairs(speaker: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Pair each session with two of its own speaker and two of any. Return the positions of both partners."""
    _, starts, speaker_index, counts = np.unique(speaker, return_index=True, return_inverse=True, return_counts=True)
    each_twice = np.tile(np.arange(len(speaker)), 2)
    owner = speaker_index[each_twice]
    of_own_speaker = starts[owner] + rng.integers(counts[owner])
    of_any_speaker = rng.integers(len(speaker), size=len(each_twice))
    first, second = np.tile(each_twice, 2), np.concatenate([of_own_speaker, of_any_speaker])
    distinct = first != second
    return first[distinct], second[distinct]


def _boosting_round(
    learners: np.ndarray, labels: np.ndarray, log_odds: np.ndarray, n_wanted: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `n_wanted` best columns of `learners` (n_pairs, n_candidates), and what they add to `log_odds`."""
    probabilities = expit(log_odds)
    residuals = (labels - probabilities).astype(np.float32)
    curvatures = (probabilities * (1 - probabilities)).astype(np.float32)
    merits = (residuals @ learners) / np.sqrt(curvatures @ learners**2 + 1)
    best = np.argsort(-merits, kind="stable")[:n_wanted]
    # A Newton step on the best learners and a bias, with a ridge of one.
    terms = np.column_stack([learners[:, best], np.ones(len(labels))])
    hessian = (terms.T * curvatures) @ terms + np.eye(len(best) + 1)
    return best, _STEP * terms @ np.linalg.solve(hessian, residuals @ terms)


def select(vectors: np.ndarray, speaker: np.ndarray, n_features: int, seed: int) -> np.ndarray:
    """Choose by logistic boosting the features that tell pairs of one speaker's sessions from other pairs.

    A weak learner is the product of a pair's standardized values in one column. Each round sees fresh candidates.

    Parameters
    ----------
    vectors : ndarray (n_sessions, n_candidates)
        Each session's vector on a bank of candidates.
    speaker : ndarray (n_sessions,)
        Each session's speaker. A speaker's sessions are adjacent.
    n_features : int
        How many to choose.
    seed : int

    Returns
    -------
    ndarray (n_features,)
        The chosen columns of `vectors`.
    """
    rng = np.random.default_rng(seed)
    first, second = _session_pairs(speaker, rng)
    labels = np.where(speaker[first] == speaker[second], 1.0, 0.0)
    n_rounds = math.ceil(n_features / _FEATURES_A_ROUND)
    quotas = [len(part) for part in np.array_split(range(n_features), n_rounds)]
    candidate_groups = np.array_split(rng.permutation(vectors.shape[1]), n_rounds)
    log_odds, chosen = np.zeros(len(labels)), []
    for quota, candidates in zip(quotas, candidate_groups, strict=True):
        values = vectors[:, candidates].astype(np.float32)
        values = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-6)
        best, change = _boosting_round(values[first] * values[second], labels, log_odds, quota)
        log_odds += change
        chosen.append(candidates[best])
    return np.concatenate(chosen)
