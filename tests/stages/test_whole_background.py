"""Every fit learns from all the speakers that `learnt_from` names, and those are all of them or an even sample."""

from dataclasses import dataclass

import numpy as np
import pytest

from bbfdask.models import sums
from bbfdask.stages import vectors
from bbfdask.stages.coverage import learnt_from
from bbfdask.stages.data import Utterance
from bbfdask.stages.kinds import Supplied, resources
from bbfdask.stages.pieces import Pieces
from bbfdask.stages.sampling import drawn, sessions, spread
from bbfdask.stages.system import Context
from bbfdask.systems import gsv_svm, system_class


@dataclass
class InMemory:
    """A background of generated matrices."""

    matrices: dict

    @property
    def utterances(self):
        return list(self.matrices)

    @property
    def speakers(self):
        return np.array([each.speaker for each in self.matrices])

    @property
    def sizes(self):
        return np.array([len(rows) for rows in self.matrices.values()])

    def part(self, positions):
        pairs = list(self)
        return InMemory(dict(pairs[i] for i in positions))

    def __iter__(self):
        return iter(self.matrices.items())


def people(n_speakers, n_utterances):
    return [Utterance(f"{speaker}-{i}", speaker) for speaker in range(n_speakers) for i in range(n_utterances)]


def recipe(name, seed=0, **settings):
    return system_class(name)(**settings).recipe(Context(16000, seed, 3500, 30_000))


def stage_of(scorer, name):
    return next(stage for stage in resources(scorer) if stage.name == name)


def speakers_of(utterances):
    return {each.speaker for each in utterances}


def reported(scorer, background):
    return {name: len(speakers_of(taken)) for name, taken in learnt_from(scorer, background).items()}


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("bbf-vector", {}, {"bank": 3500, "back-end": 3500}),
        ("bbf", {}, {"negatives": 250, "sessions": 1000}),
        ("gsv-svm", {"n_gaussians": 1024}, {"ubm": 3500, "nap": 3500, "impostors": 1092}),
        ("gsv-svm", {"n_gaussians": 64, "nap_rank": 0}, {"ubm": 3500, "impostors": 2000}),
        ("ivector", {}, {"ubm": 3500, "total-variability": 3500, "back-end": 3500}),
        ("jfa", {"n_eigenchannels": 0}, {"ubm": 3500, "eigenvoices": 3500}),
        ("dtw", {}, {}),
    ],
)
def test_the_speakers_of_each_fit(name, settings, expected):
    assert reported(recipe(name, **settings), people(3500, 6)) == expected


def test_a_sample_of_speakers_is_even_and_follows_the_seed():
    background = people(9000, 1)
    first, second = (speakers_of(learnt_from(recipe("bbf-vector", seed), background)["bank"]) for seed in (0, 1))
    assert np.bincount(np.array(list(first)) // 3000) == pytest.approx([4096 / 3] * 3, rel=0.06)
    assert len(first & second) == pytest.approx(4096**2 / 9000, rel=0.06)
    assert reported(recipe("bbf-vector"), background)["back-end"] == 9000


def test_speakers_take_turns_and_none_is_left_out():
    background = [Utterance(f"{s}-{i}", s) for s, n in enumerate([50, 1, 50]) for i in range(n)]
    assert np.bincount([each.speaker for each in spread(background, 11)]).tolist() == [5, 1, 5]
    assert np.bincount([each.speaker for each in spread(background, 2, least_each=2)]).tolist() == [2, 1, 2]
    assert spread([], 5) == []


def test_a_draw_is_the_plain_one_if_that_has_every_speaker():
    speaker, lots = np.arange(400) // 100, np.random.default_rng(0).permutation(400)
    np.testing.assert_array_equal(drawn(speaker, lots, 50), np.flatnonzero(lots < 50))


def test_sessions_have_a_pair_of_each_speaker_beside_a_talkative_one():
    source = stage_of(recipe("bbf"), "sessions").source
    data = InMemory({each: Pieces.of([np.ones((5, 2))] * (3 if each.speaker else 900)).rows for each in people(40, 1)})
    counts = np.bincount([speaker for speaker, _ in sessions(source, data, 100, 0)])
    assert (counts.sum(), len(counts), counts.min()) == (100, 40, 2)


def test_the_back_end_learns_from_more_than_it_can_hold(monkeypatch):
    monkeypatch.setattr(vectors, "FEW_VECTORS", 0)
    monkeypatch.setattr(sums, "FEW_VECTORS", 0)
    monkeypatch.setattr(vectors, "_BLOCK_BYTES", 500)
    rng, steps = np.random.default_rng(0), system_class("bbf-vector")(nuisance_rank=1).steps
    spreads = {each: [1, 1, 1, 30 if each.speaker >= 90 else 1] for each in people(100, 3)}
    data = InMemory({each: rng.normal(each.speaker, spread, (1, 4)) for each, spread in spreads.items()})
    learnt = vectors.Backend(Supplied("", "", 4), steps, None).fit(data, {})
    np.testing.assert_allclose(learnt["mean"], np.concatenate(list(data.matrices.values())).mean(axis=0))
    assert abs(learnt["nuisance"][0, 3]) > 0.99


@pytest.mark.parametrize("most", [40, 150])
def test_nap_and_the_svms_impostors_come_from_all_over_the_background(monkeypatch, most):
    monkeypatch.setattr(vectors, "FEW_VECTORS", 0)
    monkeypatch.setattr(sums, "FEW_VECTORS", 0)
    monkeypatch.setattr(vectors, "_BLOCK_BYTES", 2000)
    monkeypatch.setattr(gsv_svm, "_MOST_IMPOSTORS", most)
    scorer, rng = recipe("gsv-svm", n_gaussians=1, n_ceps=8, deltas=0, nap_rank=1), np.random.default_rng(0)
    background, stage = people(100, 2), stage_of(scorer, "impostors")

    def statistics(speaker):
        totals = rng.normal([9, 0, 0, 0, 0, 0, 0, 0], [0.1] * 7 + [5 if speaker >= 80 else 0.1], (3, 8))
        return np.column_stack([np.full(3, 50), totals]).astype(np.float32)

    data = InMemory({each: statistics(each.speaker) for each in stage.select(background)})
    learnt = stage.fit(data, {stage.ubm: {"weights": np.ones(1)}})
    assert abs(learnt["directions"][7, 0]) > 0.99
    assert len(learnt["vectors"]) == most
    assert set(learnt["speaker"]) == speakers_of(learnt_from(scorer, background)["impostors"])
    assert len(set(learnt["speaker"])) == min(most, 100)
    assert np.median(learnt["speaker"]) == pytest.approx(50, abs=15)
