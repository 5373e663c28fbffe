import pandas as pd
import pytest
from support import scores, tasks

import bbfdask

SETTINGS = {"pattern": "{phrase}_{speaker}_{take}", "calibration_conditions": 0}


@pytest.fixture(scope="module")
def digits(shared, run, tmp_path_factory):
    out = tmp_path_factory.mktemp("digits")
    return out, run(shared / "speech/digits", out, SETTINGS, systems=["hmm"])


def test_other_voices_and_other_phrases_are_both_rejected(digits):
    out, metrics = digits
    assert {name: each["systems"]["hmm"]["eer"] < 0.1 for name, each in metrics["lists"].items()} == {
        "trials": True,
        "wrong-phrases": True,
    }
    wrong = pd.read_csv(out / "protocol/wrong-phrases.txt", sep=" ", names=["model", "test", "label"])
    speaker, phrase = wrong["model"].str.split("/", expand=True).T.to_numpy()
    assert (speaker == wrong["test"].str.split("_").str[1]).all()
    assert ((phrase == wrong["test"].str[0]) == (wrong["label"] == "target")).all()


def test_a_rerun_keeps_the_lists_and_verify_agrees(digits, shared, run):
    out, folder = digits[0], shared / "speech/digits"
    before = scores(out, "wrong-phrases", "hmm")
    assert not tasks(run(folder, out, SETTINGS, systems=["hmm"]))
    assert scores(out, "wrong-phrases", "hmm") == before
    (model, test), score = next(iter(before.items()))
    assert bbfdask.Speakers(out).verify(model, folder / f"{test}.wav")["score"] == pytest.approx(score, abs=1e-3)


def test_a_corpus_without_phrases_takes_them_from_the_enrolments(voices, run_lists, tmp_path):
    metrics = run_lists(voices, tmp_path, {"n_gaussians": 8}, systems=["hmm"])
    assert metrics["lists"]["eval"]["systems"]["hmm"]["eer"] < 0.3
