"""Short runs on real speech. The full figures come from benchmarks/."""

import json

import pytest
from support import cli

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
    files, speakers = sorted(shared.glob(f"cases/decisions/{case}/*")), bbfdask.Speakers(an4[0])
    enrolment = [path for path in files if path.name.startswith(("enrol", "fan1"))]
    if case.startswith(("upsampled", "noise")):
        with pytest.raises(InputError, match=r"narrowband|no speech"):
            speakers.enroll(case, enrolment)
        return
    speakers.enroll(case, enrolment)
    (other,) = (path for path in files if path.name.startswith("other"))
    assert speakers.verify(case, other)["decision"] != "accept"
