"""Linear SVMs on supervectors, with nuisance attribute projection (Campbell et al., 2006)."""

import numpy as np

from bbfdask.models import linear
from bbfdask.models.gmm import map_offsets


def supervectors(statistics: np.ndarray, weights: np.ndarray, relevance: float) -> np.ndarray:
    """MAP offsets, scaled so that distance bounds the mixtures' divergence, and then to length one."""
    offsets = map_offsets(statistics, len(weights), relevance) * np.sqrt(weights, dtype=np.float32)[:, None]
    return linear.unit(offsets.reshape(len(statistics), -1))


def project_out(vectors: np.ndarray, directions: np.ndarray) -> np.ndarray:
    return linear.unit(vectors - vectors @ directions @ directions.T)


def one_against_all(
    own: np.ndarray, impostors: np.ndarray, gram: np.ndarray, kept: np.ndarray, cost: float
) -> np.ndarray:
    """The weights and, last, the bias of the SVM for `own` against the `kept` impostors, whose products are `gram`."""
    from sklearn.svm import SVC

    across = (impostors @ own.T)[kept]
    products = np.block([[own @ own.T, across.T], [across, gram[np.ix_(kept, kept)]]])
    machine = SVC(kernel="precomputed", C=cost, class_weight="balanced", tol=1e-5)
    machine.fit(products, np.arange(len(products)) < len(own))
    shares, theirs = np.zeros(len(products), np.float32), np.zeros(len(impostors), np.float32)
    shares[machine.support_] = machine.dual_coef_[0]
    theirs[kept] = shares[len(own) :]
    return np.append(shares[: len(own)] @ own + theirs @ impostors, machine.intercept_).astype(np.float32)
