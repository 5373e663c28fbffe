"""What users stored with a release must open, whole, in every later one."""

import json
import tarfile

import pytest
from support import ROOT, scores

import bbfdask
from bbfdask.errors import WorkspaceError
from bbfdask.store.groups import read_group
from bbfdask.store.workspace import FORMAT


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, tmp_path):
    """Made by data/make_workspace.py, from synthetic voices. "ann" is enrolled like the first trial's model."""
    with tarfile.open(ROOT / f"tests/data/format-{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_a_stored_workspace_gives_its_scores(stored):
    systems = [path.stem for path in stored.glob("scores/trials/*.txt") if ".llr" not in path.name]
    assert len(systems) == 11
    for system in systems:
        speakers = bbfdask.Speakers(stored, system)
        ((model, _), score), (_, llr) = (
            next(iter(scores(stored, "trials", n).items())) for n in (system, f"{system}.llr")
        )
        for name in (model, "ann"):
            found = speakers.verify(name, stored / "test.flac")
            assert (found["score"], found["llr"]) == pytest.approx((score, llr), rel=0.01, abs=0.01), system
    assert bbfdask.status(stored)["state"] == "finished"
    assert all(read_group(path) for path in stored.glob("store/*/*/*.zarr"))


def test_a_newer_workspace_is_refused_and_left_alone(stored, voices):
    (stored / "bbfdask.json").write_text(json.dumps({"format": FORMAT + 1}))
    before = {path: path.stat().st_mtime_ns for path in stored.rglob("*")}
    for command in (
        bbfdask.Speakers,
        bbfdask.status,
        bbfdask.clean,
        bbfdask.inspect,
        lambda out: bbfdask.run(voices, out),
    ):
        with pytest.raises(WorkspaceError, match=f"format {FORMAT + 1}.*Upgrade bbfdask"):
            command(stored)
    assert before == {path: path.stat().st_mtime_ns for path in stored.rglob("*")}
