"""A labelled corpus's likely mistakes, as tables: wrong labels, one person under two names, and copies."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bbfdask.corpus.audio.clips import Clip
from bbfdask.experiment.archives.voiceprints import Band, Extractor
from bbfdask.experiment.hearing import Hearing, Wanted
from bbfdask.frontend import landmarks
from bbfdask.models.copies import find_copies
from bbfdask.models.suspects import same_speakers, wrong_labels
from bbfdask.stages.landmarks import Landmarks

MOST_SECONDS = 900  # that are heard of an utterance


class Findings(NamedTuple):
    """The three tables, each with the most suspect first. Only `utterances` that have speech are in any."""

    utterances: pd.DataFrame
    speakers: pd.DataFrame
    copies: pd.DataFrame


def _wrong_labels(band: Band, rows: pd.DataFrame, *, are_ratios: bool) -> pd.DataFrame:
    speaker, names = pd.factorize(rows["speaker"].iloc[band.rows], sort=True)
    score, likeliest = wrong_labels(band.prints, speaker, are_ratios=are_ratios)
    suggested = np.where(likeliest >= 0, names[likeliest], "")
    return pd.DataFrame({"speaker": names[speaker], "suggested": suggested, "score": score}, rows.index[band.rows])


def _twins(band: Band, rows: pd.DataFrame, *, are_ratios: bool) -> pd.DataFrame:
    speaker, names = pd.factorize(rows["speaker"].iloc[band.rows], sort=True)
    first, second, score = same_speakers(band.prints, speaker, are_ratios=are_ratios)
    return pd.DataFrame({"speaker": names[first], "other": names[second], "score": score})


def _with_splits(pairs: pd.DataFrame, split: pd.Series, by: str) -> pd.DataFrame:
    """Add the `split` of the two things in the first two columns, and sort those that differ to the top."""
    ours, theirs = (pairs.iloc[:, side].map(split).fillna("") for side in range(2))
    pairs = pairs.assign(split=ours, other_split=theirs, crosses=ours != theirs)
    return pairs.sort_values(["crosses", by], ascending=False, kind="stable", ignore_index=True).drop(columns="crosses")


def _copies(found: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    ours, theirs, step = rows.iloc[found["first"]], rows.iloc[found["second"]], landmarks.SHIFT_MS / 1000
    return pd.DataFrame(
        {
            "utterance": ours.index,
            "other": theirs.index,
            "seconds": step * (found["end"] - found["start"]),
            "start": step * found["start"],
            "other_start": step * np.maximum(found["start"] + found["offset"], 0),
            "speaker": ours["speaker"].to_numpy(),
            "other_speaker": theirs["speaker"].to_numpy(),
        }
    ).round(2)


def examine(
    hearing: Hearing, extractor: Extractor, clips: Mapping[str, Clip], utterances: pd.DataFrame
) -> Findings | None:
    """Look for mistakes among the `clips` of some `utterances`, which have a `speaker` and a `split`.

    Returns None if none has speech.
    """
    rows = utterances.loc[sorted(clips, key=lambda name: (clips[name].content, name))]
    heard = [clips[name].head(MOST_SECONDS) for name in rows.index]
    bands, _, (peaks,) = extractor.hear(hearing, heard, Wanted(Landmarks(landmarks.RATE), heard))
    if not bands:
        return None
    # Where a second band has heard the wideband utterances alone, it knows better.
    labels = pd.concat([_wrong_labels(band, rows, are_ratios=extractor.gives_ratios) for band in bands])
    labels = labels[~labels.index.duplicated(keep="last")].rename_axis("utterance").reset_index()
    twins = [_twins(band, rows, are_ratios=extractor.gives_ratios) for band in bands]
    if len(bands) > 1:
        wide = rows["speaker"].iloc[bands[1].rows].unique()
        twins[0] = twins[0][~(twins[0]["speaker"].isin(wide) & twins[0]["other"].isin(wide))]
    splits_of_speaker = rows.groupby("speaker")["split"].agg(lambda own: " and ".join(sorted(own.unique())))
    copies = _copies(find_copies(peaks.part(bands[0].rows).read()), rows.iloc[bands[0].rows])
    return Findings(
        utterances=labels.sort_values(["score", "utterance"], ascending=[False, True], ignore_index=True),
        speakers=_with_splits(pd.concat(twins, ignore_index=True), splits_of_speaker, "score"),
        copies=_with_splits(copies, rows["split"], "seconds"),
    )
