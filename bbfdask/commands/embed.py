"""Taking a trained system's vectors to other tools."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bbfdask.cluster.clusters import Cluster, as_cluster
from bbfdask.cluster.runner import Runner
from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.reading import read_corpus
from bbfdask.corpus.vectors import check_target, write_vectors
from bbfdask.engine import tasks
from bbfdask.engine.planner import clip_packs
from bbfdask.engine.trained import Trained
from bbfdask.errors import InputError
from bbfdask.experiment.options import corpus_options
from bbfdask.experiment.survey import find_clips, no_speech, refuse_bad
from bbfdask.files import File
from bbfdask.frontend.vad import marked
from bbfdask.progress import Progress
from bbfdask.stages.vectors import Similarity
from bbfdask.store.workspace import Workspace

if TYPE_CHECKING:
    from distributed import Client


def extract(scorer: Similarity, fits: tasks.Fits, clips: Sequence[Clip], raw: bool) -> dict[str, np.ndarray]:
    """On a worker: the vector of each clip that has speech, by content."""
    fitted, vectors = tasks.load_fits(fits), {}
    for clip in clips:
        with tasks.listening(clip, tasks.rate_of(scorer.source)) as waveform:
            rows = tasks.through(scorer.source, waveform, clip.content, fitted)
            has_speech = bool(marked(waveform).regions)
        if has_speech and len(rows):
            vectors[clip.content] = (rows if raw else scorer.backend.apply(rows, fitted))[0].astype(np.float32)
    return vectors


def embed(
    folder: File,
    corpus: File,
    out: File | None = None,
    *,
    system: str | None = None,
    raw: bool = False,
    settings: Mapping[str, Any] | None = None,
    cluster: "Cluster | Client | None" = None,
    skip_bad: bool = False,
    allow_commands: bool = False,
    quiet: bool = False,
) -> dict[str, np.ndarray]:
    """The vector of each utterance of `corpus`, by a system trained in `folder`; written to `out`, an .npz or .ark.

    They are as the system compares them or, if `raw`, as they enter its back end.
    """
    workspace, progress = Workspace.open(Path(folder)), Progress(quiet=quiet)
    trained = Trained.open(workspace, system)
    if not isinstance(trained.scorer, Similarity):
        raise InputError(f"{trained.name} makes no vectors. Choose a --system that does, such as bbf-vector.")
    options = corpus_options({"channel": trained.channel, **(settings or {})})
    utterances = read_corpus(Path(corpus), allow_commands=allow_commands, **options.selection).utterances
    if out:
        check_target(Path(out), list(utterances.index))
    runner = Runner(as_cluster(cluster), workspace.marker, progress, timeout=options.worker_timeout)
    with workspace.locked(progress.say), runner:
        clips, problems = find_clips(workspace, runner, utterances, options)
        problems |= {name: fault for name, clip in clips.items() if (fault := trained.fault(clip))}
        refuse_bad({} if skip_bad else problems)
        clips = {name: clip for name, clip in clips.items() if name not in problems}
        packs = list(clip_packs(sorted(clips.values(), key=lambda clip: (str(clip.source), clip.start)), runner))
        jobs = ((i, (trained.scorer, trained.fits, pack, raw)) for i, pack in packs)
        found = {key: row for _, rows in runner.map("embed", extract, jobs, len(packs)) for key, row in rows.items()}
    problems |= {name: no_speech(name, clip) for name, clip in clips.items() if clip.content not in found}
    refuse_bad({} if skip_bad and found else problems)
    for line in sorted(set(problems.values())):
        progress.say(f"Skipped: {line}")
    vectors = {name: found[clip.content] for name, clip in clips.items() if name not in problems}
    if out:
        write_vectors(Path(out), vectors)
    return vectors
