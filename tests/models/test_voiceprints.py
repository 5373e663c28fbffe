"""Turns, groups, suspects and copies, on generated vectors and peaks."""

import numpy as np
import pytest
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

from bbfdask.matrices import Matrices
from bbfdask.models import groups, linear, voiceprints
from bbfdask.models.copies import find_copies
from bbfdask.models.suspects import same_speakers, wrong_labels
from bbfdask.models.voiceprints import Voiceprints
from bbfdask.models.voices import find_voices


def heard(speaker, noise=0.8, seed=0):
    """Voiceprints of these speakers. Their scores are about LLRs."""
    rng, n = np.random.default_rng(seed), len(speaker)
    vectors = rng.standard_normal((speaker.max() + 1, 128))[speaker] + noise * rng.standard_normal((n, 128))
    return Voiceprints(linear.unit(vectors).astype(np.float16), rng.uniform(19, 21, n), rng.uniform(-5.1, -4.9, n))


def plain_scores(prints):
    vectors, scales, shifts = (each.astype(float) for each in prints)
    return vectors @ vectors.T * (scales[:, None] + scales) / 2 + (shifts[:, None] + shifts) / 2


def test_blocks_give_what_the_whole_matrix_does(monkeypatch):
    monkeypatch.setattr(voiceprints, "_BLOCK_VALUES", 1000)
    speaker = np.append(np.arange(60) % 12, 12)
    prints, is_self = heard(speaker), np.eye(61, dtype=bool)
    scores = plain_scores(prints)
    best, highest = prints.best_of(prints, np.arange(61), 3)
    assert best.tolist() == np.where(is_self, -np.inf, scores).argmax(axis=1).tolist()
    assert highest == pytest.approx(np.sort(np.where(is_self, -np.inf, scores))[:, :-4:-1].T, abs=1e-4)
    own = np.ma.array(scores, mask=is_self | (speaker[:, None] != speaker)).mean(axis=1).filled(np.nan)
    assert prints.with_own_groups(speaker) == pytest.approx(own, abs=0.1, nan_ok=True)


@pytest.mark.parametrize("are_ratios", [True, False])
def test_groups_are_those_of_scikit_learn(are_ratios):
    speaker = np.repeat(np.arange(30), np.arange(30) % 6 + 1)
    scores = plain_scores(prints := heard(speaker))
    expected = AgglomerativeClustering(30, metric="precomputed", linkage="average").fit_predict(scores.max() - scores)
    for n_groups in (None, 30):
        assert adjusted_rand_score(expected, groups.find_groups(prints, n_groups, are_ratios=are_ratios)) == 1


@pytest.mark.parametrize("n_groups", [1, 7, 40])
def test_any_number_of_groups_is_given_as_asked(n_groups):
    found = groups.find_groups(heard(np.arange(40) % 12), n_groups, are_ratios=True)
    assert len(set(found) - {groups.DOUBTFUL}) == n_groups


@pytest.mark.parametrize("speaker", [[0], [0, 0], [0, 1], [0] * 9, list(range(9))])
def test_one_speaker_and_all_different_ones_are_seen_for_what_they_are(speaker):
    found = groups.find_groups(heard(np.array(speaker)), None, are_ratios=True)
    assert groups.DOUBTFUL not in found and len(set(found)) == len(set(speaker))


def test_a_voiceprint_between_two_speakers_is_left_alone():
    prints = heard(np.append(np.arange(40) % 4, 0))
    prints.vectors[-1] = linear.unit(prints.vectors[:40][np.arange(40) % 4 < 2].astype(float).mean(axis=0))
    found = groups.find_groups(prints, None, are_ratios=True)
    assert np.flatnonzero(found == groups.DOUBTFUL).tolist() == [40]


@pytest.mark.parametrize("n_groups", [None, 200])
def test_a_neighbour_graph_finds_what_all_pairs_do(n_groups, monkeypatch):
    monkeypatch.setattr(groups, "ALL_PAIRS", 300)
    speaker = np.random.default_rng(0).permutation(2000) % 400
    found = groups.find_groups(heard(speaker), n_groups, are_ratios=True)
    if n_groups:
        assert len(set(found) - {groups.DOUBTFUL}) == n_groups
    else:
        assert adjusted_rand_score(speaker, found) > 0.99


def test_wrong_labels_come_first_even_beside_a_speakers_only_utterance():
    speaker = np.concatenate([np.arange(80) % 10, [10, 11, 12]])  # the last is a stranger
    labels = speaker.copy()
    labels[[0, 1, -1]] = 5, 10, 3
    score, likeliest = wrong_labels(heard(speaker), labels, are_ratios=True)
    assert set(np.argsort(-score)[:2]) == {0, 1} and likeliest[[0, 1, -1]].tolist() == [0, 1, -1]
    assert set(np.flatnonzero(score > 0)) == {0, 1, 80, 82}  # of two that differ under one name, either may be wrong


@pytest.mark.parametrize("are_ratios", [True, False])
def test_speakers_who_are_each_heard_once_are_not_accused(are_ratios):
    score, likeliest = wrong_labels(prints := heard(speaker := np.arange(30)), speaker, are_ratios=are_ratios)
    assert score.max() < 0 and set(likeliest) == {-1}
    assert not len(same_speakers(prints, speaker, are_ratios=are_ratios).first)


def test_one_speaker_alone_still_shows_a_stray():
    score, likeliest = wrong_labels(heard(np.array([0, 0, 0, 0, 1])), np.zeros(5, int), are_ratios=True)
    assert score.argmax() == 4 and set(likeliest) == {-1}


@pytest.mark.parametrize("are_ratios", [True, False])
def test_a_speaker_under_two_names_is_one_pair(are_ratios):
    speaker = np.arange(80) % 10
    labels = np.where((speaker == 3) & (np.arange(80) > 40), 10, speaker)
    twins = same_speakers(heard(speaker), labels, are_ratios=are_ratios)
    assert (twins.first.tolist(), twins.second.tolist()) == ([3], [10])
    assert not len(same_speakers(heard(speaker), speaker, are_ratios=are_ratios).first)


@pytest.mark.parametrize("n_voices", [1, 2, 5])
def test_windows_that_blend_two_voices_are_no_third(n_voices):
    rng = np.random.default_rng(n_voices)
    voice = np.repeat(np.arange(40) % n_voices, rng.integers(10, 25, 40))
    hops = rng.standard_normal((n_voices, 192))[voice] + 2.5 * rng.standard_normal((len(voice), 192))
    windows = linear.unit(np.array([hops[max(hop - 3, 0) : hop + 4].mean(axis=0) for hop in range(len(hops))]))
    found = find_voices(windows.astype(np.float32))
    assert found.max() + 1 == n_voices and adjusted_rand_score(voice, found) > 0.9
    assert (np.diff(np.bincount(found)) <= 0).all()


def test_a_cut_that_lost_some_peaks_is_a_copy_and_nothing_else_is():
    rng = np.random.default_rng(0)
    peaks = [np.column_stack([np.sort(rng.integers(400, size=120)), rng.integers(218, size=120)]) for _ in range(200)]
    kept = peaks[7][40:100][rng.random(60) < 0.8] - [100, 0]
    found = find_copies(Matrices.of([*peaks, np.empty((0, 2), int), kept]))
    assert found[["first", "second"]].to_numpy().tolist() == [[7, 201]]
    assert found["offset"][0] in (-100, -99)
    assert find_copies(Matrices.of(peaks[:1])).empty and find_copies(Matrices.of([np.empty((0, 2), int)])).empty
