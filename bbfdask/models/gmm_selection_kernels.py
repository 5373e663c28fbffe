"""The kernel that weighs frames against their selected Gaussians."""

from functools import partial

import numpy as np

from bbfdask.jit import kernel


@partial(kernel, any_order=True)
def selected_products(coefficients: np.ndarray, terms: np.ndarray, best: np.ndarray) -> np.ndarray:
    """Return the products of each frame's `terms` (n_frames, n_terms) with the `coefficients` of its `best` Gaussians.

    `best` and the result are (n_selected, n_frames).
    """
    products = np.empty(best.shape, np.float32)
    for t in range(best.shape[1]):
        for m in range(best.shape[0]):
            own, frame, total = coefficients[best[m, t]], terms[t], np.float32(0)
            for k in range(len(frame)):
                total += own[k] * frame[k]
            products[m, t] = total
    return products
