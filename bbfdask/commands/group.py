"""Sorting unlabelled recordings by voice."""

from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any, Unpack

import pandas as pd

from bbfdask.cluster.choosing import Placement, cluster_of
from bbfdask.corpus.audio.sources import Recording
from bbfdask.errors import InputError
from bbfdask.experiment.archives.archive import Archive, Heard
from bbfdask.experiment.archives.grouping import sort_by_voice
from bbfdask.experiment.archives.voiceprints import Extractor, open_work, work_folder
from bbfdask.experiment.hearing import open_hearing
from bbfdask.experiment.options import corpus_options
from bbfdask.experiment.trained.naming import open_model
from bbfdask.files import File, csv_target, write_csv
from bbfdask.systems import BUILTIN

_UNCALIBRATED = (
    "This model has no calibration for comparing voiceprints, so the number of speakers rests on how these "
    "recordings cluster alone. Give --speakers if you know it."
)


def _manifest(table: pd.DataFrame, recordings: Sequence[Heard], channel: str | None) -> pd.DataFrame:
    """Return the files that have a group as a corpus. Ids are made up, since any file's name need not be one."""
    rows = table.assign(clip=[each.sides[0] for each in recordings]).dropna(subset="group")
    ids = rows["group"] + "/" + (rows.groupby("group").cumcount() + 1).astype(str)
    manifest = pd.DataFrame(
        {"utterance": ids, "path": [str(clip.source) for clip in rows["clip"]], "speaker": rows["group"]}
    )
    return manifest.assign(channel=[clip.channel for clip in rows["clip"]]) if channel else manifest


def group(
    paths: Recording | Sequence[Recording],
    out: File | None = None,
    *,
    model: File = BUILTIN,
    settings: Mapping[str, Any] | None = None,
    speakers: int | None = None,
    manifest: File | None = None,
    channel: str | None = None,
    work: File | None = None,
    quiet: bool = False,
    **place: Unpack[Placement],
) -> dict[str, Any]:
    """Sort recordings by who speaks in them.

    Parameters
    ----------
    paths : path, (samples, rate), or a sequence of those
        Files and folders. Bad files are passed over.
    out : path, optional
        A .csv file for the `path` and the `group` of each recording.
    model, settings
        As for `compare`. The model must be one that makes vectors.
    speakers : int, optional
        The number of speakers, if it is known.
    manifest : path, optional
        A .csv file for the recordings that have a group, as a corpus that `run` takes.
    channel : str, optional
        A, B or mix: which side of a two-channel recording to use.
    work : path, optional
        A folder to keep the vectors in, for later calls; by default, that of `out` with the extension .work.
    quiet, **place
        As for `run`.

    Returns
    -------
    dict
        The `groups` are a DataFrame of each `path`, its `group`, and the `reason` if it is left without one. It also
        has the number of `speakers`, a line about each file that was `skipped`, the `work` folder, and any `note`.

    Examples
    --------
    >>> bbfdask.group("voicemail", "groups.csv")["speakers"]  # doctest: +SKIP
    """
    target, manifest_target = csv_target(out), csv_target(manifest)
    if target and manifest_target and target.resolve() == manifest_target.resolve():
        raise InputError("--out and --manifest are two tables. Give each its own file.")
    if speakers is not None and (not isinstance(speakers, Integral) or speakers < 1):
        raise InputError("--speakers must be a whole number, of at least 1.")
    options, archive = corpus_options({"channel": channel or None}), Archive(paths)
    if manifest and not archive.has_only_files:
        raise InputError("A manifest names files. Save the recordings first, or leave it out.")
    extractor, folder = Extractor(portable := open_model(model, settings)), work_folder(work, target)
    cluster = cluster_of(place, folder)
    with open_work(folder) as workspace, open_hearing(workspace, cluster, options, quiet=quiet) as hearing:
        surveyed = hearing.retrying(lambda: archive.survey(hearing, options.channel, each_channel=False))
        recordings = archive.without_faulty_sides(surveyed, extractor.fault)
        table = hearing.retrying(partial(sort_by_voice, hearing, extractor, [e.sides[0] for e in recordings], speakers))
    archive.skipped += [f"{each.name} has no speech" for row, each in enumerate(recordings) if row not in table.index]
    archive.require_any(len(table))
    recordings = [recordings[row] for row in table.index]
    table = table.reset_index(drop=True).assign(path=[each.name for each in recordings])[["path", "group", "reason"]]
    if manifest_target:
        write_csv(manifest_target, _manifest(table, recordings, options.channel))
    if target:
        write_csv(target, table[["path", "group"]])
    return {
        "groups": table,
        "system": portable.name,
        "speakers": table["group"].nunique(),
        "skipped": sorted(set(archive.skipped)),
        "work": folder and str(folder),
        "note": None if speakers or extractor.gives_ratios else _UNCALIBRATED,
    }
