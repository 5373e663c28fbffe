"""xvector and onnx. They need the extra 'torch'."""

import sys
from importlib.util import find_spec

import numpy as np
import onnxruntime
import pytest
from reference import kaldi_filterbanks
from support import scores, tasks

import bbfdask
from bbfdask.errors import InputError
from bbfdask.experiment.choosing import resolve
from bbfdask.frontend.cepstra import mel_centres
from bbfdask.frontend.waveform import Waveform
from bbfdask.stages.networks import PRESETS, Filterbanks
from bbfdask.store.groups import read_group

SMALL = {
    "layer_size": 24,
    "n_dims": 16,
    "n_epochs": 100,
    "augment": 12,
    "cut_seconds": 0.75,
    "threads": 1,
    "norm": "none",
}
BACK_END = {"scoring": "plda", "wccn": True, "augment": 12, "cut_seconds": 0.75, "norm": "none"}


@pytest.fixture(scope="module")
def trained(voices, run_lists, tmp_path_factory):
    if not find_spec("torch"):
        pytest.skip("needs the extra 'torch'")
    return (out := tmp_path_factory.mktemp("xvector")), run_lists(voices, out, SMALL, systems=["xvector"])


@pytest.fixture(scope="module")
def exported(trained):
    bbfdask.export_onnx(trained[0], path := trained[0] / "x.onnx")
    return path


def test_a_narrowband_run_reaches_a_wideband_network_as_narrowband():
    stage, time = Filterbanks.at(8000, PRESETS["wespeaker"], "energy"), np.arange(8000) / 8000
    frames = stage.compute(Waveform.of(np.sin(6283 * time, dtype=np.float32) * (time > 0.5), stage.rate), "", {})
    assert (stage.rate, frames.shape) == (8000, (98, 80))
    assert mel_centres(80, 16000)[frames[-20].argmax()] == pytest.approx(1000, abs=60)


def test_training_learns_the_background(trained, voices, client):
    vectors = bbfdask.embed(trained[0], voices, raw=True, cluster=client, quiet=True)
    heads = read_group(next(trained[0].glob("store/fits/network-*/fit.zarr")))["speakers"]
    heads /= np.linalg.norm(heads, axis=1, keepdims=True)
    named = [[(heads @ vectors[f"voice{i:02}/s{s}/0"]).argmax() // 3 for i in range(8, 16)] for s in (0, 1)]
    assert len({first for first, second in zip(*named, strict=True) if first == second}) >= 6


def test_training_resumes_to_the_same_network(trained, voices, run_lists, tmp_path, interrupted):
    with interrupted("state-4"):
        run_lists(voices, tmp_path, SMALL, systems=["xvector"])
    assert tasks(run_lists(voices, tmp_path, SMALL, systems=["xvector"]))["network"] == 8
    assert scores(tmp_path, system="xvector") == pytest.approx(scores(trained[0], system="xvector"), abs=1e-3)


def test_the_export_runs_on_kaldis_features(trained, exported, voices, client):
    ours = bbfdask.embed(trained[0], voices, raw=True, cluster=client, quiet=True)["voice03/s0/0"]
    feats = kaldi_filterbanks(voices / "voice03/s0/0.flac", "hamming", 2**15).astype(np.float32)[None]
    (theirs,) = onnxruntime.InferenceSession(exported).run(["embs"], {"feats": feats})
    np.testing.assert_allclose(theirs[0], ours, atol=2e-3)
    assert b"tdnn.py" not in exported.read_bytes()
    assert onnxruntime.InferenceSession(exported).get_modelmeta().custom_metadata_map == {
        "framework": "wespeaker", "language": "unknown", "output_dim": "16", "sample_rate": "16000",
        "window_type": "hamming", "normalize_samples": "0", "feature_normalize_type": "global-mean",
    }  # fmt: skip


def test_onnx_scores_like_the_network_and_is_keyed_on_the_file(trained, exported, voices, run_lists, tmp_path):
    import onnx

    (model := tmp_path / "m.onnx").write_bytes(exported.read_bytes())
    run_lists(voices, out := tmp_path / "out", BACK_END | {"model": model}, systems=["onnx"])
    before = scores(out, system="onnx")
    assert before == pytest.approx(scores(trained[0], system="xvector"), rel=0.01, abs=0.01)
    model = model.rename(tmp_path / "renamed.onnx")
    found = bbfdask.Speakers(out).verify("voice01", voices / "voice02/s1/0.flac")["score"]
    assert found == pytest.approx(before["voice01", "voice02/s1/0"], abs=1e-3)
    assert tasks(run_lists(voices, out, BACK_END | {"model": model}, systems=["onnx"])) == {}
    graph = onnx.load(model)
    weights = next(each for each in graph.graph.initializer if len(each.dims) == 3)
    weights.CopyFrom(onnx.numpy_helper.from_array(-onnx.numpy_helper.to_array(weights), weights.name))
    onnx.save(graph, model)
    run_lists(voices, out, BACK_END | {"model": model}, systems=["onnx"])
    assert scores(out, system="onnx") != pytest.approx(before, rel=0.01)


def test_a_file_that_is_no_model_is_named(voices, run_lists, tmp_path):
    (model := tmp_path / "m.onnx").write_text("version https://git-lfs")
    with pytest.raises(InputError, match=r"m\.onnx cannot be run"):
        run_lists(voices, tmp_path / "out", {"model": model}, systems=["onnx"])


@pytest.mark.parametrize(
    ("system", "module", "extra"), [("xvector", "torch", "torch"), ("onnx", "onnxruntime", "onnx")]
)
def test_a_missing_extra_is_named(monkeypatch, system, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"pip install '\.\[{extra}\]'"):
        resolve([system], {"model": "m.onnx"} if system == "onnx" else {})
