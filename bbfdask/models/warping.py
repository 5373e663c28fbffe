"""Dynamic time warping (Sakoe and Chiba, 1978)."""

import numpy as np

from bbfdask.jit import kernel


@kernel
def warp_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Align two sequences of frames in time, and measure how far apart they then are.

    Parameters
    ----------
    first, second : ndarray (n_frames, n_features)
        They may differ in length.

    Returns
    -------
    float
        The mean Euclidean distance along the best alignment. A diagonal step counts twice, so that all alignments
        have the same total weight.

    Examples
    --------
    >>> warp_distance(np.array([[0.0], [1.0], [2.0]]), np.array([[0.0], [0.0], [1.0], [2.0], [2.0]]))
    0.0
    """
    # One row of the table of costs, overwritten from the left. Entry j + 1 is for frame j of `second`.
    costs = np.full(len(second) + 1, np.inf)
    costs[0] = 0
    for i in range(len(first)):
        diagonal, costs[0] = costs[0], np.inf
        for j in range(len(second)):
            square = 0.0
            for k in range(first.shape[1]):
                square += (first[i, k] - second[j, k]) ** 2
            distance = np.sqrt(square)
            left, above = costs[j], costs[j + 1]
            costs[j + 1] = min(diagonal + distance, left, above) + distance
            diagonal = above
    return costs[-1] / (len(first) + len(second))
