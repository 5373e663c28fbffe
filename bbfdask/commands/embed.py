"""Taking a trained system's vectors to other tools."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from bbfdask.cluster.choosing import Placement, cluster_of
from bbfdask.cluster.executor import Executor
from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.reading import read_corpus
from bbfdask.corpus.vectors import check_target, write_vectors
from bbfdask.engine.estimates import Estimator
from bbfdask.engine.panel import for_band
from bbfdask.engine.plan import Plan
from bbfdask.engine.sizing import by_duration, in_file_order
from bbfdask.engine.tasks import extract_vectors
from bbfdask.errors import InputError
from bbfdask.experiment.in_memory import Table, as_files
from bbfdask.experiment.options import corpus_options
from bbfdask.experiment.survey import find_clips, no_speech, refuse_bad
from bbfdask.experiment.trained.stored_system import StoredSystem
from bbfdask.files import File
from bbfdask.progress import Progress
from bbfdask.stages.vectors import Similarity
from bbfdask.store.workspace import Workspace


def _vectors(executor: Executor, stored: StoredSystem, clips: Sequence[Clip], raw: bool) -> dict[str, np.ndarray]:
    """Return the vector of each of `clips` that has speech, by its content."""
    clips, step = in_file_order(clips), Plan().step("embed")
    for part in by_duration(clips, executor.count_workers()):
        cost = Estimator().reading([(stored.scorer.source, clips[part])])
        step.add(extract_vectors, stored.scorer, stored.fit_paths, clips[part], raw, answers=True, cost=cost)
    return {content: vector for _, found in executor.answers(step.plan) for content, vector in found.items()}


def embed(
    folder: File,
    corpus: Table,
    out: File | None = None,
    *,
    system: str | None = None,
    raw: bool = False,
    settings: Mapping[str, Any] | None = None,
    pattern: str | None = None,
    skip_bad: bool = False,
    allow_commands: bool = False,
    quiet: bool = False,
    **place: Unpack[Placement],
) -> dict[str, np.ndarray]:
    """Make a vector of each utterance of a corpus, with a system that a run has trained.

    Parameters
    ----------
    folder : path
        The run's workspace.
    corpus : path or DataFrame
        The utterances, in any format that `run` takes.
    out : path, optional
        An .npz or a Kaldi .ark to write the vectors to.
    system : str, optional
        A trained system that makes vectors; by default, the last run's first. builtin takes its telephone version
        for all, if any recording is narrowband.
    raw : bool
        Whether to give the vectors as they enter the back end, and not as the system compares them.
    settings : mapping, optional
        Settings for reading the corpus, such as ``channel``.
    pattern, skip_bad, allow_commands, quiet, **place
        As for `run`.

    Returns
    -------
    dict
        A float32 vector for each utterance's id.

    Examples
    --------
    >>> vectors = bbfdask.embed("work", "new-recordings", "vectors.npz")  # doctest: +SKIP
    """
    workspace, progress = Workspace.open(Path(folder)), Progress(quiet=quiet)
    stored = StoredSystem.open(workspace, system)
    if not isinstance(stored.scorer, Similarity):
        raise InputError(f"{stored.name} makes no vectors. Choose a --system that does, such as bbf-vector.")
    with as_files(folder) as in_memory:
        options = corpus_options({"channel": stored.channel, **in_memory.settings(settings, pattern=pattern)})
        source = read_corpus(
            Path(in_memory.corpus(corpus, "embedded")), allow_commands=allow_commands, **options.selection
        )
    utterances = source.utterances
    if out:
        check_target(Path(out), list(utterances.index))
    executor = Executor(cluster_of(place, folder), workspace.marker, progress, timeout=options.worker_timeout)
    with workspace.locked(progress.say), executor:
        clips, problems = find_clips(workspace, executor, utterances, options)
        if len(stored.versions) > 1:  # vectors of two versions cannot be compared
            stored = for_band(stored.versions, narrowband=any(clip.narrowband for clip in clips.values()))
            progress.say(f"These are {stored.name}'s vectors at {stored.rate} Hz. Compare them only with their like.")
        problems |= {name: fault for name, clip in clips.items() if (fault := stored.trained.fault(clip))}
        if not skip_bad:
            refuse_bad(problems)
        clips = {name: clip for name, clip in clips.items() if name not in problems}
        found = _vectors(executor, stored, list(clips.values()), raw)
    problems |= {name: no_speech(name, clip) for name, clip in clips.items() if clip.content not in found}
    if not (skip_bad and found):
        refuse_bad(problems)
    for line in sorted(set(problems.values())):
        progress.say(f"Skipped: {line}")
    vectors = {name: found[clip.content] for name, clip in clips.items() if name not in problems}
    if out:
        write_vectors(Path(out), vectors)
    return vectors
