"""From a table of utterances to clips: reading each file once, and finding all that is wrong before any training."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bbfdask.cluster.executor import Executor
from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.audio.probe import Probe, glance, prober_id
from bbfdask.corpus.audio.regions import read_regions
from bbfdask.corpus.audio.sources import MISSING, AudioError, Command, Source, stamp
from bbfdask.corpus.model import TRANSCRIPT_COLUMNS
from bbfdask.engine.plan import Plan, Task
from bbfdask.engine.sizing import shares
from bbfdask.engine.tasks import probe_files
from bbfdask.errors import InputError, UnseenFileError, listing
from bbfdask.experiment.options import Options
from bbfdask.matrices import stretches
from bbfdask.progress import Progress
from bbfdask.store.journal import Journal
from bbfdask.store.workspace import Workspace
from bbfdask.usage import Cost

_BATCH_BYTES = 2**24
_OPENING_BYTES = 2**15  # what opening a file costs, as so much more to read
_BYTE_SECONDS = 7e-8  # to check a byte of compressed audio
_DRY_SECONDS = 30


class Facts(NamedTuple):
    """A source's `stamp`, and what was found in it then."""

    stamp: list[int]
    probe: Probe


class _Remembered:
    """The facts that earlier runs found in files. Those found by other code or other decoders are not trusted."""

    def __init__(self, workspace: Workspace) -> None:
        self._journal = Journal(workspace.store / "audio.jsonl")
        self._entries = self._journal.read(tidy=not workspace.is_dry)

    def get(self, source: Source, now: list[int]) -> Facts | None:
        """Return the facts about `source`, if it had the stamp `now` when they were found."""
        match self._entries.get(str(source)):
            case [prober, then, fields] if (prober, then) == (prober_id(), now) and len(fields) == len(Probe._fields):
                return Facts(now, Probe(*fields))
        return None

    def add(self, found: Mapping[Source, Facts | str]) -> None:
        # Nothing tells when a command's output changes, so only files are remembered.
        files = {each: facts for each, facts in found.items() if isinstance(each, Path) and isinstance(facts, Facts)}
        self._journal.add({str(path): [prober_id(), *facts] for path, facts in files.items()})


def _checked_here(batches: Mapping[Task, list[Source]], progress: Progress) -> Iterator[tuple[Task, list]]:
    """Do the tasks of a dry run, for as long as one may wait for it. Of the other files, read only the headers."""
    until, n_unread = time.monotonic() + _DRY_SECONDS, 0
    for task, sources in batches.items():
        results = []
        for source in sources:
            if time.monotonic() < until:
                results += probe_files([source])
            else:
                results += probe_files([source], glance)
                n_unread += 1
        yield task, results
    if n_unread:
        progress.say(f"Of {n_unread:,} files, only the headers were read. `bbfdask check` decodes them all.")


def _probed(executor: Executor, stamps: Mapping[Source, list[int]]) -> Iterator[dict[Source, Facts | str]]:
    """Yield what the workers find in the sources that have these `stamps`, a batch at a time."""
    sources, plan = list(stamps), Plan()
    sizes = np.array([each[0] + _OPENING_BYTES if each else _BATCH_BYTES / 8 for each in stamps.values()])
    step, parts = plan.step("check-audio"), stretches(shares(sizes, _BATCH_BYTES, executor.count_workers()), 1)
    batches = {
        step.add(probe_files, sources[part], answers=True, cost=Cost(sizes[part].sum() * _BYTE_SECONDS)): sources[part]
        for part in parts
    }
    answers = executor.answers(plan)
    for task, results in _checked_here(batches, executor.progress) if executor.is_dry else answers:
        found: dict[Source, Facts | str] = {}
        for source, result in zip(batches[task], results, strict=True):
            if isinstance(result, UnseenFileError):
                executor.require_shared(result)
                result = MISSING
            found[source] = result if isinstance(result, str) else Facts(stamps[source], result)
        yield found


