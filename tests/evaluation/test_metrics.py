from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from llreval import cllr as their_cllr
from llreval.pav_rocch import PAV, ROCCH
from scipy.optimize import brentq
from scipy.special import logit
from scipy.stats import norm
from scipy.stats import t as student
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from bbfdask.corpus.lists.sides import Sides
from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.model import utterance_table
from bbfdask.errors import InputError
from bbfdask.evaluation import bootstrap
from bbfdask.evaluation.assessment import Scored, assess
from bbfdask.evaluation.calibration import train_calibration
from bbfdask.evaluation.costs import STANDARD, OperatingPoint
from bbfdask.evaluation.identification import identify
from bbfdask.evaluation.metrics import Roc, actual_dcf, cllr
from bbfdask.report.summary import list_notes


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


def plain_draws(model, test, seed):
    """How often each trial counts, in one draw after another."""
    rng, n_speakers = np.random.default_rng(seed), max(model.max(), test.max()) + 1
    for _ in range(bootstrap.N_DRAWS):
        picks = np.bincount(rng.integers(n_speakers, size=n_speakers), minlength=n_speakers)
        yield picks[model] * np.where((test == model) | (test < 0), 1, picks[test])


@pytest.mark.parametrize("decimals", [-2, 0, 2, 9])
@pytest.mark.parametrize(
    ("n_trials", "n_speakers", "separation"), [(6, 5, 1), (3000, 12, 0), (3000, 40, 2), (900, 7, 30)]
)
def test_the_bootstrap_equals_measuring_each_draw_afresh(monkeypatch, n_trials, n_speakers, separation, decimals):
    monkeypatch.setattr(bootstrap, "N_DRAWS", 40)
    monkeypatch.setattr(bootstrap, "_MOST_PICKS", 600)
    rng, points = np.random.default_rng(1), STANDARD | {"even": OperatingPoint(0.5), "likely": OperatingPoint(0.9)}
    label, model = np.arange(n_trials) % 3 == 0, rng.integers(n_speakers, size=n_trials)
    test = np.where(label, model, rng.integers(-1, n_speakers, size=n_trials))
    scores = rng.normal(separation * label).round(decimals)
    scores[rng.random(n_trials) < 0.01] = -np.inf
    expected = np.full((bootstrap.N_DRAWS, 1 + len(points)), np.nan)
    for row, repeats in zip(expected, plain_draws(model, test, seed=3), strict=True):
        if repeats[label].any() and repeats[~label].any():
            roc = Roc.of(scores.repeat(repeats), label.repeat(repeats))
            row[:] = [roc.eer(), *map(roc.min_dcf, points.values())]
    found = bootstrap.resample(scores, label, model, test, points, seed=3)
    np.testing.assert_allclose(np.column_stack(list(found.values())), expected, atol=1e-10)


def test_no_draw_of_the_bootstrap_has_a_cost_under_zero():
    rng = np.random.default_rng(0)
    for _ in range(5):
        scores, label, model, test = speakers_trials(rng, 7)
        assert np.nanmin(list(bootstrap.resample(scores + 2 * label, label, model, test, STANDARD).values())) >= 0


def test_false_alarm_rates_equal_counting_each_draw_afresh():
    scores, label, model, test = speakers_trials(np.random.default_rng(0), 12)
    scores, model, test, thresholds = scores[~label].round(1), model[~label], test[~label], np.array([9, 2, 1, 1, -9])
    expected = [
        np.average(scores[:, None] >= thresholds, axis=0, weights=repeats) for repeats in plain_draws(model, test, 3)
    ]
    np.testing.assert_allclose(bootstrap.false_alarm_rates(scores, thresholds, model, test, 3), expected, atol=1e-12)


def test_intervals_cover_the_true_eer(monkeypatch):
    monkeypatch.setattr(bootstrap, "N_DRAWS", 120)
    truth, rng = norm.cdf(-2.5 / (1 + np.hypot(1, 1.5))), np.random.default_rng(0)
    found = np.array([bootstrap.interval(bootstrap.resample(*speakers_trials(rng), {})["eer"]) for _ in range(60)])
    assert ((found[:, 0] < truth) & (truth < found[:, 1])).mean() > 0.8  # about 0.92 in the long run
    assert np.diff(found).mean() < 0.2


def test_thinning_a_long_list_keeps_the_interval(monkeypatch):
    data = speakers_trials(np.random.default_rng(0), 60)
    whole = bootstrap.interval(bootstrap.resample(*data, {})["eer"])
    monkeypatch.setattr(bootstrap, "_N_KEPT", 3000)
    np.testing.assert_allclose(bootstrap.interval(bootstrap.resample(*data, {})["eer"]), whole, atol=0.005)


