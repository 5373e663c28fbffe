"""Calibration and fusion by prior-weighted logistic regression."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from bbfdask.errors import InputError

_RIDGE = 1e-7  # on standardized scores: settles systems that are copies of each other, and changes nothing else


class Calibration(NamedTuple):
    """A natural-log likelihood ratio as ``scores @ weights + offset``."""

    weights: list[float]
    offset: float

    def apply(self, scores: np.ndarray) -> np.ndarray:
        """`scores` is (n_trials,) for one system, or (n_trials, n_systems)."""
        return (np.reshape(scores, (len(scores), -1)) * self.weights).sum(axis=1) + self.offset


def train_calibration(scores: np.ndarray, is_target: np.ndarray, *, prior: float = 0.5) -> Calibration:
    """Fit on development trials, with the classes weighted to the target `prior`."""
    counts = np.bincount(is_target, minlength=2)
    return train_weighted(scores, is_target, 1 / counts[is_target.astype(int)], prior=prior)


def train_weighted(
    scores: np.ndarray, is_target: np.ndarray, weights: np.ndarray, *, prior: float = 0.5, ridge: float = _RIDGE
) -> Calibration:
    """Fit on trials that have `weights`, which are then moved to the target `prior`.

    `ridge` holds down the weights of all standardized scores but the first. Labels are softened by one pseudo-trial for
    each class (Platt, 1999). So separable scores give finite ratios, of about the size that the trials can support.
    """
    from scipy.optimize import minimize  # slow to import, and `verify` only applies a calibration

    scores, is_target, weights = scores[weights > 0], is_target[weights > 0], weights[weights > 0] * 2 / weights.sum()
    scores = np.reshape(scores, (len(scores), -1))
    n_targets, n_nontargets = int(is_target.sum()), int((~is_target).sum())
    if not n_targets or not n_nontargets:
        raise InputError(
            f"Calibration needs both kinds of trial; got {n_targets} targets and {n_nontargets} nontargets."
        )
    if not np.isfinite(scores).all():
        raise InputError("Calibration needs finite scores; some are NaN or infinite.")
    if not 0 < prior < 1:
        raise InputError(f"The prior must lie between 0 and 1, not {prior}.")
    mean, spread = scores.mean(axis=0), np.where(np.ptp(scores, axis=0) > 0, scores.std(axis=0), np.inf)
    design = np.column_stack([(scores - mean) / spread, np.ones(len(scores))])
    # The share of each trial's weight that counts as target, and as nontarget.
    as_target = prior * weights * np.where(is_target, n_targets + 1, 1) / (n_targets + 2)
    as_nontarget = (1 - prior) * weights * np.where(is_target, 1, n_nontargets + 1) / (n_nontargets + 2)
    penalty = np.array([_RIDGE, *[ridge] * (scores.shape[1] - 1), _RIDGE])
    weight = as_target + as_nontarget

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        odds = design @ theta + logit(prior)
        value = weight @ np.logaddexp(0, odds) - as_target @ odds + penalty @ theta**2 / 2
        return value, (weight * expit(odds) - as_target) @ design + penalty * theta

    def curvature(theta: np.ndarray) -> np.ndarray:
        posterior = expit(design @ theta + logit(prior))
        return (design.T * (weight * posterior * (1 - posterior))) @ design + np.diag(penalty)

    theta = minimize(loss, np.zeros(design.shape[1]), jac=True, hess=curvature, method="trust-exact", tol=1e-9).x
    slopes = theta[:-1] / spread
    return Calibration(slopes.tolist(), float(theta[-1] - slopes @ mean))
