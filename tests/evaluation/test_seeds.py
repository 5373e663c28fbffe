"""Tests and intervals over seeds and within conditions, on simulated scores."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bbfdask.corpus.lists.sides import Sides
from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.model import utterance_table
from bbfdask.evaluation import bootstrap
from bbfdask.evaluation.assessment import Scored, assess
from bbfdask.report.findings import basis, findings, scarcity

N_SPEAKERS, N_TESTS = 24, 8
SPEAKER = np.repeat(np.arange(N_SPEAKERS), N_TESTS)
MODEL, TEST = np.divmod(np.arange(N_SPEAKERS * len(SPEAKER)), len(SPEAKER))
IS_TARGET = SPEAKER[TEST] == MODEL
REPEATS = {label: {seed: f"{label}{seed}" for seed in range(3)} for label in "ab"}


@pytest.fixture(scope="module")
def sides():
    names = [f"t{number}" for number in range(len(SPEAKER))]
    facts = {"sex": np.array(["f", "m"])[SPEAKER % 2], "room": np.resize(["hall", "booth"], len(names))}
    utterances = utterance_table(pd.DataFrame({"utterance": names, "speaker": SPEAKER.astype(str), **facts}))
    return Sides.of(Trials.of(Path("t"), MODEL.astype(str), np.array(names)[TEST], IS_TARGET), utterances)


def assessed(sides, gaps, rng, **options):
    """Of systems that part targets from nontargets by these `gaps`."""
    scores = {name: gap * IS_TARGET + rng.standard_normal(len(IS_TARGET)) for name, gap in gaps.items()}
    return assess(Scored(sides, scores, dict.fromkeys(scores, "raw")), {}, **options)


def test_seeds_alone_give_scipys_paired_t_test():
    by_seed = [0.02, 0.035, 0.01, 0.03]
    found = bootstrap.compare(np.mean(by_seed), np.zeros(500), n_speakers=50, by_seed=by_seed)
    expected = stats.ttest_1samp(by_seed, 0)
    assert [found["p_value"], *found["interval"]] == pytest.approx([expected.pvalue, *expected.confidence_interval()])


@pytest.mark.parametrize(
    ("change", "sentence"),
    [
        ({}, "It is better than b, by more than chance."),
        ({"eer_difference": 0.1}, "But on the trials in common, it loses to b."),
        ({"eer_difference": 0, "differ": False}, "It has no lead over b on the trials in common."),
    ],
)
def test_the_finding_says_what_its_test_found(sides, change, sentence):
    found = assessed(sides, {"a": 4, "b": 1}, np.random.default_rng(0), by=())
    found["comparisons"][0] |= change
    found["systems"]["a"]["eer"] = 0.0004
    assert findings(found)[::2][:2] == ["a has the lowest equal error rate, 0.04%.", sentence]
    assert "1,250 hours" in basis(found | {"hours": 1250.2})


def test_a_lead_that_the_seeds_reverse_is_not_claimed(sides):
    gaps = {"a0": 3.5, "a1": 1.5, "a2": 3, "b0": 1.5, "b1": 3, "b2": 2}
    once = assessed(sides, {"a": gaps["a0"], "b": gaps["b0"]}, np.random.default_rng(0), by=())
    thrice = assessed(sides, gaps, np.random.default_rng(0), by=(), repeats=REPEATS)
    assert once["comparisons"][0]["differ"] and not thrice["comparisons"][0]["differ"]
    assert "better than b" in findings(once)[2] and "may be chance" in findings(thrice)[2]
    own = thrice["systems"]["a"]
    low, high = own["intervals"]["eer"]
    assert all(low < each["eer"] < high for each in own["seeds"].values())
    assert "only 24 speakers" in scarcity(thrice)


def test_a_lead_under_every_seed_is_claimed(sides):
    gaps = {name: 3.5 if label == "a" else 1.5 for label, names in REPEATS.items() for name in names.values()}
    assert assessed(sides, gaps, np.random.default_rng(1), by=(), repeats=REPEATS)["comparisons"][0]["differ"]


def test_crossed_conditions_have_their_own_trials_intervals_and_tests(sides):
    groups = sides.groups("sex+room")
    assert list(groups) == ["f+booth", "f+hall", "m+booth", "m+hall"]
    assert (
        groups["m+hall"].tolist()
        == np.flatnonzero((MODEL % 2 == 1) & (SPEAKER[TEST] % 2 == 1) & (TEST % 2 == 0)).tolist()
    )
    in_hall = TEST % 2 == 0
    found = assessed(sides, {"a": np.where(in_hall, 0.3, 4), "b": 4}, np.random.default_rng(2), by=["sex+room"])
    verdicts = {value: own[0]["differ"] for value, own in found["comparisons_by"]["sex+room"].items()}
    assert verdicts == {value: value.endswith("hall") for value in groups}
    own = found["systems"]["a"]["by"]["sex+room"]["f+hall"]
    assert own["intervals"]["eer"][0] < own["eer"] < own["intervals"]["eer"][1]
