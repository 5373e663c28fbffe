"""The small network and the crops that networks learn from. They need the extra 'torch'."""

import numpy as np
import pytest

from bbfdask.corpus.synthetic import Voice
from bbfdask.frontend import channels
from bbfdask.frontend.band_conditions import draw_conditions
from bbfdask.frontend.cepstra import mel_bank, mel_centres, mel_powers, relative_log_bands
from bbfdask.frontend.waveform import Waveform
from bbfdask.models import linear
from bbfdask.models.voice_net import Sizes, VoiceNet
from bbfdask.stages.learning import Spectra
from bbfdask.systems import SHIPPED
from bbfdask.usage import brief

torch = pytest.importorskip("torch")
from bbfdask.models import crops, training  # noqa: E402
from bbfdask.models.voice_net_torch import TrainableVoiceNet, folded  # noqa: E402


@pytest.mark.parametrize(
    "sizes", [Sizes(80, 16, 12, 8, True), Sizes(29, 9, 12, 8, True), Sizes(16, 3, 8, 5, False), Sizes(9, 0, 8, 5, True)]
)
@pytest.mark.parametrize("n_frames", [25, 26, 131])
def test_numpy_gives_what_torch_does(sizes, n_frames):
    torch.manual_seed(n_frames)
    network, centre = TrainableVoiceNet(sizes), np.arange(sizes.n_dims, dtype=np.float32)
    with torch.no_grad():
        for weights in network.parameters():
            weights += 0.2 * torch.randn_like(weights)
        for _ in range(30):  # so that the normalizations have learnt something
            network(torch.randn(8, 40, sizes.n_mels) + 1)
        bands = torch.randn(1, n_frames, sizes.n_mels) + 1
        expected = network.eval()(bands)[0].numpy() - centre
    np.testing.assert_allclose(VoiceNet(folded(network, centre))(bands[0].numpy()), expected, rtol=1e-3, atol=1e-3)


def test_one_pass_gives_about_the_vector_of_each_window():
    network = VoiceNet(np.load(SHIPPED / "network-16000.npz"))
    rng = np.random.default_rng(0)
    bands = np.repeat(rng.standard_normal((6, 80)), 240, axis=0) + rng.standard_normal((1440, 80))
    at_once = linear.unit(network.in_windows(bands := bands.astype(np.float32), 24, 7))
    one_by_one = linear.unit(np.array([network(bands[24 * (hop - 3) : 24 * (hop + 4)]) for hop in range(5, 60, 10)]))
    assert (np.diag(at_once[5::10] @ one_by_one.T) > 0.95).all()
    assert (at_once[5::10] @ one_by_one.T).argmax(axis=1).tolist() == list(range(6))


def test_muons_step_is_near_the_nearest_orthogonal_matrix():
    gradient = torch.randn(40, 6, 3, 3, generator=torch.Generator().manual_seed(0))
    left, _, right = np.linalg.svd(gradient.flatten(1).numpy(), full_matrices=False)
    step = training._orthogonal(gradient).flatten(1).numpy() / (0.2 * 54**0.5)
    assert np.linalg.norm(step - left @ right, 2) < 0.35


@pytest.mark.parametrize("warp", [0.9, 1.1])
def test_a_warp_moves_a_tone_by_its_factor(warp):
    spectrum = np.arange(257) == 64  # 2 kHz
    heard = spectrum @ mel_bank(80, 512, 16000, warp)
    assert heard @ mel_centres(80, 16000) / heard.sum() == pytest.approx(2000 * warp, rel=0.002)


def speech_of(sound, conditions=None):
    """One crop's worth of one speaker."""
    waveform = Waveform(16000, lambda: [sound], regions=((0, 9),))
    spectra = Spectra(16000, 25, 10, "energy", 50, hamming=False).compute(waveform, "", {})[: crops.CROP_FRAMES + 1]
    banks = mel_bank(40, 512, 16000)[None, :-1]
    return crops.Speech(spectra, 0.5, np.array([0]), np.array([len(spectra)]), banks, conditions, 0.8, 1e-6)


def bands_of(sound):
    return mel_powers(Waveform.of(sound, 16000), 400, 160, 40)[: crops.CROP_FRAMES]


@pytest.fixture
def sound():
    rng = np.random.default_rng(0)
    return Voice(rng, "m").say(rng, 2.5, 16000)


def test_training_hears_what_a_trained_network_is_given(sound):
    (crop,) = crops.Crops(speech_of(sound), "cpu").as_recorded(1).numpy()
    assert np.abs(crop - relative_log_bands(bands_of(sound), 0.8, 1e-6)).max() < 0.07  # a quarter of a decibel


def test_a_room_in_the_bands_is_near_that_room_on_the_samples(sound, monkeypatch):
    response = channels.room(np.random.default_rng(4), 16000)[:8960]
    monkeypatch.setattr(channels, "room", lambda *_: response)
    monkeypatch.setattr(crops, "_ROOM_CHANCE", 1)
    conditions = draw_conditions(np.random.default_rng(0), 1, 16000, 400, 160, 40)
    voice, tail = crops.Crops(speech_of(sound, conditions), "cpu")._in_rooms(torch.tensor(bands_of(sound))[None])
    ours, real, dry = (
        relative_log_bands(bands, 0, 1e-6)
        for bands in ((voice + tail)[0].numpy(), bands_of(np.convolve(sound, response)), bands_of(sound))
    )
    assert np.abs(ours - real).mean() < 0.5 * np.abs(dry - real).mean()


@pytest.mark.parametrize("n_frames", [25, 26, 203])
def test_a_brief_process_gets_the_same_vector_without_the_kernel(n_frames):
    with np.load(SHIPPED / "network-16000.npz") as weights:
        network = VoiceNet(dict(weights))
    bands = np.random.default_rng(0).standard_normal((n_frames, 80), np.float32)
    assert brief()(network)(bands) == pytest.approx(network(bands), abs=1e-4)
