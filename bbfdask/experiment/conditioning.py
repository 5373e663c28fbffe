"""Hearing a run's development trials again in random conditions, for the calibration to learn from."""

from collections.abc import Iterator, Sequence

import numpy as np

from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine.planner import Planner
from bbfdask.engine.reading import Lacking
from bbfdask.experiment import describing
from bbfdask.experiment.detours import detours
from bbfdask.experiment.entries import Entry
from bbfdask.experiment.hearing import Hearing
from bbfdask.experiment.job import Job
from bbfdask.experiment.listening import Listener
from bbfdask.experiment.pairing import count_conditions, with_conditions, without_silence
from bbfdask.experiment.several_voices import by_voice
from bbfdask.stages.describing import Describe

_LEAST_SECONDS = 0.09  # of speech in a cut: more than a frame


def _by_voice(job: Job, entry: Entry) -> Entry:
    if not (entry.experiment.options.splits_tests and entry.reads_audio) or job.executor.is_dry:
        return entry
    targets = entry.lessons.rows[entry.lessons.is_target] if entry.lessons else np.empty(0, int)
    pairing, folding = by_voice(Hearing(job.workspace, job.executor), entry.pairing, targets)
    return entry._replace(pairing=pairing, folding=folding)


def _with_conditions(entry: Entry) -> Entry:
    if not entry.dev or not entry.reads_audio:
        return entry
    options = entry.experiment.options
    how_many = count_conditions(options, entry.dev.n_speakers)
    pairing, lessons = with_conditions(entry.pairing, entry.dev.lessons, how_many, options.seed)
    return entry._replace(pairing=pairing, lessons=lessons)


def _made(entry: Entry) -> list[Clip]:
    return [clip for clip in entry.pairing.clips if clip.alterations]


def _audio_lacking(planner: Planner, entry: Entry) -> Iterator[Lacking]:
    specs = [spec for spec in entry.pairing.specs if spec.clips[0].alterations]
    tests = [clip for clip in entry.pairing.tests if clip.alterations]
    for system in entry.systems.values():
        yield from Listener(planner, system, entry.experiment).for_trials(specs, tests, decoys=True)
    yield planner.lacking(Describe(entry.experiment.rate), _made(entry))


def in_conditions(job: Job, entries: Sequence[Entry]) -> list[Entry]:
    """Return `entries` with their development trials also in random conditions, where they have such and read audio.

    A random cut may hold no speech, so this is the last of the survey: it listens to the new clips. Tests of several
    voices are first taken apart, since a cut of one might hold the wrong voice.
    """
    planner, entries = job.planner(), [_with_conditions(_by_voice(job, entry)) for entry in entries]
    conditioned = {position: entry for position, entry in enumerate(entries) if entry.has_conditions}
    aside = [detour.entry for _, detour in detours(list(conditioned.values())) if detour.entry.has_conditions]
    planner.read_audio(each for entry in [*conditioned.values(), *aside] for each in _audio_lacking(planner, entry))
    heard = {
        position: (made := _made(entry), describing.plan_recordings(planner, entry.experiment.rate, made))
        for position, entry in conditioned.items()
    }
    job.executor.run(planner.plan)
    if job.executor.is_dry:
        return entries
    for position, (made, planned) in heard.items():
        seconds, entry = describing.read_descriptions(planned).seconds, entries[position]
        silent = {clip.content for clip, speech in zip(made, seconds, strict=True) if speech < _LEAST_SECONDS}
        assert entry.lessons
        pairing, lessons = without_silence(entry.pairing, entry.lessons, silent)
        entries[position] = entry._replace(pairing=pairing, lessons=lessons)
    return entries
