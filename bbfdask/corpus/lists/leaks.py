"""Finding what would flatter a result: tests inside their model's enrolment, and clients inside the background."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.ids import locate, positions
from bbfdask.corpus.lists.trials import Trials
from bbfdask.matrices import ranges


class _Spans(NamedTuple):
    """A span [start, stop) for each channel of each clip, on one axis along which all recordings lie end to end."""

    clip: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    def of_clips(self, clips: np.ndarray) -> "_Spans":
        kept = np.isin(self.clip, clips)
        return _Spans(self.clip[kept], self.start[kept], self.stop[kept])


def _points_within(points: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of the span and of the point, for each point that lies in a span [start, stop).

    >>> _points_within(np.array([5, 1, 3]), starts=np.array([0, 3]), stops=np.array([2, 9]))
    (array([0, 1, 1]), array([1, 2, 0]))
    """
    order = np.argsort(points, kind="stable")
    firsts, ends = np.searchsorted(points[order], [starts, stops])
    counts = np.maximum(ends - firsts, 0)
    return np.repeat(np.arange(len(starts)), counts), order[ranges(firsts, counts)]


@dataclass(frozen=True)
class Overlaps:
    """Tells which utterances share samples: the same content and channel, and spans that meet, under any name.

    Parameters
    ----------
    clips
        The clip of each utterance. An utterance that has none overlaps nothing.
    """

    clips: Mapping[str, Clip]

    @cached_property
    def _names(self) -> pd.Index:
        return pd.Index(list(self.clips), dtype="str")

    @cached_property
    def _spans(self) -> _Spans:
        clips = list(self.clips.values())
        owners = np.repeat(np.arange(len(clips)), [len(clip.hashes) for clip in clips])
        recordings, _ = pd.factorize(np.array([each for clip in clips for each in clip.hashes], object))
        starts = np.array([clip.start for clip in clips], np.int64)
        stops = np.array([clip.stop for clip in clips], np.int64)
        origins = recordings * (stops.max(initial=0) + 1)
        return _Spans(owners, origins + starts[owners], origins + stops[owners])

    def _pairs(self, first: np.ndarray, second: np.ndarray) -> pd.DataFrame:
        """Return the pairs that `between` does, for clips that are given and returned as their numbers."""
        a, b = self._spans.of_clips(first), self._spans.of_clips(second)
        # Of two spans that meet, one starts inside the other. Equal starts are counted by the first search alone.
        a_outer, b_inner = _points_within(b.start, a.start, a.stop)
        b_outer, a_inner = _points_within(a.start, b.start + 1, b.stop)
        i, j = np.concatenate([a_outer, a_inner]), np.concatenate([b_inner, b_outer])
        meet = a.start[i] < b.stop[j]  # false only for an empty span at the other's start
        pairs = pd.DataFrame({"first": a.clip[i[meet]], "second": b.clip[j[meet]]})
        return pairs.drop_duplicates().sort_values(["first", "second"])

    def between(self, first: Iterable[str], second: Iterable[str]) -> pd.DataFrame:
        """Find the utterances of one set that share samples with those of another.

        Parameters
        ----------
        first, second
            The ids of the two sets. An utterance that is in both overlaps itself.

        Returns
        -------
        DataFrame
            A row for each pair, with the ids in the columns `first` and `second`, in the order of `clips`.
        """
        pairs = self._pairs(positions(first, self._names), positions(second, self._names))
        return pd.DataFrame({side: self._names[pairs[side].to_numpy()] for side in ("first", "second")})

    def self_tests(self, trials: Trials, enrolment: pd.DataFrame, known: pd.Index) -> np.ndarray:
        """Find the trials that test a model on audio from its own enrolment.

        Parameters
        ----------
        trials, enrolment, known
            As for `resolve`.

        Returns
        -------
        ndarray of bool (n_trials,)
        """
        models, tests = resolve(trials, enrolment, known)
        enrolled_clips, test_clips = positions(enrolment["utterance"], self._names), positions(tests, self._names)
        # A model goes by the number of its first row in the enrolment.
        enrolled = pd.DataFrame({"row": positions(enrolment["model"], enrolment["model"]), "first": enrolled_clips})
        listed_models = pd.DataFrame({"row": positions(models, enrolment["model"]), "model": range(len(models))})
        listed_tests = pd.DataFrame({"second": test_clips, "test": range(len(tests))})
        leaks = self._pairs(enrolled_clips, test_clips).merge(enrolled).merge(listed_models).merge(listed_tests)
        return pd.Index(trials.pairs()).isin(leaks["model"] * len(tests) + leaks["test"])


def resolve(trials: Trials, enrolment: pd.DataFrame, known: pd.Index) -> tuple[pd.Index, pd.Index]:
    """Spell a list's models as the enrolment does, and its tests as the corpus does.

    Parameters
    ----------
    trials
        A list that `require_listed` has accepted.
    enrolment
        A row for each `model` and `utterance`.
    known
        The corpus's utterance ids.

    Returns
    -------
    models, tests : Index
        A name for each category of `trials.model` and of `trials.test`.
    """
    models = pd.Index(enrolment["model"].unique())
    return models[locate(trials.model.categories, models)], known[locate(trials.test.categories, known)]
