"""Finding enrolled speakers in recordings of any length, among other voices."""

import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from bbfdask.cluster.choosing import Placement, cluster_of
from bbfdask.corpus.audio.sources import Recording
from bbfdask.errors import InputError
from bbfdask.experiment.archives import searching
from bbfdask.experiment.archives.archive import Archive, Heard
from bbfdask.experiment.hearing import Hearing, open_hearing
from bbfdask.experiment.options import corpus_options
from bbfdask.experiment.trained.deciding import Rule
from bbfdask.experiment.trained.gallery import enrolled_groups
from bbfdask.experiment.trained.stored_panel import StoredPanel
from bbfdask.files import File, csv_target, write_csv
from bbfdask.report.hits import refuse_other_page, write_hits_page
from bbfdask.store.voices import EnrolledSpeakers
from bbfdask.store.workspace import Workspace

COLUMNS = ["name", "path", "start", "end", "score", "llr"]
_UNCALIBRATED = (
    f"This system has no calibration, so these are only the {searching.MOST_UNCALIBRATED} likeliest voices for each "
    "name, and may all be strangers. `bbfdask run CORPUS --model MODEL` calibrates it."
)


def _search(
    hearing: Hearing, stored: StoredPanel, recordings: Sequence[Heard], names: Sequence[str], rule: Mapping[str, Any]
) -> tuple[searching.FoundVoices, pd.DataFrame, np.ndarray, int]:
    """Return the voices of `recordings`, their matches, the voices without a decision, and the number of names."""
    enrolled = EnrolledSpeakers(hearing.workspace.root)
    bands = {side.narrowband for each in recordings for side in each.sides} or {False}
    galleries = {band: enrolled_groups(stored, enrolled, narrowband_test=band, names=names) for band in bands}
    n_names = sum(len(group.names) for group in next(iter(galleries.values())))
    voices = searching.FoundVoices.of(hearing, recordings)
    seconds = min(searching.EXCERPT_SECONDS, *(each.trained.system.max_seconds for each in stored.members))
    excerpts = [each.excerpt(seconds) for each in voices.talkers]
    table = searching.candidates(hearing, stored, galleries, excerpts)
    if not stored.panel(narrowband=False).calibrated:
        return voices, searching.best_scores(table), np.empty(0, int), n_names
    chances = searching.count_chances(hearing, voices, excerpts)
    n_trials = np.rint(n_names * chances).astype(int)[voices.recording[table["voice"]]]
    rules = {
        (band, n): Rule.of(
            **rule, name=stored.name, calibrated=stored.panel(narrowband=band).calibrated, n_compared=n, beyond=True
        )
        for band, n in set(zip(table["narrowband"].tolist(), n_trials.tolist(), strict=True))
    }
    return voices, searching.matches(table, n_trials, rules), searching.undecided(table), n_names


def search(
    folder: File,
    paths: Recording | Sequence[Recording],
    out: File | None = None,
    *,
    names: Sequence[str] | str = (),
    system: str | None = None,
    cost: str | None = None,
    far: float | None = None,
    channel: str | None = None,
    quiet: bool = False,
    **place: Unpack[Placement],
) -> dict[str, Any]:
    """Find where enrolled speakers talk in any number of recordings, which may hold other voices too.

    Parameters
    ----------
    folder : path
        A workspace with enrolled speakers. It keeps what is learnt of the recordings, for later searches.
    paths : path, (samples, rate), or a sequence of those
        Files and folders. Bad files are passed over.
    out : path, optional
        A .csv file for the hits. A page of the same name, in .html, shows them on their recordings' timelines.
    names : sequence of str
        The speakers to look for; by default, all who are enrolled.
    system : str, optional
        A trained system, or fusion; by default, the workspace's first.
    cost : str, optional
        The operating point ``Ptarget:Cmiss:Cfa``, where Ptarget is the share of the recordings that hold any of the
        speakers; by default, 0.5:1:1.
    far : float, optional
        The share of the recordings without any of them that may get a hit, in place of `cost`.
    channel : str, optional
        A, B or mix, to search only that. By default, each channel that has a sound of its own is searched.
    quiet, **place
        As for `run`.

    Returns
    -------
    dict
        The `hits` are a DataFrame, best first, with the `name`, the `path`, the `start` and `end` in seconds, the
        `score`, the `llr` and any `channel`. It also has the numbers of `names`, `recordings`, `hours` and `voices`
        that were searched, a line about each file that was `skipped`, the recordings with an `undecided` voice, and a
        `note` if the hits are no decisions.

    Examples
    --------
    >>> bbfdask.search("team", "calls", "hits.csv", far=0.01)["hits"]  # doctest: +SKIP
    """
    target, options = csv_target(out), corpus_options({"channel": channel or None})
    if target:
        refuse_other_page(target.with_suffix(".html"))
    workspace = Workspace.open(Path(folder))
    stored, enrolled = StoredPanel.open(workspace, system), EnrolledSpeakers(workspace.root)
    names = list(
        dict.fromkeys(unicodedata.normalize("NFC", each) for each in ([names] if isinstance(names, str) else names))
    )
    if unknown := [name for name in names if not enrolled.get(name)]:
        raise InputError(f"{unknown[0]!r} is not enrolled. Use `bbfdask enroll`; `bbfdask speakers` lists who is.")
    if not enrolled.homes():
        raise InputError("No one is enrolled. Use `bbfdask enroll` first.")
    calibrated = stored.panel(narrowband=False).calibrated
    rule = Rule.of(cost, far, stored.name, calibrated, 1)  # a bad one is refused before any work
    archive = Archive(paths)
    with open_hearing(workspace, cluster_of(place, folder), options, quiet=quiet) as hearing:
        surveyed = hearing.retrying(lambda: archive.survey(hearing, options.channel, each_channel=True))
        recordings = archive.without_faulty_sides(
            surveyed, lambda side: stored.panel(narrowband=side.narrowband).fault(side.head(1))
        )
        voices, found, undecided, n_names = hearing.retrying(
            lambda: _search(hearing, stored, recordings, names, {"cost": cost, "far": far})
        )
    n_voices = np.bincount(voices.recording, minlength=len(recordings))
    archive.skipped += [f"{each.name} has no speech" for each, n in zip(recordings, n_voices, strict=True) if not n]
    archive.require_any(len(voices.talkers))
    seconds = {each.name: each.sides[0].seconds for each, n in zip(recordings, n_voices, strict=True) if n}
    result = {
        "hits": searching.hits_of(found, voices, recordings),
        "system": stored.name,
        "names": n_names,
        "recordings": len(seconds),
        "hours": sum(seconds.values()) / 3600,
        "voices": len(voices.talkers),
        "cost": rule.facts["cost"],
        "far": far,
        "undecided": [recordings[number].name for number in np.unique(voices.recording[undecided])],
        "skipped": sorted(set(archive.skipped)),
        "note": None if calibrated else _UNCALIBRATED,
    }
    if target:
        write_csv(target, result["hits"][COLUMNS].round({"score": 4, "llr": 2}))
        write_hits_page(target.with_suffix(".html"), result, seconds)
    return result
