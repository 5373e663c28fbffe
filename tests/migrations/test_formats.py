"""What users stored with a release must open, whole, in every later one."""

import json
import shutil
from importlib.util import find_spec

import pytest
from support import scores, unpack

import bbfdask
from bbfdask.config import unset_words
from bbfdask.errors import WorkspaceError
from bbfdask.stages.features import MelSettings
from bbfdask.stages.kinds import Stage
from bbfdask.stages.system import Context
from bbfdask.store.groups import read_group
from bbfdask.store.workspace import FORMAT
from bbfdask.systems import SYSTEMS, system_class

N_SYSTEMS = {"": {1: 11, 2: 11}, "-wideband": {1: 9, 2: 10}}  # in each format
FORMATS = range(1, FORMAT + 1)


def first_trial(folder, system):
    (model, _), score = next(iter(scores(folder, "trials", system).items()))
    return model, score


def modified(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def assert_stored_scores(folder, systems, names=None):
    for system in set(systems) - {"embeddings"} - (set() if find_spec("torch") else {"xvector", "fusion"}):
        model, score = first_trial(folder, system)
        for name in names or (model, "ann"):
            found = bbfdask.Speakers(folder, system).verify(name, folder / "test.flac")
            assert found["score"] == pytest.approx(score, rel=0.01, abs=0.01), system
            if found["decision"]:
                assert found["llr"] == pytest.approx(first_trial(folder, f"{system}.llr")[1], rel=0.01, abs=0.01)


def stored_systems(folder):
    return [path.stem for path in folder.glob("scores/trials/*.txt") if ".llr" not in path.name]


@pytest.mark.parametrize("kind", N_SYSTEMS)
@pytest.mark.parametrize("version", FORMATS)
def test_a_stored_workspace_gives_its_scores_whatever_has_changed_since(version, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(Stage, "version", 99)
    monkeypatch.setattr(MelSettings, "mels", lambda self, rate: self.n_mels or 77)
    before = modified(unpack(f"{version}{kind}", tmp_path))
    systems = stored_systems(tmp_path)
    assert len(systems) == N_SYSTEMS[kind][version]
    assert_stored_scores(tmp_path, systems)
    assert bbfdask.status(tmp_path)["state"] == "finished"
    empty = [path.parent.name for path in tmp_path.glob("store/*/*/*.zarr") if not read_group(path)]
    assert all(name.startswith("back-end") for name in empty)  # as one is that has nothing to learn
    assert before == modified(tmp_path)  # not even ann's models were made again


@pytest.mark.parametrize("kind", N_SYSTEMS)
@pytest.mark.parametrize("version", FORMATS)
def test_a_stored_system_enrols_as_it_did(version, kind, tmp_path):
    (recording,) = unpack(f"{version}{kind}", tmp_path).glob("speakers/*/*/0.audio")
    bbfdask.Speakers(tmp_path, "bbf-vector").enroll("bob", recording)
    assert_stored_scores(tmp_path, stored_systems(tmp_path), ["bob"])


@pytest.mark.parametrize("version", FORMATS)
def test_a_run_upgrades_the_workspace_and_keeps_all(version, run, tmp_path):
    unpack(f"{version}-wideband", tmp_path)
    before, systems = scores(tmp_path, "trials", "embeddings"), stored_systems(tmp_path)
    settings = {"vectors": tmp_path / "vectors.npz"}
    run(tmp_path / "manifest.csv", tmp_path, settings, systems=["embeddings"])
    assert scores(tmp_path, "trials", "embeddings") == pytest.approx(before)
    assert json.loads((tmp_path / "bbfdask.json").read_text()) == {"format": FORMAT}
    shutil.copytree(next(tmp_path.glob("superseded/*/scores")), tmp_path / "scores", dirs_exist_ok=True)
    assert_stored_scores(tmp_path, systems)
    (tmp_path / "bbfdask.json").write_text(json.dumps({"format": version}))  # as if the upgrade was interrupted
    assert_stored_scores(tmp_path, ["bbf-vector", "fusion"])


@pytest.mark.parametrize(
    "name", sorted(set(SYSTEMS) - {"embeddings", "function", "onnx", *([] if find_spec("torch") else ["xvector"])})
)
def test_a_record_leaves_nothing_to_auto(name):
    kind, context = system_class(name), Context(16000, 0, 100, 4000)
    chosen = {"feature_norm": "warp", "recognizer": "pocketsphinx"}  # which needs no hub
    system = kind(**{key: value for key, value in chosen.items() if key in kind.model_fields})
    stored = system.resolved(context)
    assert not [key for key, field in kind.model_fields.items() if stored[key] is None and "auto" in unset_words(field)]
    assert kind(**stored).recipe(context) == system.recipe(context)


def test_a_newer_workspace_is_refused_and_left_alone(tmp_path, voices):
    (unpack("1", tmp_path) / "bbfdask.json").write_text(json.dumps({"format": FORMAT + 1}))
    before = modified(tmp_path)
    for command in (
        bbfdask.Speakers,
        bbfdask.status,
        bbfdask.clean,
        bbfdask.inspect,
        lambda out: bbfdask.run(voices, out),
    ):
        with pytest.raises(WorkspaceError, match=f"format {FORMAT + 1}.*Upgrade bbfdask"):
            command(tmp_path)
    assert before == modified(tmp_path)
