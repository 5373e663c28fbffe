from functools import cache

import numpy as np
import pytest
import soundfile as sf
from scipy import signal
from support import scores

import bbfdask
from bbfdask.errors import InputError
from bbfdask.frontend.pitch import VOICED, pitch
from bbfdask.frontend.waveform import Waveform
from bbfdask.models.warping import warp_distance
from bbfdask.systems.prosody import Contours


@pytest.mark.parametrize("seed", range(8))
def test_warping_equals_the_recursion(seed):
    rng = np.random.default_rng(seed)
    first, second = (rng.normal(size=(rng.integers(1, 15), 3)) for _ in range(2))

    @cache
    def cost(i, j):
        if min(i, j) < 0:
            return 0 if i == j else np.inf
        step = np.linalg.norm(first[i] - second[j])
        return min(cost(i - 1, j) + step, cost(i, j - 1) + step, cost(i - 1, j - 1) + 2 * step)

    expected = cost(len(first) - 1, len(second) - 1) / (len(first) + len(second))
    assert warp_distance(first, second) == pytest.approx(expected) == warp_distance(second, first)


@pytest.mark.parametrize("rate", [8000, 16000])
@pytest.mark.parametrize("start", [80, 150, 290])
def test_pitch_follows_a_glide_without_its_fundamental(rate, start):
    true = np.linspace(start, 1.3 * start, rate)
    phase = 2 * np.pi * np.cumsum(true) / rate
    voice = sum(np.sin(k * phase) / k for k in range(2, 9)) + np.random.default_rng(0).normal(0, 0.05, rate)
    hertz, strength = pitch(Waveform.of(voice, rate), rate // 50, rate // 100, 99)
    assert hertz == pytest.approx(true[rate // 100 :: rate // 100], rel=0.02)
    assert strength.min() > VOICED
    noise = signal.lfilter([1], [1, -0.5], np.random.default_rng(1).normal(size=rate))
    assert pitch(Waveform.of(noise, rate), rate // 50, rate // 100, 99)[1].max() < VOICED


@pytest.mark.parametrize("gain", [1, 0.01])
def test_contours_follow_a_rising_and_fading_voice(gain):
    seconds = np.arange(16000) / 16000
    phase = 2 * np.pi * np.cumsum(100 * 2**seconds) / 16000  # up an octave in the second, and down 10 dB
    voice = gain * sum(np.sin(k * phase) / k for k in range(1, 9)) * 10 ** (-10 * seconds / 20)
    stage = Contours(16000, window_ms=40, shift_ms=10, vad="energy", vad_db=30)
    rows = stage.compute(Waveform.of(voice, 16000), "", {})
    assert rows.shape == (97, stage.width)
    semitones, level, semitone_slope, level_slope, *_ = rows[5:-5].T
    centres = 0.02 + 0.01 * np.arange(5, 92)
    assert semitones == pytest.approx(12 * centres, abs=0.2)
    assert level == pytest.approx(-10 * (centres - 0.5), abs=0.6)
    assert (semitone_slope.mean(), level_slope.mean()) == pytest.approx((0.12, -0.1), abs=0.01)


def test_prosody_tells_high_voices_from_low_ones(voices, run_lists, tmp_path):
    run_lists(voices, tmp_path, {"n_gaussians": 8}, systems=["prosody"])
    listed = scores(tmp_path, system="prosody")
    own = [score for (model, test), score in listed.items() if test.startswith(model)]
    # The even voices are high and the odd ones low.
    opposite = [score for (model, test), score in listed.items() if int(model[5:]) % 2 != int(test[5:7]) % 2]
    assert min(own) > max(opposite)
    found = bbfdask.Speakers(tmp_path).verify("voice01", voices / "voice02/s1/0.flac")["score"]
    assert found == pytest.approx(listed["voice01", "voice02/s1/0"], abs=1e-3)


def test_digits_get_a_model_for_each_speaker_and_phrase(shared, run, tmp_path):
    folder = shared / "speech/digits"
    metrics = run(folder, tmp_path, {"pattern": "{phrase}_{speaker}_{take}"}, systems=["dtw"])
    found = scores(tmp_path, "trials", "dtw")
    assert len({model for model, _ in found}) == 60
    assert all(model[-1] == test[0] for model, test in found)
    assert metrics["lists"]["trials"]["systems"]["dtw"]["eer"] < 0.2
    assert not (tmp_path / "protocol/background.txt").exists()
    (model, test), score = next(iter(found.items()))
    assert bbfdask.Speakers(tmp_path).verify(model, folder / f"{test}.wav")["score"] == pytest.approx(score)


def test_a_given_model_is_tested_on_each_of_its_phrases(shared, run, tmp_path):
    (enroll := tmp_path / "enroll.txt").write_text("".join(f"{n} 1_{n}_0 2_{n}_0\n" for n in ("jackson", "theo")))
    run(
        shared / "speech/digits",
        tmp_path / "out",
        {"pattern": "{phrase}_{speaker}_{take}"},
        systems=["dtw"],
        enroll=enroll,
    )
    assert {test[0] for _, test in scores(tmp_path / "out", "trials", "dtw")} == {"1", "2"}


def test_a_long_recording_is_refused_before_warping(corpus, run_lists, tmp_path):
    samples, rate = sf.read(path := corpus / "voice00/s1/0.flac")
    sf.write(path, np.tile(samples, 21), rate)
    with pytest.raises(InputError, match="voice00/s1/0 is over the 30 s"):
        run_lists(corpus, tmp_path / "out", systems=["dtw"])
