"""Each model on data drawn from itself, and each scoring formula against the Gaussians evaluated directly."""

from itertools import islice

import numpy as np
import pytest
from scipy import linalg
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal as normal
from sklearn.covariance import shrunk_covariance
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.mixture import GaussianMixture
from sklearn.svm import SVC
from support import trained_backend

from bbfdask.errors import InputError
from bbfdask.models import backend, gmm, jfa, linear, plda, subspace, svm
from bbfdask.models import sums as sums_module
from bbfdask.models.adapted import AdaptedModels
from bbfdask.models.gmm_selection import SelectingMixture
from bbfdask.models.passes import run_passes
from bbfdask.models.sums import Block, Scatter, Shape, direction_passes, within_speakers

C, F = 4, 3


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def mixture(rng, full=False):
    roots = rng.normal(0, 0.3, (C, F, F)) + np.eye(F)
    variances = roots @ roots.mT if full else rng.uniform(0.5, 2, (C, F))
    means = 100 + 7 * np.vstack([np.eye(F), np.zeros(F)])
    return {
        "weights": np.array([0.1, 0.2, 0.3, 0.4]),
        "means": means,
        "variances": variances,
        "floor": np.full(F, 1e-3),
    }


def sample(model, rng, n):
    parts = zip(model["weights"], model["means"], model["variances"], strict=True)
    return rng.permutation(np.vstack([normal(m, v).rvs(int(w * n), rng) for w, m, v in parts])).astype(np.float32)


def densities(model, frames):
    parts = zip(model["weights"], model["means"], model["variances"], strict=True)
    return np.array([np.log(w) + normal(m, v).logpdf(frames) for w, m, v in parts])


def never_falls(values):
    return (np.diff(np.ravel(values)) > -1e-5 * np.abs(values).max()).all()


@pytest.mark.parametrize("full", [False, True])
def test_likelihoods_and_statistics(rng, full):
    model = mixture(rng, full)
    frames, ready = sample(model, rng, 500), gmm.Mixture(model)
    np.testing.assert_allclose(ready.log_likelihoods(frames), logsumexp(densities(model, frames), axis=0), atol=1e-3)
    posteriors = softmax(densities(model, frames), axis=0)
    roots = np.linalg.cholesky(model["variances"] if full else gmm.as_full(model)["variances"])
    sums = [np.linalg.solve(roots[c], posteriors[c] @ (frames - model["means"][c])) for c in range(C)]
    np.testing.assert_allclose(ready.statistics(frames), np.append(posteriors.sum(axis=1), sums), atol=1e-2)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("full", [False, True])
def test_an_em_step_equals_scikit_learns(rng, full):
    model = mixture(rng, full)
    frames = sample(mixture(rng, True), rng, 2000)
    theirs = GaussianMixture(
        C,
        covariance_type="full" if full else "diag",
        max_iter=1,
        reg_covar=0,
        weights_init=model["weights"],
        means_init=model["means"],
        precisions_init=np.linalg.inv(model["variances"]) if full else 1 / model["variances"],
    ).fit(frames.astype(float))
    ours = gmm.maximize(model, gmm.expect(model, np.split(frames, [7, 900])))
    for name, expected in (("weights", theirs.weights_), ("means", theirs.means_), ("variances", theirs.covariances_)):
        np.testing.assert_allclose(ours[name], expected, atol=1e-3)


@pytest.mark.parametrize("full", [False, True])
def test_em_recovers_a_mixture(rng, full):
    true = mixture(rng, full)
    frames, history = sample(true, rng, 40_000), []
    model = gmm.grow(frames, C, floor=1e-3, n_iterations=10)
    model = gmm.as_full(model) if full else model
    for _ in range(60):
        history.append((sums := gmm.expect(model, [frames]))["log_likelihood"])
        model = gmm.maximize(model, sums)
    assert never_falls(history)
    for name in ("weights", "means", "variances"):
        np.testing.assert_allclose(model[name][np.argsort(model["weights"])], true[name], atol=0.12)


