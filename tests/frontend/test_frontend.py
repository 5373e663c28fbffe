import numpy as np
import pytest
from scipy import signal

from bbfdask.frontend.spectrum import spectrogram
from bbfdask.frontend.vad import speech_mask
from bbfdask.frontend.waveform import Waveform


def noise(n, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, n).astype(np.float32)


def bursts():
    """Half a second each at 0, -20 and -40 dB."""
    return noise(24000) * np.repeat([1, 0.1, 0.01], 8000).astype(np.float32)


def mask(samples, range_db=30, regions=None):
    return speech_mask(Waveform(16000, lambda: [samples], regions), 320, 160, range_db)


@pytest.mark.parametrize(("window_ms", "shift_ms", "n_fft"), [(20, 10, 512), (16, 5, 256), (4, 10, 64)])
def test_the_spectrogram_equals_scipys(window_ms, shift_ms, n_fft):
    samples, window, shift = noise(8000), 16 * window_ms, 16 * shift_ms
    ours = spectrogram(Waveform.of(samples, 16000), n_fft=n_fft, window_ms=window_ms, shift_ms=shift_ms)
    transform = signal.ShortTimeFFT(signal.windows.hamming(window), shift, 16000, mfft=n_fft)
    theirs = transform.stft(samples, p0=0, p1=(8000 - window) // shift + 1, k_offset=window // 2)
    np.testing.assert_allclose(ours, np.abs(theirs[: n_fft // 2]).T, atol=1e-5)


def test_a_window_longer_than_the_fft_is_cut_short():
    samples = noise(320)
    expected = np.abs(np.fft.fft((samples * np.hamming(320))[:256]))[:128]
    np.testing.assert_allclose(spectrogram(Waveform.of(samples, 16000), n_fft=256), [expected], atol=1e-5)


@pytest.mark.parametrize(("window_ms", "shift_ms"), [(20, 10), (5, 30)])
@pytest.mark.parametrize("size", [1, 97, 320, 5000])
def test_blocks_do_not_show(size, window_ms, shift_ms):
    samples, options = bursts()[6000:18000], {"n_fft": 64, "window_ms": window_ms, "shift_ms": shift_ms}
    pieces = Waveform(16000, lambda: np.split(samples, range(size, len(samples), size)))
    np.testing.assert_array_equal(spectrogram(pieces, **options), spectrogram(Waveform.of(samples, 16000), **options))


def test_peak_normalization_removes_the_level():
    loud, quiet = (
        spectrogram(Waveform.of(noise(4000) * gain, 16000), n_fft=64, peak_normalize=True) for gain in (1, 0.01)
    )
    np.testing.assert_allclose(loud, quiet, atol=1e-5)
    np.testing.assert_allclose(
        loud * np.abs(noise(4000)).max(), spectrogram(Waveform.of(noise(4000), 16000), n_fft=64), atol=1e-5
    )


@pytest.mark.parametrize(("range_db", "n_frames"), [(10, 50), (30, 100), (50, 149)])
def test_the_vad_keeps_frames_near_the_loudest(range_db, n_frames):
    assert list(np.flatnonzero(mask(bursts(), range_db))) == list(range(n_frames))


def test_a_quiet_recording_is_still_speech():
    np.testing.assert_array_equal(mask(bursts() * 1e-5), mask(bursts()))


def test_a_click_does_not_silence_a_file():
    samples = bursts() * 0.01
    samples[4000:4200] = noise(200) * 9
    np.testing.assert_array_equal(mask(samples), mask(bursts()))


@pytest.mark.parametrize(
    "samples",
    [np.zeros(9000), np.full(9000, 0.5), np.zeros(10), np.eye(1, 9000, 4000)[0], np.round(noise(9000) * 8) / 32768],
    ids=["zeros", "offset", "short", "one click", "dither"],
)
def test_silence_has_no_frames(samples):
    assert spectrogram(Waveform.of(samples, 16000), n_fft=64, peak_normalize=True).shape == (0, 32)


def test_labelled_regions_replace_the_energy_rule():
    assert list(np.flatnonzero(mask(bursts(), regions=((1.195, 1.255), (1.215, 1.235))))) == list(range(119, 125))
