"""Plain, slow versions of the kernels, written from the thesis's text."""

import numpy as np


def best_stump(frames, is_client, n_thresholds=None):
    frames = np.asarray(frames, np.float32)
    found = []
    for k1 in range(frames.shape[1]):
        for k2 in set(range(frames.shape[1])) - {k1}:
            differences = frames[:, k1] - frames[:, k2]
            thresholds = np.unique(differences)
            if n_thresholds and len(thresholds) > n_thresholds:
                thresholds = thresholds[np.arange(n_thresholds) * len(thresholds) // n_thresholds]
            errors = ((differences >= thresholds[:, None]) != is_client).sum(axis=1)
            found.append((errors.min(), k1, k2, thresholds[errors.argmin()]))
    return min(found)


def fires(row, frames):
    return frames[:, int(row[0])] - frames[:, int(row[1])] >= np.float32(row[2])


def score(model, frames):
    return sum(row[3] * fires(row, frames) for row in model).mean() / model[:, 3].sum()
