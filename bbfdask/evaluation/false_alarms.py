"""Thresholds for a chosen false-alarm rate, from the likelihood ratios of the development list's impostors."""

from typing import Any, NamedTuple

import numpy as np

from bbfdask.errors import InputError
from bbfdask.evaluation import bootstrap

LEAST_ERRORS = 10  # a threshold must lie under this many of the impostors
REPORTED_RATES = (0.01, 0.001)
_N_POINTS, _MOST_RATE = 60, 0.5


class FalseAlarms(NamedTuple):
    """For rising `rates`: the threshold that so many of `n_impostors` reach, and the 95% interval of the rate that it
    would give on other speakers. The intervals are empty if the speakers are too few.
    """

    n_impostors: int
    rates: list[float]
    thresholds: list[float]
    low: list[float]
    high: list[float]

    @classmethod
    def of(cls, llr: np.ndarray, model_speaker: np.ndarray, test_speaker: np.ndarray, seed: int) -> "FalseAlarms":
        """From impostor trials. Speakers are numbered from 0, and -1 is a test of an unknown one."""
        if len(llr) * _MOST_RATE < LEAST_ERRORS:
            return cls(len(llr), [], [], [], [])
        rates = np.geomspace(LEAST_ERRORS / len(llr), _MOST_RATE, _N_POINTS)
        rates = np.union1d(rates, [rate for rate in REPORTED_RATES if rate > rates[0]])
        thresholds = np.quantile(llr, 1 - rates)
        if len(np.unique(model_speaker)) < bootstrap.MIN_SPEAKERS:
            return cls(len(llr), rates.tolist(), thresholds.tolist(), [], [])
        draws = bootstrap.false_alarm_rates(llr, thresholds, model_speaker, test_speaker, seed)
        low, high = np.nanpercentile(draws, [2.5, 97.5], axis=0).tolist()
        return cls(len(llr), rates.tolist(), thresholds.tolist(), low, high)

    def at(self, rate: float, n_compared: int = 1) -> dict[str, Any]:
        """The `threshold` at which a stranger who is compared with `n_compared` models passes for any with the chance
        `rate`, and the `interval` of that chance.
        """
        if not 0 < rate <= _MOST_RATE:
            raise InputError(f"--far takes a rate above 0 and up to {_MOST_RATE}, such as 0.01 for 1%; not {rate:g}.")

        def of_any(each: float) -> float:
            return 1 - (1 - each) ** n_compared

        single = 1 - (1 - rate) ** (1 / n_compared)
        if single * self.n_impostors < LEAST_ERRORS * (1 - 1e-9) or not self.rates:
            among = f" among {n_compared:,} speakers" if n_compared > 1 else ""
            least = f"Ask for {1.005 * of_any(self.rates[0]):.3g} or more, or run" if self.rates else "Run"
            raise InputError(
                f"A false-alarm rate of {rate:g}{among} needs {round(LEAST_ERRORS / single):,} impostor trials in the "
                f"development list, which has {self.n_impostors:,}. {least} the experiment with a longer one."
            )

        def read(values: list[float]) -> float:
            return float(np.interp(np.log(single), np.log(self.rates), values))

        interval = [of_any(read(self.low)), of_any(read(self.high))] if self.low else None
        return {"rate": rate, "threshold": read(self.thresholds), "interval": interval, "impostors": self.n_impostors}

    def reported(self) -> dict[str, dict[str, Any] | None]:
        """For each of `REPORTED_RATES`, what `at` gives, or None if the impostors are too few."""
        return {str(r): self.at(r) if r * self.n_impostors >= LEAST_ERRORS else None for r in REPORTED_RATES}