@pytest.mark.parametrize("full", [False, True])
def test_dead_gaussians_and_singular_data(rng, full):
    model = mixture(rng, full)
    frames = sample(model, rng, 2000)
    frames[:, 1], frames[:, 2] = frames[:, 0], 100
    model["means"][1] += 500
    for _ in range(8):
        model = gmm.maximize(model, sums := gmm.expect(model, [frames]))
    assert sums["moments"][:, 0].min() > 10
    assert np.isfinite(gmm.Mixture(model).log_likelihoods(frames)).all()
    assert np.isfinite(gmm.Mixture(gmm.grow(np.ones((3, F), np.float32), 8)).log_likelihoods(frames)).all()


@pytest.mark.parametrize("top", [2, C])
def test_map_adaptation_and_top_scoring(rng, top):
    ubm = mixture(rng) | {"means": rng.normal(size=(C, F))}
    enrolment, test, ready = sample(ubm, rng, 60) + 0.5, sample(ubm, rng, 200), gmm.Mixture(ubm)
    posteriors = softmax(densities(ubm, enrolment), axis=0)
    adapted = ubm | {"means": (posteriors @ enrolment + 16 * ubm["means"]) / (posteriors.sum(axis=1)[:, None] + 16)}
    best = np.argsort(-densities(ubm, test), axis=0)[:top]
    own, background = (logsumexp(np.take_along_axis(densities(m, test), best, axis=0), axis=0) for m in (adapted, ubm))
    offsets = gmm.map_offsets(ready.statistics(enrolment), C, 16)
    found = AdaptedModels(ready, [0 * offsets, offsets], top).score(test, np.array([1, 0]))
    np.testing.assert_allclose(found, [(own - background).mean(), 0], atol=1e-5)


def statistics(rng, offsets, most=30):
    """Of frames whose whitened means are moved by each row of `offsets`."""
    counts = rng.integers(1, most, (len(offsets), C))
    each = np.repeat(counts, F, axis=1)
    return np.hstack([counts, each * offsets + np.sqrt(each) * rng.normal(size=offsets.shape)]).astype(np.float32)


def as_observation(rows):
    """Statistics as noisy readings of the offsets, and the covariance of that noise."""
    each = np.repeat(rows[:, :C], F, axis=1).ravel().astype(float)
    return rows[:, C:].ravel() / each, np.diag(1 / each)


def test_factors_and_their_likelihood(rng):
    loadings = rng.normal(size=(2, C * F))
    row, ready = statistics(rng, rng.normal(size=(1, 2)) @ loadings), subspace.Subspace(loadings, C)
    seen, noise = as_observation(row)
    np.testing.assert_allclose(
        ready.factors(row)[0], loadings @ np.linalg.solve(loadings.T @ loadings + noise, seen), atol=1e-4
    )
    gain = normal(cov=loadings.T @ loadings + noise).logpdf(seen) - normal(cov=noise).logpdf(seen)
    np.testing.assert_allclose(ready.expect([row])["log_likelihood"], gain, rtol=1e-4)


def train_subspace(rows, rank, n=25, **options):
    loadings, history = subspace.start(rank, C * F, 0), []
    for _ in range(n):
        history.append((sums := subspace.Subspace(loadings, C).expect(np.array_split(rows, 7)))["log_likelihood"])
        loadings = subspace.maximize(sums, **options)
    return loadings, history


def test_em_recovers_a_subspace_in_any_blocks(rng, monkeypatch):
    true = rng.normal(0, 0.5, (2, C * F))
    rows = statistics(rng, rng.normal(size=(1500, 2)) @ true)
    (loadings, quick), (_, slow) = train_subspace(rows, 2, 8), train_subspace(rows, 2, 8, minimum_divergence=False)
    assert never_falls(quick)
    assert never_falls(slow)
    assert quick[-1] > slow[-1]
    np.testing.assert_allclose(loadings.T @ loadings, true.T @ true, atol=0.12)
    monkeypatch.setattr(subspace, "_BLOCK_VALUES", 5)
    np.testing.assert_allclose(train_subspace(rows, 2, 8)[0], loadings, atol=1e-3)


def test_a_gaussian_without_frames_gets_no_loadings(rng):
    rows = statistics(rng, rng.normal(size=(3, C * F)))
    rows[:, 0] = rows[:, C : C + F] = 0
    loadings = train_subspace(rows, 5)[0]
    assert np.isfinite(loadings).all()
    assert not loadings[:, :F].any()


