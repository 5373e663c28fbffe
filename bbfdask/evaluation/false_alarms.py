"""Thresholds for a chosen false-alarm rate, from the likelihood ratios of the development list's impostors."""

from typing import Any, NamedTuple

import numpy as np

from bbfdask.errors import InputError

LEAST_ERRORS = 10  # a threshold must lie under this many of the impostors
REPORTED_RATES = (0.01, 0.001)
_N_RATES = 60  # in the table, evenly spaced on a logarithmic scale
_MOST_RATE = 0.5
_TAIL = 30  # times the lowest rate, up to which the thresholds show how they go on


class FalseAlarms(NamedTuple):
    """A table of thresholds by false-alarm rate.

    Attributes
    ----------
    n_impostors : int
        The number of impostor trials that it rests on.
    rates, thresholds : lists
        Rising rates, and the threshold that each share of the impostors reaches. Empty if the impostors are too few.
    low, high : lists
        The 95% interval of the rate that each threshold would give on other speakers. Empty with too few speakers.
    """

    n_impostors: int
    rates: list[float]
    thresholds: list[float]
    low: list[float]
    high: list[float]

    @classmethod
    def of(cls, llr: np.ndarray, model_speaker: np.ndarray, test_speaker: np.ndarray, seed: int) -> "FalseAlarms":
        """Make the table from a development list's impostor trials.

        Parameters
        ----------
        llr : (n_impostors,) array
        model_speaker, test_speaker : (n_impostors,) arrays of int
            The speakers, numbered from 0. An unknown test speaker is -1.
        seed : int
            Seeds the bootstrap.

        Returns
        -------
        FalseAlarms
        """
        from bbfdask.evaluation import bootstrap  # slow to import, and `verify` only reads a table

        if len(llr) * _MOST_RATE < LEAST_ERRORS:
            return cls(len(llr), [], [], [], [])
        rates = np.geomspace(LEAST_ERRORS / len(llr), _MOST_RATE, _N_RATES)
        rates = np.union1d(rates, [rate for rate in REPORTED_RATES if rate > rates[0]])
        thresholds = np.quantile(llr, 1 - rates)
        if len(np.unique(model_speaker)) < bootstrap.MIN_SPEAKERS:
            return cls(len(llr), rates.tolist(), thresholds.tolist(), [], [])
        draws = bootstrap.false_alarm_rates(llr, thresholds, model_speaker, test_speaker, seed)
        low, high = np.nanpercentile(draws, [2.5, 97.5], axis=0).tolist()
        return cls(len(llr), rates.tolist(), thresholds.tolist(), low, high)

    @property
    def _tail_slope(self) -> float:
        """How far the threshold rises as the rate falls by a factor of e. Under true LLRs, 1 would always do."""
        tail = np.array(self.rates) <= _TAIL * self.rates[0]
        rise = self.thresholds[0] - np.array(self.thresholds)[tail][-1]
        return max(rise / np.log(_TAIL), 1)

    def at(self, rate: float, n_compared: int = 1, *, beyond: bool = False) -> dict[str, Any]:
        """Look up the threshold for a false-alarm rate.

        Parameters
        ----------
        rate : float
            The chance that a stranger passes for any of the models.
        n_compared : int
            The number of models that the stranger is compared with.
        beyond : bool
            Whether to extrapolate to a rate that too few of the impostors reach. Otherwise that is an error.

        Returns
        -------
        dict
            The `rate`, its `threshold`, the `interval` of the rate on other speakers, and the number of `impostors`.
        """
        if not 0 < rate <= _MOST_RATE:
            raise InputError(f"--far takes a rate above 0 and up to {_MOST_RATE}, such as 0.01 for 1%; not {rate:g}.")

        def of_any(rate_of_one: float) -> float:
            return 1 - (1 - rate_of_one) ** n_compared

        per_model = 1 - (1 - rate) ** (1 / n_compared)
        if beyond and self.rates and per_model < self.rates[0]:
            threshold = self.thresholds[0] + self._tail_slope * np.log(self.rates[0] / per_model)
            return {"rate": rate, "threshold": float(threshold), "interval": None, "impostors": self.n_impostors}
        if per_model * self.n_impostors < LEAST_ERRORS * (1 - 1e-9) or not self.rates:
            among = f" among {n_compared:,} speakers" if n_compared > 1 else ""
            remedy = "Run"
            if self.rates:  # rounded up, so that the rate as printed is in reach
                remedy = f"Ask for {1.005 * of_any(self.rates[0]):.3g} or more, or run"
            raise InputError(
                f"A false-alarm rate of {rate:g}{among} needs {round(LEAST_ERRORS / per_model):,} impostor trials in "
                f"the development list, which has {self.n_impostors:,}. {remedy} the system with longer --dev-trials."
            )

        def interpolate(values: list[float]) -> float:
            return float(np.interp(np.log(per_model), np.log(self.rates), values))

        interval = [of_any(interpolate(self.low)), of_any(interpolate(self.high))] if self.low else None
        return {
            "rate": rate,
            "threshold": interpolate(self.thresholds),
            "interval": interval,
            "impostors": self.n_impostors,
        }

    def reported(self) -> dict[str, dict[str, Any] | None]:
        """Return what `at` gives for each of `REPORTED_RATES`, or None where the impostors are too few."""
        return {
            str(rate): self.at(rate) if rate * self.n_impostors >= LEAST_ERRORS else None for rate in REPORTED_RATES
        }
