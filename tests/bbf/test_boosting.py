import numpy as np
import pytest
import reference
from scipy import stats

from bbfdask.bbf.boost import Booster, boost
from bbfdask.bbf.scoring import CosineSet, Features, ModelSet, normalized
from bbfdask.errors import InputError


def two_classes(n_client=150, n_background=850, n_bins=5):
    rng = np.random.default_rng(1)
    client = rng.normal(np.linspace(0, 1.5, n_bins), size=(n_client, n_bins))
    return client.astype(np.float32), rng.normal(size=(n_background, n_bins)).astype(np.float32)


def test_rounds_follow_the_thesis():
    client, background = two_classes()
    frames, is_client = np.concatenate([client, background]), np.arange(1000) < 150
    booster, weights = Booster(client, background, subset=0.2), np.full(1000, 1e-3)
    for row in boost(client, background, n_rounds=15, subset=0.2):
        drawn = np.repeat(*booster.draw())
        assert len(drawn) == 200
        errors, *feature = reference.best_stump(frames[drawn], is_client[drawn])
        beta = errors / (200 - errors)
        assert list(row[:3]) == feature
        assert row[3] == pytest.approx(-np.log(beta))
        weights = weights / weights.sum() * beta ** (reference.fires(row, frames) == is_client)
        booster.add(row)
        np.testing.assert_allclose(booster.weights[:1000], weights, rtol=1e-10)


def test_draws_follow_the_weights():
    booster = Booster(*two_classes(20, 33), subset=2000)
    for row in boost(*two_classes(20, 33), n_rounds=2):
        booster.add(row)
    counts = np.bincount(np.repeat(*booster.draw()), minlength=53)
    assert stats.chisquare(counts, booster.weights[:53] / booster.weights.sum() * counts.sum()).pvalue > 0.01


def test_a_prefix_is_the_shorter_model_and_the_seed_matters():
    long = boost(*two_classes(), n_rounds=30)
    np.testing.assert_array_equal(long[:10], boost(*two_classes(), n_rounds=10))
    assert not np.array_equal(long, boost(*two_classes(), n_rounds=30, seed=1))


@pytest.mark.parametrize(("n_client", "n_background"), [(1, 1), (1, 5000), (5000, 1), (40, 40)])
def test_separable_and_tiny_inputs_give_a_sound_model(n_client, n_background):
    client, background = two_classes(n_client, n_background)
    client[:, 0] += 50
    model = boost(client, background, n_rounds=2000)
    assert np.isfinite(model).all()
    assert ModelSet([normalized(model)]).score(client) > ModelSet([normalized(model)]).score(background) + 0.5


def test_identical_classes_give_no_nan():
    frames = np.ones((50, 3))
    assert np.isfinite(ModelSet([normalized(boost(frames, frames, n_rounds=100))]).score(frames)).all()


def test_a_missing_class_is_refused():
    with pytest.raises(InputError, match="both the client and the background"):
        boost(np.ones((0, 3)), np.ones((5, 3)))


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
    scores = ModelSet(models).score(frames)
    np.testing.assert_allclose(scores, [reference.score(model, frames) for model in models], rtol=1e-12)
    assert ModelSet(models).score(frames, np.array([2])) == scores[2] == ModelSet(models[2:]).score(frames)


def test_scoring_refuses_frames_that_are_too_narrow():
    with pytest.raises(InputError, match="at least 10 bins"):
        ModelSet([np.array([[9, 0, 0.0, 1.0]])]).score(np.ones((4, 3)))


def test_scoring_refuses_a_test_without_frames():
    for models in (ModelSet([np.ones((1, 4))]), CosineSet([np.ones((1, 7))])):
        with pytest.raises(InputError, match="at least one frame"):
            models.score(np.ones((0, 3)), np.array([0]))
