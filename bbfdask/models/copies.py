"""Finding the recordings that hold the same sound.

Two are candidates if some of their peaks form the same triangles, at one offset in time. They are copies if about half
of all their peaks then meet, wherever the two overlap.
"""

from itertools import combinations

import numpy as np
import pandas as pd

from bbfdask.matrices import Matrices

_N_FOLLOWING = 4  # a peak forms triangles with so many of the next
_MOST_PARTNERS = 8  # of equal triangles, each is paired with only so many, so that a common one costs little
_LEAST_CORNERS = 2  # of equal triangles
_LEAST_PEAKS, _LEAST_SHARE = 14, 0.45  # that meet
_LEAST_FRAMES = 40  # a click, or one word, can be the same twice by chance
_N_BINS = 256
_NEARBY = (np.arange(-2, 2)[:, None] * _N_BINS + np.arange(-1, 2)).ravel()  # frames around an offset and the one before


def _equal_triangles(anchors: np.ndarray, frame: np.ndarray, bin_: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Return the pairs (n, 2) of `anchors`, all of one bin, that begin equal triangles in two recordings."""
    codes, peaks = [], []
    for second, third in combinations(range(1, _N_FOLLOWING + 1), 2):
        own = anchors[anchors + third < len(owner)]
        own = own[owner[own + third] == owner[own]]
        sides = [
            bin_[own + second],
            bin_[own + third],
            frame[own + second] - frame[own],
            frame[own + third] - frame[own],
        ]
        codes.append(np.ravel_multi_index(sides, (_N_BINS,) * 4, mode="clip"))
        peaks.append(own)
    code, peak = np.concatenate(codes), np.concatenate(peaks)
    order = np.lexsort((peak, code))
    code, peak, pairs = code[order], peak[order], []
    for step in range(1, _MOST_PARTNERS + 1):
        at = np.flatnonzero((code[step:] == code[:-step]) & (owner[peak[step:]] != owner[peak[:-step]]))
        pairs.append(np.column_stack([peak[at], peak[at + step]]))
    return np.unique(np.concatenate(pairs), axis=0)


def _overlap(ours: np.ndarray, theirs: np.ndarray, offset: int) -> tuple[int, int] | None:
    """Return our first and last frame that meet one of `theirs`, `offset` frames later, if enough of the peaks do."""
    ours = ours[(ours[:, 0] + offset >= theirs[0, 0] - 1) & (ours[:, 0] + offset <= theirs[-1, 0] + 1)]
    if len(ours) < _LEAST_PEAKS:
        return None
    theirs = theirs[(theirs[:, 0] - offset >= ours[0, 0] - 2) & (theirs[:, 0] - offset <= ours[-1, 0] + 2)]
    our_places, their_places = (each.astype(np.int64) @ [_N_BINS, 1] for each in (ours, theirs))
    met = ours[np.isin(our_places[:, None] + offset * _N_BINS + _NEARBY, their_places).any(axis=1), 0]
    are_enough = len(met) >= max(_LEAST_PEAKS, _LEAST_SHARE * min(len(ours), len(theirs)))
    return (met[0], met[-1]) if are_enough and met[-1] - met[0] >= _LEAST_FRAMES else None


def find_copies(peaks: Matrices) -> pd.DataFrame:
    """Find the pairs of recordings that share a stretch of sound.

    Parameters
    ----------
    peaks : Matrices
        For each recording, the frame and the bin (n_peaks, 2) of its peaks, in the order of time. Bins are under 256.

    Returns
    -------
    DataFrame
        The numbers of the `first` and the `second` recording; the frames at which the stretch has its `start` and its
        `end` in the first; and the `offset` of those in the second.
    """
    (frame, bin_), owner = peaks.rows.T, np.repeat(np.arange(len(peaks), dtype=np.int32), peaks.sizes)
    found = [_equal_triangles(np.flatnonzero(bin_ == each), frame, bin_, owner) for each in np.unique(bin_)]
    ours, theirs = np.concatenate([np.empty((0, 2), int), *found]).T
    pairs = pd.DataFrame({"first": owner[ours], "second": owner[theirs], "offset": frame[theirs] - frame[ours]})
    pairs = pairs[pairs.duplicated(["first", "second"], keep=False)]
    # A cut between two frames moves some peaks by one more than the others.
    votes = pd.concat([pairs, pairs.assign(offset=pairs["offset"] + 1)]).value_counts()
    best = votes[votes >= _LEAST_CORNERS].reset_index().drop_duplicates(["first", "second"])
    rows = [
        (first, second, *overlap, offset)
        for first, second, offset, _ in sorted(best.itertuples(index=False))
        if (overlap := _overlap(peaks[first], peaks[second], offset))
    ]
    return pd.DataFrame(rows, columns=["first", "second", "start", "end", "offset"], dtype=int)
