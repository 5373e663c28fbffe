"""Reading audio: each clip is decoded once, and gives what it gives alone."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile as sf

from bbfdask.corpus.audio import decode
from bbfdask.corpus.audio.clips import open_clip
from bbfdask.engine.alterations import Decoy, InCondition, altered
from bbfdask.engine.applying import listening, rows_of
from bbfdask.engine.planner import Planner
from bbfdask.frontend.conditions import Condition
from bbfdask.frontend.description import speech_of
from bbfdask.stages.describing import Describe
from bbfdask.stages.features import BandSettings
from bbfdask.store.workspace import Workspace


def counting(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **options: calls.append(args) or function(*args, **options))
    return calls


@pytest.mark.parametrize("suffix", ["flac", "ogg"])
def test_one_decoding_serves_every_stage_rate_and_copy(voices, tmp_path, monkeypatch, suffix):
    sf.write(path := tmp_path / f"voice.{suffix}", *sf.read(voices / "voice01/s0/0.flac"))
    whole = open_clip(path, None)
    in_rooms = [altered(clip, InCondition(seed)) for seed, clip in enumerate([whole.head(0.9), whole, whole.head(1.2)])]
    clips = [*(altered(clip, Decoy(keeps_pauses=False)) for clip in in_rooms), *in_rooms, whole]
    rounded, telephone = BandSettings(round_bands=True).bands(16000), BandSettings().bands(8000)
    wanted = {rounded: clips, Describe(16000): in_rooms, telephone: clips}

    planner = Planner(Workspace.open(tmp_path / "work", create=True), lambda: 1)
    planner.read_audio(planner.lacking(stage, own) for stage, own in wanted.items())
    decodings, conditions = counting(monkeypatch, decode, "open_in_place"), counting(monkeypatch, Condition, "apply")
    for task in planner.plan.tasks:
        task.function(*task.arguments)
    assert (len(decodings), len(conditions)) == (1, 2 * len(in_rooms))

    for stage, own in wanted.items():
        for clip, stored in zip(own, planner.utterances(stage, own), strict=True):
            decode._recent_spans.clear()
            np.testing.assert_array_equal(stored, rows_of(stage, clip, {}))


def test_labels_count_only_as_far_as_their_clip_goes(voices):
    samples, rate = sf.read(voices / "voice00/s0/0.flac")
    clip = replace(open_clip((np.resize(samples, 40 * rate), rate), None), regions=((-100, 20), (10, 1e6)))
    with listening(clip, rate) as waveform:
        assert speech_of(waveform)[0] == 40
