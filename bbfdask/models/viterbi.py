"""The best path through a left-to-right model (Viterbi, 1967)."""

import numpy as np

from bbfdask.jit import kernel

SKIP = 5.0  # what each state that is passed over takes off a path's log likelihood


@kernel
def best_path(likelihoods: np.ndarray) -> tuple[float, np.ndarray]:
    """Lead frames through the states in their order. States may be skipped, at the start and the end too.

    Parameters
    ----------
    likelihoods : ndarray (n_frames, n_states)
        Their natural logarithms.

    Returns
    -------
    float
        Their sum along the best path, less `SKIP` for each state that it does not visit.
    ndarray (n_frames,)
        The state of each frame on that path.

    Examples
    --------
    >>> best_path(np.array([[0.0, -9, -9], [-9, -1, -9], [-9, -1, -9]]))
    (-7.0, array([0, 1, 1]))
    """
    n_frames, n_states = likelihoods.shape
    came_from = np.empty((n_frames, n_states), np.int64)
    totals = likelihoods[0] - SKIP * np.arange(n_states)
    for frame in range(1, n_frames):
        arriving, source = -np.inf, 0  # the best way into this state from an earlier one
        for state in range(n_states):
            staying = totals[state]
            totals[state] = max(staying, arriving) + likelihoods[frame, state]
            came_from[frame, state] = state if staying >= arriving else source
            arriving -= SKIP
            if staying >= arriving:
                arriving, source = staying, state
    totals -= SKIP * np.arange(n_states - 1, -1, -1)
    path = np.full(n_frames, totals.argmax())
    for frame in range(n_frames - 1, 0, -1):
        path[frame - 1] = came_from[frame, path[frame]]
    return totals.max(), path
