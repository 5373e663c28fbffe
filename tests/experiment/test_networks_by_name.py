"""--model with an ONNX file, and with one on a hub."""

import json
import os
import shutil

import numpy as np
import pytest
from hub import COMMIT, REPO, serving
from support import cli, scores, write_onnx_model

import bbfdask
from bbfdask.errors import InputError
from bbfdask.stages import onnx_files

onnx = pytest.importorskip("onnx", reason="needs the extra 'torch'")
METADATA = {"framework": "wespeaker"}
PAIR = ["voice01/s0/0", "voice01/s1/0"]


@pytest.fixture
def pair(voices):
    return [voices / f"{name}.flac" for name in PAIR]


@pytest.fixture
def network(tmp_path):
    (tmp_path / "repo/onnx").mkdir(parents=True)
    return write_onnx_model(tmp_path / "repo/onnx/peaks.onnx", METADATA, names=("feats", "B", "T", "embs"))


def test_a_network_decides_only_once_a_run_has_calibrated_it(voices, client, network, pair, tmp_path):
    plain = bbfdask.compare(*pair, model=network)
    assert (plain["decision"], plain["llr"], "bbfdask run" in plain["note"]) == (None, None, True)
    assert not bbfdask.init(tmp_path / "team", model=network)["calibrated"]
    options = {"cluster": client, "quiet": True, "settings": {"calibration_conditions": 8}}
    metrics = bbfdask.run(voices / "manifest.csv", tmp_path / "work", model=network, **options)
    assert list(metrics["lists"]) == ["trials", "dev-trials"]
    assert (metrics["background_speakers"], list(metrics["pretrained"])) == ({"peaks": 0}, ["peaks"])
    lists = {"enroll": voices / "enroll.txt", "trials": voices / "eval.trials"}  # which cannot calibrate it
    bbfdask.run(voices / "manifest.csv", tmp_path / "work", model=network, cluster=client, quiet=True, **lists)
    assert bbfdask.pack(tmp_path / "work", tmp_path / "ours.bbf")["calibrated"]
    network.unlink()
    calibrated = bbfdask.compare(*pair, model=tmp_path / "ours.bbf")
    assert calibrated["score"] == plain["score"]
    assert calibrated["decision"] or calibrated["note"].startswith("No decision")
    bbfdask.Speakers(tmp_path / "team").enroll("ann", pair[0])
    assert bbfdask.Speakers(tmp_path / "team").verify("ann", pair[1])["score"] == pytest.approx(plain["score"])


def test_a_file_that_names_no_family_takes_a_preset(network, pair, tmp_path):
    bare = write_onnx_model(tmp_path / "bare.onnx")
    with pytest.raises(InputError, match="--set preset="):
        bbfdask.compare(*pair, model=bare)
    assert bbfdask.compare(*pair, model=bare, settings={"preset": "wespeaker"})["score"] == pytest.approx(
        bbfdask.compare(*pair, model=network)["score"]
    )
    with pytest.raises(InputError, match="preset would have no effect on builtin"):
        bbfdask.compare(*pair, settings={"preset": "wespeaker"})


def test_batches_give_each_recording_the_vector_that_it_has_alone(voices, client, network, pair, tmp_path):
    (trials := tmp_path / "pairs.txt").write_text("".join(f"{PAIR[0]} voice{i:02}/s1/0\n" for i in range(16)))
    settings = {"length_tolerance": 0.2}
    bbfdask.run(voices, tmp_path / "work", model=network, trials=trials, settings=settings, cluster=client, quiet=True)
    alone = bbfdask.compare(*pair, model=network, settings=settings)["score"]
    assert scores(tmp_path / "work", "pairs", "peaks")[tuple(PAIR)] == pytest.approx(alone, abs=1e-6)
    assert alone != pytest.approx(bbfdask.compare(*pair, model=network)["score"], abs=1e-6)


@pytest.mark.parametrize("batch_axis", ["B", 1])
def test_utterances_of_one_length_share_a_batch_if_the_network_allows(batch_axis, tmp_path, monkeypatch):
    data = write_onnx_model(tmp_path / "a.onnx", names=("feats", batch_axis, "T", "embs")).read_bytes()
    extractor, sizes, run = onnx_files.extractor(data), [], onnx_files.Extractor._run
    monkeypatch.setattr(onnx_files.Extractor, "_run", lambda self, batch: sizes.append(len(batch)) or run(self, batch))
    utterances = [np.random.default_rng(i).standard_normal((n, 80), np.float32) for i, n in enumerate([30, 40, 30, 30])]
    assert np.array_equal(extractor.in_batches(utterances), [each.max(axis=0) for each in utterances])
    assert sizes == ([3, 1] if batch_axis == "B" else [1, 1, 1, 1])


def test_a_network_cannot_read_weights_from_another_file(network, pair, tmp_path, monkeypatch):
    model = onnx.load(network)
    model.graph.node[0].output[0] = "peaks"
    model.graph.node.append(onnx.helper.make_node("Add", ["peaks", "secret"], ["embs"]))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(80, np.float32), "secret"))
    monkeypatch.chdir(tmp_path)
    onnx.save(model, "split.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    with pytest.raises(InputError, match="self-contained"):
        bbfdask.compare(*pair, model="split.onnx")


def test_a_model_is_fetched_by_name_and_its_commit_recorded(network, pair, tmp_path, monkeypatch):
    def compared(name):
        return cli("compare", *pair, "--model", name, "--json")

    with serving(tmp_path / "repo", tmp_path / "cache") as variables:
        for key, value in variables.items():
            monkeypatch.setenv(key, value)
        found = json.loads(compared(f"hf:{REPO}").stdout)
        assert found["origin"] == f"hf:{REPO}/onnx/peaks.onnx@{COMMIT}"
        assert found["score"] == bbfdask.compare(*pair, model=network)["score"]
        assert cli("init", tmp_path / "team", "--model", f"hf:{REPO}/onnx/peaks.onnx@v1").returncode == 0
        assert COMMIT in (tmp_path / "team/store/systems.json").read_text()
        assert "Cannot fetch hf:acme/none" in compared("hf:acme/none").stderr
        shutil.copy(network, tmp_path / "repo/other.onnx")
        assert f"Name one:\n  hf:{REPO}/onnx/peaks.onnx\n  hf:{REPO}/other.onnx" in compared(f"hf:{REPO}").stderr
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert json.loads(compared(f"hf:{REPO}").stdout) == found


@pytest.mark.parametrize("name", ["hf:", "hf:acme", "hf:acme/voices/model.safetensors"])
def test_a_bad_name_is_refused_before_any_download(name, pair):
    with pytest.raises(InputError, match=r"OWNER/REPO|\.onnx"):
        bbfdask.compare(*pair, model=name)


@pytest.mark.skipif(not os.environ.get("BBFDASK_TEST_HUB"), reason="set BBFDASK_TEST_HUB to fetch 23 MB from the hub")
def test_the_real_hubs_model_of_text_is_refused(pair):
    said = cli("compare", *pair, "--model", "hf:Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx").stderr
    assert "cannot be run. Give one self-contained ONNX file that turns filterbanks" in said
