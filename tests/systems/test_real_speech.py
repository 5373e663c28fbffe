"""Short runs on real speech. The full figures come from benchmarks/."""

import json

import numpy as np
import pytest
import soundfile as sf
import soxr
from support import cli, scores

import bbfdask
from bbfdask.errors import InputError


@pytest.fixture(scope="module")
def an4(shared, tmp_path_factory):
    return (out := tmp_path_factory.mktemp("an4")), cli("run", shared / "speech/an4", "--out", out)


def test_a_folder_of_speakers_needs_no_lists(an4):
    out, done = an4
    assert "Sessions are unknown, so the figures are probably optimistic" in done.stdout
    found = json.loads((out / "metrics.json").read_text())["lists"]["trials"]["systems"]
    assert all(each["eer"] < 0.07 and each["cllr"] < 0.4 for each in found.values())


def test_a_flat_folder_with_a_pattern(shared, run, tmp_path):
    metrics = run(shared / "speech/digits", tmp_path, {"pattern": "{phrase}_{speaker}_{take}", "by": "phrase"})
    found = metrics["lists"]["trials"]["systems"]["bbf-classic"]
    assert (metrics["sample_rate"], len(found["by"]["phrase"])) == (8000, 10)
    assert found["eer"] < 0.3


@pytest.mark.parametrize(
    "case",
    [
        "shared-mic",
        "shared-room",
        "shared-hum",
        "pauses-noise",
        "other-corpus",
        "upsampled-linear",
        "upsampled-quiet-sox",
        "noise-enrols",
    ],
)
def test_a_stranger_in_the_same_conditions_is_not_accepted(shared, an4, case):
    system = "bbf-vector" if case.startswith("upsampled") else None  # builtin takes those for telephone speech
    files, speakers = sorted(shared.glob(f"cases/decisions/{case}/*")), bbfdask.Speakers(an4[0], system=system)
    enrolment = [path for path in files if path.name.startswith(("enrol", "fan1"))]
    if case.startswith(("upsampled", "noise")):
        with pytest.raises(InputError, match=r"narrowband|no speech"):
            speakers.enroll(case, enrolment)
        return
    speakers.enroll(case, enrolment)
    (other,) = (path for path in files if path.name.startswith("other"))
    assert speakers.verify(case, other)["decision"] != "accept"


def test_a_wideband_run_teaches_the_telephone_version_too(shared, an4, tmp_path):
    """As it comes, that version accepts three in ten of these strangers, who share a room."""
    bbfdask.init(tmp_path, model=an4[0])
    team, calls = bbfdask.Speakers(tmp_path), {}
    for name in sorted({model for model, _ in scores(an4[0], "trials", "builtin")}):
        longest = sorted((shared / "speech/an4" / name).iterdir(), key=lambda path: -path.stat().st_size)
        enrolment, calls[name] = ((soxr.resample(*sf.read(path), 8000), 8000) for path in longest[:2])
        team.enroll(name, [enrolment])
    found = [(name, each) for name, call in calls.items() for each in team.identify(call, top=len(calls))["candidates"]]
    is_target = np.array([each["name"] == name for name, each in found])
    is_accepted = np.array([(each["llr"] or 0) > 0 for _, each in found])
    assert is_accepted[~is_target].mean() < 0.15
    assert is_accepted[is_target].mean() > 0.75
