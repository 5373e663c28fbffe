"""From recordings to groups by voice: which part of each is heard, and by which version of a system."""

from collections.abc import Mapping, Sequence
from itertools import chain, islice

import numpy as np
import pandas as pd

from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine.talkers import Talker
from bbfdask.errors import InputError
from bbfdask.experiment.archives.voiceprints import Band, Extractor
from bbfdask.experiment.hearing import Hearing, Wanted
from bbfdask.experiment.trained.mixed import Rivals, could_hold_several, judge_for
from bbfdask.matrices import Matrices
from bbfdask.models.groups import DOUBTFUL, find_groups

_MOST_SECONDS = 30  # that are heard of a recording
_SEVERAL, _SHORT, _UNSURE = "more than one voice", "too little speech", "fits no group clearly"


def _mixed(hearing: Hearing, clips: Sequence[Clip], talkers: Mapping[int, list[Talker]]) -> list[int]:
    """Return the rows of the `clips` whose `talkers` are plainly several people."""
    rivals, mixed = {row: found for row, own in talkers.items() if (found := Rivals(own)).excerpts}, []
    for narrowband in {clips[row].narrowband for row in rivals}:
        rows = [row for row in rivals if clips[row].narrowband == narrowband]
        judge, excerpts = judge_for(clips[rows[0]]), [rivals[row].excerpts for row in rows]
        (places,) = hearing.store([Wanted(judge.scorer.source, list(chain(*excerpts)), judge)])
        vectors = iter(places)
        mixed += [
            row
            for row, own in zip(rows, excerpts, strict=True)
            if rivals[row].are_several_people(judge, Matrices.of(islice(vectors, len(own))))
        ]
    return mixed


def _parts_to_hear(hearing: Hearing, clips: Sequence[Clip]) -> tuple[dict[int, Clip], list[int]]:
    """Return what to hear of each clip that may be one person's speech, and the rows of those that plainly are not."""
    long = [row for row, clip in enumerate(clips) if could_hold_several(clip)]
    talkers = dict(zip(long, hearing.talkers([clips[row] for row in long]), strict=True))
    heard, mixed = dict(enumerate(clips)), _mixed(hearing, clips, talkers)
    for row, own in talkers.items():
        if own and clips[row].seconds > _MOST_SECONDS:
            heard[row] = max(own, key=lambda each: each.seconds).excerpt(_MOST_SECONDS)
    for row in {*mixed, *(row for row, own in talkers.items() if not own)}:
        del heard[row]
    return heard, mixed


def _groups(bands: Sequence[Band], n_speakers: int | None, *, are_ratios: bool) -> np.ndarray:
    """Return the group of each of the first band's rows.

    Wideband recordings are told apart better on their own. Telephone speech then follows the wideband recordings that
    it was grouped with, if there are any.
    """
    groups = find_groups(bands[0].prints, n_speakers, are_ratios=are_ratios)
    if len(bands) == 1:
        return groups
    wide = np.searchsorted(bands[0].rows, bands[1].rows)
    is_apart = (groups != DOUBTFUL) & ~np.isin(groups, groups[wide])
    n_wide = n_speakers and min(max(n_speakers - len(np.unique(groups[is_apart])), 1), len(wide))
    wide_groups = find_groups(bands[1].prints, n_wide, are_ratios=are_ratios)
    votes = pd.DataFrame({"all": groups[wide], "wide": wide_groups})
    followed = votes[(votes != DOUBTFUL).all(axis=1)].value_counts().reset_index().drop_duplicates("all")
    joined = pd.Series(groups).map(followed.set_index("all")["wide"]).fillna(DOUBTFUL).to_numpy(int, copy=True)
    joined[is_apart] = wide_groups.max() + 1 + groups[is_apart]
    joined[wide] = wide_groups
    return joined


def sort_by_voice(
    hearing: Hearing, extractor: Extractor, clips: Sequence[Clip], n_speakers: int | None
) -> pd.DataFrame:
    """Return the `group` of each of `clips` that has speech, by its position, or the `reason` why it has none.

    Groups are named from the largest down, and do not depend on the order of the clips.
    """
    heard, several = _parts_to_hear(hearing, clips)
    rows, least = np.array(sorted(heard, key=lambda row: heard[row].content), int), extractor.least_seconds
    bands, seconds, _ = extractor.hear(hearing, [heard[row] for row in rows], least_seconds=least)
    reasons = dict.fromkeys(several, _SEVERAL) | dict.fromkeys(
        rows[(seconds > 0) & (seconds <= least)].tolist(), _SHORT
    )
    table = pd.DataFrame({"group": None, "reason": pd.Series(reasons, dtype="str")}, dtype="str").sort_index()
    if not bands:
        return table
    if n_speakers and n_speakers > len(bands[0].rows):
        raise InputError(f"--speakers is {n_speakers:,}, but only {len(bands[0].rows):,} recordings can be grouped.")
    groups = pd.Series(_groups(bands, n_speakers, are_ratios=extractor.gives_ratios), rows[bands[0].rows])
    by_size = groups[groups != DOUBTFUL].value_counts().index
    names = {group: f"speaker{rank:0{len(str(len(by_size)))}}" for rank, group in enumerate(by_size, 1)}
    found = pd.DataFrame({"group": groups.map(names), "reason": groups.map({DOUBTFUL: _UNSURE})}, dtype="str")
    return pd.concat([table, found]).sort_index()
