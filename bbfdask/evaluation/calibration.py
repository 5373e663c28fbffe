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
        """Return the (n_trials,) ratios of `scores`, which are (n_trials,) or (n_trials, n_systems)."""
        return (np.reshape(scores, (len(scores), -1)) * self.weights).sum(axis=1) + self.offset


def train_calibration(scores: np.ndarray, is_target: np.ndarray, *, prior: float = 0.5) -> Calibration:
    """Learn a calibration, or a fusion of several systems, on development trials.

    Parameters
    ----------
    scores : (n_trials,) or (n_trials, n_systems) array
    is_target : (n_trials,) array of bool
    prior : float
        The target prior that the ratios are best at, whatever the share of targets in the list.

    Returns
    -------
    Calibration

    Examples
    --------
    >>> calibration = train_calibration(np.array([9.0, 9.0, 11.0, 11.0]), np.array([False, False, True, True]))
    >>> calibration.apply(np.array([9.0, 12.0])).round(1)
    array([-1.1,  2.2])
    """
    class_size = np.where(is_target, np.count_nonzero(is_target), np.count_nonzero(~is_target))
    return train_weighted(scores, is_target, 1 / class_size, prior=prior)


def train_weighted(
    scores: np.ndarray, is_target: np.ndarray, weights: np.ndarray, *, prior: float = 0.5, ridge: float = _RIDGE
) -> Calibration:
    """Learn a calibration on trials that count unequally.

    The labels are softened by one pseudo-trial for each class (Platt, 1999). So separable scores give finite ratios,
    of about the size that the trials can support.

    Parameters
    ----------
    scores, is_target, prior
        As in `train_calibration`.
    weights : (n_trials,) array
        How much each trial counts, before the classes are weighted by the prior.
    ridge : float
        The penalty on the weights of all standardized scores but the first.

    Returns
    -------
    Calibration
    """
    from scipy.optimize import minimize  # slow to import, and `verify` only applies a calibration

    used = weights > 0
    scores, is_target, weights = scores[used], is_target[used], weights[used] * 2 / weights.sum()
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
    # An infinite spread gives a constant score the weight 0.
    mean, spread = scores.mean(axis=0), np.where(np.ptp(scores, axis=0) > 0, scores.std(axis=0), np.inf)
    design = np.column_stack([(scores - mean) / spread, np.ones(len(scores))])
    # The share of each trial's weight that counts as target, and as nontarget.
    as_target = prior * weights * np.where(is_target, n_targets + 1, 1) / (n_targets + 2)
    as_nontarget = (1 - prior) * weights * np.where(is_target, 1, n_nontargets + 1) / (n_nontargets + 2)
    penalty = np.array([_RIDGE, *[ridge] * (scores.shape[1] - 1), _RIDGE])
    weight = as_target + as_nontarget

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = design @ theta + logit(prior)
        value = weight @ np.logaddexp(0, log_odds) - as_target @ log_odds + penalty @ theta**2 / 2
        return value, (weight * expit(log_odds) - as_target) @ design + penalty * theta

    def curvature(theta: np.ndarray) -> np.ndarray:
        posterior = expit(design @ theta + logit(prior))
        return (design.T * (weight * posterior * (1 - posterior))) @ design + np.diag(penalty)

    theta = minimize(loss, np.zeros(design.shape[1]), jac=True, hess=curvature, method="trust-exact", tol=1e-9).x
    slopes = theta[:-1] / spread
    return Calibration(slopes.tolist(), float(theta[-1] - slopes @ mean))
