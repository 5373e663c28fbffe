"""Utterances that repeat another's take: at another speed, with noise or reverberation, or by another microphone.

A copy tested against its original would flatter a result, and one under a speaker name of its own would pass for an
impostor. The functions here take rows with an `utterance` column, and fill in their `copy_of`.
"""

from dataclasses import replace

import pandas as pd

from bbfdask.corpus.audio.headers import read_headers
from bbfdask.corpus.lists.sides import sessions
from bbfdask.corpus.model import Corpus

_FACTOR = r"sp(?:0\.[5-9]|1\.[0-5])\d?"
_EFFECT = r"(?:reverb|rvb|rev\d|noise|music|babble|aug)\d*"
_DEVICE = r"(?:mic|ch|chan|channel|array)[-_]?\d+|headset|lapel|left|right|near|far"
_TAKES_COMPARED = 8


def _affix(word: str) -> str:
    """Return a pattern for `word` before or after an id or one of its folders, where Kaldi and lhotse put marks."""
    return rf"(^|/)(?:{word}[-_])+|(?:[-_]{word})+($|/)"


def _anywhere(word: str) -> str:
    """Return a pattern for `word` as any one of the words of an id."""
    return rf"(?i)(^|[-_./])(?:{word})($|[-_./])"


_SPEED, _ALTERATION = _affix(_FACTOR), _affix(f"(?:{_FACTOR}|{_EFFECT})")
_SAME_SPEED = _affix(r"sp1\.00?")  # Kaldi's name for the original, when it marks all three speeds
_ANY_MARK = rf"(?i)(?:^|[-_./])(?:{_FACTOR}|{_EFFECT}|{_DEVICE})(?:$|[-_./])"


def _without(names: pd.Series, pattern: str) -> pd.Series:
    """Return `names` without what `pattern` matches, but for the separators in its two groups."""
    return names.str.replace(pattern, r"\1\2", regex=True)


def _originals(ids: pd.Series, takes: pd.Series) -> pd.Series:
    """Return for each utterance the id of the least altered one of its take; empty for that one itself."""
    plain = _without(ids, _ALTERATION)
    order = pd.DataFrame({"altered": _without(ids, _SAME_SPEED) != plain, "marked": ids != plain, "id": ids})
    first = order.sort_values(list(order))["id"].groupby(takes).transform("first").reindex(ids.index)
    return first.where(first != ids, "")


def _seconds(paths: pd.Series, takes: pd.Series) -> pd.Series:
    """Return the lengths of the files of the first few takes, with NaN where they are unknown."""
    return read_headers(paths[takes.isin(takes.unique()[:_TAKES_COMPARED])])["seconds"]


def _without_effects(rows: pd.DataFrame, takes: pd.Series) -> pd.Series:
    """Return `takes` without marks like -noise, unless these name recordings that were really made in noise."""
    bare = _without(takes, _ALTERATION)
    has_original = (bare == takes).groupby(bare).transform("any")
    compared = bare[has_original & (bare != takes).groupby(bare).transform("any") & ~rows["has_speed"]]
    seconds = _seconds(rows["path"][compared.index], compared)
    originals = seconds.where((bare == takes)[seconds.index]).groupby(compared).transform("max")
    if (seconds < originals - 0.1).any():  # an effect may add a tail, but takes nothing away
        return takes
    return bare.where(has_original, takes)


def _without_devices(rows: pd.DataFrame, takes: pd.Series) -> pd.Series:
    """Return `takes` without the names of microphones that recorded at the same time."""
    bare = takes.str.replace(r"(?i)[-_.]mic\d+$", "", regex=True)  # as in VCTK
    takes = bare.where(bare.str.replace(".*/", "", regex=True) != rows["speaker"], takes)  # ann_mic1 names no take
    # Other names may as well be of separate takes. They are not if only the files of one take are equally long.
    bare = _without(takes, _anywhere(_DEVICE))
    compared = bare[takes.groupby(bare).transform("nunique") > 1]
    seconds = _seconds(rows["path"][compared.index], compared)
    by_take = seconds.groupby(compared)
    spread_within_takes, spread_in_all = (by_take.max() - by_take.min()).max(), seconds.max() - seconds.min()
    were_simultaneous = spread_within_takes < 0.01 < spread_in_all
    return bare if were_simultaneous else takes


