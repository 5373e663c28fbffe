"""Linear maps of vectors (n, D): principal directions, damping, LDA and whitening."""

import numpy as np
import scipy

_EXACT_UP_TO = 1500
_USUAL_DIRECTIONS = 300  # about so many share the variation of one speaker's long vectors


def unit(vectors: np.ndarray) -> np.ndarray:
    """Return each vector scaled to length one."""
    return vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors))[..., None], 1e-12)


def principal(centred: np.ndarray, rank: int) -> np.ndarray:
    """Return up to `rank` orthonormal directions (D, k) of the most variance in `centred`, and none without any."""
    if min(centred.shape) > _EXACT_UP_TO:
        from sklearn.utils.extmath import randomized_svd

        _, spreads, directions = randomized_svd(centred, rank, n_iter=2, random_state=0)
    else:
        _, spreads, directions = scipy.linalg.svd(
            scipy.linalg.qr(centred, mode="r")[0][: min(centred.shape)], full_matrices=False
        )
    return directions[:rank][spreads[:rank] > 1e-5 * spreads[0]].T


def _most_varying(nuisance: np.ndarray, total: float, rank: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the `rank` directions that vary most, the sum of squares in each, and the mean one in all the others."""
    from sklearn.utils.extmath import randomized_svd

    directions = randomized_svd(nuisance, rank, n_iter=1, random_state=0)[2]
    spreads = np.square(nuisance @ directions.T).sum(axis=0, dtype=np.float64)
    return directions, spreads, max(total - spreads.sum(), 0) / max(nuisance.shape[1] - rank, 1)


def damping(nuisance: np.ndarray, total: float, rank: int, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Whitening for long vectors: return the `rank` directions (k, D) that vary most in `nuisance`, and their gains.

    The gains bring those directions down to twice the deviation of all the others, which stay as they are: that
    is measured on the vectors that chose the directions, and so reads too low. `total` is the sum of squares in all
    directions, and `share` moves the spreads toward their mean.
    """
    directions, spreads, rest = _most_varying(nuisance, total, rank)
    spreads = (1 - share) * spreads + share * spreads.mean()
    return directions, np.sqrt(np.clip(4 * rest / np.maximum(spreads, 1e-30), 0, 4)).astype(np.float32)


def cautious_damping(nuisance: np.ndarray, total: float, rank: int, trust: float) -> tuple[np.ndarray, np.ndarray]:
    """As `damping`, for few vectors. Their spreads have only the share `trust`, beside one that is alike all round."""
    directions, spreads, rest = _most_varying(nuisance, total, rank)
    even = (1 - trust) * total / min(_USUAL_DIRECTIONS, nuisance.shape[1]) + 1e-30
    return directions, np.sqrt((even + trust * rest) / (even + trust * spreads)).astype(np.float32)


def shrunk(covariance: np.ndarray, share: float) -> np.ndarray:
    """`covariance`, moved by `share` toward a sphere of the same size. It is never singular."""
    size = max(np.trace(covariance) / len(covariance), 1e-12)
    return (1 - share) * covariance + max(share, 1e-6) * size * np.eye(len(covariance))


def whitening(covariance: np.ndarray) -> np.ndarray:
    values, directions = scipy.linalg.eigh(covariance)
    return directions / np.sqrt(values)


def lda(between: np.ndarray, within: np.ndarray, rank: int) -> np.ndarray:
    """An orthonormal basis (D, rank) of the directions that best tell speakers apart."""
    return scipy.linalg.qr(scipy.linalg.eigh(between, within)[1][:, ::-1][:, :rank], mode="economic")[0]