def assessed(systems, label, model, test, **options):
    """The trials of `speakers_trials`, scored by `systems`."""
    names = [f"{speaker}-{row // (model.max() + 1)}" for row, speaker in enumerate(test)]
    trials = Trials.of(Path("trials"), model.astype(str), names, label)
    return assess(Scored(Sides.of(trials), systems, dict.fromkeys(systems, "raw")), {}, **options)


def test_verdict_interval_and_p_value_are_one_t_test():
    rng = np.random.default_rng(0)
    for _ in range(300):
        n_speakers, n_pairs, draws = rng.integers(5, 100), rng.integers(1, 60), rng.normal(0, 0.01, 500)
        found = bootstrap.compare(gap := rng.normal(0, 0.04), draws, n_speakers=n_speakers, n_pairs=n_pairs)
        law = student(n_speakers - 1, gap, draws.std(ddof=1))
        assert found["p_value"] == pytest.approx(min(2 * n_pairs * min(law.cdf(0), law.sf(0)), 1))
        assert found["interval"] == pytest.approx(law.interval(1 - 0.05 / n_pairs))
        assert found["differ"] == (found["p_value"] < 0.05) == (np.prod(found["interval"]) > 0)


@pytest.mark.parametrize(("p_value", "text"), [(0.04999, "differ (p = 0.049)"), (0.05001, "chance (p = 0.051)")])
def test_a_printed_p_value_never_contradicts_its_verdict(p_value, text):
    scores, *rest = speakers_trials(np.random.default_rng(0), 6)
    found = assessed({"a": scores, "b": scores}, *rest)
    found["comparisons"][0] |= {"p_value": p_value, "differ": p_value < 0.05}
    assert text in list_notes(found)[-1]


def test_more_pairs_ask_for_more_evidence():
    scores, *rest = speakers_trials(rng := np.random.default_rng(0))
    systems = {
        name: scores + size * rng.normal(size=len(scores)) for name, size in zip("abcd", (0, 1, 2, 3), strict=True)
    }
    alone, among = (assessed(dict(list(systems.items())[:n]), *rest)["comparisons"][0] for n in (2, 4))
    assert among["p_value"] == pytest.approx(6 * alone["p_value"]) and among["p_value"] > 0
    assert among["interval"][0] < alone["interval"][0]


def test_a_system_is_measured_on_its_own_trials_and_compared_on_the_common_ones():
    scores, label, model, test = speakers_trials(rng := np.random.default_rng(0))
    other, kept = scores + rng.normal(size=len(scores)), (test > 3) & (model > 3)
    found = assessed({"a": scores, "b": np.where(kept, other, np.nan)}, label, model, test)
    assert found["systems"]["a"] == assessed({"a": scores}, label, model, test)["systems"]["a"]
    eers = [Roc.of(each[kept], label[kept]).eer() for each in (scores, other)]
    assert (found["systems"]["b"]["eer"], found["comparisons"][0]["eer_difference"]) == (eers[1], eers[0] - eers[1])
    assert f"on the {kept.sum():,} trials in common" in list_notes(found)[-1]


def test_a_breakdown_that_leaves_most_trials_out_says_so():
    scores, label, model, test = speakers_trials(np.random.default_rng(0), 8)
    names = [f"{speaker}-{row // 8}" for row, speaker in enumerate(test)]
    rows = pd.DataFrame({"utterance": names, "speaker": test.astype(str), "town": (test // 2).astype(str)})
    rows["room"] = np.where(np.arange(len(rows)) // 8 % 3, "hall", "office")
    sides = Sides.of(Trials.of(Path("t"), model.astype(str), names, label), utterance_table(rows.drop_duplicates()))
    found = assess(Scored(sides, {"a": scores}, {"a": "raw"}), {}, by=["town", "room"])
    assert found["left_out_of_breakdown"] == {"town": 480, "room": 0}
    assert [note.partition(":")[0] for note in list_notes(found) if "breakdown" in note] == [
        "The breakdown by town leaves out 480 of 640 trials"
    ]


def test_the_paired_comparison():
    scores, *rest = speakers_trials(np.random.default_rng(0))
    jitter = np.random.default_rng(1).normal(size=len(scores))
    systems = {"base": scores, "same": scores, "alike": scores + 0.05 * jitter, "worse": scores + 1.3 * jitter}
    found = assessed(systems, *rest)
    same, alike, worse = found["comparisons"][:3]
    assert (same["p_value"], alike["differ"], worse["differ"]) == (1, False, True)
    base, worse = (bootstrap.resample(systems[name], *rest, {})["eer"] for name in ("base", "worse"))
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
