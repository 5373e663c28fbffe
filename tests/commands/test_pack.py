"""Model files: what they give, what they hold, and what is refused."""

import hashlib
import io
import json
import os
import zipfile

import numpy as np
import pytest
from support import ROOT, cli, scores, unpack

import bbfdask
from bbfdask.errors import InputError, WorkspaceError
from bbfdask.store import model_files

FIXTURE = ROOT / "tests/data/model-1.bbf"
SYSTEMS = ["bbf-vector", "bbf", "gmm-ubm"]
SMALL = {"n_features": 64, "n_rounds": 8, "augment": 1, "gmm-ubm.norm": "zt", "calibration_conditions": 8}


@pytest.fixture(scope="module")
def work(voices, run_lists, tmp_path_factory):
    run_lists(voices, out := tmp_path_factory.mktemp("work"), SMALL, systems=SYSTEMS, dev_trials=voices / "dev.trials")
    bbfdask.Speakers(out).enroll("Annabelle", voices / "voice01/s0/0.flac")
    return out


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def resealed(path, entries, method=zipfile.ZIP_DEFLATED):
    """Write a file whose checksum is right, whatever it holds."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        archive.comment = bytes(79)
        for name, data in entries.items():
            archive.writestr(name, data)
    body = buffer.getvalue()[:-79]
    path.write_bytes(body + b"bbfdask sha256:" + hashlib.sha256(body).hexdigest().encode())
    return path


@pytest.mark.parametrize("system", [*SYSTEMS, "fusion"])
def test_a_packed_system_gives_the_workspaces_scores_and_ratios(system, work, voices, client, tmp_path):
    packed = tmp_path / "theirs.bbf"
    assert bbfdask.pack(work, packed, system=system)["calibrated"]
    lists = {"enroll": voices / "enroll.txt", "trials": voices / "eval.trials"}
    metrics = bbfdask.run(voices / "manifest.csv", tmp_path / "out", model=packed, cluster=client, quiet=True, **lists)
    for end in ("", ".llr"):
        assert scores(tmp_path / "out", system=f"theirs{end}") == scores(work, system=f"{system}{end}")
    assert not any(metrics["learnt_from"].values())
    assert metrics["lists"]["eval"]["systems"]["theirs"]["pretrained"]
    bbfdask.init(tmp_path / "team", model=packed)
    packed.unlink()
    for folder in ("out", "team"):
        speakers = bbfdask.Speakers(tmp_path / folder)
        speakers.enroll("ann", [voices / f"voice01/s0/{take}.flac" for take in (0, 1)])
        found = speakers.verify("ann", voices / "voice01/s1/0.flac")
        assert found["score"] == pytest.approx(scores(work, system=system)["voice01", "voice01/s1/0"], abs=2e-3)


def test_a_file_holds_no_name_or_path_and_says_what_it_does_hold(work, voices, tmp_path):
    said = cli("pack", work, "--system=fusion", "--out", packed := tmp_path / "all.bbf").stdout
    assert "cohort: a voiceprint of each of 8 background speakers" in said
    assert "negatives: the spectra of single frames" in said
    everything = b"".join([*map(str.encode, contents(packed)), *contents(packed).values()])
    hashes = json.loads(next(work.glob("store/background-*.json")).read_text())
    for secret in ["voice0", "voice1", "Annabelle", ".flac", "store/", work.name, voices.name, *hashes]:
        assert secret.encode() not in everything
    assert packed.stat().st_mode & 0o077 == 0
    bbfdask.pack(work, tmp_path / "again.bbf", system="fusion")
    assert (tmp_path / "again.bbf").read_bytes() == packed.read_bytes()


@pytest.mark.parametrize("version", ["1", "1-wideband"])
def test_a_system_of_the_first_release_can_be_packed(version, tmp_path):
    pair = *unpack(version, tmp_path).glob("speakers/*/*/0.audio"), tmp_path / "test.flac"
    for system in ("bbf-vector", "ivector", "onnx" if "wideband" in version else "dtw"):
        bbfdask.pack(tmp_path, tmp_path / "old.bbf", system=system)
        expected = bbfdask.Speakers(tmp_path, system).verify("ann", pair[1])["score"]
        assert bbfdask.compare(*pair, model=tmp_path / "old.bbf")["score"] == pytest.approx(expected, abs=0.01)
        assert b"network.onnx" not in contents(tmp_path / "old.bbf")["model.json"]


def test_a_file_of_format_1_gives_its_score(tmp_path):
    pair = *unpack("2", tmp_path).glob("speakers/*/*/0.audio"), tmp_path / "test.flac"
    expected = next(iter(scores(tmp_path, "trials", "fusion").values()))
    assert json.loads(contents(FIXTURE)["model.json"])["format"] == 1
    assert bbfdask.compare(*pair, model=FIXTURE)["score"] == pytest.approx(expected, rel=0.01, abs=0.01)


def test_damage_anywhere_is_noticed(tmp_path):
    whole, rng = FIXTURE.read_bytes(), np.random.default_rng(0)
    flipped = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in [0, *rng.integers(len(whole), size=20)]]
    for data in [b"", b"text", whole[:4], whole[:-1], whole[: len(whole) // 2], whole + b"\n", *flipped]:
        (path := tmp_path / "bad.bbf").write_bytes(data)
        with pytest.raises(InputError, match=r"bad\.bbf .*damaged"):
            bbfdask.init(tmp_path / "team", model=path)
    assert not (tmp_path / "team").exists()


def test_a_newer_or_oversized_file_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"model format 2; .*Upgrade bbfdask"):
        model_files.ModelFile(resealed(tmp_path / "new.bbf", {"model.json": '{"format": 2}'}))
    os.truncate(tmp_path / "new.bbf", model_files.MOST_BYTES + 1)
    with pytest.raises(InputError, match="over the limit of 2 GB"):
        model_files.ModelFile(tmp_path / "new.bbf")
    monkeypatch.setattr(model_files, "MOST_BYTES", 2**22)
    with pytest.raises(InputError, match="over the limit"):
        model_files.ModelFile(resealed(tmp_path / "bomb.bbf", contents(FIXTURE) | {"1/zeros.npy": bytes(2**23)}))


class Touching:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_file_can_neither_run_code_nor_name_a_module_or_a_path(voices, tmp_path):
    entries, pair = contents(FIXTURE), [voices / "voice01/s0/0.flac"] * 2
    np.save(pickled := io.BytesIO(), np.array([Touching(str(tmp_path / "ran"))]))

    def changed(**fields):
        record = json.loads(entries["model.json"])
        record["members"][1][0] |= {
            key: record["members"][1][0][key] | each if key == "settings" else each for key, each in fields.items()
        }
        return {"model.json": json.dumps(record)}

    for change, message in [
        ({name: pickled.getvalue() for name in entries if name.startswith("1/")}, "damaged"),
        (changed(kind="os:getcwd"), "which this version lacks"),
        (changed(settings={"mask": str(tmp_path / "secret.npz")}), "names another file"),
        (changed(fits=["../1"]), "damaged"),
        (changed(cohort="none"), "damaged"),
        ({"model.json": "[]"}, "damaged"),
    ]:
        with pytest.raises(InputError, match=message):
            bbfdask.compare(*pair, model=resealed(tmp_path / "odd.bbf", entries | change))
    assert not (tmp_path / "ran").exists()


def test_nothing_is_overwritten_by_mistake(work, tmp_path):
    with pytest.raises(InputError, match=r"must end in \.bbf"):
        bbfdask.pack(work, work / "metrics.json")
    bbfdask.pack(work, tmp_path / "bbf.bbf")
    with pytest.raises(WorkspaceError, match="another system named bbf, which would be lost"):
        bbfdask.init(work, model=tmp_path / "bbf.bbf")
