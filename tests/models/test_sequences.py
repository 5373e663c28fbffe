"""The algorithms of `hmm`, `dnn-ivector`, `phonetic` and `idiolect`, against plain references."""

from collections import Counter
from itertools import combinations_with_replacement

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from bbfdask.frontend.parts import FRAME, in_parts
from bbfdask.frontend.recognition import Recognition, Words, as_rows
from bbfdask.frontend.waveform import Waveform
from bbfdask.models import aligned, gmm, hmm, ngrams
from bbfdask.models.viterbi import SKIP, best_path


def random_mixture(rng, n_gaussians, n_features=3):
    shape = n_gaussians, n_features
    weights = rng.dirichlet(np.full(n_gaussians, 3))
    return {"weights": weights, "means": rng.normal(size=shape), "variances": rng.uniform(0.5, 2, shape)}


def log_densities(frames, weights, means, variances):
    """(n_frames, n_gaussians)"""
    each = [multivariate_normal(mean, np.diag(own)).logpdf(frames) for mean, own in zip(means, variances, strict=True)]
    return np.column_stack(each) + np.log(weights)


def every_path(likelihoods):
    n_frames, n_states = likelihoods.shape
    paths = combinations_with_replacement(range(n_states), n_frames)
    return max((likelihoods[range(n_frames), p].sum() - SKIP * (n_states - len(set(p))), p) for p in paths)


@pytest.mark.parametrize("seed", range(30))
def test_viterbi_finds_the_best_of_all_paths(seed):
    rng = np.random.default_rng(seed)
    likelihoods = rng.normal(0, 6, (rng.integers(1, 8), rng.integers(1, 6)))
    (total, path), expected = best_path(likelihoods), every_path(likelihoods)
    assert (total, tuple(path)) == (pytest.approx(expected[0]), expected[1])


def test_a_models_likelihood_and_statistics_are_those_of_its_gaussians():
    rng = np.random.default_rng(0)
    mixture, features = random_mixture(rng, 4), rng.normal(size=(7, 3)).astype(np.float32)
    weights, offsets, spreads = rng.dirichlet(np.ones(4), 3), rng.normal(size=(3, 4, 3)), mixture["variances"] ** 0.5
    by_state = [
        log_densities(features, own, mixture["means"] + moved * spreads, mixture["variances"])
        for own, moved in zip(weights, offsets, strict=True)
    ]
    total, path = every_path(logsumexp(by_state, axis=2).T)
    model, frames = np.hstack([weights, offsets.reshape(3, -1)], dtype=np.float32), hmm.Frames.of(features, mixture)
    assert hmm.log_likelihood(model, frames) - features.size / 2 * np.log(2 * np.pi) == pytest.approx(total, rel=1e-5)
    expected = np.zeros((3, 16))
    for frame, state in enumerate(path):
        shares = np.exp(by_state[state][frame] - logsumexp(by_state[state][frame]))
        expected[state] += np.append(shares, shares[:, None] * (features[frame] - mixture["means"]) / spreads)
    np.testing.assert_allclose(hmm.statistics(model, frames), expected, atol=1e-4)


def test_adaptation_moves_a_mean_half_way_with_so_many_frames():
    prior, found = np.array([[0.5, 0.5, 1, 1]] * 2), np.array([[8, 0, 24, 0], [0, 0, 0, 0]])
    np.testing.assert_allclose(hmm.adapted(prior, found, 2, 8), [[0.75, 0.25, 2, 1], [0.5, 0.5, 1, 1]])
    np.testing.assert_allclose(hmm.adapted(prior, found, 2, 8, jointly=True)[:, 2], [2.5, 2])
    np.testing.assert_allclose(hmm.adapted(prior, found, 2, np.inf)[:, 2:], 1)


def test_a_model_of_a_new_phrase_minds_the_order_of_its_sounds():
    rng = np.random.default_rng(1)
    mixture = {"weights": np.full(3, 1 / 3), "means": 4 * np.eye(3), "variances": np.ones((3, 3))}

    def said(sounds):
        means = np.repeat(mixture["means"][sounds], rng.integers(8, 16, 3), axis=0)
        return hmm.Frames.of(rng.normal(means).astype(np.float32), mixture)

    phrase, anything = hmm.of_a_new_phrase(mixture, [said([0, 1, 2]) for _ in range(4)], 5), hmm.unadapted(mixture, 1)
    right, wrong = said([0, 1, 2]), said([2, 1, 0])
    assert hmm.log_likelihood(phrase, right) > hmm.log_likelihood(anything, right)
    assert hmm.log_likelihood(phrase, wrong) < hmm.log_likelihood(anything, wrong)


