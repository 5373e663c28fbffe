"""Whether a recording plainly holds more than one voice.

Its turns lean toward taking one person for two. So where they show several voices, `builtin` compares those.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine.applying import rows_of
from bbfdask.engine.talkers import SECTION_SECONDS, Talker, finder_for, talkers_in
from bbfdask.engine.trained import SpeakerModel, TrainedSystem
from bbfdask.experiment.trained.naming import open_model
from bbfdask.matrices import Matrices
from bbfdask.stages.data import Learnt
from bbfdask.stages.kinds import Fitted
from bbfdask.stages.shipped import ShippedNetwork
from bbfdask.stages.vectors import Similarity
from bbfdask.systems import BUILTIN

_LEAST_SECONDS, _EXCERPT_SECONDS, _MOST_VOICES = 2, 12, 10  # of the voices that are compared
_PLAIN_SHARE, _PLAIN_SECONDS = 0.1, 20  # other people must have either so much of the speech
_OTHER_PERSON = {16000: -1, 8000: -2}  # an LLR, by the version's rate


def could_hold_several(clip: Clip) -> bool:
    return clip.seconds >= 2 * _LEAST_SECONDS


def judge_for(clip: Clip) -> TrainedSystem:
    return open_model(BUILTIN).panel(narrowband=clip.narrowband).members[0]


class Rivals:
    """The voices of a recording that are worth comparing, from the one that speaks most. There are none or several."""

    def __init__(self, talkers: Sequence[Talker]) -> None:
        self._needed = min(_PLAIN_SHARE * sum(each.seconds for each in talkers), _PLAIN_SECONDS)
        able = sorted((each for each in talkers if each.seconds >= _LEAST_SECONDS), key=lambda each: -each.seconds)
        self._seconds = np.array([each.seconds for each in able[:_MOST_VOICES]])
        are_enough = len(able) > 1 and self._seconds[1:].sum() >= self._needed
        self.excerpts = [each.excerpt(_EXCERPT_SECONDS) for each in able[:_MOST_VOICES]] if are_enough else []

    def are_several_people(self, judge: TrainedSystem, vectors: Matrices) -> bool:
        """Decide, given the `judge`'s vector of each of the `excerpts`."""
        assert isinstance(judge.scorer, Similarity) and judge.calibrated
        main = judge.scorer.models_of(Matrices.of([vectors[0]]), judge.fitted)[0]
        scores = judge.scores(judge.set_of([SpeakerModel(main)]), [vectors]).of_tests
        is_other = judge.calibrated.judge.overall_linear.apply(scores) < _OTHER_PERSON[judge.rate]
        return bool(is_other.any() and self._seconds[is_other].sum() >= self._needed)


@cache
def _weights(network: ShippedNetwork) -> Learnt:
    return Learnt(network.parse(Path(network.path).read_bytes()))


def has_several_voices(clip: Clip) -> bool:
    """Listen to `clip` in this process, and say whether it plainly holds more than one voice."""
    if not could_hold_several(clip):
        return False
    fitted: Fitted = {(finder := finder_for(clip)).network: _weights(finder.network)}
    sections = clip.sections(SECTION_SECONDS)
    rivals = Rivals([each for section in sections for each in talkers_in(section, rows_of(finder, section, fitted))])
    if not rivals.excerpts:
        return False
    judge = judge_for(clip)
    return rivals.are_several_people(
        judge, Matrices.of(judge.rows(judge.scorer.source, each) for each in rivals.excerpts)
    )
