import json

import h5py
import numpy as np
import pytest
from llreval.cllr import cllr
from llreval.quick_eval import tarnon_2_eer
from support import cli

import bbfdask
from bbfdask.errors import InputError

LABELS = {True: "target", False: "nontarget"}


@pytest.fixture
def files(tmp_path):
    """Ten speakers, of whom 0-4 are women. The second system is noisier, and far microphones (take 1) are useless."""
    rng = np.random.default_rng(0)
    rows = [(m, t, take) for m in range(10) for t in range(10) for take in range(4)]
    good = [rng.normal(6 if m == t and take != 1 else 0) for m, t, take in rows]
    texts = {
        "key": [f"p{m} u{t}-{take} {LABELS[m == t]}" for m, t, take in rows],
        "good": [f"p{m} u{t}-{take} {s}" for (m, t, take), s in zip(rows, good, strict=True)][::-1],
        "poor": [f"{s + rng.normal(0, 20)} p{m} u{t}-{take}" for (m, t, take), s in zip(rows, good, strict=True)],
        "manifest": ["utterance,path,speaker,sex,mic"]
        + [
            f"u{t}-{take},{t}-{take}.wav,p{t},{'m' if t > 4 else 'f'},{'far' if take == 1 else 'near'}"
            for _, t, take in rows[:40]
        ],
    }
    for name, lines in texts.items():
        (tmp_path / name).write_text("\n".join(lines))
    return tmp_path


def test_the_json_object(files):
    found = json.loads(cli("evaluate", files / "good", "--key", files / "key", "--cost", "0.5:1:2", "--json").stdout)
    assert (found["targets"], found["nontargets"], found["cllr"], found["intervals"]["over"]) == (
        40,
        360,
        None,
        "models",
    )
    assert found["intervals"]["eer"][0] < found["eer"] < found["intervals"]["eer"][1]
    assert list(found["min_dcf"]) == ["sre08", "sre10", "voxceleb", "voxsrc", "0.5:1:2"]
    rows = [line.split() for line in (files / "good").read_text().splitlines()]
    llr, is_target = np.array([float(score) for *_, score in rows]), np.array([m[1] == t[1] for m, t, _ in rows])
    declared = bbfdask.evaluate(files / "good", files / "key", llr=True)
    assert declared["cllr"] == pytest.approx(cllr(llr[is_target], llr[~is_target]))


def test_breakdowns_and_comparison(files):
    found = bbfdask.evaluate(
        [files / "good", files / "poor"], files / "key", manifest=files / "manifest", by=["sex", "mic"]
    )
    assert (found["by"]["sex"]["f"]["targets"], found["by"]["sex"]["f"]["nontargets"]) == (20, 80)
    assert found["by"]["mic"]["near"]["eer"] < 0.01 < 0.3 < found["by"]["mic"]["far"]["eer"]
    assert (found["cross_sex_impostors"], found["intervals"]["over"]) == (200 / 360, "speakers")
    assert found["comparisons"][0]["differ"]


def test_no_trial_is_dropped_quietly(files):
    lines = (files / "good").read_text().splitlines()
    (files / "good").write_text("\n".join(["p9 u9-2 NaN", *lines[2:]]))
    with pytest.raises(InputError, match=r"no score(.|\n)*line 400: p9 u9-3(.|\n)*NaN:\n  line 1: p9 u9-2"):
        bbfdask.evaluate(files / "good", files / "key")
    found = bbfdask.evaluate(files / "good", files / "key", missing_as_rejected=True, llr=True)
    assert (found["targets"], found["failed_trials"], found["cllr"]) == (40, 2, None)
    json.dumps(found, allow_nan=False)


def test_bob_measures_files(shared, tmp_path):
    with pytest.raises(InputError, match=r"54 score\(s\)"):
        bbfdask.evaluate(shared / "formats/scores/dev-1.txt")
    label, score = np.loadtxt(shared / "formats/scores/dev-1.txt").T
    score[np.isnan(score)] = -1e9
    found = bbfdask.evaluate(shared / "formats/scores/dev-1.txt", missing_as_rejected=True)
    assert found["rocch_eer"] == pytest.approx(tarnon_2_eer(score[label > 0], score[label < 0]), abs=1e-5)


@pytest.mark.parametrize("form", ["kaldi", "voxceleb", "nist", "sre10", "bosaris"])
def test_exports_read_back(files, form):
    bbfdask.export(files / "good", files / "exported", form, sex="f" if form == "sre10" else None)
    again, before = (bbfdask.evaluate(files / name, files / "key", llr=True) for name in ("exported", "good"))
    measure = "min_cllr" if form == "voxceleb" else "cllr"
    assert again[measure] == before[measure]


def test_exports_have_their_tools_layout(tmp_path):
    (scores := tmp_path / "scores").write_text("007 tel/abc.sph:B 7.5\n008 tel/abd.sph:A -1\n")
    for form in ("nist", "sre10", "bosaris"):
        bbfdask.export(scores, tmp_path / form, form, sex="f" if form == "sre10" else None)
    assert (tmp_path / "nist").read_text() == "modelid\tsegmentid\tside\tLLR\n007\tabc\tb\t7.5\n008\tabd\ta\t-1.0\n"
    assert (tmp_path / "sre10").read_text() == "core core f 007 abc b t 7.5\ncore core f 008 abd a f -1.0\n"
    with h5py.File(tmp_path / "bosaris") as file:
        assert (file["ID/row_ids"][0], file["score_mask"][:].tolist(), file["scores"][0, 0]) == (
            b"007",
            [[1, 0], [0, 1]],
            7.5,
        )


def test_fuse_measures_only_on_other_speakers(files):
    key = (files / "key").read_text().splitlines()
    for name, group in (("dev", "01234"), ("eval", "56789")):
        (files / name).write_text("\n".join(line for line in key if line[1] in group and line[4] in group))
    args = [files / "good", files / "poor"], files / "fused"
    found = bbfdask.fuse(*args, dev_key=files / "dev", key=files / "eval")
    assert found["weights"][0] > 5 * abs(found["weights"][1])
    assert found["metrics"]["systems"]["llr"]["cllr"] < 0.7
    assert "shares" in bbfdask.fuse(*args, dev_key=files / "dev", key=files / "key")["not_measured"]
    assert (
        "No Cllr or actual cost"
        in cli(
            "calibrate", files / "good", "--dev-key", files / "dev", "--key", files / "key", "--out", files / "x"
        ).stdout
    )
    with pytest.raises(InputError, match="one of the inputs"):
        bbfdask.calibrate(files / "good", files / "good", dev_key=files / "dev")


def test_a_breakdown_keeps_trials_across_devices(files):
    rows = [f"e{i},e{i}.wav,p{i},studio\nt{i},t{i}.wav,p{i},phone\nu{i},u{i}.wav,p{i},phone\n" for i in range(2)]
    (files / "manifest").write_text("utterance,path,speaker,device\n" + "".join(rows))
    (files / "scores").write_text(
        "".join(f"e{m} {k}{t} 0.5 {LABELS[m == t]}\n" for m in "01" for t in "01" for k in "tu")
    )
    found = bbfdask.evaluate(files / "scores", manifest=files / "manifest", by=["device"])["by"]["device"]
    assert (list(found), found["phone"]["targets"]) == (["phone"], 4)