def test_aligned_statistics_share_a_frame_by_unit_and_then_by_gaussian():
    rng, unit = np.random.default_rng(0), np.array([2, 2, 2, 5, 9, 9])
    mixture, features = random_mixture(rng, 6), rng.normal(size=(30_000, 3))  # more than one tile
    likeliest, posteriors = rng.permuted(np.tile([2, 5, 9], (30_000, 1)), axis=1), rng.dirichlet(np.ones(3), 30_000)
    densities, shares = log_densities(features, **mixture), np.empty((30_000, 6))
    for each in set(unit):
        own = densities[:, unit == each]
        shares[:, unit == each] = np.exp(own - logsumexp(own, 1, keepdims=True)) * posteriors[likeliest == each, None]
    sums = (shares.T @ features - shares.sum(0)[:, None] * mixture["means"]) / mixture["variances"] ** 0.5
    frames = np.hstack([features, likeliest, posteriors], dtype=np.float32)
    found = aligned.AlignedMixture(mixture | {"unit": unit}).statistics(frames)
    np.testing.assert_allclose(found, np.append(shares.sum(0), sums), rtol=1e-3, atol=0.1)


def test_a_gaussian_without_frames_stays_in_its_unit():
    rng = np.random.default_rng(0)
    mixture = random_mixture(rng, 2) | {"unit": np.array([0, 1]), "floor": np.full(3, 0.01)}
    frames = np.hstack([rng.normal(size=(200, 3)), np.tile([0, 1], (200, 1))], dtype=np.float32)  # all of unit 0
    found = aligned.maximize(mixture, gmm.expect(mixture, [frames], aligned.AlignedMixture))
    assert found["means"] == pytest.approx(np.array([frames[:, :3].mean(axis=0), mixture["means"][1]]), abs=1e-3)


@pytest.mark.parametrize(("n_gaussians", "expected"), [(2, [0, 4]), (6, [0, 0, 0, 0, 4, 4]), (60, None)])
def test_units_get_gaussians_by_the_root_of_their_frames(n_gaussians, expected):
    rng = np.random.default_rng(0)
    unit = rng.permutation(np.repeat([0, 4, 7], [800, 200, 5]))
    mixture = aligned.grow(np.column_stack([rng.normal(unit), unit]).astype(np.float32), 1, n_gaussians, floor=0.01)
    assert len(mixture["means"]) == len(mixture["unit"]) == n_gaussians
    if expected:
        assert mixture["unit"].tolist() == expected
        assert mixture["means"][mixture["unit"] == 4].mean() == pytest.approx(4, abs=0.3)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_n_grams_are_counted_and_weighted_as_by_hand(order):
    rng = np.random.default_rng(order)
    background, said = rng.integers(0, 5, 4000), rng.integers(0, 7, 50)

    def counted(tokens):
        return Counter(tuple(tokens[i : i + n]) for n in range(1, order + 1) for i in range(len(tokens) - n + 1))

    theirs, own = counted(background), counted(said)
    expected = [own[gram] / own.total() * (theirs.total() / count) ** 0.25 for gram, count in theirs.items()]
    known = ngrams.vocabulary(np.bincount(ngrams.buckets(background, order), minlength=ngrams.N_BUCKETS), 1000)
    np.testing.assert_allclose(sorted(ngrams.weighted_shares(ngrams.buckets(said, order), known)), sorted(expected))


def test_parts_do_not_depend_on_how_the_audio_arrives():
    samples = np.random.default_rng(0).normal(size=1_000_123).astype(np.float32)
    whole, pieces = (list(in_parts(np.array_split(samples, n))) for n in (1, 77))
    assert [len(part) for part in whole] == [len(part) for part in pieces]
    assert all(len(part) % FRAME == 0 and 32_000 <= len(part) <= 320_000 for part in whole)
    np.testing.assert_array_equal(np.concatenate(pieces), samples[: len(samples) // FRAME * FRAME])


def test_a_recognition_keeps_its_words_and_follows_the_cuts_of_its_audio():
    units = np.arange(200) // 50  # one a second
    words = {0: "Caf\u00e9", 60: "<sil>", 170: "o'clock"}
    rows = as_rows(["B", "AA", "K", "\u0259"], np.eye(4)[units], np.full(200, -1), words, np.empty((200, 0)))
    recognition = Recognition(rows, (np.arange(200) + 0.5) / 50)
    np.testing.assert_array_equal(recognition.words, Words.of("CAFE\u0301, [cough] 'o\u2019clock'"))
    whole = Waveform(100, lambda: [np.zeros(400)], regions=((0.2, 0.7), (1.5, 2), (3, 4)), recognition=recognition)
    cut = whole.excerpt(np.zeros(170), 30).recognition.at(np.array([0.1, 0.3, 0.6, 0.8, 1.6]))
    assert cut.alignment[:, 0].tolist() == [0, 1, 1, 3, 3]
    assert cut.is_vowel.tolist() == [False, True, True, True, True]
