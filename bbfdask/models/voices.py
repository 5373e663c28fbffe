"""Sorting the windows of one recording by voice.

Window i is centred on hop i of the speech, and spans WINDOW_HOPS. To take one person for two costs little, since both
will be matched, but two who are taken for one may both be missed. So the threshold leans toward splitting.
"""

from itertools import pairwise

import numpy as np

from bbfdask.models import linear

WINDOW_HOPS = 7
_STRIDE = 3  # neighbouring windows hold much the same speech, so only every third is clustered
_UNLIKE = 0.4  # a cluster is a voice of its own if its windows have no greater mean cosine with a larger one's mean,
_MARGIN, _LARGE_SHARE = 0.16, 0.07  # or if it is large and they fit its own so much better, as with two in one room
_LEAST_HALF = 10  # hops in each half of a cluster, for that fit to be known
_SAME_VOICE = 0.4  # the mean cosine between the windows of two clusters that are joined
_LEAST_RUN = 6  # hops. A voice that never lasts so long is only the blend of two, where one follows the other.
_N_ITERATIONS = 2


def _sums(vectors: np.ndarray, voice: np.ndarray) -> np.ndarray:
    """Return the sum of the `vectors` of each `voice`, which are numbered from 0."""
    return (np.arange(voice.max() + 1)[:, None] == voice).astype(np.float32) @ vectors


def _lasting(voice: np.ndarray) -> np.ndarray:
    """Return the voices that somewhere last for _LEAST_RUN hops."""
    edges = [0, *(np.flatnonzero(np.diff(voice)) + 1).tolist(), len(voice)]
    return np.unique([voice[start] for start, stop in pairwise(edges) if stop - start >= _LEAST_RUN]).astype(int)


def _by_size(voice: np.ndarray) -> np.ndarray:
    """Number the voices anew, without gaps, from the one that has most hops."""
    return np.argsort(np.argsort(-np.bincount(voice), kind="stable"))[voice]


def _own_fit(vectors: np.ndarray) -> float:
    """Return the mean cosine of a cluster's windows with their true mean. Two halves keep chance out of it."""
    if (half := len(vectors) // 2) < _LEAST_HALF:
        return 0
    first, second = vectors[: half - WINDOW_HOPS // 2], vectors[half + WINDOW_HOPS // 2 :]
    return float(np.sqrt(max(first.mean(axis=0) @ second.mean(axis=0), 0)))


def _without_repeats(vectors: np.ndarray, voice: np.ndarray) -> np.ndarray:
    """Give the hops of each cluster that the larger ones explain to the nearest that is left. `voice` is by size."""
    sums, kept = _sums(vectors, voice), [0]
    for each in range(1, len(sums)):
        own = vectors[voice == each]
        cosines = own @ linear.unit(sums[kept]).T
        is_large = len(own) >= _LARGE_SHARE * len(vectors)  # a small one may be tight only for saying the same words
        if cosines.max(axis=1).mean() < max(_UNLIKE, _own_fit(own) - _MARGIN if is_large else 0):
            kept.append(each)
        else:
            np.add.at(sums, np.take(kept, cosines.argmax(axis=1)), own)
    return _by_size((vectors @ linear.unit(sums[kept]).T).argmax(axis=1))


def find_voices(vectors: np.ndarray) -> np.ndarray:
    """Say who speaks in each hop.

    Parameters
    ----------
    vectors : ndarray (n_hops, n_dims)
        The unit vector of the window around each hop.

    Returns
    -------
    ndarray of int (n_hops,)
        The voices are numbered from the one who speaks most.

    Examples
    --------
    >>> find_voices(np.eye(2)[[1] * 6 + [0] * 8]).tolist()
    [1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0]
    """
    from scipy.cluster.hierarchy import fcluster, linkage  # slow to import, and a short recording needs none
    from scipy.spatial.distance import squareform

    if len(vectors) < 2 * _LEAST_RUN:
        return np.zeros(len(vectors), int)
    some = vectors[::_STRIDE]
    tree = linkage(squareform(np.maximum(1 - some @ some.T, 0), checks=False), "average")
    means = linear.unit(_sums(some, fcluster(tree, 1 - _SAME_VOICE, "distance") - 1))
    for _ in range(_N_ITERATIONS):
        if not len(kept := _lasting((vectors @ means.T).argmax(axis=1))):
            return np.zeros(len(vectors), int)
        voice = _without_repeats(vectors, _by_size((vectors @ means[kept].T).argmax(axis=1)))
        means = linear.unit(_sums(vectors, voice))
    return voice
