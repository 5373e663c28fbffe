"""The kernel that scores MAP-adapted means."""

from functools import partial

import numpy as np

from bbfdask.jit import kernel


@partial(kernel, any_order=True)
def adapted_densities(
    offsets: np.ndarray, half_squares: np.ndarray, best: np.ndarray, deviations: np.ndarray, densities: np.ndarray
) -> np.ndarray:
    """Return a speaker model's log densities (top, n_frames), from the background's on the Gaussians `best`.

    Where a mean moves by the whitened offset o, the log density of a frame whose whitened deviation from the old mean
    is x gains o.x - |o|^2 / 2. `offsets` is (C, F), `half_squares` (C,) and `deviations` (top, n_frames, F).
    """
    result = np.empty_like(densities)
    for m in range(best.shape[0]):
        for t in range(best.shape[1]):
            offset, deviation, total = offsets[best[m, t]], deviations[m, t], np.float32(0)
            for k in range(len(offset)):
                total += offset[k] * deviation[k]
            result[m, t] = densities[m, t] + total - half_squares[best[m, t]]
    return result
