"""Comparing the descriptions of a trial's two sides, with each other and with the development recordings."""

from typing import NamedTuple

import numpy as np

from bbfdask.evaluation.evidence import Evidence
from bbfdask.frontend.description import CURVES, Descriptions
from bbfdask.models import Arrays, linear

_SHRINKAGE = 0.05


class Comparison(NamedTuple):
    """How the two sides of each trial depart from the development recordings, in each curve that describes them.

    Attributes
    ----------
    shared : (n_trials, n_curves) array
        How far both sides depart in the same direction.
    apart : (n_trials, n_curves) array
        How far they are from each other.
    model_sizes, test_sizes : (n_trials, n_curves) arrays
        The squared length of each side's own departure.
    shortness : (n_trials, 2) array
        One over the root of the seconds of speech, for the model and the test.
    murkiness : (n_trials, 6) array
        How noisy, how reverberant and how flat the worse side is, and then how far the two sides differ in each.
    """

    shared: np.ndarray
    apart: np.ndarray
    model_sizes: np.ndarray
    test_sizes: np.ndarray
    shortness: np.ndarray
    murkiness: np.ndarray

    @property
    def larger_sizes(self) -> np.ndarray:
        """For each trial and curve, the size of the side that departs further."""
        return np.maximum(self.model_sizes, self.test_sizes)

    @property
    def floors_apart(self) -> np.ndarray:
        """For each trial, how far apart the two noise floors are."""
        return self.apart[:, list(CURVES).index("floor")]

    @property
    def context(self) -> np.ndarray:
        """The inputs of a regression, with `shortness` first. The tanh tells a little sharing from none."""
        return np.hstack([self.shortness, self.shared, np.tanh(2 * self.shared), self.apart, self.murkiness])


def yardstick(development: Descriptions, background: Descriptions) -> Arrays:
    """Return each curve's mean, and a matrix that scales an ordinary departure from it to a length of 1."""
    arrays = {}
    for name, curves in development.curves.items():
        groups = [each.astype(np.float64) for each in (curves, background.curves[name]) if len(each)]
        centred = np.concatenate([each - each.mean(axis=0) for each in groups])
        covariance = linear.shrunk(centred.T @ centred / len(centred), _SHRINKAGE)
        arrays[f"mean_of_{name}"] = groups[0].mean(axis=0)
        arrays[f"scale_of_{name}"] = np.ascontiguousarray(linear.whitening(covariance * len(covariance)).T)
    return arrays


def _departures(arrays: Arrays, descriptions: Descriptions) -> list[np.ndarray]:
    # Row by row, so that a recording's values round alike whichever others there are.
    return [
        np.vecdot((curves - arrays[f"mean_of_{name}"])[:, None], arrays[f"scale_of_{name}"])
        for name, curves in descriptions.curves.items()
    ]


def _murkiness(descriptions: Descriptions) -> np.ndarray:
    """Return three measures (n_recordings, 3) of how much hides the voice, each in units of about its usual spread."""
    level = {name: curves.mean(axis=1, dtype=np.float64) for name, curves in descriptions.curves.items()}
    return np.column_stack([level["floor"] / 10, level["fall"] / 5, -level["deviation"] / 3])


class Departures:
    """How all models and tests depart from a `yardstick`'s means. Any trials among them can then be compared."""

    def __init__(self, arrays: Arrays, evidence: Evidence) -> None:
        self._models, self._tests = _departures(arrays, evidence.models), _departures(arrays, evidence.tests)
        self._model_sizes, self._test_sizes = (
            np.column_stack([np.vecdot(each, each) for each in side]) for side in (self._models, self._tests)
        )
        self._model_seconds, self._test_seconds = evidence.models.seconds, evidence.tests.seconds
        self._model_murkiness, self._test_murkiness = _murkiness(evidence.models), _murkiness(evidence.tests)

    def compare(self, model: np.ndarray, test: np.ndarray) -> Comparison:
        """Compare the sides of the trials whose (n_trials,) rows among the models and tests are given."""
        by_curve = zip(self._models, self._tests, strict=True)
        products = np.column_stack([np.vecdot(models[model], tests[test]) for models, tests in by_curve])
        model_sizes, test_sizes = self._model_sizes[model], self._test_sizes[test]
        distances = np.maximum(model_sizes + test_sizes - 2 * products, 0)
        seconds = np.column_stack([self._model_seconds[model], self._test_seconds[test]])
        of_model, of_test = self._model_murkiness[model], self._test_murkiness[test]
        return Comparison(
            shared=np.arcsinh(products),
            apart=np.log1p(distances),
            model_sizes=model_sizes,
            test_sizes=test_sizes,
            shortness=np.maximum(seconds, 0.1) ** -0.5,
            murkiness=np.hstack([np.maximum(of_model, of_test), np.abs(of_model - of_test)]),
        )
