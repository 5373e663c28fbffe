"""Likely mistakes in the labels of some voiceprints: utterances under a wrong speaker, and speakers who are one."""

from typing import NamedTuple

import numpy as np

from bbfdask.models.voiceprints import Voiceprints

_SUSPECT_WEIGHT = 0.01  # in its speaker's mean, of an utterance that is more like another speaker
_N_PASSES = 2
_USUAL_RATIO = 12.0  # an LLR between two utterances of one session
_STRANGER_QUANTILE = 0.02  # of the scores with the nearest other speaker
# Of the way from the usual score with the nearest other speaker, to the usual one with one's own:
_SUGGESTED_SHARE, _TWIN_SHARE, _LEAD_SHARE = 0.2, 0.35, 0.5
_TWIN_RATIOS = (3, 8)  # the least and the most LLR that twins need


class Suspects(NamedTuple):
    """For each utterance: how much better it fits someone else than its own speaker, and the `likeliest` other one.

    That is -1 if the own speaker, or an unknown one, is likelier.
    """

    score: np.ndarray
    likeliest: np.ndarray


def _levels(own: np.ndarray, other: np.ndarray, *, are_ratios: bool) -> tuple[float, float]:
    """Return a usual score with one's own speaker, and with the nearest other. NaN stands for one that is lacking."""
    usual_other = float(np.median(other)) if np.isfinite(other).all() else 0.0
    if np.isfinite(own).any():
        return float(np.median(own[np.isfinite(own)])), usual_other
    # No speaker is heard twice. Only a calibration can then tell that the closest pair is a match.
    if are_ratios:
        return _USUAL_RATIO, usual_other
    closest = float(np.max(other, initial=0))
    return 4 * closest - 3 * usual_other, usual_other  # four times as far above a stranger as the closest pair


def wrong_labels(prints: Voiceprints, speaker: np.ndarray, *, are_ratios: bool) -> Suspects:
    """Compare each utterance with the rest of its own `speaker`, and with each of the others. They are numbered from 0.

    Suspects hardly count in their speaker's mean, or one stray would cast doubt on a speaker's few true utterances.
    """
    weights = np.ones(prints.size)
    for _ in range(_N_PASSES):
        own = prints.with_own_groups(speaker, weights)
        nearest, (other, _, third) = prints.best_of(prints.means(speaker, weights), speaker, 3)
        usual_own, usual_other = _levels(own, other, are_ratios=are_ratios)
        # A speaker's only utterance has nothing to speak for it, and is suspect only if it plainly is another's.
        own = np.where(np.isnan(own), np.maximum(third, usual_other) + (usual_own - usual_other) / 2, own)
        weights = np.where(other > own, _SUSPECT_WEIGHT, 1)
    fits_other = other > np.maximum(own, usual_other + _SUGGESTED_SHARE * (usual_own - usual_other))
    # An utterance that fits no one may be a stranger's.
    stranger = np.quantile(other, _STRANGER_QUANTILE) if np.isfinite(other).all() else usual_other
    return Suspects(np.maximum(other, stranger) - own, np.where(fits_other, nearest, -1))


class Twins(NamedTuple):
    """Pairs of speakers who are likely one person, best first, with the mean `score` between their utterances."""

    first: np.ndarray
    second: np.ndarray
    score: np.ndarray


def same_speakers(prints: Voiceprints, speaker: np.ndarray, *, are_ratios: bool) -> Twins:
    """Return each `speaker` with the nearest other, where the two score much as one speaker's utterances do."""
    means = prints.means(speaker)
    nearest, (score, _, third) = means.best_of(means, np.arange(means.size), 3)
    usual_own, usual_other = _levels(prints.with_own_groups(speaker), score, are_ratios=are_ratios)
    least = usual_other + _TWIN_SHARE * (usual_own - usual_other)
    if are_ratios:  # where most speakers have a twin, the usual nearest other is no stranger
        least = np.clip(least, *_TWIN_RATIOS)
    # Long recordings score higher with everyone, so a twin must also stand out from the pair's other neighbours.
    least = np.maximum(least, np.maximum(third, third[nearest]) + _LEAD_SHARE * (usual_own - usual_other))
    is_repeat = (nearest[nearest] == np.arange(means.size)) & (nearest < np.arange(means.size))
    kept = np.flatnonzero((score >= least) & ~is_repeat)
    kept = kept[np.argsort(-score[kept], kind="stable")]
    return Twins(kept, nearest[kept], score[kept])
