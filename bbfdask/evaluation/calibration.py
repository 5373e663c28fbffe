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
    """Fit on development trials, with the classes weighted to the target `prior`.

    Labels are softened by one pseudo-trial for each class (Platt, 1999). So separable scores give finite ratios, of
    about the size that the number of trials can support.
    """
    from scipy.optimize import minimize  # slow to import, and `verify` only applies a calibration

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
    as_target = prior * np.where(is_target, (n_targets + 1) / n_targets, 1 / n_nontargets) / (n_targets + 2)
    as_nontarget = (
        (1 - prior) * np.where(is_target, 1 / n_targets, (n_nontargets + 1) / n_nontargets) / (n_nontargets + 2)
    )
    weight = as_target + as_nontarget

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        odds = design @ theta + logit(prior)
        value = weight @ np.logaddexp(0, odds) - as_target @ odds + _RIDGE * theta @ theta / 2
        return value, (weight * expit(odds) - as_target) @ design + _RIDGE * theta

    def curvature(theta: np.ndarray) -> np.ndarray:
        posterior = expit(design @ theta + logit(prior))
        return (design.T * (weight * posterior * (1 - posterior))) @ design + _RIDGE * np.eye(len(theta))

    theta = minimize(loss, np.zeros(design.shape[1]), jac=True, hess=curvature, method="trust-exact", tol=1e-9).x
    weights = theta[:-1] / spread
    return Calibration(weights.tolist(), float(theta[-1] - weights @ mean))
