"""A corpus's size, and everything that is wrong with it, without training anything."""

import tempfile
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import pandas as pd

from bbfdask.cluster.choosing import Placement, cluster_of
from bbfdask.cluster.clusters import Cluster
from bbfdask.cluster.executor import Executor
from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.lists.design import LEAST_TO_LEARN, Designer, can_spare
from bbfdask.corpus.lists.id_lists import require_listed
from bbfdask.corpus.lists.implied import evaluated
from bbfdask.corpus.lists.leaks import Overlaps
from bbfdask.corpus.lists.sides import sessions
from bbfdask.corpus.model import Corpus, NoAudioError
from bbfdask.corpus.reading import read_corpus
from bbfdask.engine.planner import Planner
from bbfdask.errors import InputError
from bbfdask.experiment.describing import plan_speech, read_speech
from bbfdask.experiment.in_memory import Table, as_files
from bbfdask.experiment.options import Options, corpus_options
from bbfdask.experiment.supplied import SuppliedVectors, stand_ins
from bbfdask.experiment.survey import bandwidth_notes, choose_rate, find_clips, no_speech
from bbfdask.files import File, optional_path
from bbfdask.progress import Progress
from bbfdask.store.workspace import Workspace

_NAMES_SHOWN = 5


class _Survey(NamedTuple):
    """The usable utterances, a line about each fault, and what was measured of the audio."""

    clips: Mapping[str, Clip]
    faults: list[str]
    notes: list[str]
    hours: float | None = None
    hours_of_speech: float | None = None
    rates: dict[str, int] | None = None


def _survey_audio(utterances: pd.DataFrame, options: Options, cluster: Cluster, quiet: bool) -> _Survey:
    with tempfile.TemporaryDirectory(prefix="bbfdask-") as scratch:
        workspace = Workspace.open(Path(scratch), create=True)
        with Executor(cluster, workspace.marker, Progress(quiet=quiet), timeout=options.worker_timeout) as executor:
            clips, faults = find_clips(workspace, executor, utterances, options)
            rate = choose_rate(clips, options.sample_rate)
            planner = Planner(workspace, executor.count_workers)
            planned = plan_speech(planner, rate, list(clips.values()))
            executor.run(planner.plan)
            speech = read_speech(planned)
    faults |= {
        name: no_speech(name, clip) for (name, clip), seconds in zip(clips.items(), speech, strict=True) if not seconds
    }
    files = {clip.source: clip for clip in clips.values()}.values()
    rates = (f"{clip.rate} Hz" + (" (narrowband)" if clip.narrowband and clip.rate >= 16000 else "") for clip in files)
    return _Survey(
        clips,
        sorted(set(faults.values())),
        bandwidth_notes({name: clips[name] for name in clips.keys() - faults}, rate),
        hours=round(sum(clip.seconds for clip in clips.values()) / 3600, 3),
        hours_of_speech=round(float(speech.sum()) / 3600, 3),
        rates=dict(Counter(rates)),
    )


def _survey_vectors(utterances: pd.DataFrame, path: Path) -> _Survey:
    vectors = SuppliedVectors(path, utterances.index)
    note = f"Checked the vectors in {path}, and no audio."
    return _Survey(vectors.clips, sorted(set(vectors.problems.values())), [note])


def _survey_names(utterances: pd.DataFrame) -> _Survey:
    """For a corpus without audio whose vectors were not given: each utterance is taken to have its own."""
    made_up = stand_ins(Path(), utterances.index)
    fault = (
        "The corpus names no audio, so a run needs --system embeddings --set vectors=FILE. "
        "Add that --set here to check the vectors."
    )
    return _Survey(dict(zip(utterances.index, made_up, strict=True)), [fault], [])


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(name[:200] for name in names[:_NAMES_SHOWN]) + more


def _contradictions(utterances: pd.DataFrame, clips: Mapping[str, Clip], what: str) -> list[str]:
    names, spellings = defaultdict(list), defaultdict(list)
    for name, clip in clips.items():
        names[clip.content].append(name)
    for speaker in utterances["speaker"].unique():
        spellings[unicodedata.normalize("NFKC", speaker).casefold().rstrip(".")].append(speaker)
    sexes = utterances[(utterances["sex"] != "") & (utterances["speaker"] != "")].groupby("speaker")["sex"].nunique()
    return [
        *(f"The same {what} is there under several names: {_some(same)}" for same in names.values() if len(same) > 1),
        *(f"These count as different speakers: {_some(same)}" for same in spellings.values() if len(same) > 1),
        *(f"Speaker {speaker[:200]} is listed with more than one sex" for speaker in sexes.index[sexes > 1]),
    ]


