"""The GMM family through whole runs, on synthetic voices."""

import pytest
from support import identified, scores, tasks

import bbfdask
from bbfdask.engine import fitting
from bbfdask.errors import InputError

NAMES = ["gmm", "gmm-ubm", "gsv-svm", "jfa", "ivector"]
TOLERANCE = 1e-3
EACH_AS_THEMSELVES = {f"voice0{i}": f"voice0{i}" for i in range(4)}


@pytest.fixture(scope="module")
def trained(voices, run_lists, tmp_path_factory):
    out = tmp_path_factory.mktemp("classical")
    return out, run_lists(voices, out, {"cut_seconds": 0.75}, systems=NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_a_small_corpus_gives_a_sound_system_that_verify_agrees_with(trained, voices, name):
    out, _ = trained
    assert identified(out, name) == EACH_AS_THEMSELVES
    speakers = bbfdask.Speakers(out, name)
    speakers.enroll(name, sorted(voices.glob("voice01/s0/*")))
    found = speakers.verify(name, voices / "voice02/s1/0.flac")["score"]
    assert found == pytest.approx(scores(out, system=name)["voice01", "voice02/s1/0"], abs=TOLERANCE)


def test_systems_share_their_stages(trained, voices, run_lists):
    out, _ = trained
    counts = [len(list(out.glob(f"store/{name}-*"))) for name in ("fits/ubm", "features/variants")]
    assert (
        counts,
        len(list(out.glob("store/features/cepstra-*"))),
        len(list(out.glob("store/features/statistics-*"))),
    ) == ([1, 1], 1, 2)
    assert tasks(run_lists(voices, out, {"cut_seconds": 0.75}, systems=NAMES)) == {}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("gmm-ubm", {"n_gaussians": 128, "n_ceps": 20, "deltas": 0, "feature_norm": "none", "norm": "none"}),
        ("jfa", {"n_eigenchannels": 0, "diagonal": "none"}),
        ("jfa", {"n_eigenvoices": 0, "diagonal": "trained"}),
        ("gsv-svm", {"nap_rank": 0}),
        (
            "ivector",
            {"full_covariance": True, "lda_dim": 200, "speaker_rank": 90, "channel_rank": 2},
        ),
        ("ivector", {"full_covariance": True, "selected_gaussians": 4}),
        ("ivector", {"scoring": "cosine", "wccn": True, "feature_norm": "warp"}),
    ],
)
def test_variations(voices, run_lists, tmp_path, name, settings):
    run_lists(voices, tmp_path, {"norm": "none"} | settings, systems=[name])
    assert identified(tmp_path, name) == EACH_AS_THEMSELVES


def test_many_blocks_give_what_one_gives(trained, voices, run_lists, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "blocks_of", lambda data, nbytes, _, cut=fitting.blocks_of: cut(data, nbytes, 1))
    found = tasks(run_lists(voices, tmp_path, {"cut_seconds": 0.75}, systems=NAMES))
    assert min(found[fit] for fit in ("ubm", "impostors", "eigenvoices", "total-variability", "back-end")) > 10
    for name in NAMES:
        assert scores(tmp_path, system=name) == pytest.approx(scores(trained[0], system=name), abs=0.02), name


def test_em_resumes_where_it_stopped(voices, run_lists, tmp_path, monkeypatch, interrupted):
    monkeypatch.setattr(fitting, "_BLOCK_BYTES", 1)
    n_whole = tasks(run_lists(voices, tmp_path / "calm", systems=["gmm-ubm"]))["ubm"]
    with interrupted("pass-3"):
        run_lists(voices, tmp_path / "out", systems=["gmm-ubm"])
    assert tasks(run_lists(voices, tmp_path / "out", systems=["gmm-ubm"]))["ubm"] == n_whole * 2 / 5
    assert scores(tmp_path / "out", system="gmm-ubm") == scores(tmp_path / "calm", system="gmm-ubm")


def test_too_many_gaussians_are_named(voices, run_lists, tmp_path):
    with pytest.raises(InputError, match="Lower n_gaussians"):
        run_lists(voices, tmp_path, {"n_gaussians": 2048}, systems=["gmm-ubm"])
