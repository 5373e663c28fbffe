"""One system's metrics over several seeds of its training."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit


def _mean(values: Sequence[Any]) -> Any:
    """Return the mean of like metrics, number by number. What any of them lacks, the mean lacks too."""
    first = values[0]
    if any(each is None for each in values):
        return None
    if isinstance(first, Mapping):
        means = {key: _mean([each.get(key) for each in values]) for key in first}
        return _with_spread(means, values) if means.get("eer") is not None and "min_cllr" in means else means
    if isinstance(first, list):
        return [_mean(each) for each in zip(*values, strict=False)]
    return first if isinstance(first, str) or len(set(values)) == 1 else float(np.mean(values))


def _widened(mean: float, interval: Sequence[float], spread: float, n_seeds: int) -> list[float]:
    """Return an `interval` that allows for the speakers, so that it allows for the seeds too."""
    for_seeds = float(stdtrit(n_seeds - 1, 0.975)) * spread / math.sqrt(n_seeds)
    low, high = (math.hypot(end - mean, for_seeds) for end in interval)
    return [max(mean - low, 0), min(mean + high, 1)]


def _with_spread(means: dict[str, Any], of_seeds: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    def deviation(values: Sequence[float]) -> float:
        return float(np.std(values, ddof=1))

    spread: dict[str, Any] = {
        key: deviation([each[key] for each in of_seeds])
        for key in ("eer", "min_cllr", "cllr")
        if means[key] is not None
    }
    spread["min_dcf"] = {point: deviation([each["min_dcf"][point] for each in of_seeds]) for point in means["min_dcf"]}
    if intervals := means.get("intervals"):
        n_seeds = len(of_seeds)
        intervals["eer"] = _widened(means["eer"], intervals["eer"], spread["eer"], n_seeds)
        for point, interval in intervals["min_dcf"].items():
            intervals["min_dcf"][point] = _widened(means["min_dcf"][point], interval, spread["min_dcf"][point], n_seeds)
    return means | {"spread": spread}


def over_seeds(by_seed: Mapping[int, dict[str, Any]]) -> dict[str, Any]:
    """Return a system's entry in metrics.json, given that of each seed.

    With several, its figures are their means, `spread` has their standard deviations, and `seeds` has each one's own.
    """
    if len(of_seeds := list(by_seed.values())) == 1:
        return of_seeds[0]
    return _mean(of_seeds) | {"seeds": {str(seed): metrics for seed, metrics in by_seed.items()}}
