"""No system changes another's results, and no setting is ignored."""

import json

import numpy as np
import pandas as pd
import pytest
import soundfile as sf
from support import score_text, scores

import bbfdask
from bbfdask.errors import InputError
from bbfdask.report import summary, sweep_summary

BOTH = ["bbf-classic", "dtw"]


def files_of(out, system, names=("eval", "dev")):
    return [score_text(out, name, kind) for name in names for kind in (system, f"{system}.llr")]


@pytest.fixture
def npz(voices, tmp_path):
    rng, rows = np.random.default_rng(0), pd.read_csv(voices / "manifest.csv")
    means = {speaker: rng.normal(size=16) for speaker in rows["speaker"].unique()}
    vectors = {row.path[:-5]: means[row.speaker] + 0.5 * rng.normal(size=16) for row in rows.itertuples()}
    np.savez(path := tmp_path / "v.npz", **vectors)
    return path


def test_a_text_dependent_system_gets_lists_of_its_own(voices, run, tmp_path):
    settings = {"pattern": "{speaker}/{session}/{phrase}"}
    for systems in (BOTH[:1], BOTH[1:], BOTH):
        metrics = run(voices, tmp_path / "+".join(systems), settings | {"calibration_conditions": 0}, systems=systems)
    mixed = tmp_path / "bbf-classic+dtw"
    assert score_text(mixed, "trials") == score_text(tmp_path / "bbf-classic", "trials")
    assert files_of(mixed, "dtw", ["phrase-trials", "phrase-dev-trials"]) == files_of(
        tmp_path / "dtw", "dtw", ["trials", "dev-trials"]
    )
    assert {name: list(each["systems"]) for name, each in metrics["lists"].items()} == {
        "trials": ["bbf-classic"],
        "phrase-trials": ["dtw"],
        "phrase-dev-trials": ["dtw"],
    }
    assert "dtw is measured on lists by phrase" in metrics["notes"][0]
    (model, test), score = next(iter(scores(mixed, "phrase-trials", "dtw").items()))
    assert bbfdask.Speakers(mixed, "dtw").verify(model, voices / f"{test}.flac")["score"] == pytest.approx(score)


def test_what_one_system_cannot_take_is_skipped_for_it_alone(corpus, run_lists, tmp_path):
    for name in ("voice00/s1/0", "voice04/s1/0"):
        samples, rate = sf.read(corpus / f"{name}.flac")
        sf.write(corpus / f"{name}.flac", np.tile(samples, 21), rate)
    options = {"dev_trials": corpus / "dev.trials", "skip_bad": True, "settings": {"calibration_conditions": 4}}
    alone = {name: run_lists(corpus, tmp_path / name, systems=[name], **options) for name in BOTH}
    metrics = run_lists(corpus, out := tmp_path / "both", systems=BOTH, **options)
    found = metrics["lists"]["eval"]
    for name in BOTH:
        assert files_of(out, name) == files_of(tmp_path / name, name)
        assert found["systems"][name] == alone[name]["lists"]["eval"]["systems"][name]
    assert found["scored"] == {"bbf-classic": 32, "dtw": 28, "fusion": 28}
    assert {name: each["trials"] for name, each in metrics["skipped"]["by_system"].items()} == {BOTH[0]: 0, "dtw": 8}
    assert "comparisons and fusion take the trials in common" in (out / "report.html").read_text()
    fused = bbfdask.Speakers(out, "fusion").verify("voice01", corpus / "voice02/s1/0.flac")
    assert fused["score"] == pytest.approx(scores(out, system="fusion")["voice01", "voice02/s1/0"])
    assert (fused["llr"] or 0) == pytest.approx(scores(out, system="fusion.llr")["voice01", "voice02/s1/0"])


