"""`sweep` and `inspect`."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import reference
import soundfile as sf
import xarray as xr
from support import ROOT, cli, scores

import bbfdask
from bbfdask.errors import InputError
from bbfdask.experiment.grid import read_grid
from bbfdask.frontend.spectrum import spectrogram
from bbfdask.frontend.waveform import Waveform
from bbfdask.store.groups import read_group

GRID = """
system = "bbf-classic"
[settings]
vad_db = 25
[grid]
variant."=plain" = {}
variant."short $\\\\x$" = { n_fft = 64, test_seconds = 0.5 }
n_rounds = [4, 16]
"""


@pytest.fixture
def sweep(corpus, client, tmp_path):
    both = corpus / "both.trials"
    both.write_text((corpus / "eval.trials").read_text() + (corpus / "dev.trials").read_text())

    def call(text, **options):
        (tmp_path / "study.toml").write_text(text)
        lists = {"background": corpus / "background.txt", "enroll": corpus / "enroll.txt", "trials": both}
        return bbfdask.sweep(
            tmp_path / "study.toml", corpus, tmp_path / "out", cluster=client, quiet=True, **lists | options
        )

    return call


def test_a_sweep_trains_once_and_agrees_with_runs(sweep, corpus, run_lists, tmp_path, plans):
    table = sweep(GRID)
    assert [plan.totals()["boost"] for plan in plans if plan.totals()["votes"]] == [2 * 8]  # all points in one plan
    settings = {"vad_db": 25, "n_fft": 64, "test_seconds": 0.5, "n_rounds": 4}
    alone = run_lists(corpus, tmp_path / "alone", settings, trials=corpus / "both.trials")
    expected, point = alone["lists"]["both"]["systems"]["bbf-classic"], table.isel(variant=1, n_rounds=0, list=0)
    assert [point[name] for name in ("eer", "eer_low", "eer_high")] == [expected["eer"], *expected["intervals"]["eer"]]
    assert table["model_bytes"].values.ravel().tolist() == [128, 512] * 2
    assert (table["train_seconds"].diff("n_rounds") > 0).all()
    folder = tmp_path / "out/sweeps/study"
    xr.testing.assert_identical(xr.load_dataset(folder / "table.nc"), table)
    rows = pd.read_csv(folder / "table.csv")
    assert (rows["variant"][0], list(rows["eer"])) == ("'=plain", pytest.approx(table["eer"].values.ravel()))
    assert (folder / "eer.png").stat().st_size > 10_000
    assert scores(folder, "both", "point-3") == scores(tmp_path / "alone", "both")
    assert "bbfdask sweep" in (folder / "report.html").read_text() and (folder / "results.tex").exists()
    plans.clear()
    xr.testing.assert_identical(sweep(GRID), table)
    assert plans == []


def test_a_sweep_of_systems_on_some_clients(sweep, corpus, tmp_path):
    text = 'settings."bbf-classic.n_rounds" = 8\ngrid.system = ["bbf-classic", "gmm-ubm"]'
    assert sweep(text, clients=6).attrs["models"] == 6
    lists = [f"--background={corpus}/background.txt", f"--enroll={corpus}/enroll.txt", f"--trials={corpus}/both.trials"]
    assert "gmm-ubm" in cli("sweep", tmp_path / "study.toml", corpus, "--out", tmp_path / "out", *lists).stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("grid.n_feature = [16]", "Did you mean n_features"),
        ("grid.n_features = [1]", "n_features=1"),
        ("grid.n_features = 16", "grid"),
        ("grid.n_features = [16, 16]", "twice"),
        ("gird.seed = [1]", "Did you mean grid"),
        ("grid.max_trials = [100, 200]", "same at all points"),
        (f"grid.seed = {list(range(40))}\ngrid.vad_db = {list(range(1, 40))}", "1,000 points"),
    ],
)
def test_a_bad_grid_is_named(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=f"bad.toml: .*{message}"):
        read_grid(tmp_path / "bad.toml", {})


def test_the_grid_beats_other_settings_and_a_bare_key_finds_its_systems(tmp_path):
    (grid := tmp_path / "grid.toml").write_text('grid.system = ["gmm", "bbf"]\ngrid.vad_db = [11, 12]')
    points = read_grid(grid, {"bbf.vad_db": 40, "n_rounds": 7}).points
    assert ([point.system.vad_db for point in points], points[-1].system.n_rounds) == ([11, 12, 11, 12], 7)


def test_the_thesis_grids_are_valid():
    grids = [read_grid(path, {}) for path in ROOT.glob("sweeps/*.toml")]
    assert len(grids) > 5
    assert all(len(grid.points) > 1 for grid in grids)


def test_shortened_audio_scores_like_files_that_were_cut(corpus, run_lists, tmp_path):
    run_lists(corpus, tmp_path / "out", {"test_seconds": 0.5})
    samples, rate = sf.read(corpus / "voice02/s1/0.flac")
    sf.write(tmp_path / "cut.flac", samples[: rate // 2], rate)
    found = bbfdask.Speakers(tmp_path / "out").verify("voice01", tmp_path / "cut.flac")["score"]
    assert found == scores(tmp_path / "out")["voice01", "voice02/s1/0"]
    sf.write(corpus / "voice02/s1/0.flac", np.append(np.zeros(rate), samples), rate)
    with pytest.raises(InputError, match="no speech in the part that is used"):
        run_lists(corpus, tmp_path / "out", {"test_seconds": 0.5, "enroll_seconds": 2})


def test_inspect_gives_the_model_in_hertz_and_accounts_for_a_score(finished, voices, tmp_path):
    audio = voices / "voice01/s1/0.flac"
    found = json.loads(
        cli("inspect", finished, "voice01", audio, "--out", tmp_path, "--beside", finished, "--json").stdout
    )
    table = pd.read_csv(tmp_path / "features.csv")
    model = np.column_stack([table[["hertz1", "hertz2"]] / 62.5, table[["threshold", "weight"]]])
    score = reference.score(model, spectrogram(Waveform.of(*sf.read(audio, dtype="float32")), n_fft=256))
    assert score == pytest.approx(found["score"]) == scores(finished)["voice01", "voice01/s1/0"]
    background = read_group(next(finished.glob("store/fits/negatives-*/fit.zarr")))["frames"]
    assert found["evidence"] == pytest.approx(score - reference.score(model, background))
    assert np.load(tmp_path / "pairs.npz")["counts"].sum() == 16
    kinds = {"pairs", "pairs-beside", "weights", "thresholds", "vad", "trial"}
    assert {path.stem for path in tmp_path.glob("*.png")} == kinds
    assert "The features of bbf-classic" in (finished / "report.html").read_text()


@pytest.mark.parametrize("system", ["bbf", "bbf-vector"])
def test_evidence_lies_where_the_speaker_speaks(voices, run_lists, tmp_path, system):
    size = {"n_rounds": 64} if system == "bbf" else {"n_features": 512}
    run_lists(voices, tmp_path, size | {"norm": "none", "cut_seconds": 0.75}, systems=[system])
    parts = [sf.read(voices / f"{name}/s1/0.flac")[0] for name in ("voice02", "voice01")]
    sf.write(tmp_path / "two.wav", np.concatenate(parts), 16000)
    mixed = bbfdask.inspect(tmp_path, "voice01", tmp_path / "two.wav")
    assert max(mixed["moments"], key=lambda each: each["evidence"])["seconds"] >= 1.5
    alone = bbfdask.inspect(tmp_path, "voice01", voices / "voice01/s1/0.flac")
    assert alone["evidence"] - mixed["evidence"] == pytest.approx(alone["score"] - mixed["score"], rel=0.1)


def test_inspect_names_what_it_cannot_show(finished, voices, run_lists, tmp_path):
    with pytest.raises(InputError, match="neither enrolled nor a model"):
        bbfdask.inspect(finished, "nobody")
    run_lists(voices, out := shutil.copytree(finished, tmp_path / "out"), {"norm": "none"}, systems=["gmm"])
    with pytest.raises(InputError, match="gmm has no binary features"):
        bbfdask.inspect(out, system="gmm")
    assert bbfdask.inspect(out)["system"] == "bbf-classic"


def test_a_sweep_outlives_the_loss_of_a_model_that_it_no_longer_needs(sweep, tmp_path):
    grid = 'system = "bbf-classic"\n[settings]\nbooster = "corrective"\n[grid]\nn_rounds = [4]'
    first = sweep(grid)
    shutil.rmtree(next(tmp_path.glob("out/store/models/boost-*/*.zarr")))
    again = sweep(grid)
    assert again["eer"].equals(first["eer"]) and again["train_seconds"].isnull().all()
