"""Drawing and reweighting frames. Sums run in a fixed order, so every machine draws the same frames.

A feature is given as its `threshold` and the values of its `first` and `second` bin in every frame.
"""

import numpy as np

from bbfdask.jit import kernel

BLOCK = 8  # weights are summed in blocks of this many, and padded with zeros to whole blocks


@kernel
def reweight(
    weights: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    threshold: float,
    is_speaker: np.ndarray,
    beta: float,
    scale: float,
) -> None:
    """Multiply all weights by `scale`, and those of the frames that the feature gets right by `beta` too."""
    limit, right = np.float32(threshold), beta * scale
    for i in range(len(is_speaker)):
        weights[i] *= right if (first[i] - second[i] >= limit) == is_speaker[i] else scale


@kernel
def missed(
    weights: np.ndarray, first: np.ndarray, second: np.ndarray, threshold: float, is_speaker: np.ndarray
) -> float:
    """Return the weight of the frames that the feature gets wrong."""
    limit, sums = np.float32(threshold), np.zeros(256)
    for start in range(0, len(is_speaker), len(sums)):  # separate sums can run in vector lanes, in a fixed order
        w, a, b, labels = weights[start:], first[start:], second[start:], is_speaker[start : start + len(sums)]
        for i in range(len(labels)):
            sums[i] += w[i] if (a[i] - b[i] >= limit) != labels[i] else 0.0
    return sums.sum()


@kernel
def accumulate(weights: np.ndarray, running_totals: np.ndarray) -> None:
    """Set ``running_totals[b]`` to the weight of all blocks up to and including b."""
    total = 0.0
    for b in range(len(running_totals)):
        w = weights[b * BLOCK : (b + 1) * BLOCK]
        total += ((w[0] + w[1]) + (w[2] + w[3])) + ((w[4] + w[5]) + (w[6] + w[7]))
        running_totals[b] = total


@kernel
def draw(
    weights: np.ndarray, running_totals: np.ndarray, n_frames: int, gaps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw ``len(gaps) - 1`` frames with replacement. Return the distinct rows and how often each came.

    Running sums of exponential `gaps` are sorted uniform numbers, so one walk along the weights places them all.
    """
    points = np.cumsum(gaps)
    scale = running_totals[-1] / points[-1]
    rows, counts = np.empty(len(gaps), np.int64), np.zeros(len(gaps), np.int64)
    b, n, previous = 0, -1, -1
    for point in points[:-1]:
        point *= scale
        while b < len(running_totals) - 1 and running_totals[b] <= point:
            b += 1
        # The block is found. These steps within it have no branches, which would be mispredicted half the time.
        row, reached = b * BLOCK, running_totals[b - 1] if b else 0.0
        for i in range(BLOCK - 1):
            reached += weights[b * BLOCK + i]
            row += reached <= point
        row = min(row, n_frames - 1)
        n += row != previous
        rows[n] = previous = row
        counts[n] += 1
    return rows[: n + 1], counts[: n + 1]


@kernel
def transpose(frames: np.ndarray) -> np.ndarray:
    """Return ``frames.T`` as a contiguous array, copied in cache-sized steps."""
    bins = np.empty((frames.shape[1], len(frames)), frames.dtype)
    for start in range(0, len(frames), 32):
        for k in range(frames.shape[1]):
            for i in range(start, min(start + 32, len(frames))):
                bins[k, i] = frames[i, k]
    return bins
