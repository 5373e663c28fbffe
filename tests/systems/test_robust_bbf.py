"""bbf and bbf-vector: their parts against plain references, and the whole on synthetic voices."""

import kaldiio
import numpy as np
import pytest
import reference
import soundfile as sf
from scipy import signal, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from support import cli, identified, scores, tasks, trained_backend

import bbfdask
from bbfdask.bbf import bank, refit
from bbfdask.bbf.boost import Booster
from bbfdask.bbf.scoring import Features, RefittedModelSet
from bbfdask.errors import InputError
from bbfdask.frontend.spectrum import spectrogram
from bbfdask.frontend.waveform import Waveform
from bbfdask.models import backend, linear
from bbfdask.models.sums import Block
from bbfdask.stages.features import BandSettings

SMALL = {"n_rounds": 128, "n_features": 256, "cut_seconds": 0.75}
NAMES = ["bbf-vector", "bbf"]


@pytest.fixture(scope="module")
def trained(voices, run_lists, tmp_path_factory):
    out = tmp_path_factory.mktemp("robust")
    return out, run_lists(voices, out, SMALL, systems=NAMES)


def test_bands_forget_the_level_and_at_full_share_a_filter(voices):
    samples, rate = sf.read(voices / "voice01/s0/0.flac")
    sounds = [samples, 0.05 * samples, signal.lfilter([1, -0.7], [1], samples)]
    found = {
        share: [BandSettings(mean_share=share).bands(rate).compute(Waveform.of(s, rate), "", {}) for s in sounds]
        for share in (0, 1)
    }
    np.testing.assert_allclose(found[0][0], found[0][1], atol=0.01)
    assert np.abs(found[1][0] - found[1][2]).mean() < 0.05 < 0.5 < np.abs(found[0][0] - found[0][2]).mean()
    np.testing.assert_array_equal(found[1][0][:-3, 40:], found[1][0][3:, :40])


def test_context_reaches_past_the_end_of_speech():
    loud = np.random.default_rng(0).normal(size=8000)
    waveform = Waveform.of(np.concatenate([loud, 1e-3 * loud, loud]), 8000)
    whole = spectrogram(waveform, n_fft=16, vad_db=200)
    spanning = spectrogram(waveform, n_fft=16, n_context=3, context_step=2)
    assert len(spanning) == len(spectrogram(waveform, n_fft=16)) < len(whole)
    np.testing.assert_array_equal(spanning[99], whole[[99, 101, 103]].ravel())


def test_classes_start_balanced():
    booster = Booster(np.ones((10, 2)), np.zeros((990, 2)), client_share=0.5)
    assert (booster.weights[:10].sum(), booster.weights.sum()) == pytest.approx((0.5, 1))


@pytest.mark.parametrize("n_frames", [1, 100, 128, 700])
def test_tiles_count_like_frames(n_frames):
    rng = np.random.default_rng(n_frames)
    frames, rows = rng.integers(0, 5, (n_frames, 9)).astype(np.float32), rng.integers(0, 4, (30, 3))
    tile, n = refit.as_tile(frames)
    expected = [reference.fires(row, tile.T[:n]).sum() for row in rows]
    assert (n, list(Features(rows).count_tiles(tile[None])[0])) == (min(n_frames, 128), expected)


def test_the_refit_is_fishers_discriminant():
    rng = np.random.default_rng(0)
    speaker = np.repeat(np.arange(40), 100)
    rates = rng.normal(size=(40, 6))[speaker] + rng.normal(size=(4000, 6)) @ rng.normal(size=(6, 6))
    own = rng.normal(size=6)
    within = LinearDiscriminantAnalysis(store_covariance=True).fit(rates, speaker).covariance_
    weights = refit.discriminant(own, rates, speaker)
    assert linear.unit(weights) @ linear.unit(np.linalg.solve(within, own - rates.mean(axis=0))) > 0.999


def test_refitted_scores_are_standard_on_the_background():
    rng = np.random.default_rng(0)
    sessions = (rng.normal(size=(50, 700, 128)) + rng.normal(size=(50, 1, 128))).astype(np.float32)
    rows, weights = np.column_stack([rng.permutation(128).reshape(-1, 2), rng.normal(size=64)]), rng.normal(size=64)
    rates = np.array([[reference.fires(row, frames).mean() for row in rows] for frames in sessions])
    model = refit.standardized(rows, weights, rates)
    found = np.array([RefittedModelSet([0 * model, model]).score(frames, np.array([1]))[0] for frames in sessions])
    expected = (rates - rates.mean(axis=0)) @ weights / np.linalg.norm(stats.zscore(rates), axis=1)
    np.testing.assert_allclose(found, stats.zscore(expected))


def test_a_vector_is_the_rates_within_each_class():
    rng = np.random.default_rng(0)
    frames = (rng.normal(size=(3000, 12)) + 6 * rng.integers(3, size=(3000, 1))).astype(np.float32)
    arrays = bank.draw(frames, 6, 50, 3, seed=0)
    test = frames[:200] + rng.normal(size=12).astype(np.float32)
    sound = np.linalg.norm(test[:, None, :6] - arrays["centres"], axis=2).argmin(axis=1)
    expected = []
    for row, c, usual in zip(arrays["features"], arrays["sound"], arrays["rates"], strict=True):
        fired = reference.fires(row, test[sound == c])
        rate = (fired.sum() + 4 * usual) / (len(fired) + 4)
        expected.append((np.arcsin(rate**0.5) - np.arcsin(usual**0.5)) * arrays["shares"][c] ** 0.5)
    np.testing.assert_allclose(bank.Bank(arrays).vector(test), expected, atol=1e-6)
    assert np.abs(bank.Bank(arrays).vector(frames)).max() < 1e-6
    assert arrays["shares"] == pytest.approx([1 / 3] * 3, abs=0.03)