def test_jfa_finds_the_joint_posterior_and_scores_its_slope(rng):
    voices, channels, d = rng.normal(0, 0.3, (2, C * F)), rng.normal(0, 0.3, (2, C * F)), rng.uniform(0.1, 0.3, C * F)
    model = jfa.Jfa(subspace.Subspace(voices, C), subspace.Subspace(channels, C), d)
    rows, speaker = statistics(rng, rng.normal(size=(3, C * F)), 6), voices.T @ voices + np.diag(d**2)
    seen, noise = as_observation(rows)
    joint = np.kron(np.ones((3, 3)), speaker) + np.kron(np.eye(3), channels.T @ channels) + noise
    expected = np.tile(speaker, 3) @ np.linalg.solve(joint, seen)
    np.testing.assert_allclose(sum(model.parts(rows, 200)[:2]), expected, atol=1e-3)
    assert np.corrcoef(model.speaker(rows), expected)[0, 1] > 0.95
    seen, noise = as_observation(rows[:1])
    test = normal(cov=channels.T @ channels + noise)
    slope = (test.logpdf(seen - 1e-5 * expected) - test.logpdf(seen)) / 1e-5
    assert expected @ model.evidence(rows[:1]) == pytest.approx(slope / rows[0, :C].sum(), rel=1e-3)


def test_jfa_recovers_its_parts(rng):
    voices, channels = rng.normal(0, 0.7, (2, 1, C * F))
    people = rng.normal(size=(500, 1)) @ voices
    speakers = [statistics(rng, person + rng.normal(size=(16, 1)) @ channels) for person in people]
    learnt = subspace.Subspace(train_subspace(np.array([rows.sum(axis=0) for rows in speakers]), 1, 8)[0], C)
    assert linalg.subspace_angles(learnt.loadings.T, voices.T)[0] < 0.1
    none = subspace.Subspace(voices[:0], C)
    centred = np.vstack(
        [subspace.shifted(rows, jfa.Jfa(learnt, none, np.array(0.3)).speaker(rows), C) for rows in speakers[:100]]
    )
    assert linalg.subspace_angles(train_subspace(centred, 1, 8)[0].T, channels.T)[0] < 0.1
    true, d = rng.uniform(0.2, 1, C * F), np.full(C * F, 0.5)
    speakers = [statistics(rng, np.tile(true * rng.normal(size=C * F), (2, 1)), 3) for _ in range(600)]
    for _ in range(20):
        sums = jfa.Jfa(none, none, d).expect_diagonal(speakers)
        d = sums["cross"] / sums["second"]
    np.testing.assert_allclose(d, true, atol=0.12)


def as_blocks(vectors, speaker, size=None):
    edges = range(size, len(speaker), size) if size else []
    return lambda: map(Block, np.split(vectors, edges), np.split(speaker, edges))


def in_two(vectors, speaker, size):
    """The blocks of two tasks, each of which has whole speakers."""
    is_early = speaker < np.median(speaker)
    return [as_blocks(vectors[rows], speaker[rows], size) for rows in (is_early, ~is_early)]


def scatter_of(blocks):
    return Scatter.of(Scatter.gather(blocks))


def transformed(vectors, recipe, *blocks):
    return backend.Transform(trained_backend(recipe, *blocks), recipe).apply(vectors)


def nuisance_directions(shape, *blocks):
    passes = direction_passes(
        lambda _, read: (block.vectors for block in within_speakers(read())),
        lambda _: shape,
        lambda _, rows, squares: {"directions": linear.principal(rows, shape.rank)},
    )
    return run_passes({}, passes, blocks)["directions"]


def population(rng, n_speakers, between, within, most=6):
    speaker = np.repeat(np.arange(n_speakers), rng.integers(1, most, n_speakers))  # some have a single vector
    people = rng.multivariate_normal(np.full(len(between), 3), between, n_speakers)
    return people[speaker] + rng.multivariate_normal(np.zeros(len(within)), within, len(speaker)), speaker


def together(vectors, model):
    n = len(vectors)
    return normal(
        np.tile(model["mean"], n), np.kron(np.ones((n, n)), model["between"]) + np.kron(np.eye(n), model["within"])
    ).logpdf(vectors.ravel())


