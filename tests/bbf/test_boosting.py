import numpy as np
import pytest
import reference
from scipy import optimize, special, stats

from bbfdask.bbf import scoring
from bbfdask.bbf.boost import Booster
from bbfdask.bbf.boosters import Brown, ByClass, Corrective
from bbfdask.bbf.evidence import attribute, by_class
from bbfdask.bbf.model import BoostedModel, RefittedModel, normalized
from bbfdask.bbf.scoring import BoostedModelSet, Features, RefittedModelSet
from bbfdask.errors import InputError


def grown(booster, n_rounds):
    rows = []
    for _ in range(n_rounds):
        rows.append(booster.weigh(booster.propose()))
        booster.add(rows[-1])
    return np.array(rows)


def boost(speaker, background, n_rounds, **options):
    return grown(Booster(speaker, background, **options), n_rounds)


def two_classes(n_speaker=150, n_background=850, n_bins=5):
    rng = np.random.default_rng(1)
    speaker = rng.normal(np.linspace(0, 1.5, n_bins), size=(n_speaker, n_bins))
    return speaker.astype(np.float32), rng.normal(size=(n_background, n_bins)).astype(np.float32)


def test_rounds_follow_the_thesis():
    speaker, background = two_classes()
    frames, is_speaker = np.concatenate([speaker, background]), np.arange(1000) < 150
    booster, weights = Booster(speaker, background, subset=0.2), np.full(1000, 1e-3)
    for row in boost(speaker, background, n_rounds=15, subset=0.2):
        drawn = np.repeat(*booster.draw())
        assert len(drawn) == 200
        errors, *feature = reference.best_stump(frames[drawn], is_speaker[drawn])
        beta = errors / (200 - errors)
        assert list(row[:3]) == feature
        assert row[3] == pytest.approx(-np.log(beta))
        weights = weights / weights.sum() * beta ** (reference.fires(row, frames) == is_speaker)
        booster.add(row)
        np.testing.assert_allclose(booster.weights, weights, rtol=1e-10)


def test_draws_follow_the_weights():
    booster = Booster(*two_classes(20, 33), subset=2000)
    for row in boost(*two_classes(20, 33), n_rounds=2):
        booster.add(row)
    counts = np.bincount(np.repeat(*booster.draw()), minlength=53)
    assert stats.chisquare(counts, booster.weights / booster.weights.sum() * counts.sum()).pvalue > 0.01


def test_a_prefix_is_the_shorter_model_and_the_seed_matters():
    long = boost(*two_classes(), n_rounds=30)
    np.testing.assert_array_equal(long[:10], boost(*two_classes(), n_rounds=10))
    assert not np.array_equal(long, boost(*two_classes(), n_rounds=30, seed=1))


@pytest.mark.parametrize(("n_speaker", "n_background"), [(1, 1), (1, 5000), (5000, 1), (40, 40)])
def test_separable_and_tiny_inputs_give_a_sound_model(n_speaker, n_background):
    speaker, background = two_classes(n_speaker, n_background)
    speaker[:, 0] += 50
    model = boost(speaker, background, n_rounds=2000)
    assert np.isfinite(model).all()
    assert (
        BoostedModelSet([normalized(model)]).score(speaker)
        > BoostedModelSet([normalized(model)]).score(background) + 0.5
    )


def test_identical_classes_give_no_nan():
    frames = np.ones((50, 3))
    assert 0 <= BoostedModelSet([normalized(boost(frames, frames, n_rounds=100))]).score(frames) <= 1 + 1e-12


def test_a_missing_class_is_refused():
    with pytest.raises(InputError, match="both the speaker and the background"):
        Booster(np.ones((0, 3)), np.ones((5, 3)))


def signs(model, frames):
    return np.array([2.0 * reference.fires(row, frames) - 1 for row in model]).T


def planted(seed, n, noise):
    """Frames whose class a vote of five differences decides, with a share of the labels flipped."""
    rng = np.random.default_rng(seed)
    frames = rng.normal(size=(n, 10)).astype(np.float32)
    return frames, ((frames[:, :5] >= frames[:, 5:]).sum(axis=1) >= 3) != (rng.random(n) < noise)


def test_corrective_alphas_minimize_the_exponential_loss():
    frames, label = planted(0, 2000, 0.15)
    model = grown(booster := Corrective(frames[label], frames[~label], subset=0.3), 20)
    margins = signs(model, frames) * (2 * label - 1)[:, None] / 2

    def loss(alphas):
        return np.exp(-margins @ alphas).mean()

    best = optimize.minimize(loss, model[:, 3], bounds=[(0, None)] * 20).fun
    assert loss(booster.alphas()) == pytest.approx(best, rel=1e-4)
    assert loss(model[:, 3]) > 1.01 * best


def test_brownboost_keeps_its_potential_and_stops():
    frames, label = planted(0, 2000, 0.05)
    model = grown(booster := Brown(frames[label], frames[~label], subset=0.3, tolerance=0.25), 60)
    assert (booster._time_left, model[-1, 3]) == (0, 0)
    margins = signs(model, frames) @ model[:, 3] * (2 * label - 1)
    assert 0.2 < special.erfc(margins / special.erfcinv(0.25)).mean() <= 0.2505


