"""From a table of utterances to clips: reading each file once, and finding all that is wrong before any training."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bbfdask.cluster.runner import Runner, UnseenFileError
from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.audio.probe import Probe, prober_id
from bbfdask.corpus.audio.regions import read_regions
from bbfdask.corpus.audio.sources import MISSING, AudioError, Command, Source, stamp
from bbfdask.engine import tasks
from bbfdask.engine.planner import batches
from bbfdask.errors import InputError, listing
from bbfdask.experiment.options import Options
from bbfdask.store.workspace import Workspace

_BATCH_BYTES = 2**24
_SAVE_SECONDS = 30
Facts = tuple[list[int], Probe]  # a source's stamp, and what was found in it


class _Remembered:
    """The facts that earlier runs found in files. Those found by other code or other decoders are not trusted."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._saved = workspace, time.monotonic()
        # An entry is the prober's id, the file's stamp and the fields of its `Probe`.
        self._files = {name: entry for name, entry in workspace.recall("audio").items() if entry[:1] == [prober_id()]}

    def get(self, source: Source, now: list[int]) -> Facts | None:
        """The facts about `source`, if it had the stamp `now` when they were found."""
        entry = self._files.get(str(source))
        return (now, Probe(*entry[2])) if entry and entry[1] == now else None

    def add(self, source: Source, facts: Facts) -> None:
        if isinstance(source, Path):  # nothing tells when a command's output changes
            self._files[str(source)] = [prober_id(), *facts]
        if time.monotonic() - self._saved > _SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        self._workspace.record("audio", self._files)
        self._saved = time.monotonic()


def _probed(runner: Runner, stamps: Mapping[Source, list[int]]) -> Iterator[tuple[Source, Probe | str]]:
    """What the workers find in each source, as it comes."""
    sizes = [each[0] + 2**15 if each else _BATCH_BYTES / 8 for each in stamps.values()]
    groups = batches(list(stamps), sizes, _BATCH_BYTES, runner.n_workers)
    jobs = ((i, (group,)) for i, group in enumerate(groups))
    for i, results in runner.map("check-audio", tasks.probe_files, jobs, len(groups)):
        for source, result in zip(groups[i], results, strict=True):
            if isinstance(result, UnseenFileError):
                runner.require_shared(result)
                result = MISSING
            yield source, result


def _probe_all(workspace: Workspace, runner: Runner, sources: Sequence[Source]) -> dict[Source, Facts | str]:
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
    try:
        for source, result in _probed(runner, unread):
            if isinstance(result, str):
                found[source] = result
            else:
                found[source] = facts = unread[source], result
                remembered.add(source, facts)
    finally:
        remembered.save()
    return found


def find_clips(
    workspace: Workspace, runner: Runner, utterances: pd.DataFrame, options: Options
) -> tuple[dict[str, Clip], dict[str, str]]:
    """The clip of each usable utterance, and a line about each of the others."""
    sources = [
        Command(command) if command else Path(path)
        for path, command in zip(utterances["path"], utterances["command"], strict=True)
    ]
    facts = _probe_all(workspace, runner, list(dict.fromkeys(sources)))
    if options.channel:
        has_several = [not isinstance(fact := facts[source], str) and len(fact[1].hashes) > 1 for source in sources]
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