@pytest.mark.parametrize("channel_rank", [None, 1])
def test_plda_is_recovered(rng, channel_rank):
    voices, channels = rng.normal(size=(5, 2)), rng.normal(size=(5, 1))
    between, within = voices @ voices.T, channels @ channels.T + np.diag(rng.uniform(0.3, 1, 5))
    *_, model = islice(plda.improve(scatter_of([Block(*population(rng, 6000, between, within))]), 2, channel_rank), 30)
    np.testing.assert_allclose(model["between"], between, atol=0.15)
    np.testing.assert_allclose(model["within"], within, atol=0.1)
    assert np.linalg.matrix_rank(model["between"]) == 2
    vectors, speaker = population(rng, 40, between, within)
    models = islice(plda.improve(scatter_of([Block(vectors, speaker)]), 2, channel_rank), 8)
    assert never_falls([sum(together(vectors[speaker == s], each) for s in range(40)) for each in models])


@pytest.mark.parametrize("n_enrolled", [1, 4])
def test_plda_scores_are_exact_ratios(rng, n_enrolled):
    voices, noise = rng.normal(size=(4, 2)), rng.normal(size=(4, 9))
    model = {"mean": np.zeros(4), "between": voices @ voices.T, "within": noise @ noise.T}
    vectors, (basis, spreads) = rng.normal(size=(n_enrolled + 1, 4)), plda.diagonalize(model)
    mean = vectors[1:].mean(axis=0, keepdims=True) @ basis
    (weights,), (offset,) = plda.enrolled_terms(spreads, mean, np.array([n_enrolled]))
    expected = together(vectors, model) - together(vectors[1:], model) - together(vectors[:1], model)
    assert plda.terms_of_tests(vectors[:1] @ basis) @ weights + offset == pytest.approx([expected])


PLAIN = backend.Recipe(True, 0, None, True, None, False, 0, False, "cosine", None, None)


def test_whitening_wccn_and_lda(rng):
    a, b = rng.normal(size=(2, 6, 9))
    speaker = np.repeat(np.arange(50), 8)
    vectors = (rng.normal(size=(50, 9)) @ a.T)[speaker] + rng.normal(size=(400, 9)) @ b.T + 5

    def mapped(**steps):
        return transformed(vectors, PLAIN._replace(**steps), as_blocks(vectors, speaker))

    np.testing.assert_allclose(np.cov(mapped().T, bias=True), np.eye(6), atol=1e-4)
    np.testing.assert_allclose(scatter_of([Block(mapped(wccn=True), speaker)]).within, np.eye(6), atol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(mapped(length_norm=True), axis=1), 1)
    theirs = LinearDiscriminantAnalysis(n_components=2).fit_transform(vectors, speaker)
    assert linalg.subspace_angles(mapped(lda_dim=2), theirs).max() < 1e-3


def test_a_tiny_background_is_handled_or_named(rng):
    recipe, vectors = (
        PLAIN._replace(lda_dim=50, wccn=True, length_norm=True, scoring="plda", speaker_rank=90, channel_rank=400),
        rng.normal(size=(6, 40)),
    )
    assert np.isfinite(transformed(vectors, recipe, as_blocks(vectors, np.array([7, 7, 7, 8, 8, 9])))).all()
    with pytest.raises(InputError, match="only one piece"):
        trained_backend(recipe, as_blocks(vectors, np.arange(6)))
    with pytest.raises(InputError, match="two speakers"):
        trained_backend(recipe, as_blocks(vectors, np.zeros(6)))


def test_nap_finds_the_channel_and_the_svm_equals_a_direct_one(rng):
    channel, speaker = rng.normal(size=(2, 30)), np.repeat(np.arange(40), 5)
    vectors = rng.normal(size=(40, 30))[speaker] + rng.normal(size=(200, 2)) @ channel + rng.normal(0, 0.05, (200, 30))
    directions = nuisance_directions(Shape(200, 30, 2), as_blocks(vectors, speaker))
    assert linalg.subspace_angles(directions, channel.T).max() < 0.02
    clean = svm.project_out(vectors, directions)
    np.testing.assert_allclose(clean @ directions, 0, atol=1e-9)
    direct = SVC(kernel="linear", C=2, class_weight="balanced", tol=1e-6).fit(clean, speaker == 0)
    ours = svm.one_against_all(clean[:5], clean, clean @ clean.T, np.arange(5, 200), 2)
    np.testing.assert_allclose(ours, np.append(direct.coef_, direct.intercept_), atol=1e-3)


