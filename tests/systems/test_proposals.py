"""The thesis's proposals: other boosters, sound classes and masking."""

import numpy as np
import pytest
import soundfile as sf
from support import identified, score_text, scores

import bbfdask
from bbfdask.errors import InputError
from bbfdask.frontend.waveform import Waveform
from bbfdask.stages.features import BandSettings
from bbfdask.stages.sound_classes import Classed


def test_sounds_are_split_by_voicing_or_by_labels():
    time = np.arange(16000) / 16000
    samples = np.concatenate([(time * 130) % 1 - 0.5, np.random.default_rng(0).normal(0, 0.3, 16000)])
    bands = BandSettings().bands(16000)
    voiced = ~np.isnan(Classed(16000, bands, "").compute(Waveform.of(samples, 16000), "", {})[:, -1])
    assert (voiced[:95].all(), voiced[105:].any()) == (True, False)
    labelled = Waveform(16000, lambda: [samples], ((-3, 0.3), (1, 2), (1.2, 1.4)), ((1.5, 1.7),))
    vowel = ~np.isnan(Classed(16000, bands, "x").compute(labelled, "", {})[:, -1])
    assert list(np.flatnonzero(vowel)) == list(range(79, 99))
    assert labelled.excerpt(samples, 8000).vowels[0] == pytest.approx((0.3, 0.5))


def test_brownboost_does_not_give_up_on_a_speaker_of_few_frames(voices, run_lists, tmp_path):
    def n_weighted(name, **settings):
        run_lists(voices, tmp_path / name, {"booster": "brownboost", "client_frames": 60, **settings})
        return sum(each["weight"] > 0 for each in bbfdask.inspect(tmp_path / name, "voice00")["features"])

    assert n_weighted("unbalanced", client_share=None) < 8 < n_weighted("default")


@pytest.mark.parametrize(
    ("system", "settings"),
    [
        ("bbf-classic", {"booster": "corrective", "sound_classes": True, "n_context": 2}),
        ("bbf", {"booster": "brownboost", "sound_classes": True}),
    ],
)
def test_a_proposal_resumes_splits_and_verifies_alike(voices, run_lists, tmp_path, system, settings):
    settings |= {"n_rounds": 40}
    run_lists(voices, tmp_path / "whole", settings, systems=[system])
    features = bbfdask.inspect(tmp_path / "whole", "voice00")["features"]
    assert [each["sound"] for each in sorted(features, key=lambda each: each["round"])] == ["unvoiced", "voiced"] * 20
    # With so few rounds, another processor's rounding can cost one of the four.
    assert sum(speaker == model for speaker, model in identified(tmp_path / "whole", system).items()) >= 3
    run_lists(voices, tmp_path / "parts", settings | {"n_rounds": 37}, systems=[system])
    run_lists(voices, tmp_path / "parts", settings | {"parallel": "split"}, systems=[system])
    assert score_text(tmp_path / "parts", system=system) == score_text(tmp_path / "whole", system=system)
    speakers = bbfdask.Speakers(tmp_path / "whole")
    speakers.enroll("ann", sorted(voices.glob("voice01/s0/*")))
    found = speakers.verify("ann", voices / "voice02/s1/0.flac")["score"]
    assert found == scores(tmp_path / "whole", system=system)["voice01", "voice02/s1/0"]


def test_phone_labels_are_used_where_the_corpus_has_them(corpus, run_lists, tmp_path):
    for path in corpus.rglob("*.flac"):
        path.with_suffix(".PHN").write_text("0 4000 h#\n4000 12000 iy\n12000 16000 en\n16000 24000 AX-H\n")
    run_lists(corpus, out := tmp_path / "out", {"sound_classes": True})
    assert {each["sound"] for each in bbfdask.inspect(out, "voice00")["features"]} == {"vowel", "consonant"}
    sf.write(tmp_path / "new.wav", *sf.read(corpus / "voice00/s1/0.flac"))
    with pytest.raises(InputError, match=r"\.phn file beside"):
        bbfdask.Speakers(out).verify("voice00", tmp_path / "new.wav")
    (corpus / "voice03/s1/1.PHN").rename(tmp_path / "away")
    with pytest.raises(InputError, match=r"1\.flac has no \.phn"):
        run_lists(corpus, out, {"sound_classes": True})
    (tmp_path / "away").rename(corpus / "voice03/s1/1.PHN")
    before = score_text(out)
    bbfdask.Speakers(out).enroll("ann", corpus / "voice00/s0/1.flac")
    (corpus / "voice00/s0/0.PHN").write_text("0 24000 aa\n")
    run_lists(corpus, out, {"sound_classes": True})
    assert score_text(out) != before
    own, other = (bbfdask.Speakers(out).verify("ann", corpus / f"{n}/s1/0.flac") for n in ("voice00", "voice01"))
    assert own["score"] > other["score"]
    (corpus / "voice00/s0/0.PHN").write_text("0 0.5 aa\n")
    with pytest.raises(InputError, match=r"0\.PHN, line 1"):
        run_lists(corpus, out, {"sound_classes": True})


def test_a_mask_scales_the_alphas_and_follows_its_file(voices, run_lists, tmp_path):
    hertz, mask, out = np.arange(128) * 62.5, tmp_path / "pairs.npz", tmp_path / "out"

    def weights(counts):
        np.savez(mask, hertz=hertz, counts=counts)
        run_lists(voices, out, {"mask": mask})
        mask.unlink()
        return sorted(bbfdask.inspect(out, "voice00")["features"], key=lambda each: each["round"])

    flat, sloped = weights(np.ones((128, 128))), weights(np.add.outer(hertz, hertz) + 5000)
    expected = np.array([each["weight"] * (each["hertz1"] + each["hertz2"] + 5000) for each in flat])
    assert [each["weight"] for each in sloped] == pytest.approx(expected / expected.sum(), rel=0.02)
    mask.write_text("not a map")
    with pytest.raises(InputError, match="no map of pairs"):
        run_lists(voices, out, {"mask": mask})
