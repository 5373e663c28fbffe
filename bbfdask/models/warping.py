"""Dynamic time warping (Sakoe and Chiba, 1978)."""

import numpy as np

from bbfdask.jit import kernel


@kernel
def _distances(frame: np.ndarray, columns: np.ndarray, distances: np.ndarray) -> None:
    """Leave in `distances` how far `frame` is from each of `columns`. The inner loops run in vector lanes."""
    distances[:] = 0
    for k, value in enumerate(frame):
        for j in range(len(distances)):
            distances[j] += (value - columns[k, j]) * (value - columns[k, j])
    for j in range(len(distances)):
        distances[j] = np.sqrt(distances[j])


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
    columns, distances = np.ascontiguousarray(second.T), np.empty(len(second), second.dtype)
    for frame in first:
        _distances(frame, columns, distances)
        diagonal, left, costs[0] = costs[0], np.inf, np.inf
        for j, distance in enumerate(distances):
            above = costs[j + 1]
            costs[j + 1] = left = min(min(diagonal + distance, above), left) + distance
            diagonal = above
    return costs[-1] / (len(first) + len(second))
