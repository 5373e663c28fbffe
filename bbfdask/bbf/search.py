"""The best binary feature for a set of labelled frames, over all pairs of bins and all thresholds."""

from typing import NamedTuple

import numpy as np

from bbfdask.bbf import search_kernels as kernels
from bbfdask.bbf.lanes import aligned
from bbfdask.errors import InputError

MAX_BINS = 4096
_TILE = 32  # bins whose pairs are visited together, so that their rows stay in the cache
_N_FAVOURITES = 32


class Stump(NamedTuple):
    """The feature ``x[k1] - x[k2] >= threshold``, which says "client", and its errors. The least tuple is the best."""

    errors: int
    k1: int
    k2: int
    threshold: float


class Search:
    """Searches subsets of one set of frames, round after round.

    `frames` is (n_frames, n_bins) and `is_client` (n_frames,). Differences are taken in float32, and each one is a
    candidate threshold, unless `n_thresholds` (the thesis's N_thd) keeps only that many, evenly spaced in sorted order.
    `part` (i, n) covers the i-th of n ranges of pairs; the least `Stump` of all parts is that of the whole.
    """

    def __init__(
        self,
        frames: np.ndarray,
        is_client: np.ndarray,
        *,
        n_thresholds: int | None = None,
        part: tuple[int, int] = (0, 1),
    ) -> None:
        self.frames = np.ascontiguousarray(frames, np.float32)
        self.is_client = np.ascontiguousarray(is_client, np.bool_)
        if self.frames.ndim != 2 or not len(self.frames) or self.is_client.shape != self.frames.shape[:1]:
            raise InputError("The search needs a matrix of at least one frame, and one label for each frame.")
        self.n_bins = self.frames.shape[1]
        if not 2 <= self.n_bins <= MAX_BINS:
            raise InputError(f"The search needs 2 to {MAX_BINS} bins a frame, not {self.n_bins}. Change n_fft.")
        if not (np.isfinite(self.frames.min()) and np.isfinite(self.frames.max())):
            raise InputError("The frames hold NaN or infinite values.")
        self._n_thresholds = n_thresholds or 0
        k1, k2 = np.triu_indices(self.n_bins, 1)
        pairs = np.column_stack([k1, k2])[np.argsort(k2 // _TILE, kind="stable")]
        self._pairs = np.ascontiguousarray(np.array_split(pairs, part[1])[part[0]])
        sample = self.frames[:: -(-len(self.frames) // 256)]
        self._floors = kernels.find_floors(np.ascontiguousarray(sample.T), self._pairs)
        half = np.linspace(56, 90, kernels.FIRST_CUTS // 2)
        self._cuts = np.tile(np.concatenate([-half[::-1], half]).astype(np.int8), len(self._pairs))
        self._promise = np.zeros(len(self._pairs), np.int64)
        self._values = aligned(0, np.float32)

    def best(self, rows: np.ndarray, counts: np.ndarray) -> Stump:
        """The best feature on the subset that holds frame ``rows[i]`` ``counts[i]`` times."""
        slots, weights, runs = kernels.lay_out(self.is_client, rows, counts)
        stride = len(slots) + 16  # an odd number of cache lines, so that rows do not compete for cache sets
        if len(self._values) < stride * self.n_bins:
            self._values = aligned((stride + stride // 8) * self.n_bins, np.float32)
        kernels.gather(self.frames, slots, self._values, stride)
        lane_weights = aligned(len(slots), np.uint8)
        lane_weights[:] = weights
        # Last round's runners-up go first: a good error early on prunes the rest.
        everyone = np.arange(len(self._pairs))
        favourites = (
            np.argpartition(self._promise, _N_FAVOURITES)[:_N_FAVOURITES] if len(everyone) > 1000 else everyone[:0]
        )
        rank, threshold = kernels.search(
            self._values, stride, self.n_bins, lane_weights, runs, aligned(len(slots), np.int8), self._pairs,
            np.concatenate([favourites, everyone]), self._floors, self._cuts, self._promise, self._n_thresholds,
        )  # fmt: skip
        errors, pair = divmod(rank, self.n_bins**2)
        return Stump(errors, pair // self.n_bins, pair % self.n_bins, threshold)


def best_stump(frames: np.ndarray, is_client: np.ndarray, *, n_thresholds: int | None = None) -> Stump:
    """The feature with the fewest errors on `frames`. Ties go to the least k1, then k2, then threshold.

    >>> best_stump(np.array([[0, 1], [0, 2], [0, 4], [0, 5]]), np.array([False, False, True, True]))
    Stump(errors=0, k1=1, k2=0, threshold=4.0)
    """
    search = Search(frames, is_client, n_thresholds=n_thresholds)
    return search.best(np.arange(len(frames)), np.ones(len(frames), np.int64))
