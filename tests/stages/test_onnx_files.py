"""Each ONNX file gets the filterbanks that it was trained on, or is refused."""

import tarfile

import numpy as np
import pytest
import soundfile as sf
from reference import kaldi_filterbanks
from support import ROOT, write_onnx_model

import bbfdask
from bbfdask.errors import InputError
from bbfdask.frontend.waveform import Waveform
from bbfdask.keys import digest
from bbfdask.stages.system import Context
from bbfdask.store.groups import read_group
from bbfdask.systems.onnx import Onnx

onnx = pytest.importorskip("onnx", reason="needs the extra 'torch'")

# As sherpa-onnx's scripts write them.
WESPEAKER = {"framework": "wespeaker", "sample_rate": "16000", "normalize_samples": "0"}
SPEAKER_3D = {
    "framework": "3d-speaker", "sample_rate": "16000", "normalize_samples": "1", "feature_normalize_type": "global-mean"
}  # fmt: skip
NEMO = {"framework": "nemo", "sample_rate": "16000", "feature_normalize_type": "per_feature", "window_type": "hann"}
HAMMING, POVEY = ("hamming", 2**15, True), ("povey", 1, True)


def front_end(model, **settings):
    context = Context(16000, 0, 10, 100, {str(model): digest(model.read_bytes().hex())})
    return Onnx(model=model, vad="energy", **settings).recipe(context).source.source


@pytest.fixture(scope="module")
def faint(voices, tmp_path_factory):
    """A recording so quiet that, on samples within 1, many bands are at Kaldi's floor."""
    samples, rate = sf.read(voices / "voice03/s0/0.flac")
    sf.write(path := tmp_path_factory.mktemp("faint") / "faint.wav", samples / 100, rate, "FLOAT")
    return path


@pytest.mark.parametrize(
    ("file", "settings", "expected"),
    [
        ({"metadata": WESPEAKER}, {}, HAMMING),
        ({"metadata": SPEAKER_3D}, {}, POVEY),
        ({"metadata": SPEAKER_3D, "names": ("feats", "B", "T", "embs")}, {"preset": "3d-speaker"}, POVEY),
        ({"metadata": SPEAKER_3D | {"feature_normalize_type": ""}}, {}, ("povey", 1, False)),
        ({"metadata": SPEAKER_3D | {"normalize_samples": "0"}}, {}, ("povey", 2**15, True)),
        ({"metadata": WESPEAKER | {"window_type": "povey"}}, {}, ("povey", 2**15, True)),
        ({"metadata": SPEAKER_3D}, {"model_window": "hamming", "model_norm": "none"}, ("hamming", 1, False)),
        ({"names": ("feats", "B", "T", "embs")}, {}, HAMMING),
        ({"names": ("feature", "batch_size", "frame_num", "embedding")}, {}, POVEY),
        ({"names": ("feats", "B", "T", "embs")}, {"preset": "3d-speaker"}, POVEY),
        ({}, {"preset": "wespeaker"}, HAMMING),
        ({}, {"model_window": "povey", "model_scale": "unit", "model_norm": "mean"}, POVEY),
        ({"metadata": {"framework": "mine"}}, {"preset": "3d-speaker"}, POVEY),
    ],
)  # fmt: skip
def test_the_filterbanks_are_the_models_own(faint, tmp_path, file, settings, expected):
    stage = front_end(write_onnx_model(tmp_path / "m.onnx", **file), **settings)
    found = stage.compute(Waveform.of(*sf.read(faint, dtype="float32")), "", {})
    np.testing.assert_allclose(found, kaldi_filterbanks(faint, *expected), atol=5e-3)


def test_the_rate_is_the_metadatas_unless_it_is_set(tmp_path):
    model = write_onnx_model(tmp_path / "m.onnx", WESPEAKER | {"sample_rate": "8000"})
    assert front_end(model).convention.rate == front_end(model, preset="wespeaker").convention.rate == 8000
    assert front_end(model, model_rate=16000).convention.rate == 16000


@pytest.mark.parametrize(
    ("file", "settings", "message"),
    [
        ({}, {}, "does not name its family.*preset=wespeaker or --set preset=3d-speaker"),
        ({}, {"model_window": "povey"}, "does not name its family"),
        ({"metadata": NEMO}, {"preset": "wespeaker"}, "NeMo model.*embeddings"),
        ({"metadata": {"framework": "speechbrain"}, "names": ("feats", "B", "T", "embs")}, {}, "'speechbrain'"),
        ({"metadata": SPEAKER_3D}, {"preset": "wespeaker"}, "3d-speaker model by its metadata.*Leave preset out"),
        ({"metadata": SPEAKER_3D | {"feature_normalize_type": "per_feature"}}, {}, "per_feature.*model_norm"),
        ({"metadata": WESPEAKER | {"window_size_ms": "20"}}, {}, "window_size_ms=20"),
        ({"metadata": WESPEAKER | {"sample_rate": "16k" * 999}}, {}, "sample_rate=16k.*model_rate"),
        ({"metadata": WESPEAKER, "width": 64}, {}, "cannot be run"),
    ],
)
def test_a_model_that_cannot_be_fed_is_refused(tmp_path, file, settings, message):
    with pytest.raises(InputError, match=rf"m\.onnx.*{message}") as raised:
        front_end(write_onnx_model(tmp_path / "m.onnx", **file), **settings)
    assert len(str(raised.value)) < 700


def test_an_export_of_the_first_release_needs_no_preset(tmp_path):
    with tarfile.open(ROOT / "tests/data/format-1-wideband.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    stored = read_group(next(tmp_path.glob("store/fits/onnx-model-*/fit.zarr")))
    (model := tmp_path / "m.onnx").write_bytes(stored["model"].tobytes())
    assert front_end(model).convention == (16000, "hamming", "16-bit", "mean")


def test_a_trained_system_keeps_its_filterbanks_when_the_file_is_gone(voices, run_lists, client, tmp_path):
    model = write_onnx_model(tmp_path / "m.onnx", SPEAKER_3D)
    run_lists(voices, out := tmp_path / "out", {"model": model, "vad": "energy", "norm": "none"}, systems=["onnx"])
    model.unlink()
    found = bbfdask.embed(out, voices, raw=True, cluster=client, quiet=True)["voice03/s0/0"]
    np.testing.assert_allclose(found, kaldi_filterbanks(voices / "voice03/s0/0.flac", *POVEY).max(axis=0), atol=5e-3)