def probe_all(workspace: Workspace, executor: Executor, sources: Sequence[Source]) -> dict[Source, Facts | str]:
    """Each source's facts, or its fault. A file whose stamp has not changed is not read again."""
    remembered, found, unread = _Remembered(workspace), dict[Source, Facts | str](), {}
    for source in sources:
        try:
            now = stamp(source)
        except AudioError as error:
            found[source] = str(error)
            continue
        if facts := remembered.get(source, now):
            found[source] = facts
        else:
            unread[source] = now
    if not unread:
        return found
    for batch in _probed(executor, unread):
        if not workspace.is_dry:
            remembered.add(batch)
        found |= batch
    return found


def find_clips(
    workspace: Workspace, executor: Executor, utterances: pd.DataFrame, options: Options
) -> tuple[dict[str, Clip], dict[str, str]]:
    """The clip of each usable utterance, and a line about each of the others."""
    sources = [
        Command(command) if command else Path(path)
        for path, command in zip(utterances["path"], utterances["command"], strict=True)
    ]
    facts = probe_all(workspace, executor, list(dict.fromkeys(sources)))
    if options.channel:
        has_several = [not isinstance(fact := facts[source], str) and len(fact.probe.hashes) > 1 for source in sources]
        unnamed = (utterances["channel"] == "") & np.array(has_several)
        utterances = utterances.assign(channel=utterances["channel"].mask(unnamed, options.channel))
    regions = read_regions(options.speech_labels, utterances) if options.speech_labels else None
    columns = [utterances[name].tolist() for name in ("channel", "start", "end")]
    clips, problems = {}, {}
    for name, source, channel, start, end in zip(utterances.index, sources, *columns, strict=True):
        try:
            if isinstance(fact := facts[source], str):
                raise AudioError(fact)
            clips[name] = Clip.cut(
                source, *fact, channel=channel,
                start=None if math.isnan(start) else start, end=None if math.isnan(end) else end,
                regions=None if regions is None else regions.get(name, ()),
            )  # fmt: skip
        except AudioError as error:
            problems[name] = f"{source} {error}"
    return clips, problems


def with_transcripts(clips: dict[str, Clip], utterances: pd.DataFrame) -> dict[str, Clip]:
    """Return `clips`, each with the transcript that the corpus has for it in the first of its `TRANSCRIPT_COLUMNS`."""
    if not (columns := [name for name in TRANSCRIPT_COLUMNS if name in utterances]):
        return clips
    texts = utterances[columns[0]].fillna("").astype("str").to_dict()
    return {name: replace(clip, transcript=texts[name].strip() or None) for name, clip in clips.items()}


def no_speech(name: str, clip: Clip) -> str:
    reason = (
        "it is silent, too short, or holds only other sounds"
        if clip.regions is None
        else "the speech labels mark none in it"
    )
    return f"{clip.source} has no speech in utterance {name}: {reason}"


def choose_rate(clips: Mapping[str, Clip], setting: int | None) -> int:
    """The run's one sample rate: the `setting`, or else the one that suits most utterances."""
    n_narrowband = sum(clip.narrowband for clip in clips.values())
    return setting or (8000 if 2 * n_narrowband >= len(clips) > 0 else 16000)


def bandwidth_notes(clips: Mapping[str, Clip], rate: int) -> list[str]:
    """For a corpus that mixes bandwidths, a line on the files that do not suit `rate`."""
    files = {clip.source: clip.narrowband for clip in clips.values()}
    others = [str(source) for source, narrowband in files.items() if narrowband == (rate >= 16000)]
    if len(others) in (0, len(files)):
        return []
    some = f"The run is at {rate} Hz. {len(others):,} of {len(files):,} files, such as {min(others)},"
    if rate < 16000:
        return [f"{some} are wideband, and lose their treble. Use --set sample_rate=16000 to keep it."]
    return [
        f"{some} are narrowband. They are used as telephone speech, with nothing above 4 kHz. "
        "Use --set sample_rate=8000 to treat all files so."
    ]


def refuse_bad(problems: Mapping[str, str]) -> None:
    if lines := sorted(set(problems.values())):
        raise InputError(
            f"{len(lines):,} recording(s) cannot be used. Mend or remove them, or add --skip-bad to leave them out; "
            f"the work done so far is kept:{listing(lines, len(lines), most=len(lines))}"
        )
