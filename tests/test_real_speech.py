"""Short runs on real speech. The full figures come from benchmarks/."""

import json

from support import cli


def test_a_folder_of_speakers_needs_no_lists(shared, tmp_path):
    done = cli("run", shared / "speech/an4", "--out", tmp_path)
    assert "Sessions are unknown, so the figures are probably optimistic" in done.stdout
    found = json.loads((tmp_path / "metrics.json").read_text())["lists"]["trials"]["systems"]
    assert all(each["eer"] < 0.07 and each["cllr"] < 0.4 for each in found.values())


def test_a_flat_folder_with_a_pattern(shared, run, tmp_path):
    metrics = run(shared / "speech/digits", tmp_path, {"pattern": "{phrase}_{speaker}_{take}", "by": "phrase"})
    found = metrics["lists"]["trials"]["systems"]["bbf-classic"]
    assert (metrics["sample_rate"], len(found["by"]["phrase"])) == (8000, 10)
    assert found["eer"] < 0.3