def test_brownboost_withstands_planted_label_noise():
    clean, truth = planted(99, 5000, 0)
    errors = []
    for seed in range(3):
        frames, label = planted(seed, 600, 0.15)
        sides = frames[label], frames[~label]
        models = grown(Booster(*sides, subset=1), 300), grown(Brown(*sides, subset=1, tolerance=0.4), 300)
        errors.append([((signs(model, clean) @ model[:, 3] > 0) != truth).mean() for model in models])
    ada, brown = np.mean(errors, axis=0)
    assert brown < 0.6 * ada


def test_sound_classes_take_turns_and_keep_to_their_columns():
    speaker, background = two_classes()
    sides = [(speaker, background), (speaker[:, ::-1], background)]
    model = grown(ByClass([Booster(*sides[0]), None, Booster(*sides[1])], width=5), 18)
    np.testing.assert_array_equal(model[0::3], boost(*sides[0], 6))
    np.testing.assert_array_equal(model[2::3] - [10, 10, 0, 0], boost(*sides[1], 6))
    weights = BoostedModel(normalized(model, n_classes=3)).weights
    assert [weights[c::3].sum() for c in range(3)] == pytest.approx([1, 0, 1])


def test_a_model_without_a_vote_is_refused():
    with pytest.raises(InputError, match="no feature that beats chance"):
        normalized(np.array([[0, 1, 0.5, 0]]))


def test_the_columns_of_stored_models_stay_where_they_are():
    model = RefittedModel(np.arange(7.0)[None])
    found = model.k1, model.k2, model.thresholds, model.weights, model.mean_rates, model.gains, [model.offset]
    assert np.concatenate(found).tolist() == list(range(7))
    again = RefittedModel.of(model, weights=[3], mean_rates=[4], gains=[5], offset=6)
    np.testing.assert_array_equal(again.rows, model.rows)


def test_evidence_is_each_features_excess_vote_on_its_two_bins():
    rng = np.random.default_rng(0)
    sound = rng.integers(2, size=600)
    frames = by_class(rng.normal(size=(600, 4)), sound, 2)
    model, usual = np.array([[0, 2, 0.1, 2.0], [7, 6, -0.3, 0.5]]), np.array([0.4, 0.7])
    expected = np.zeros((600, 4))
    for c, bins in enumerate([[0, 2], [3, 2]]):
        excess = np.where(sound == c, reference.fires(model[c], frames) - usual[c], 0)
        expected[:, bins] += model[c, 3] * excess[:, None] / 2
    np.testing.assert_allclose(attribute(frames, model, usual, 4), expected)


@pytest.mark.parametrize("n_frames", [1, 63, 64, 513, 3000])
def test_scoring_equals_the_plain_sum(n_frames):
    rng = np.random.default_rng(n_frames)
    frames = rng.integers(0, 5, (n_frames, 128)).astype(np.float32)  # many differences equal a threshold
    models = [
        np.column_stack([rng.integers(0, 128, (n, 2)), rng.integers(-2, 3, n), rng.random(n)]) for n in (1, 40, 7)
    ]
    fired = [reference.fires(row, frames).sum() for row in models[1]]
    np.testing.assert_array_equal(Features(models[1]).count(frames), fired)
    models = [normalized(model) for model in models]
    scores = BoostedModelSet(models).score(frames)
    np.testing.assert_allclose(scores, [reference.score(model, frames) for model in models], rtol=1e-12)
    assert (
        BoostedModelSet(models).score(frames, np.array([2])) == scores[2] == BoostedModelSet(models[2:]).score(frames)
    )


def test_scoring_refuses_frames_that_are_too_narrow():
    with pytest.raises(InputError, match="at least 10 bins"):
        BoostedModelSet([np.array([[9, 0, 0.0, 1.0]])]).score(np.ones((4, 3)))


def test_scoring_refuses_a_test_without_frames():
    for models in (BoostedModelSet([np.ones((1, 4))]), RefittedModelSet([np.ones((1, 7))])):
        with pytest.raises(InputError, match="at least one frame"):
            models.score(np.ones((0, 3)), np.array([0]))


@pytest.mark.parametrize("kind", ["normal", "wide", "ties", "tiny", "gaps"])
def test_counting_by_sorting_equals_counting_directly(kind, monkeypatch):
    rng = np.random.default_rng(0)
    frames = {
        "normal": rng.normal(size=(700, 5)),
        "wide": rng.lognormal(sigma=9, size=(700, 5)),
        "ties": rng.integers(-1, 2, (700, 5)) * rng.choice([0.0, -0.0, 1], (700, 5)),
        "tiny": rng.normal(size=(700, 5)) * 1e-41,
        "gaps": rng.choice([np.nan, np.inf, -np.inf, 0, 1, 2.5, -3], (700, 5)),
    }[kind].astype(np.float32)
    pairs, frame = rng.integers(5, size=(900, 2)), rng.integers(700, size=900)
    with np.errstate(invalid="ignore"):
        differences = frames[:, pairs[:, 0]] - frames[:, pairs[:, 1]]
    thresholds = differences[frame, np.arange(900)] * rng.choice([1, 1, -1, 1e-9, 1e9, 1.001], 900).astype(np.float32)
    features, expected = scoring.Features(np.column_stack([pairs, thresholds])), (differences >= thresholds).sum(axis=0)
    for sorts in (False, True):
        monkeypatch.setattr(scoring, "_sorting_pays", lambda *_, sorts=sorts: sorts)
        found = features.count_runs(frames, np.array([500, 0]), np.array([400, 450]))
        assert found.tolist() == [*expected[500:], *expected[:450]]
