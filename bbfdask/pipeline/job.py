"""What `run` and `sweep` both start with: a locked workspace, a cluster, and an experiment that is ready."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from bbfdask.corpus.reading import read_corpus
from bbfdask.errors import InputError
from bbfdask.files import File, optional_path
from bbfdask.pipeline.audio import bandwidth_notes
from bbfdask.pipeline.clusters import Cluster, as_cluster
from bbfdask.pipeline.config import unknown
from bbfdask.pipeline.experiment import Experiment
from bbfdask.pipeline.needs import Needs
from bbfdask.pipeline.preparation import Preparation
from bbfdask.pipeline.progress import Progress
from bbfdask.pipeline.protocols import Lists, Planner
from bbfdask.pipeline.runner import Runner, WorkersLostError
from bbfdask.pipeline.settings import Options
from bbfdask.store.groups import DamagedError, discard
from bbfdask.store.workspace import Workspace
from bbfdask.systems.base import System

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
_FRUITLESS_TRIES = 3


def persist(attempt: Callable[[], T], workspace: Workspace, progress: Progress) -> T:
    """Try again after lost workers or damaged files, for as long as the tries add to the store or find new damage."""
    seen, damaged, n_fruitless = set[Path](), set[Path](), 0
    while True:
        try:
            return attempt()
        except (DamagedError, WorkersLostError) as error:
            stored = set(workspace.store.glob("*/*/*.zarr"))
            is_new_damage = isinstance(error, DamagedError) and error.path not in damaged
            n_fruitless, seen = 0 if stored - seen or is_new_damage else n_fruitless + 1, seen | stored
            if n_fruitless >= _FRUITLESS_TRIES:
                raise
            if isinstance(error, DamagedError):
                damaged.add(error.path)
                discard(error.path)
                progress.say(f"{error.path} is damaged; computing it again.")


class Job(NamedTuple):
    workspace: Workspace
    runner: Runner
    planner: Planner
    experiment: Experiment
    needs: Needs


def refuse_shortened_vectors(options: Options, needs: Needs) -> None:
    if needs.vectors and (options.enroll_seconds or options.test_seconds):
        raise InputError("Vectors cannot be shortened, so enroll_seconds and test_seconds do not go with them.")


@contextmanager
def open_job(
    corpus: File,
    out: File,
    systems: Collection[System],
    options: Options,
    lists: Lists,
    *,
    cluster: "Cluster | Client | None",
    skip_bad: bool,
    allow_overlap: bool,
    allow_commands: bool,
    quiet: bool,
    performance_report: File | None = None,
) -> Iterator[Job]:
    progress, needs = Progress(quiet=quiet), Needs.of(systems, options)
    refuse_shortened_vectors(options, needs)
    source = read_corpus(Path(corpus), allow_commands=allow_commands, audio=needs.audio, **options.selection)
    if strange := [column for column in options.by if column not in source.utterances or column in ("start", "end")]:
        raise unknown("text column in the corpus named", strange[0], source.utterances.columns.drop(["start", "end"]))
    workers, workspace = as_cluster(cluster), Workspace.open(Path(out), create=True)
    with workspace.locked(progress.say):
        planner = Planner(source, lists, options, needs, workspace, allow_commands)
        workspace.record("run", {"state": "checking the audio"})
        report = optional_path(performance_report)
        with Runner(workers, workspace.marker, progress, timeout=options.worker_timeout, report=report) as runner:
            preparation = Preparation(systems, options, needs, planner, workspace, runner, skip_bad, allow_overlap)
            experiment = persist(preparation.experiment, workspace, progress)
            experiment = experiment.on(planner.save(experiment.protocol, list(experiment.problems)))
            if any(experiment.suited(system).norm != system.norm for system in systems):
                planner.notes.append("The background has too few speakers for a cohort, so scores are not normalized.")
            planner.notes += bandwidth_notes(experiment.clips, experiment.rate)
            for line in planner.notes:
                progress.say(line)
            yield Job(workspace, runner, planner, experiment, needs)
        workspace.record("run", workspace.recall("run") | {"state": "finished"})
