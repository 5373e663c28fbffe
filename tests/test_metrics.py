from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from llreval import cllr as their_cllr
from llreval.pav_rocch import PAV, ROCCH
from scipy.optimize import brentq
from scipy.special import logit
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from bbfdask.corpus.trials import Trials
from bbfdask.errors import InputError
from bbfdask.evaluation import bootstrap
from bbfdask.evaluation.calibration import train_calibration
from bbfdask.evaluation.costs import STANDARD, OperatingPoint
from bbfdask.evaluation.identification import identify
from bbfdask.evaluation.metrics import Roc, actual_dcf, cllr


@st.composite
def trials(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    label = np.append(rng.random(draw(st.sampled_from([0, 5, 300]))) < draw(st.sampled_from([0.1, 0.9])), [True, False])
    scores = rng.normal(label * draw(st.sampled_from([-1, 0, 2, 9])))
    return np.round(scores, draw(st.sampled_from([-2, 0, 9]))), label


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(trials())
def test_against_scikit_learn_and_llreval(data):
    scores, label = data
    roc, (false_alarm, hit, _) = Roc.of(scores, label), roc_curve(label, scores)
    along = np.arange(len(hit))
    crossing = brentq(lambda at: np.interp(at, along, 1 - hit - false_alarm), 0, along[-1])
    assert roc.eer() == pytest.approx(np.interp(crossing, along, false_alarm), abs=1e-9)
    for point in (*STANDARD.values(), OperatingPoint(0.9)):
        miss, alarm = point.c_miss * point.p_target, point.c_fa * (1 - point.p_target)
        assert roc.min_dcf(point) == pytest.approx((miss * (1 - hit) + alarm * false_alarm).min() / min(miss, alarm))
    with np.errstate(all="ignore"):
        pav = PAV(scores, label.astype(int))
        assert roc.hull.eer() == pytest.approx(ROCCH(pav).EER(), abs=1e-4)
        assert roc.min_cllr() == pytest.approx(their_cllr.min_cllr(pav), abs=1e-9)
    assert cllr(scores, label) == pytest.approx(their_cllr.cllr(scores[label], scores[~label]))


@pytest.mark.parametrize("label", [[1, 1, 0, 0], [0, 0, 1, 1], [0, 1, 0, 0]])
def test_equal_scores_are_chance_in_any_order(label):
    roc = Roc.of(np.zeros(4), np.array(label, bool))
    assert (roc.eer(), roc.hull.eer(), roc.min_dcf(STANDARD["sre10"]), roc.min_cllr()) == (0.5, 0.5, 1, 1)


def test_the_bayes_threshold_and_the_actual_cost():
    point = STANDARD["sre08"]
    assert point.threshold == pytest.approx(np.log(9.9))
    llr, label = np.array([3, 2, 2.5, 0, 0, 0]), np.arange(6) < 2
    assert actual_dcf(llr, label, point) == pytest.approx((10 * 0.01 * 1 / 2 + 0.99 * 1 / 4) / 0.1)


def test_one_class_or_nan_is_refused():
    with pytest.raises(InputError, match="both kinds"):
        Roc.of(np.zeros(2), np.ones(2, bool))
    with pytest.raises(InputError, match="NaN"):
        Roc.of(np.array([np.nan, 0]), np.array([True, False]))


@pytest.mark.parametrize("prior", [0.5, 0.1])
@pytest.mark.filterwarnings("ignore:'C' was deprecated")  # since scikit-learn 1.10; older ones have no other way
def test_fusion_equals_scikit_learns_weighted_regression(prior):
    rng = np.random.default_rng(0)
    label = rng.random(60_000) < 0.2
    scores = rng.normal(np.outer(label, [2, 1])) * [1000, 0.001] + [5, -3]
    ours = train_calibration(scores, label, prior=prior)
    standard = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    weights = np.where(label, prior / label.mean(), (1 - prior) / (~label).mean())
    theirs = LogisticRegression(C=1e9, tol=1e-9).fit(standard, label, sample_weight=weights)
    np.testing.assert_allclose(
        ours.apply(scores), theirs.decision_function(standard) - logit(prior), atol=0.03, rtol=0.005
    )
    np.testing.assert_allclose(ours.weights, [2 / 1000, 1 / 0.001], rtol=0.03)  # the true ratio's


def test_calibration_is_stable_on_separable_constant_and_repeated_scores():
    label = np.arange(200) < 20
    llr = train_calibration(label * 5.0, label).apply(label * 5.0)
    assert 2 < llr[0] < 7
    assert -7 < llr[-1] < -2
    odd = np.column_stack([label * 5.0, label * 5.0, np.full(200, 0.1)])
    np.testing.assert_allclose(train_calibration(odd, label).apply(odd), llr, atol=1e-3)


def speakers_trials(rng, n_speakers=30, noise=1.0):
    """Some speakers are far easier than others, so trials are not independent."""
    model, test = (each.ravel() for each in np.meshgrid(np.arange(n_speakers), np.repeat(np.arange(n_speakers), 10)))
    label = model == test
    return label * rng.normal(2.5, 1.5, n_speakers)[model] + noise * rng.normal(size=len(label)), label, model, test


def test_intervals_cover_the_true_eer(monkeypatch):
    monkeypatch.setattr(bootstrap, "N_DRAWS", 120)
    truth, rng = norm.cdf(-2.5 / (1 + np.hypot(1, 1.5))), np.random.default_rng(0)
    found = np.array([bootstrap.interval(bootstrap.resample(*speakers_trials(rng), {})["eer"]) for _ in range(60)])
    assert ((found[:, 0] < truth) & (truth < found[:, 1])).mean() > 0.8  # about 0.92 in the long run
    assert np.diff(found).mean() < 0.2


def test_thinning_a_long_list_keeps_the_interval(monkeypatch):
    data = speakers_trials(np.random.default_rng(0), 60)
    whole = bootstrap.interval(bootstrap.resample(*data, {})["eer"])
    monkeypatch.setattr(bootstrap, "_MOST", 3000)
    np.testing.assert_allclose(bootstrap.interval(bootstrap.resample(*data, {})["eer"]), whole, atol=0.005)


def test_the_paired_comparison():
    scores, *rest = speakers_trials(np.random.default_rng(0))
    jitter = np.random.default_rng(1).normal(size=len(scores))
    base, alike, worse = (bootstrap.resample(scores + size * jitter, *rest, {})["eer"] for size in (0, 0.05, 1.3))
    assert not bootstrap.compare(base, alike)["differ"]
    assert bootstrap.compare(base, base)["p_value"] == 1
    assert bootstrap.compare(base, worse)["differ"]
    assert bootstrap.interval(base)[1] > bootstrap.interval(worse)[0]  # unpaired, it would not show


def test_identification():
    # Tests a, b and c are their models' speakers, ranked first, second and tied; x is nobody's.
    matrix = {"a": [9, 1, 0], "b": [5, 4, 0], "c": [2, 0, 2], "x": [3, 0, 0]}
    model, test = list("abc") * 4, np.repeat(list(matrix), 3)
    listed, scores = Trials.of(Path(), model, test, test == model), np.ravel(list(matrix.values())).astype(float)
    found = identify(listed, scores)
    assert (found["tests"], found["cmc"], found["open_set"]) == (3, [1 / 3, 1, 1], {"0.5": 1 / 3, "1": 1 / 3})
    scores[0] = 1.5  # still first, but under the threshold that half of the searches without a mate pass
    assert identify(listed, scores)["open_set"] == {"0.5": 0, "1": 1 / 3}
    assert identify(listed[np.arange(11)], scores[:11]) is None
