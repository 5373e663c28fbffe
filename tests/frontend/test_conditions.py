"""Random conditions, the descriptions that see them, and decoys."""

import numpy as np
import pytest
from scipy import signal
from support import trained_backend

from bbfdask.corpus.synthetic import Voice
from bbfdask.frontend import channels, noises
from bbfdask.frontend.conditions import CALIBRATION, TRAINING, Condition
from bbfdask.frontend.decoy import decoy
from bbfdask.frontend.description import CURVES, WIDTH, Descriptions, describe, pooled
from bbfdask.frontend.pitch import VOICED, pitch
from bbfdask.frontend.waveform import Waveform
from bbfdask.models.backend import Recipe
from bbfdask.models.sums import Block

RATE = 16000
rng = np.random.default_rng


def voice(who=0, seconds=4, rate=RATE):
    return Voice(rng(who), "m").say(rng(who), seconds, rate).astype(np.float32)


def spectrum_db(samples):
    return 10 * np.log10(signal.welch(samples.astype(float), nperseg=512)[1] + 1e-30)


def curves(samples):
    whole = Waveform(RATE, lambda: [samples.astype(np.float32)], ((0, len(samples) / RATE),))
    return {name: values[0] for name, values in Descriptions(describe(whole)).curves.items()}


@pytest.mark.parametrize("chances", [TRAINING, CALIBRATION])
@pytest.mark.parametrize(("rate", "n"), [(4000, 3), (8000, 700), (16000, 20000), (44100, 9000)])
def test_any_condition_keeps_the_length_and_about_the_level(chances, rate, n):
    samples = voice(rate=rate)[1000:][:n]
    for seed in range(60):
        heard = Condition(seed, chances).apply(samples, rate, rng(0))
        assert (heard.shape, heard.dtype, np.isfinite(heard).all()) == (samples.shape, np.float32, True)
        assert n < 100 or abs(20 * np.log10(heard.std() / samples.std())) < 10.01


def test_one_condition_does_alike_to_all_speakers():
    def change(seed, who):
        samples = voice(who, 3 + who)
        moved = spectrum_db(Condition(seed, CALIBRATION).apply(samples, RATE, rng(who))) - spectrum_db(samples)
        return moved - moved.mean()

    first, second = (np.array([change(seed, who) for seed in range(30)]) for who in (0, 1))
    assert np.mean(np.abs(first - second)) < 0.5 * np.mean(np.abs(first - second[::-1]))


@pytest.mark.parametrize("make", [noises.steady, noises.hum, noises.machine, noises.music, noises.everyday])
def test_a_sound_is_of_one_kind_in_every_take(make):
    first, again, other = (make(rng(kind), rng(take), 10 * RATE, RATE) for kind, take in ((1, 1), (1, 2), (2, 2)))
    assert not np.array_equal(first, again)
    near, far = (np.std(spectrum_db(first) - spectrum_db(each)) for each in (again, other))
    assert near < 0.5 * far


def test_a_filter_is_a_convolution():
    response = channels.room(rng(0), RATE)
    expected = signal.fftconvolve(voice(), response)[: len(voice())] / 10
    np.testing.assert_allclose(channels.convolved(voice(), response) / 10, expected, atol=1e-5)


@pytest.mark.parametrize("n", [1, 3072, 20_000])
def test_a_gain_curve_scales_each_frequency_and_delays_none(n):
    gain_db, samples = channels.colouring(np.random.default_rng(0), 6), np.resize(voice(), n)
    gains = np.interp(np.linspace(0, 1, 2**15 + 1), np.linspace(0, 1, len(gain_db)), 10 ** (gain_db / 20))
    expected = np.fft.irfft(np.fft.rfft(samples, 2**16) * gains)[:n]
    assert np.linalg.norm(channels.filtered(samples, gain_db) - expected) <= 0.01 * np.linalg.norm(expected)


def test_a_band_limit_leaves_nothing_above_it():
    noise = np.random.default_rng(0).standard_normal(32000, np.float32)
    spectrum = np.abs(np.fft.rfft(channels.filtered(noise, channels.band_limit(4000, 16000)) * np.blackman(32000)))
    assert spectrum[8400:].max() < 1e-4 * spectrum[:7000].mean()


def test_a_codec_adds_noise_under_the_voice():
    for seed in range(10):
        assert 0.01 < np.std(channels.coded(voice(), RATE, rng(seed)) - voice()) / voice().std() < 0.6


CHANGES = {
    "mean": lambda x: signal.lfilter([1, 0.9], [1], x),
    "floor": lambda x: x + rng(0).normal(0, 0.02, len(x)),
    "fall": lambda x: signal.fftconvolve(x, rng(0).normal(size=8000) * np.geomspace(1, 0.01, 8000))[: len(x)],
    "comb": lambda x: x + 0.1 * (np.arange(len(x)) * 250 / RATE % 1),
    "crest": lambda x: x.clip(-0.03, 0.03),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_description_sees_a_condition_and_not_the_level(name):
    samples = voice(seconds=16)
    first, second, changed, louder = (
        curves(each)[name]
        for each in (*np.split(samples, 2), CHANGES[name](samples[: 8 * RATE]), 50 * samples[: 8 * RATE])
    )
    assert np.linalg.norm(changed - first) > 2 * np.linalg.norm(second - first)
    np.testing.assert_allclose(louder, first, atol=0.05)


def test_descriptions_pool_by_their_speech():
    rows = [np.full((1, WIDTH), value, np.float32) for value in (1, 3)]
    both = Descriptions(pooled(rows))
    assert (both.seconds, both.curves["comb"][0, 0], list(both.curves)) == (4, pytest.approx(2.5), list(CURVES))


def test_a_decoy_has_the_conditions_and_another_voice():
    heard = channels.filtered(voice(seconds=6), channels.microphone(rng(1), RATE))
    heard += (0.01 * np.sin(2 * np.pi * 6000 * np.arange(len(heard)) / RATE)).astype(np.float32)
    other = decoy(heard, RATE)
    assert np.abs(spectrum_db(other) - spectrum_db(heard)).mean() < 2.5
    assert spectrum_db(other)[150:].argmax() == spectrum_db(heard)[150:].argmax()

    def spread_of_pitch(samples):
        hertz, strength = pitch(Waveform.of(samples, RATE), 400, 160, len(samples) // 160)
        return np.subtract(*np.quantile(np.log2(hertz[strength > VOICED]), [0.75, 0.25]))

    assert spread_of_pitch(other) > 2 * spread_of_pitch(heard)


def test_damping_takes_out_most_what_conditions_move():
    vectors, speaker = rng(0).normal(size=(600, 40)), np.arange(600) // 6
    vectors[:, :2] *= 4
    shifts = np.outer(rng(1).normal(size=200), 4 * np.eye(40)[0])
    recipe = Recipe(True, 2, None, False, None, False, 0, False, "cosine", None, None)
    learnt = trained_backend(recipe, lambda: [Block(vectors, speaker, shifts)])
    directions, gains = learnt["nuisance"], learnt["gains"]
    assert np.abs(directions).argmax(axis=1).tolist() == [0, 1]
    assert gains[0] / gains[1] == pytest.approx(np.sqrt(16 * 5 / 6 / (16 * 5 / 6 + 64)), rel=0.2)
