"""The GMM family through the whole pipeline, on synthetic voices."""

import pytest
from support import scores, tasks

import bbfdask
from bbfdask.engine import iterating
from bbfdask.errors import InputError

NAMES = ["gmm", "gmm-ubm", "gsv-svm", "jfa", "ivector"]
TOLERANCE = 1e-3


@pytest.fixture(scope="module")
def trained(voices, run_lists, tmp_path_factory):
    out = tmp_path_factory.mktemp("classical")
    return out, run_lists(voices, out, {"cut_seconds": 0.75}, systems=NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_a_small_corpus_gives_a_sound_system_that_verify_agrees_with(trained, voices, name):
    out, metrics = trained
    assert metrics["lists"]["eval"]["systems"][name]["eer"] < 0.35
    speakers = bbfdask.Speakers(out, name)
    speakers.enroll(name, sorted(voices.glob("voice01/s0/*")))
    found = speakers.verify(name, voices / "voice02/s1/0.flac")["score"]
    assert found == pytest.approx(scores(out, system=name)["voice01", "voice02/s1/0"], abs=TOLERANCE)


def test_systems_share_their_stages(trained, voices, run_lists):
    out, _ = trained
    counts = [len(list(out.glob(f"store/*/{name}-*"))) for name in ("ubm", "variants")]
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
        ("ivector", {"full_covariance": True, "lda_dim": 200, "speaker_rank": 90, "channel_rank": 2}),
        ("ivector", {"scoring": "cosine", "wccn": True, "feature_norm": "warp"}),
    ],
)
def test_variations(voices, run_lists, tmp_path, name, settings):
    metrics = run_lists(voices, tmp_path, {"norm": "none"} | settings, systems=[name])
    assert metrics["lists"]["eval"]["systems"][name]["eer"] < 0.45


def test_em_resumes_and_does_not_depend_on_blocks(trained, voices, run_lists, tmp_path, monkeypatch):
    monkeypatch.setattr(iterating, "_BLOCK_BYTES", 1)
    whole = iterating.write_group

    def interrupted(path, arrays):
        whole(path, arrays)
        if path.stem == "state-2":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(iterating, "write_group", interrupted)
        run_lists(voices, tmp_path, systems=["gmm-ubm"])
    assert tasks(run_lists(voices, tmp_path, systems=["gmm-ubm"]))["ubm"] == 2
    assert scores(tmp_path, system="gmm-ubm") == pytest.approx(scores(trained[0], system="gmm-ubm"), abs=TOLERANCE)


def test_too_many_gaussians_are_named(voices, run_lists, tmp_path):
    with pytest.raises(InputError, match="Lower n_gaussians"):
        run_lists(voices, tmp_path, {"n_gaussians": 2048}, systems=["gmm-ubm"])