def _obstacles(source: Corpus, clips: Mapping[str, Clip], options: Options) -> list[str]:
    """What would stop a run that is given this corpus and no lists, found by making those lists."""
    if source.doubt:
        return [source.doubt]
    if not clips:
        return []  # every file has its own line
    utterances, overlaps = source.utterances, Overlaps(clips)
    try:
        for trials in source.protocol.lists:
            require_listed(trials, utterances.index, source.protocol.enrolment)
        designer = Designer(utterances, overlaps, seed=options.seed, max_trials=options.max_trials)
        protocol = source.protocol
        if protocol.background is None and not can_spare(protocol, utterances, LEAST_TO_LEARN, fixed_enrolment=False):
            protocol = replace(protocol, background=utterances.index[:0])  # builtin needs none
        protocol = designer.complete(protocol, fixed_enrolment=False)
    except InputError as error:
        return [f"A run on this corpus alone would stop. {error}"]
    assert protocol.enrolment is not None and protocol.background is not None
    used, speaker = evaluated(protocol, utterances), utterances["speaker"]
    leaks = {
        "trial(s) test a model on audio from its own enrolment": sum(
            int(overlaps.self_tests(trials, protocol.enrolment, utterances.index).sum()) for trials in protocol.lists
        ),
        "evaluation speaker(s) are in the background": len(
            set(speaker[used]) & set(speaker[protocol.background]) - {""}
        ),
        "evaluation utterance(s) are in the background": overlaps.between(protocol.background, used)[
            "second"
        ].nunique(),
    }
    return [f"A run would stop at a leak: {count:,} {what}." for what, count in leaks.items() if count]


def _findings(
    corpus: File, settings: dict[str, Any], allow_commands: bool, cluster: Cluster, quiet: bool
) -> dict[str, Any]:
    vectors = optional_path(settings.pop("vectors", None))
    options = corpus_options(settings, "sample_rate", "seed", "max_trials", "vectors")
    read = partial(read_corpus, Path(corpus), allow_commands=allow_commands, **options.selection)
    try:
        source = read(audio=vectors is None)
    except NoAudioError:
        source = read(audio=False)
        survey = _survey_names(source.utterances)
    else:
        if vectors:
            survey = _survey_vectors(source.utterances, vectors)
        else:
            survey = _survey_audio(source.utterances, options, cluster, quiet)
    people = source.utterances.assign(session=sessions(source.utterances)).query("speaker != ''")
    n_sessions = people[(people["session"] != "") & (people["copy_of"] == "")].groupby("speaker")["session"].nunique()
    return {
        "notes": [*source.notes, *survey.notes],
        "utterances": len(source.utterances),
        "speakers": people["speaker"].nunique(),
        "sexes": dict(Counter(sex or "unknown" for sex in people.drop_duplicates("speaker")["sex"])),
        "sessions": int(n_sessions.sum()) or None,
        "speakers_with_several_sessions": int((n_sessions > 1).sum()) if len(n_sessions) else None,
        "hours": survey.hours,
        "hours_of_speech": survey.hours_of_speech,
        "rates": survey.rates,
        "problems": [
            *survey.faults,
            *_contradictions(source.utterances, survey.clips, "vector" if vectors else "audio"),
            *_obstacles(source, survey.clips, options),
        ],
    }


def check(
    corpus: Table,
    *,
    settings: Mapping[str, Any] | None = None,
    pattern: str | None = None,
    allow_commands: bool = False,
    quiet: bool = False,
    **place: Unpack[Placement],
) -> dict[str, Any]:
    """Decode all of a corpus and make the lists that a run would, to find all that is wrong without training.

    Parameters
    ----------
    corpus : path or DataFrame
        The utterances, in any format that `run` takes.
    settings : mapping, optional
        Settings for reading the corpus. With ``vectors``, that file is checked in place of the audio.
    pattern, allow_commands, quiet, **place
        As for `run`.

    Returns
    -------
    dict
        The corpus's counts and, under `problems`, a line for each fault and for whatever would stop that run.

    Examples
    --------
    >>> bbfdask.check("recordings")["problems"]  # doctest: +SKIP
    []
    """
    with as_files() as in_memory:
        given = in_memory.settings(settings, pattern=pattern)
        return _findings(in_memory.corpus(corpus), given, allow_commands, cluster_of(place, None), quiet)