def _lost_originals(ids: pd.Series, copy_of: pd.Series) -> pd.Series:
    """Return the id of the original of each copy whose original a subset has left out.

    Such a copy is known by having the same marks as others whose originals are there.
    """
    plain = _without(ids, _ALTERATION)
    altered = ids[_without(ids, _SAME_SPEED) != plain]
    marks = pd.Series(
        [name.replace(rest, "") for name, rest in zip(altered, plain[altered.index], strict=True)], altered.index
    )
    has_original = copy_of[altered.index].isin(ids.drop(altered.index))
    return plain[marks.index[marks.isin(marks[has_original]) & ~has_original]]


def _marked_by_name(rows: pd.DataFrame) -> pd.DataFrame:
    """Mark the copies whose ids say so, as `sp0.9-ann-1` does. Speakers lose such marks too."""
    ids, speakers = rows["utterance"], _without(rows["speaker"], _SPEED)
    bare = _without(speakers, _ALTERATION)
    rows = rows.assign(speaker=bare.where(bare.isin(speakers.unique()), speakers))
    takes = _without(ids, _SPEED)
    facts = rows[["path", "speaker"]].assign(has_speed=takes != ids)
    takes = _without_devices(facts, _without_effects(facts, rows["speaker"] + "//" + takes))
    copy_of = _originals(ids, takes)
    copy_of.update(_lost_originals(ids, copy_of))
    return rows.assign(copy_of=rows["copy_of"].where(rows["copy_of"] != "", copy_of))


def _marked_as_declared(rows: pd.DataFrame) -> pd.DataFrame:
    """Follow the `copy_of` that the corpus gives. A speaker who has only copies is the speaker of their originals."""
    ids = rows["utterance"]
    copy_of = rows["copy_of"].where(rows["copy_of"] != ids, "")
    if (copy_of != "").all():  # the originals have been renamed too
        copy_of = _originals(ids, copy_of)
    owner = copy_of.map(rows["speaker"].set_axis(ids)).groupby(rows["speaker"]).transform("first")
    has_only_copies = (copy_of != "").groupby(rows["speaker"]).transform("all")
    return rows.assign(copy_of=copy_of, speaker=rows["speaker"].mask(has_only_copies & owner.notna(), owner))


def _marked_by_channel(rows: pd.DataFrame) -> pd.DataFrame:
    """Mark the channels of one span of one speaker, if no second session keeps them from meeting in a trial."""
    spans = rows.groupby(["speaker", "path", "command", "start", "end"], dropna=False).ngroup()
    is_twin = (rows["channel"].groupby(spans).transform("nunique") > 1) & (rows["speaker"] != "")
    if is_twin.any():
        is_twin &= sessions(rows).groupby(rows["speaker"]).transform("nunique") == 1
        twins = rows[is_twin & (rows["copy_of"] == "")]
        rows = rows.assign(copy_of=_originals(twins["utterance"], spans).reindex(rows.index).fillna(rows["copy_of"]))
    return rows


def with_copies_marked(corpus: Corpus) -> Corpus:
    """Return `corpus` with each copy under its original's speaker and sex, and with that original in `copy_of`."""
    given = rows = corpus.utterances.reset_index()
    if (rows["copy_of"] != "").any():
        rows = _marked_as_declared(rows)
    if rows["utterance"].str.contains(_ANY_MARK).any():
        rows = _marked_by_name(rows)
    if rows["channel"].nunique() > 1:
        rows = _marked_by_channel(rows)
    if rows is given:
        return corpus
    notes, is_copy, is_renamed = [], rows["copy_of"] != "", rows["speaker"] != given["speaker"]
    if is_copy.any():
        sexes = rows["sex"].replace("", None).groupby(rows["speaker"]).transform("first").fillna("")
        rows = rows.assign(sex=rows["sex"].mask(is_copy & (rows["sex"] == ""), sexes))
        copy, original = rows.loc[is_copy.idxmax(), ["utterance", "copy_of"]]
        notes.append(
            f"{is_copy.sum():,} utterances repeat another's take, as {copy[:80]} repeats {original[:80]}. "
            "Made lists enrol and test only the originals."
        )
    if is_renamed.any():
        old, new = (each["speaker"][is_renamed.idxmax()][:80] for each in (given, rows))
        notes.append(f"Speakers of copies count as those of the originals: {old} is {new}.")
    return replace(corpus, utterances=rows.set_index("utterance"), notes=(*corpus.notes, *notes))