@pytest.mark.parametrize("size", [1, 7])
def test_scatter_is_the_same_however_speakers_are_cut_into_blocks(rng, size):
    vectors, speaker = population(rng, 30, np.eye(3), np.eye(3), most=20)
    means = np.array([vectors[speaker == s].mean(axis=0) for s in range(30)])
    deviations, found = vectors - means[speaker], scatter_of(as_blocks(vectors, speaker, size)())
    np.testing.assert_allclose(found.means, means)
    np.testing.assert_allclose(found.within, deviations.T @ deviations / (len(vectors) - 30))
    np.testing.assert_allclose(found.total, np.cov(vectors.T) * (len(vectors) - 1))


@pytest.mark.parametrize(
    "steps",
    [
        {"nuisance_rank": 2, "whiten": False},
        {"centre": False, "pca_dim": 4},
        {"lda_dim": 5, "wccn": True, "length_norm": True, "scoring": "plda"},
    ],
)
def test_the_back_end_learns_the_same_from_blocks(rng, steps, monkeypatch):
    vectors, speaker = population(rng, 200, np.diag(np.arange(1, 9)), np.diag([90, 40, 1, 1, 1, 1, 1, 1]))
    recipe = PLAIN._replace(**steps)
    whole = transformed(vectors[:40], recipe, as_blocks(vectors, speaker))
    monkeypatch.setattr(sums_module, "FEW_VECTORS", 0)
    parted = transformed(vectors[:40], recipe, *in_two(vectors, speaker, 50), lambda: [])
    np.testing.assert_allclose(parted @ parted.T, whole @ whole.T, rtol=1e-3, atol=1e-2)


def test_nap_on_long_vectors_finds_a_channel_that_only_the_last_speakers_have(rng, monkeypatch):
    monkeypatch.setattr(sums_module, "FEW_VECTORS", 0)
    channels, speaker = rng.normal(size=(2, 4200)), np.arange(300) // 3
    strengths = rng.normal(size=(300, 2)) * np.column_stack([speaker < 80, speaker >= 80])
    vectors = (strengths @ channels + rng.normal(0, 0.2, (300, 4200))).astype(np.float32)
    directions = nuisance_directions(Shape(300, 4200, 2), *in_two(vectors, speaker, 40))
    assert linalg.subspace_angles(directions, channels.T).max() < 0.05


@pytest.mark.parametrize("trust", [0.1, 0.8])
def test_cautious_damping_whitens_a_shrunk_covariance(trust):
    deviations = np.random.default_rng(0).standard_normal((12, 40)) * np.geomspace(5, 1, 40)
    scatter = deviations.T @ deviations
    directions, gains = linear.cautious_damping(deviations, np.trace(scatter), 12, trust)
    damping = np.eye(40) + directions.T * (gains - 1) @ directions
    shrunk = shrunk_covariance(scatter, shrinkage=1 - trust)
    assert damping @ shrunk @ damping == pytest.approx((1 - trust) * np.trace(scatter) / 40 * np.eye(40), abs=1e-2)


@pytest.mark.parametrize("n_selected", [1, 3, 8])
def test_selected_gaussians_give_the_moments_of_the_best_by_their_diagonals(rng, n_selected):
    roots = rng.normal(size=(8, 3, 3))
    model = {
        "weights": rng.dirichlet(np.ones(8)),
        "means": rng.normal(size=(8, 3)),
        "variances": roots @ roots.mT + 0.5 * np.eye(3),
    }
    frames = rng.normal(size=(20_000, 3)).astype(np.float32)

    def densities(shape):
        parts = zip(*model.values(), strict=True)
        return np.array([weight * normal(mean, shape(each)).pdf(frames) for weight, mean, each in parts])

    rough = densities(np.diag)
    kept = np.where(rough >= np.sort(rough, axis=0)[-n_selected], densities(np.array), 0)
    mixture = SelectingMixture(model, n_selected)
    moments, total = mixture.moments(frames)
    np.testing.assert_allclose(moments, kept / kept.sum(axis=0) @ mixture.expand(frames).T, rtol=2e-3, atol=2)
    assert total == pytest.approx(np.log(kept.sum(axis=0)).sum(), rel=1e-4)
