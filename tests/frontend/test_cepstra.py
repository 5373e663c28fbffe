import kaldi_native_fbank as kaldi
import numpy as np
import pytest
from scipy import linalg, signal, stats

from bbfdask.corpus.synthetic import Voice
from bbfdask.frontend import cepstra, trajectories
from bbfdask.frontend.augment import augment
from bbfdask.frontend.waveform import Waveform
from bbfdask.stages.cepstral import CepstralSettings


def speech(rate=16000):
    return Voice(np.random.default_rng(0), "f").say(np.random.default_rng(0), 2, rate).astype(np.float32)


def features(samples, rate=16000, **settings):
    stage = CepstralSettings(**{"vad_db": 200, "deltas": 0, "feature_norm": "none"} | settings).front_end(rate)
    found = stage.compute(Waveform.of(samples, rate), "", {})
    assert (found.shape[1], found.dtype) == (stage.width, np.float32)
    return found


@pytest.mark.parametrize(
    ("rate", "window_ms", "n_mels", "n_ceps", "energy"), [(16000, 25, 23, 13, "log"), (8000, 20, 30, 20, "c0")]
)
def test_mfccs_equal_kaldis(rate, window_ms, n_mels, n_ceps, energy):
    options = kaldi.MfccOptions()
    options.frame_opts.dither, options.frame_opts.samp_freq, options.frame_opts.frame_length_ms = 0, rate, window_ms
    options.mel_opts.num_bins, options.num_ceps, options.use_energy = n_mels, n_ceps, energy == "log"
    theirs = kaldi.OnlineMfcc(options)
    theirs.accept_waveform(rate, (speech(rate) * 32768).tolist())
    theirs.input_finished()
    ours = features(speech(rate), rate, window_ms=window_ms, n_mels=n_mels, n_ceps=n_ceps, energy=energy)
    np.testing.assert_allclose(ours, [theirs.get_frame(i) for i in range(theirs.num_frames_ready)], atol=0.02)


@pytest.mark.parametrize("kind", ["mfcc", "lpcc"])
def test_without_energy_the_cepstra_start_at_c1(kind):
    with_c0 = features(speech(), cepstra=kind, energy="c0", n_ceps=13)
    np.testing.assert_array_equal(features(speech(), cepstra=kind, energy="none", n_ceps=12), with_c0[:, 1:])


def test_lpcc_are_the_cepstra_of_the_all_pole_model():
    frame = speech()[3000:3400] * np.hamming(400)
    lags = np.correlate(frame, frame, "full")[399:412]
    predictor = linalg.solve_toeplitz(lags[:-1], lags[1:])
    model = (lags[0] - predictor @ lags[1:]) / np.abs(np.fft.rfft([1, *-predictor], 2**16)) ** 2
    ours = cepstra.lpcc(np.abs(np.fft.rfft(frame * 1e4, 1024))[None] ** 2, 20, 12)[0]
    np.testing.assert_allclose(ours, np.fft.irfft(np.log(model * 1e8))[:20], atol=1e-3)


def test_deltas_are_least_squares_slopes():
    x = np.random.default_rng(0).normal(size=(30, 2))
    slope = signal.savgol_filter(x, 5, 1, deriv=1, axis=0, mode="nearest")
    found = trajectories.with_deltas(x, 2)
    np.testing.assert_allclose(found[:, :4], np.hstack([x, slope]), atol=1e-12)
    np.testing.assert_allclose(found[4:-4, 4:], signal.savgol_filter(slope, 5, 1, deriv=1, axis=0)[4:-4], atol=1e-12)


@pytest.mark.parametrize("window", [None, 7, 8, 99])
def test_normalization_and_warping_against_plain_windows(window):
    x = np.random.default_rng(0).normal(50, 3, (40, 3)).round()
    size = min(window or 40, 40)
    for t in range(40):
        near = x[(start := min(max(t - size // 2, 0), 40 - size)) : start + size]
        np.testing.assert_allclose(
            trajectories.normalize(x, variance=False, window=window)[t], x[t] - near.mean(axis=0), atol=1e-9
        )
        np.testing.assert_allclose(
            trajectories.normalize(x, variance=True, window=window)[t], stats.zscore(near)[t - start], atol=1e-9
        )
        np.testing.assert_allclose(
            trajectories.warp(x, size)[t], stats.norm.ppf((stats.rankdata(near, axis=0)[t - start] - 0.5) / size)
        )


def test_rasta_removes_a_steady_channel_and_keeps_syllables():
    syllables = np.sin(2 * np.pi * 4 * np.arange(600) / 100)[:, None]
    np.testing.assert_allclose(trajectories.rasta(syllables + 7), trajectories.rasta(syllables), atol=1e-9)
    assert trajectories.rasta(syllables)[300:].std() == pytest.approx(syllables.std(), rel=0.1)


def test_wiener_filtering_moves_noisy_features_toward_clean_ones():
    noisy = speech() + np.random.default_rng(1).normal(0, 0.02, 32000).astype(np.float32)

    def bands(samples, wiener=False):
        return np.concatenate(
            [
                cepstra.log_mel(power, 16000, 24)
                for power, _ in cepstra.power_spectra(Waveform.of(samples, 16000), 400, 160, wiener=wiener)
            ]
        )

    assert np.abs(bands(noisy, True) - bands(speech())).mean() < 0.7 * np.abs(bands(noisy) - bands(speech())).mean()


@pytest.mark.parametrize("n_samples", [400, 900, 32000])
@pytest.mark.parametrize(
    "settings",
    [
        {"cepstra": "lpcc", "feature_norm": "warp"},
        {"wiener": True, "rasta": True, "feature_norm": "mean-variance", "feature_norm_seconds": 0.2},
    ],
)
def test_short_and_half_silent_audio_stays_finite(n_samples, settings):
    samples = np.append(speech()[:n_samples], np.zeros(n_samples // 3, np.float32))
    assert np.isfinite(features(samples, deltas=2, energy="none", **settings)).all()


def test_augmentation_is_seeded_and_keeps_the_speech():
    first, again, other = (augment(speech(), 16000, np.random.default_rng(seed)) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert len(first) == 32000
    assert not np.allclose(first, other)
    assert np.corrcoef(features(first)[:, 0], features(speech())[:, 0])[0, 1] > 0.6
