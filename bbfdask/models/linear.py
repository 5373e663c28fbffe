"""Linear maps of vectors (n, D) with numbered speakers: principal directions, scatter, LDA and whitening."""

import math

import numpy as np
from scipy import linalg, sparse

from bbfdask.errors import InputError

_EXACT_UP_TO, _DAMPING_ROWS = 1500, 8000
_SHIFT_WEIGHT = 2


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def dots(rows: np.ndarray, chosen: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """``rows[chosen] @ vector``, each rounded alike whichever others are chosen."""
    return np.vecdot(rows, vector)[chosen] if 3 * len(chosen) > len(rows) else np.vecdot(rows[chosen], vector)


def speaker_means(vectors: np.ndarray, speaker: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the number of vectors of each speaker, who are numbered from 0 without gaps."""
    counts = np.bincount(speaker)
    shares = sparse.csr_array(((1 / counts[speaker]).astype(vectors.dtype), (speaker, np.arange(len(speaker)))))
    return shares @ vectors, counts


def within_deviations(vectors: np.ndarray, speaker: np.ndarray) -> np.ndarray:
    if len(speaker) <= speaker.max() + 1:
        raise InputError(
            "Every background speaker has only one piece of speech, so nothing shows how a voice varies. "
            "Add utterances or, where there is audio, raise the setting augment."
        )
    deviations = speaker_means(vectors, speaker)[0][speaker]
    return np.subtract(vectors, deviations, out=deviations)


def principal(centred: np.ndarray, rank: int) -> np.ndarray:
    """Up to `rank` orthonormal directions (D, k) of the most variance; none that has no variance."""
    if min(centred.shape) > _EXACT_UP_TO:
        from sklearn.utils.extmath import randomized_svd

        _, spreads, directions = randomized_svd(centred, rank, n_iter=2, random_state=0)
    else:
        _, spreads, directions = linalg.svd(linalg.qr(centred, mode="r")[0][: min(centred.shape)], full_matrices=False)
    return directions[:rank][spreads[:rank] > 1e-5 * spreads[0]].T


def damping(
    vectors: np.ndarray, speaker: np.ndarray, rank: int, share: float, shifts: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Whitening for long vectors: the `rank` directions (k, D) that vary most within speakers, and their gains.

    The gains bring those directions down to twice the deviation of all the others, which stay as they are: that
    is measured on the vectors that chose the directions, and so reads too low.

    `shifts` (m, D) are what recording conditions did to vectors. They count extra, since two strangers who share a
    condition are both moved alike, where other variation only adds noise.
    """
    from sklearn.utils.extmath import randomized_svd

    deviations = within_deviations(vectors, speaker)
    sample = deviations[:: -(-len(deviations) // _DAMPING_ROWS)]
    rank = max(min(rank, min(*sample.shape, len(speaker) - speaker.max() - 1) // 3), 1)
    sources = [deviations]
    if shifts is not None and len(shifts):
        sources.append(_SHIFT_WEIGHT * shifts)
        sample = np.vstack([sample, sources[1] * math.sqrt(len(sample) / len(shifts))])
    directions = randomized_svd(sample, rank, n_iter=1, random_state=0)[2]
    spreads = np.sum([np.square(rows @ directions.T).mean(axis=0, dtype=np.float64) for rows in sources], axis=0)
    total = sum(np.vecdot(rows, rows).mean(dtype=np.float64) for rows in sources)
    rest = (total - spreads.sum()) / max(sample.shape[1] - rank, 1)
    spreads = (1 - share) * spreads + share * spreads.mean()
    return directions, np.sqrt(np.clip(4 * rest / np.maximum(spreads, 1e-30), 0, 4)).astype(np.float32)


def shrunk(covariance: np.ndarray, share: float) -> np.ndarray:
    """`covariance`, moved by `share` toward a sphere of the same size. It is never singular."""
    size = max(np.trace(covariance) / len(covariance), 1e-12)
    return (1 - share) * covariance + max(share, 1e-6) * size * np.eye(len(covariance))


def whitening(covariance: np.ndarray) -> np.ndarray:
    values, directions = linalg.eigh(covariance)
    return directions / np.sqrt(values)


def scatter(vectors: np.ndarray, speaker: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The covariance between the speakers' means, and that within speakers."""
    means, deviations = speaker_means(vectors, speaker)[0], within_deviations(vectors, speaker)
    means -= means.mean(axis=0)
    return means.T @ means / len(means), deviations.T @ deviations / (len(vectors) - len(means))


def lda(between: np.ndarray, within: np.ndarray, rank: int) -> np.ndarray:
    """An orthonormal basis (D, rank) of the directions that best tell speakers apart."""
    return linalg.qr(linalg.eigh(between, within)[1][:, ::-1][:, :rank], mode="economic")[0]
