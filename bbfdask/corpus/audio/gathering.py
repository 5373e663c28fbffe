"""Each speaker's recordings in a corpus, as clips that are whole files, which an enrolment can keep copies of."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bbfdask.corpus.audio.clips import Clip, open_clip
from bbfdask.corpus.audio.probe import Probe, probe
from bbfdask.corpus.audio.sources import AudioError, Command, Source, stamp
from bbfdask.errors import InputError


class Gatherer:
    """Opens utterances one by one. `channel` is that of multi-channel files for which the corpus names none."""

    def __init__(self, channel: str | None) -> None:
        self._channel, self._look_at = channel, lru_cache(4096)(self._looked_at)

    @staticmethod
    def _looked_at(source: Source) -> tuple[list[int], Probe]:
        return stamp(source), probe(source)

    def clip(self, row: Any) -> Clip:
        """Return the utterance in a `row` of a corpus's table. Raises `InputError`, which names its file."""
        source = Command(row.command) if row.command else Path(row.path)
        start, end = (None if math.isnan(each) else each for each in (row.start, row.end))
        try:
            before, facts = self._look_at(source)
            channel = row.channel or (self._channel if len(facts.hashes) > 1 else None)
            clip = Clip.cut(source, before, facts, channel=channel, start=start, end=end)
            if not (row.command or row.channel) and (clip.start, clip.stop) == (0, facts.n_samples):
                return clip
            # The rest of the file may be other people's speech, which must not be kept under this name.
            samples = np.concatenate(list(clip.read(clip.rate)))
        except AudioError as error:
            raise InputError(f"{source} {error}.") from None
        return open_clip((samples, clip.rate), None, f"{source} (utterance {row.Index})")


def by_speaker(utterances: pd.DataFrame) -> dict[str, list[Any]]:
    """Return the rows of each named speaker."""
    named = utterances[utterances["speaker"] != ""]
    return {str(speaker): list(rows.itertuples()) for speaker, rows in named.groupby("speaker")}
