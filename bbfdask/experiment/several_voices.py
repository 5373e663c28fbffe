"""Trials whose test may hold several voices. Each voice is a trial of its own, and their results are then folded."""

from typing import NamedTuple

import numpy as np

from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine.talkers import Talker
from bbfdask.evaluation.evidence import Ratios
from bbfdask.experiment.hearing import Hearing, Wanted
from bbfdask.experiment.pairing import Pairing
from bbfdask.matrices import offsets_of, ranges
from bbfdask.stages.turns import MeanWindow

_EXCERPT_SECONDS = 60  # far more than a search takes, since a run is after the lowest error


class Folding(NamedTuple):
    """The first `n_trials` rows of a pairing have one voice of each trial. Next come the others, of these `trials`."""

    n_trials: int
    trials: np.ndarray

    @property
    def _trial_of_row(self) -> np.ndarray:
        return np.append(np.arange(self.n_trials), self.trials)

    def _best_rows(self, scores: np.ndarray) -> np.ndarray:
        trial = self._trial_of_row
        order = np.lexsort((-scores[: len(trial)], trial))
        return order[np.searchsorted(trial[order], np.arange(self.n_trials))]

    def scores(self, scores: np.ndarray) -> np.ndarray:
        """Return the `scores` of all rows, with the best voice's in each trial's own row.

        >>> Folding(2, np.array([1, 1])).scores(np.array([5.0, 1.0, 3.0, 2.0]))[:2]
        array([5., 3.])
        """
        return np.append(scores[self._best_rows(scores)], scores[self.n_trials :])

    def ratios(self, ratios: Ratios, scores: np.ndarray) -> Ratios:
        """Return the `ratios` of all rows, with the mean over its voices in each trial's own row.

        That is the ratio if any of the voices may be the speaker's. A trial is in doubt if its best voice is.
        """
        trial, n = self._trial_of_row, self.n_trials
        llr = np.full(n, -np.inf)
        np.logaddexp.at(llr, trial, ratios.trusted[: len(trial)])
        llr -= np.log(np.bincount(trial))
        doubt = ratios.doubt[self._best_rows(scores)]
        return Ratios(np.append(llr, ratios.llr[n:]), np.append(doubt, ratios.doubt[n:]))


def _voices_of(test: Clip, talkers: list[Talker]) -> list[Clip]:
    """Return a clip of each voice. A test that has only one is taken as it is."""
    return [each.excerpt(_EXCERPT_SECONDS) for each in talkers] if len(talkers) > 1 else [test]


def _nearest_voices(hearing: Hearing, pairing: Pairing, voices: list[list[Clip]], rows: np.ndarray) -> list[int]:
    """Return for each trial of `rows` which of its test's `voices` is most like the enrolment."""
    sides = [(pairing.specs[pairing.model[row]].ordered, voices[pairing.test[row]]) for row in rows]
    clips = {clip.content: clip for both in sides for side in both for clip in side}
    (places,) = hearing.store([Wanted(MeanWindow.at(8000), list(clips.values()))])  # all audio has that band
    vector = dict(zip(clips, places.read().rows, strict=True))
    return [
        int(np.argmax([sum(vector[own.content] @ vector[voice.content] for own in enrolled) for voice in tested]))
        for enrolled, tested in sides
    ]


def by_voice(hearing: Hearing, pairing: Pairing, taught_targets: np.ndarray) -> tuple[Pairing, Folding]:
    """Return the trials of `pairing` with a row for each voice of their tests, and how to fold those again.

    A calibration learns from each trial's own row. So in the rows `taught_targets`, that has the voice which is taken
    for the speaker's. Any other has the voice that speaks most.
    """
    voices = [_voices_of(test, own) for test, own in zip(pairing.tests, hearing.talkers(pairing.tests), strict=True)]
    offsets = offsets_of([len(own) for own in voices])
    firsts, counts = offsets[pairing.test], np.diff(offsets)[pairing.test]
    chosen, unsure = firsts.copy(), taught_targets[counts[taught_targets] > 1]
    chosen[unsure] += np.array(_nearest_voices(hearing, pairing, voices, unsure), int)
    trial, voice = np.repeat(np.arange(len(firsts)), counts), ranges(firsts, counts)
    is_other = voice != chosen[trial]
    longer = Pairing(
        specs=pairing.specs,
        tests=[clip for own in voices for clip in own],
        model=np.append(pairing.model, pairing.model[trial[is_other]]),
        test=np.append(chosen, voice[is_other]).astype(np.int32),
    )
    return longer, Folding(len(firsts), trial[is_other])
