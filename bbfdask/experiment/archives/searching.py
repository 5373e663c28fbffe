"""Looking for enrolled speakers among the voices of many recordings, and deciding which are found."""

import math
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine.talkers import Talker
from bbfdask.evaluation.evidence import Doubt
from bbfdask.experiment.archives.archive import Heard
from bbfdask.experiment.archives.matching import StoredTests, best_matches, wanted_by
from bbfdask.experiment.hearing import Hearing, Wanted
from bbfdask.experiment.trained.deciding import Rule
from bbfdask.experiment.trained.gallery_index import Group
from bbfdask.experiment.trained.stored_panel import StoredPanel
from bbfdask.stages.turns import MeanWindow

EXCERPT_SECONDS = 8  # of each voice. More costs time, and adds little to a ratio.
MOST_UNCALIBRATED = 20  # voices for each name, where no threshold can tell a match
_RUNNER_UP = math.log(10)  # a voice is one person's, so a name that lies further behind the best is not given
_SAME_PERSON = 0.55  # a cosine between the mean windows of two excerpts
_LEAST_SECONDS = 1.3  # of a voice. With less, strangers reach a threshold more often than the calibration says.
_PAUSE_SECONDS = 1.0  # turns with less between them are one stretch


class FoundVoices(NamedTuple):
    """The `talkers` of all recordings, and the number of the `recording` of each."""

    talkers: list[Talker]
    recording: np.ndarray

    @classmethod
    def of(cls, hearing: Hearing, recordings: Sequence[Heard]) -> "FoundVoices":
        found = iter(hearing.talkers([side for each in recordings for side in each.sides]))
        by_recording = [[talker for own in islice(found, len(each.sides)) for talker in own] for each in recordings]
        numbers = np.repeat(np.arange(len(recordings)), [len(own) for own in by_recording])
        return cls([talker for own in by_recording for talker in own], numbers)


def count_chances(hearing: Hearing, voices: FoundVoices, excerpts: Sequence[Clip]) -> np.ndarray:
    """Return for each recording how many chances its voices give a stranger to pass for one name.

    That is their number, but one who talks in n sections is the same person in all, and counts as the root of n.
    """
    chances = np.bincount(voices.recording).astype(float)
    starts = np.array([each.section.start for each in voices.talkers])
    long = np.flatnonzero(np.isin(voices.recording, voices.recording[starts > 0]))
    (places,) = hearing.store([Wanted(MeanWindow.at(8000), [excerpts[i] for i in long.tolist()])])
    for recording, rows in pd.Series(long).groupby(voices.recording[long]).indices.items():
        vectors, start = places.part(rows).read().rows, starts[long[rows]]
        is_repeat = (vectors @ vectors.T > _SAME_PERSON) & (start[:, None] != start)
        chances[recording] = ((1 + is_repeat.sum(axis=1)) ** -0.5).sum()
    return chances


def candidates(
    hearing: Hearing, stored: StoredPanel, galleries: Mapping[bool, Sequence[Group]], excerpts: Sequence[Clip]
) -> pd.DataFrame:
    """Return the best few names for each of `excerpts`, given the speakers' models for audio of either bandwidth.

    The columns are the number of the `voice`, the `name`, the `score`, the `llr` and `doubt` of that one trial, and
    whether it was `narrowband`.
    """
    is_narrowband = np.array([clip.narrowband for clip in excerpts])
    is_short = np.array([clip.seconds < _LEAST_SECONDS for clip in excerpts])
    jobs = [
        (own, group, stored.panel(narrowband=group.narrowband))
        for band, groups in galleries.items()
        if len(own := np.flatnonzero(is_narrowband == band))
        for group in groups
    ]
    wanted = [
        [wanted_by(each, [excerpts[i] for i in own.tolist()]) for each in panel.members] for own, _, panel in jobs
    ]
    places = iter(hearing.store([each for of_job in wanted for of_member in of_job for each in of_member]))
    tables = []
    for (own, group, panel), of_job in zip(jobs, wanted, strict=True):
        tests = [StoredTests(next(places), list(islice(places, len(of_member) - 1))) for of_member in of_job]
        for table in best_matches(panel, group.models, tests):
            named = {"voice": own[table.pop("test")], "name": np.array(group.names, object)[table.pop("model")]}
            doubt = table["doubt"].mask(is_short[named["voice"]], Doubt.SHORT_TEST.value)
            tables.append(table.assign(**named, doubt=doubt, narrowband=group.narrowband))
    columns = ["voice", "name", "score", "llr", "doubt", "narrowband"]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(np.empty((0, 6), int), columns=columns)


def matches(table: pd.DataFrame, n_trials: np.ndarray, rules: Mapping[tuple[bool, int], Rule]) -> pd.DataFrame:
    """Keep the `candidates` that pass, given the `n_trials` of each one's recording: its chances times the names.

    Each `llr` becomes that of this match against a recording of strangers, if any one trial could have been the match.
    `rules` are by bandwidth and by that number.
    """
    table = table.assign(n_trials=n_trials)[table["doubt"] == Doubt.NONE]
    thresholds = pd.Series({key: rule.threshold_among(key[1]) for key, rule in rules.items()}, dtype=float)
    table = table[
        table["llr"] >= thresholds.reindex(pd.MultiIndex.from_frame(table[["narrowband", "n_trials"]])).values
    ]
    table = table[table["llr"] >= table.groupby("voice")["llr"].transform("max") - _RUNNER_UP]
    return table.assign(llr=table["llr"] - np.log(table["n_trials"]))


def best_scores(table: pd.DataFrame) -> pd.DataFrame:
    """Keep for each name the best few of the `candidates`, for a system without a calibration."""
    return table.sort_values("score", ascending=False, kind="stable").groupby("name").head(MOST_UNCALIBRATED)


def undecided(table: pd.DataFrame) -> np.ndarray:
    """Return the voices whose best name gets no decision."""
    best = table.loc[table.groupby("voice")["score"].idxmax()]
    return best.loc[best["doubt"] != Doubt.NONE, "voice"].to_numpy()


def _stretches(talker: Talker) -> np.ndarray:
    starts, ends = talker.turns_in_file.T
    is_apart = starts[1:] - ends[:-1] > _PAUSE_SECONDS
    return np.column_stack([starts[np.append(True, is_apart)], ends[np.append(is_apart, True)]]).round(2)


def hits_of(found: pd.DataFrame, voices: FoundVoices, recordings: Sequence[Heard]) -> pd.DataFrame:
    """Return a row for each stretch of each voice that is `found`, best first."""
    rows = []
    for voice, name, score, llr in found[["voice", "name", "score", "llr"]].itertuples(index=False):
        talker, recording = voices.talkers[voice], recordings[voices.recording[voice]]
        channel = talker.section.channel if len(recording.sides) > 1 else ""
        rows += [(name, recording.name, start, end, score, llr, channel) for start, end in _stretches(talker).tolist()]
    hits = pd.DataFrame(rows, columns=["name", "path", "start", "end", "score", "llr", "channel"])
    order = {"llr": False, "score": False, "path": True, "name": True, "start": True}
    return hits.sort_values(list(order), ascending=list(order.values()), ignore_index=True)
