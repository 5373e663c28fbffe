"""The voices in a recording. Each gets an excerpt, which any system can take for a recording of one person."""

from typing import NamedTuple

import numpy as np

from bbfdask.corpus.audio.clips import Clip
from bbfdask.stages.turns import TURN, FindTurns

SECTION_SECONDS = 600  # voices are told apart within so much of a recording
_LEAST_SECONDS = 0.4
_MARGIN_SECONDS = 0.2  # where one voice follows another, the change is known no better


class Talker(NamedTuple):
    """One voice in a `section` of a recording, and its `turns` (n, 2) there, in seconds from the section's start.

    `touches` (n, 2) says at which ends of its turns another voice speaks.
    """

    section: Clip
    turns: np.ndarray
    touches: np.ndarray

    @property
    def seconds(self) -> float:
        return float(np.diff(self.turns).sum())

    @property
    def turns_in_file(self) -> np.ndarray:
        return self.turns + self.section.start / self.section.rate

    def excerpt(self, most_seconds: float) -> Clip:
        """Return up to `most_seconds` of its longest turns, which are the surest."""
        margins = np.minimum(_MARGIN_SECONDS, np.diff(self.turns) / 4) * self.touches
        starts, ends = (self.turns + margins * [1, -1]).T
        longest = np.argsort(starts - ends, kind="stable")
        lengths = (ends - starts)[longest]
        taken = np.clip(most_seconds - (np.cumsum(lengths) - lengths), 0, lengths)
        times = np.column_stack([starts[longest], starts[longest] + taken])
        return self.section.excerpt(times[np.argsort(times[:, 0])])


def finder_for(clip: Clip) -> FindTurns:
    return FindTurns.at(8000 if clip.narrowband else 16000)


def talkers_in(section: Clip, rows: np.ndarray) -> list[Talker]:
    """Return the voices of a `section`, of which `FindTurns` has made `rows`. The one who speaks most is first."""
    turns = np.ascontiguousarray(rows).view(TURN).ravel()
    times = np.column_stack([turns["start"], turns["end"]])
    follows = np.concatenate([[False], np.isclose(turns["start"][1:], turns["end"][:-1], rtol=0), [False]])
    touches = np.column_stack([follows[:-1], follows[1:]])
    own_turns = (np.flatnonzero(turns["voice"] == voice) for voice in np.unique(turns["voice"]))
    talkers = [Talker(section, times[own], touches[own]) for own in own_turns]
    return [each for each in talkers if each.seconds >= _LEAST_SECONDS]