def test_boosting_selects_the_features_that_know_the_speaker():
    rng = np.random.default_rng(0)
    speaker, vectors = np.repeat(np.arange(150), 8), rng.normal(size=(1200, 256))
    vectors[:, :32] += 0.7 * rng.normal(size=(150, 32))[speaker]
    chosen = bank.select(vectors, speaker, 64, seed=0)
    assert (len(set(chosen)), (chosen < 32).sum() >= 30) == (64, True)


def test_damping_removes_a_channel_and_keeps_the_rest():
    rng = np.random.default_rng(0)
    speaker, channel = np.repeat(np.arange(50), 12), linear.unit(rng.normal(size=(3, 200)))
    vectors = rng.normal(size=(50, 200))[speaker] + rng.normal(size=(600, 200)) + rng.normal(0, 30, (600, 3)) @ channel
    recipe = backend.Recipe(True, 3, None, False, None, False, 0, False, "cosine", None, None)
    learnt = trained_backend(recipe, lambda: [Block(vectors.astype(np.float32), speaker)])
    after = backend.Transform(learnt, recipe).apply(vectors)
    assert (after @ channel.T).std() < 3
    assert after.std() == pytest.approx(2**0.5, rel=0.1)
    direction = rng.normal(size=200)
    pulled = (vectors - learnt["mean"]) @ backend.pulled_back(learnt, direction)
    np.testing.assert_allclose(pulled, after @ direction, atol=0.01)


@pytest.mark.parametrize("name", NAMES)
def test_verify_agrees_with_the_run(trained, voices, name):
    out, _ = trained
    speakers = bbfdask.Speakers(out, name)
    speakers.enroll(name, sorted(voices.glob("voice01/s0/*")))
    found = speakers.verify(name, voices / "voice02/s1/0.flac")["score"]
    assert found == scores(out, system=name)["voice01", "voice02/s1/0"]


@pytest.mark.parametrize("name", NAMES)
def test_every_speaker_is_identified(trained, name):
    assert identified(trained[0], name) == {f"voice0{i}": f"voice0{i}" for i in range(4)}


def test_scores_depend_on_neither_workers_nor_other_trials(trained, one_client, run_lists, tmp_path):
    run_lists(one_client, tmp_path / "out", SMALL | {"parallel": "split"}, systems=NAMES)
    for name in NAMES:
        assert scores(tmp_path / "out", system=name).items() <= scores(trained[0], system=name).items()


def test_fewer_rounds_refit_a_prefix(trained, voices, run_lists):
    assert set(tasks(run_lists(voices, trained[0], SMALL | {"n_rounds": 20}, systems=NAMES))) == {"reweigh", "votes"}
    assert tasks(run_lists(voices, trained[0], SMALL, systems=NAMES)) == {}


def test_vectors_go_to_npz_and_ark(trained, voices, client, tmp_path):
    vectors = bbfdask.embed(trained[0], voices, tmp_path / "x.npz", cluster=client, quiet=True)
    done = cli("embed", trained[0], voices, "--out", tmp_path / "x.ark", "--workers", 1)
    assert "64 vectors of 256" in done.stdout
    with np.load(tmp_path / "x.npz") as npz:
        for stored in (npz, kaldiio.load_scp(str(tmp_path / "x.scp")), dict(kaldiio.load_ark(str(tmp_path / "x.ark")))):
            np.testing.assert_array_equal([stored[name] for name in vectors], list(vectors.values()))
    own, other = (vectors["voice01/s0/0"] @ vectors[name] for name in ("voice01/s1/0", "voice02/s1/0"))
    assert 1 > own > other
    with pytest.raises(InputError, match="bbf makes no vectors"):
        bbfdask.embed(trained[0], voices, system="bbf")


def test_the_least_corpus_runs_with_the_defaults(corpus, run, tmp_path):
    lines = (corpus / "manifest.csv").read_text().splitlines()
    (corpus / "manifest.csv").write_text("\n".join(lines[:17]))
    metrics = run(corpus, tmp_path / "out", SMALL, systems=NAMES)
    assert metrics["systems"]["bbf-vector"]["norm"] == "none"
    assert any("not normalized" in note for note in metrics["notes"])


@pytest.mark.parametrize("reach", [1, 3, 12])
def test_a_features_bands_lie_within_reach_and_all_such_pairs_come_up(reach):
    frames = np.random.default_rng(0).normal(size=(400, 24)).astype(np.float32)
    k1, k2 = bank.draw(frames, 12, 6000, 1, seed=0, reach=reach)["features"][:, :2].astype(int).T
    allowed = {(a, b) for a in range(12) for b in range(24) if a != b and abs(a - b % 12) <= reach}
    assert set(zip(k1.tolist(), k2.tolist(), strict=True)) == allowed
