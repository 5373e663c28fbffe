"""Finding what would flatter a result: tests inside their model's enrolment, and clients inside the background."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.ids import locate
from bbfdask.corpus.lists.trials import Trials


@dataclass(frozen=True)
class Overlaps:
    """Which utterances share samples: the same content and channel, and spans that meet, under any name."""

    clips: Mapping[str, Clip]

    @cached_property
    def _spans(self) -> pd.DataFrame:
        rows = [(name, each, clip.start, clip.stop) for name, clip in self.clips.items() for each in clip.hashes]
        return pd.DataFrame(rows, columns=["name", "hash", "start", "stop"])

    def between(self, first: Iterable[str], second: Iterable[str]) -> pd.DataFrame:
        """The pairs, in columns `first` and `second`."""
        a, b = (
            self._spans[pd.Index(list(names), dtype="str").unique().get_indexer(self._spans["name"]) >= 0]
            for names in (first, second)
        )
        pairs = a.merge(b, on="hash")
        pairs = pairs[(pairs["start_x"] < pairs["stop_y"]) & (pairs["start_y"] < pairs["stop_x"])]
        return pairs[["name_x", "name_y"]].set_axis(["first", "second"], axis=1).drop_duplicates()

    def self_tests(self, trials: Trials, enrolment: pd.DataFrame, known: pd.Index) -> np.ndarray:
        """Which trials test a model on audio from its own enrolment."""
        models, tests = resolve(trials, enrolment, known)
        pairs = self.between(enrolment["utterance"], tests).merge(enrolment, left_on="first", right_on="utterance")
        pairs = pairs.merge(pd.DataFrame({"model": models, "m": range(len(models))}))
        pairs = pairs.merge(pd.DataFrame({"second": tests, "t": range(len(tests))}))
        if pairs.empty:
            return np.zeros(len(trials), bool)
        return np.isin(trials.pairs(), pairs["m"] * len(tests) + pairs["t"])


def resolve(trials: Trials, enrolment: pd.DataFrame, known: pd.Index) -> tuple[pd.Index, pd.Index]:
    """The list's models as the enrolment spells them, and its tests as the corpus does. All must be known."""
    models = pd.Index(enrolment["model"].unique())
    return models[locate(trials.model.categories, models)], known[locate(trials.test.categories, known)]
