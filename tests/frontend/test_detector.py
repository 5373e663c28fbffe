"""The speech detector. benchmarks/detector.py measures it on more recordings."""

import numpy as np
import pytest
import soundfile as sf
import soxr
from support import ROOT

from bbfdask.corpus.synthetic import Voice
from bbfdask.frontend import detector
from bbfdask.frontend.description import Descriptions, describe
from bbfdask.frontend.vad import speech_mask
from bbfdask.frontend.waveform import Waveform, inside

RATE = 16000
TIME = np.arange(4 * RATE) / RATE


def voice(seconds=2):
    return Voice(np.random.default_rng(3), "m").say(np.random.default_rng(0), seconds, RATE)


def noise(n):
    return np.random.default_rng(0).normal(size=n)


def tones(*hertz):
    return sum(np.sin(2 * np.pi * each * TIME) for each in hertz)


def detect(samples, rate=RATE):
    return detector.detect(Waveform.of(samples.astype(np.float32), rate))


def between_sounds():
    """A voice from 4 to 6 s, after ringing and before hiss."""
    return np.concatenate([0.02 * tones(440, 480), voice(), 0.02 * noise(len(TIME))])


@pytest.mark.parametrize("gain", [1e-5, 1, 1e3])
@pytest.mark.parametrize("rate", [8000, 11025, 16000, 44100])
def test_a_voice_is_found_between_sounds_at_any_rate_and_level(rate, gain):
    (found,) = detect(gain * soxr.resample(between_sounds(), RATE, rate), rate)
    assert found == pytest.approx((4, 6), abs=0.25)


SOUNDS = {
    "hiss": noise(len(TIME)),
    "rumble": np.cumsum(noise(len(TIME))),
    "keypad": np.where(TIME % 0.6 < 0.3, tones(697, 1336), tones(852, 1477)) * (TIME % 0.3 < 0.15),
    "ringing": tones(400, 450) * (TIME % 0.6 < 0.4),
    "buzz": TIME * 100 % 1,
    "tune": sum(np.sin(k * 1382 * 2 ** (TIME * 3 // 1 % 5 / 6) * TIME) / k for k in range(1, 7)) * (1 - TIME * 3 % 1),
    "clicks": (TIME % 0.5 < 0.002) * noise(len(TIME)),
    "silence": 0 * TIME,
    "a moment": noise(100),
}


@pytest.mark.parametrize("name", SOUNDS)
def test_sounds_are_no_speech(name):
    assert detect(SOUNDS[name]) == ()
    assert not describe(Waveform.of(SOUNDS[name].astype(np.float32), RATE)).any()


def test_distant_talk_is_left_out():
    (found,) = detect(np.concatenate([0.01 * voice(4), np.zeros(4 * RATE), voice()]))
    assert found == pytest.approx((8, 10), abs=0.25)


def test_front_ends_keep_only_the_voice():
    waveform = Waveform.of(between_sounds().astype(np.float32), RATE)
    assert speech_mask(waveform, 400, 160, 50).all()
    assert np.flatnonzero(speech_mask(waveform, 400, 160, 50, neural=True))[[0, -1]] == pytest.approx(
        [400, 600], abs=20
    )
    assert Descriptions(describe(waveform)).seconds == pytest.approx([2], abs=0.3)


def test_a_long_recording_is_heard_as_if_at_once():
    waveform = Waveform.of(np.tile(between_sounds(), 18).astype(np.float32), RATE)
    at_once = detector.network(detector.band_levels(waveform), detector._weights())
    assert len(at_once) > 2 * detector._FRAMES_AT_ONCE
    np.testing.assert_allclose(detector.probabilities(detector.band_levels(waveform)), at_once, atol=1e-4)


def test_the_network_is_the_one_that_the_recipe_trains(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.syspath_prepend(ROOT / "recipes")
    import detector as recipe

    torch.manual_seed(0)
    levels = detector.band_levels(Waveform.of(between_sounds().astype(np.float32), RATE))
    trained, batch = recipe.Network(), torch.from_numpy(levels.T[None])
    trained(batch)  # so that its normalization is no longer the identity
    weights = {name: array.astype(np.float32) for name, array in trained.eval().arrays().items()}
    np.testing.assert_allclose(detector.network(levels, weights), trained(batch).sigmoid().detach()[0], atol=2e-3)


def test_real_speech_and_sounds(shared):
    def has_speech(paths):
        return [bool(detect(*sf.read(path))) for path in paths]

    assert all(has_speech(shared.glob("speech/digits/*.wav")))
    unheard = [path for kind in ("chainsaw", "rooster") for path in shared.glob(f"speech/sounds/{kind}/*")]
    assert np.mean(has_speech(unheard)) <= 0.05
    samples, rate = sf.read(shared / "cases/decisions/pauses-noise/other-fjam.ogg")
    assert inside(detect(samples, rate), np.arange(len(samples)) / rate).mean() < 0.6
