"""Dynamic time warping (Sakoe and Chiba, 1978)."""

import numpy as np

from bbfdask.jit import kernel


@kernel
def warp_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The mean Euclidean distance along the best alignment of two sequences of frames. A diagonal step counts twice.

    >>> warp_distance(np.array([[0.0], [1.0], [2.0]]), np.array([[0.0], [0.0], [1.0], [2.0], [2.0]]))
    0.0
    """
    costs = np.full(len(second) + 1, np.inf)
    costs[0] = 0
    for i in range(len(first)):
        diagonal, costs[0] = costs[0], np.inf
        for j in range(len(second)):
            square = 0.0
            for k in range(first.shape[1]):
                square += (first[i, k] - second[j, k]) ** 2
            distance = np.sqrt(square)
            diagonal, costs[j + 1] = costs[j + 1], min(diagonal + distance, costs[j], costs[j + 1]) + distance
    return costs[-1] / (len(first) + len(second))
