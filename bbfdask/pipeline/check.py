"""A corpus's size, and everything that is wrong with it, without training anything."""

import tempfile
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bbfdask.corpus.clips import Clip
from bbfdask.corpus.reading import read_corpus
from bbfdask.corpus.sides import sessions
from bbfdask.files import File
from bbfdask.pipeline.audio import bandwidth_notes, choose_rate, find_clips, no_speech
from bbfdask.pipeline.clusters import Cluster, as_cluster
from bbfdask.pipeline.describing import of_recordings
from bbfdask.pipeline.engine import Engine
from bbfdask.pipeline.progress import Progress
from bbfdask.pipeline.runner import Runner
from bbfdask.pipeline.settings import corpus_options
from bbfdask.store.workspace import Workspace

if TYPE_CHECKING:
    from distributed import Client


def _contradictions(utterances: pd.DataFrame, clips: Mapping[str, Clip]) -> list[str]:
    names = defaultdict(list)
    for name, clip in clips.items():
        names[clip.content].append(name)
    found = [
        f"The same audio is there under several names: {', '.join(same)}" for same in names.values() if len(same) > 1
    ]
    sexes = utterances[(utterances["sex"] != "") & (utterances["speaker"] != "")].groupby("speaker")["sex"].nunique()
    spellings = defaultdict(list)
    for speaker in utterances["speaker"].unique():
        spellings[unicodedata.normalize("NFKC", speaker).casefold().rstrip(".")].append(speaker)
    found += [f"These count as different speakers: {', '.join(same)}" for same in spellings.values() if len(same) > 1]
    return found + [f"Speaker {speaker} is listed with more than one sex" for speaker in sexes.index[sexes > 1]]


def check(
    corpus: File,
    *,
    settings: Mapping[str, Any] | None = None,
    allow_commands: bool = False,
    cluster: "Cluster | Client | None" = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Decode all of `corpus`. Returns its counts, and under `problems` a line for each fault."""
    options = corpus_options(settings, "sample_rate")
    source = read_corpus(Path(corpus), allow_commands=allow_commands, **options.selection)
    with tempfile.TemporaryDirectory(prefix="bbfdask-") as scratch:
        workspace = Workspace.open(Path(scratch), create=True)
        with Runner(
            as_cluster(cluster), workspace.marker, Progress(quiet=quiet), timeout=options.worker_timeout
        ) as runner:
            clips, faults = find_clips(workspace, runner, source.utterances, options)
            rate = choose_rate(clips, options.sample_rate)
            speech = of_recordings(Engine(workspace, runner, options, {}, {}), rate, list(clips.values())).seconds
    faults |= {
        name: no_speech(name, clip) for (name, clip), seconds in zip(clips.items(), speech, strict=True) if not seconds
    }
    people = source.utterances.assign(session=sessions(source.utterances)).query("speaker != ''")
    n_sessions = people[people["session"] != ""].groupby("speaker")["session"].nunique()
    files = {clip.source: clip for clip in clips.values()}.values()
    return {
        "notes": [*source.notes, *bandwidth_notes({name: clips[name] for name in clips.keys() - faults}, rate)],
        "utterances": len(source.utterances),
        "speakers": people["speaker"].nunique(),
        "sexes": dict(Counter(sex or "unknown" for sex in people.drop_duplicates("speaker")["sex"])),
        "sessions": int(n_sessions.sum()) or None,
        "speakers_with_several_sessions": int((n_sessions > 1).sum()) if len(n_sessions) else None,
        "hours": round(sum(clip.seconds for clip in clips.values()) / 3600, 3),
        "hours_of_speech": round(float(speech.sum()) / 3600, 3),
        "rates": dict(
            Counter(f"{clip.rate} Hz{' (narrowband)' * (clip.narrowband and clip.rate >= 16000)}" for clip in files)
        ),
        "problems": sorted(set(faults.values())) + _contradictions(source.utterances, clips),
    }
