"""The best binary feature for a set of labelled frames, over all pairs of bins and all thresholds."""

import math
from typing import NamedTuple

import numpy as np

from bbfdask.bbf import search_kernels as kernels
from bbfdask.bbf.layout import ROW_PADDING, aligned
from bbfdask.errors import InputError

MAX_BINS = 4096
_BINS_TOGETHER = 4  # their pairs are visited together, so that their rows stay in the cache
_SAMPLE_FRAMES = 256  # on which each pair's usual difference is measured


class Stump(NamedTuple):
    """The feature ``x[k1] - x[k2] >= threshold``, which votes for the speaker, and its errors.

    Stumps compare as tuples, and the least is the best: ties go to the least k1, then k2, then threshold.
    """

    errors: int
    k1: int
    k2: int
    threshold: float


def _pairs_of_bins(n_bins: int, part: tuple[int, int]) -> np.ndarray:
    """Return one part of all pairs (n_pairs, 2) with k1 < k2. The kernels try each pair in both orders."""
    index, n_parts = part
    k1, k2 = np.triu_indices(n_bins, 1)
    pairs = np.column_stack([k1, k2])[np.argsort(k2 // _BINS_TOGETHER, kind="stable")]
    return np.ascontiguousarray(np.array_split(pairs, n_parts)[index])


def _starting_cuts(n_pairs: int) -> np.ndarray:
    """Return every pair's first cuts, on both sides of zero and around the code of its usual difference."""
    positive = np.linspace(56, 90, kernels.FIRST_CUTS // 2)
    return np.tile(np.concatenate([-positive[::-1], positive]).astype(np.int8), n_pairs)


class Search:
    """An exact search on subsets of one set of frames, which gets faster as it learns from earlier rounds.

    Parameters
    ----------
    frames : ndarray (n_frames, n_bins)
        Their differences are taken in float32.
    is_speaker : ndarray of bool (n_frames,)
        Which frames a feature should fire on.
    n_thresholds : int, optional
        Try only this many of a pair's differences as thresholds, evenly spaced in sorted order (the thesis's N_thd).
        By default, each one is tried.
    part : (int, int)
        (i, n) covers the i-th of n ranges of pairs. The least `Stump` of all parts is that of the whole.

    Examples
    --------
    >>> search = Search(np.array([[0, 1], [0, 2], [0, 4], [0, 5]]), np.array([False, False, True, True]))
    >>> search.best(rows=np.arange(4), counts=np.ones(4, np.int64))
    Stump(errors=0, k1=1, k2=0, threshold=4.0)
    """

    def __init__(
        self,
        frames: np.ndarray,
        is_speaker: np.ndarray,
        *,
        n_thresholds: int | None = None,
        part: tuple[int, int] = (0, 1),
    ) -> None:
        frames, is_speaker = np.ascontiguousarray(frames, np.float32), np.ascontiguousarray(is_speaker, np.bool_)
        if frames.ndim != 2 or not len(frames) or is_speaker.shape != (len(frames),):
            raise InputError("The search needs a matrix of at least one frame, and one label for each frame.")
        n_bins = frames.shape[1]
        if not 2 <= n_bins <= MAX_BINS:
            raise InputError(f"The search needs 2 to {MAX_BINS} bins a frame, not {n_bins}. Change n_fft.")
        if not (np.isfinite(frames.min()) and np.isfinite(frames.max())):
            raise InputError("The frames hold NaN or infinite values.")
        self._frames, self._is_speaker, self._n_bins = frames, is_speaker, n_bins
        self._n_thresholds = n_thresholds or 0  # the kernels take 0 for all
        self._pairs = _pairs_of_bins(n_bins, part)
        sample = frames[:: math.ceil(len(frames) / _SAMPLE_FRAMES)]
        self._floors = kernels.find_floors(np.ascontiguousarray(sample.T), self._pairs)
        self._cuts = _starting_cuts(len(self._pairs))  # each round leaves them better placed for the next
        self._make_room(0)

    def _make_room(self, stride: int) -> None:
        self._values = aligned(stride * self._n_bins, np.float32)  # the drawn frames, bin by bin
        self._weights, self._codes = aligned(stride, np.uint8), aligned(stride, np.int8)

    def best(self, rows: np.ndarray, counts: np.ndarray) -> Stump:
        """Return the feature with the fewest errors on the subset that holds frame ``rows[i]`` ``counts[i]`` times."""
        slots, weights, runs = kernels.lay_out(self._is_speaker, rows, counts)
        stride = len(slots) + ROW_PADDING
        if len(self._codes) < stride:
            self._make_room(stride + stride // 8)  # for a larger draw too
        kernels.gather(self._frames, slots, self._values, stride)
        self._weights[: len(slots)] = weights
        rank, threshold = kernels.search(
            values=self._values,
            stride=stride,
            n_bins=self._n_bins,
            weights=self._weights[: len(slots)],
            runs=runs,
            codes=self._codes[: len(slots)],
            pairs=self._pairs,
            floors=self._floors,
            first_cuts=self._cuts,
            n_thresholds=self._n_thresholds,
        )
        errors, pair = divmod(rank, self._n_bins**2)
        k1, k2 = divmod(pair, self._n_bins)
        return Stump(errors, k1, k2, threshold)