def test_vectors_and_audio_do_not_touch_each_other(corpus, npz, run_lists, tmp_path):
    """Each lacks another test, and the cohort is a part of the background."""
    np.savez(npz, **{name: vector for name, vector in np.load(npz).items() if name != "voice01/s1/0"})
    (corpus / "voice02/s1/0.flac").write_bytes(b"")
    options = {"dev_trials": corpus / "dev.trials", "skip_bad": True}
    settings = {
        "embeddings": {"embeddings.vectors": npz, "embeddings.cohort_size": 4},
        "bbf-classic": {"calibration_conditions": 4},
    }
    for name, own in settings.items():
        run_lists(corpus, tmp_path / name, own, systems=[name], **options)
    both = settings["embeddings"] | settings["bbf-classic"]
    metrics = run_lists(corpus, tmp_path / "both", both, systems=list(settings), **options)
    for name in settings:
        assert files_of(tmp_path / "both", name) == files_of(tmp_path / name, name)
    assert metrics["lists"]["eval"]["scored"] == {"embeddings": 28, "bbf-classic": 28, "fusion": 24}


def test_a_run_says_what_its_fits_learnt_from(voices, run_lists, finished, tmp_path):
    metrics = json.loads((finished / "metrics.json").read_text())
    assert metrics["learnt_from"]["bbf-classic"]["negatives"]["speakers"] == 8
    metrics = run_lists(voices, tmp_path, {"background_speakers": 5})
    fit = metrics["learnt_from"]["bbf-classic"]["negatives"]
    assert (fit["speakers"], fit["hours"]) == (5, pytest.approx(fit["utterances"] * 1.5 / 3600))
    assert summary.training_notes(metrics)[0].startswith("bbf-classic learnt from 5 of 8 background speakers")
    assert "5 of 8 background speakers" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "setting",
    [{"max_trials": 100}, {"by_phrase": True}, {"calibration_prior": 0.1}, {"background_pattern": "{speaker}/*"}],
    ids=lambda setting: next(iter(setting)),
)
def test_a_setting_that_would_have_no_effect_is_refused(voices, run_lists, tmp_path, setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} would have no effect"):
        run_lists(voices, tmp_path, setting)


def test_vectors_take_no_settings_of_audio(voices, npz, run_lists, tmp_path):
    with pytest.raises(InputError, match="sample_rate would have no effect"):
        run_lists(voices, tmp_path, {"vectors": npz, "sample_rate": 8000}, systems=["embeddings"])
    metrics = run_lists(voices, tmp_path, {"vectors": npz, "norm": "z", "cohort_top": 5}, systems=["embeddings"])
    assert "cohort_top has no effect" in metrics["notes"][0]


def test_a_sweep_honours_by_and_every_cost(voices, npz, run_lists, client, tmp_path):
    (grid := tmp_path / "grid.toml").write_text('system = "embeddings"\ngrid.norm = ["none", "z"]')
    lists = {"background": voices / "background.txt", "enroll": voices / "enroll.txt", "trials": voices / "eval.trials"}
    np.savez(npz, **{name: np.random.default_rng(i).normal(size=4) for i, name in enumerate(np.load(npz))})
    settings = {"vectors": npz, "by": "sex", "costs": "0.3,0.6"}
    table = bbfdask.sweep(grid, voices, tmp_path / "out", settings=settings, cluster=client, quiet=True, **lists)
    found = run_lists(voices, tmp_path / "out", settings | {"norm": "z"}, systems=["embeddings"])
    found, row = found["lists"]["eval"]["systems"]["embeddings"], table.sel(norm="z", list="eval")
    assert row["eer_by"].sel(by_group=["sex = f", "sex = m"]).values.tolist() == [
        found["by"]["sex"][sex]["eer"] for sex in "fm"
    ]
    assert row["min_dcf_at"].values.tolist() == [found["min_dcf"][cost] for cost in ("0.3", "0.6")]
    written = pd.read_csv(tmp_path / "out/sweeps/grid/table.csv")
    assert written["eer_by sex = m"][1] == pytest.approx(found["by"]["sex"]["m"]["eer"])
    assert "sex = f" in sweep_summary.sweep_rows(table)[0]
    with pytest.raises(InputError, match="no development list"):
        bbfdask.sweep(grid, voices, tmp_path / "out", settings=settings | {"calibration_prior": 0.1}, **lists)
