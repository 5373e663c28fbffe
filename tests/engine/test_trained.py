"""A trained system needs no workspace."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile as sf
from support import scores, stored_system

from bbfdask.corpus.audio.clips import open_clip
from bbfdask.engine.alterations import Decoy, WithoutPauses
from bbfdask.errors import InputError
from bbfdask.frontend.vad import speech_mask
from bbfdask.frontend.waveform import Waveform


@pytest.mark.parametrize(("system", "settings"), [("bbf-vector", {"n_features": 64}), ("jfa", {})])
def test_it_gives_a_batch_runs_scores_from_memory_alone(voices, run_lists, tmp_path, system, settings):
    run_lists(voices, out := tmp_path / "out", settings, systems=[system])
    expected, trained = scores(out, system=system), stored_system(out).trained
    cohort = trained.cohort
    trained = replace(trained, fitted=dict(trained.fitted), read_cohort=lambda: cohort)
    shutil.rmtree(out)
    names = ["voice01", "voice02"]
    models = [trained.enrol([open_clip(path, None) for path in voices.glob(f"{name}/s0/*")]) for name in names]
    found = trained.answer(trained.set_of(models), open_clip(voices / "voice02/s1/0.flac", None)).scores
    assert found == pytest.approx([expected[name, "voice02/s1/0"] for name in names], abs=1e-4)


def test_a_shortened_test_without_speech_is_named(corpus, run_lists, tmp_path):

    samples, rate = sf.read(path := corpus / "voice02/s1/0.flac")
    sf.write(path, np.append(np.zeros(rate), samples), rate)
    with pytest.raises(InputError, match=r"voice02/s1/0\.flac has no speech in the part that is used"):
        run_lists(corpus, tmp_path / "out", {"test_seconds": 0.5})


@pytest.mark.parametrize("alteration", [Decoy(keeps_pauses=False), WithoutPauses()])
def test_what_is_made_of_faint_speech_is_still_speech(alteration):
    hiss = 1e-4 * np.random.default_rng(0).standard_normal(8000, np.float32)
    made = alteration(Waveform(8000, lambda: [hiss], regions=((0.2, 0.4),)), "")
    assert speech_mask(made, 200, 80, 50, neural=True).all()
