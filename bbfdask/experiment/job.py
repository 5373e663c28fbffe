"""What `run` and `sweep` both start with: a locked workspace, a cluster, and experiments that are ready."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from threadpoolctl import threadpool_limits

from bbfdask.cluster.clusters import Cluster
from bbfdask.cluster.executor import DryExecutor, Executor
from bbfdask.config import unknown
from bbfdask.corpus.lists.sides import crossed
from bbfdask.corpus.lists.trials import Trials
from bbfdask.corpus.reading import read_corpus
from bbfdask.engine.estimates import SamplingEstimator
from bbfdask.engine.planner import Planner
from bbfdask.errors import InputError
from bbfdask.experiment.attempts import Attempts
from bbfdask.experiment.choosing import RunSettings
from bbfdask.experiment.experiment import Experiment
from bbfdask.experiment.forecast import DriverWork, forecast
from bbfdask.experiment.needs import PHRASE_PREFIX, Needs
from bbfdask.experiment.options import Options
from bbfdask.experiment.preparation import Preparation
from bbfdask.experiment.pretrained import Pretrained
from bbfdask.experiment.protocols import ListKeeper, Lists
from bbfdask.experiment.retrying import retry_while_progressing
from bbfdask.experiment.survey import bandwidth_notes
from bbfdask.experiment.system_run import SystemRun
from bbfdask.experiment.unused import has_phrases, idle_cohort_notes, makes_trials, refuse_unused
from bbfdask.files import File, optional_path
from bbfdask.progress import Progress
from bbfdask.stages.system import System
from bbfdask.store.records import RUN, RunRecord
from bbfdask.store.workspace import DryWorkspace, Workspace

T = TypeVar("T")


class Track(NamedTuple):
    """Systems that are measured on the same lists, each with its own experiment. `shared` is the lists' own."""

    systems: dict[str, System]
    experiments: dict[str, Experiment]
    shared: Experiment
    key: Trials | None


class Job(NamedTuple):
    """There is a second track only for text-dependent systems beside others. `notes` are for the user.

    `planner` gives a planner with an empty plan or, in a dry run, always the same one.
    """

    workspace: Workspace
    executor: Executor
    planner: Callable[[], Planner]
    attempts: Attempts
    tracks: list[Track]
    notes: list[str]

    @property
    def progress(self) -> Progress:
        return self.executor.progress

    def note(self, line: str) -> None:
        """Tell the user now, and in the report."""
        self.notes.append(line)
        self.progress.say(line)

    def retrying(self, attempt: Callable[[], T]) -> T:
        return retry_while_progressing(attempt, self.workspace, self.progress)

    def forecast(self, runs: Mapping[str, SystemRun], after: DriverWork) -> dict[str, Any]:
        """Return what a dry run has found, once these `runs` are planned."""
        planner, executor = self.planner(), self.executor
        assert isinstance(executor, DryExecutor)
        executor.run(planner.plan)
        groups = {name: run.groups() for name, run in runs.items()}
        return forecast(executor.tasks, after, groups, self.workspace, executor.cluster, planner.estimator.slowness)


def _refuse_shortened_vectors(options: Options, system: System) -> None:
    if system.supplied and (options.enroll_seconds or options.test_seconds):
        raise InputError("Vectors cannot be shortened, so enroll_seconds and test_seconds do not go with them.")


def _by_prefix(systems: Mapping[str, System], splits: bool) -> dict[str, dict[str, System]]:
    """The systems of each track, by the prefix of its lists. If it `splits`, text-dependent ones get their own."""
    by_phrase = {name: system for name, system in systems.items() if system.text_dependent}
    others = {name: system for name, system in systems.items() if name not in by_phrase}
    return {"": others, PHRASE_PREFIX: by_phrase} if splits and by_phrase and others else {"": dict(systems)}


def _settled(preparation: Preparation, progress: Progress) -> Track:
    """The track, once its audio is checked and the lists that it lacked are saved."""
    lists = preparation.lists
    shared, experiments = retry_while_progressing(preparation.prepared, preparation.workspace, progress)
    saved = lists.save(shared.protocol, list(shared.problems))
    moved = {id(each): each.with_lists_of(saved) for each in (shared, *experiments.values())}
    experiments = {name: moved[id(each)] for name, each in experiments.items()}
    systems = {name: experiments[name].with_feasible_norm(system) for name, system in preparation.systems.items()}
    if any(system.norm != preparation.systems[name].norm for name, system in systems.items()):
        lists.notes.append("The background has too few speakers for a cohort, so scores are not normalized.")
    if not all(isinstance(system, Pretrained) for system in systems.values()):
        lists.notes += bandwidth_notes(shared.clips, shared.rate)
    return Track(systems, experiments, moved[id(shared)], lists.key)


@contextmanager
def open_job(
    corpus: File,
    out: File,
    chosen: RunSettings,
    lists: Lists,
    *,
    one_track: bool = False,
    cluster: Cluster,
    skip_bad: bool,
    allow_overlap: bool,
    allow_commands: bool,
    quiet: bool,
    dry_run: bool,
    performance_report: File | None = None,
) -> Iterator[Job]:
    """With `one_track`, text-dependent systems take the same lists as the others. A `dry_run` changes nothing.

    The dispensable systems are left out if the corpus has no speakers to spare for a background.
    """
    systems, options, dispensable = chosen.systems, chosen.options, chosen.dispensable
    progress, reads_audio = Progress(quiet=quiet), Needs.of(systems, options).audio
    for label, system in systems.items():
        _refuse_shortened_vectors(chosen.own_options.get(label, options), system)
        system.require_trainable()
    source = read_corpus(Path(corpus), allow_commands=allow_commands, audio=reads_audio, **options.selection)
    texts = source.utterances.columns.drop(["start", "end"])
    if strange := [column for each in options.by for column in crossed(each, texts) if column not in texts]:
        raise unknown("text column in the corpus named", strange[0], texts)
    refuse_unused(options, systems.values(), lists, source)
    notes = idle_cohort_notes(systems.values())
    splits = options.by_phrase is None and not one_track and makes_trials(lists, source) and has_phrases(source)
    if PHRASE_PREFIX in (groups := _by_prefix(systems, splits)):
        notes.append(
            f"{', '.join(groups[PHRASE_PREFIX])} is measured on lists by phrase, and the other systems on their own. "
            "To compare and fuse them all on the same lists, set by_phrase to true or false."
        )
    workspace = (DryWorkspace if dry_run else Workspace).open(Path(out), create=True)
    with workspace.locked(progress.say), ExitStack() as stack:
        attempts = Attempts(workspace, progress)
        if dry_run:
            stack.enter_context(threadpool_limits(1))  # the samples are timed as a worker would run them
            executor: Executor = DryExecutor(cluster, workspace.marker, progress)
            new_planner: Callable[[], Planner] = cache(
                partial(Planner, workspace, executor.count_workers, SamplingEstimator())
            )
        else:
            stack.enter_context(attempts.followed(f"{', '.join(systems)} on {corpus}"))
            report = optional_path(performance_report)
            executor = Executor(cluster, workspace.marker, progress, timeout=options.worker_timeout, report=report)
            new_planner = partial(Planner, workspace, executor.count_workers)
        preparations = []
        for prefix, group in groups.items():
            needs = Needs.of(group, options, prefix, dispensable)
            keeper = ListKeeper(source, lists, options, needs, workspace, allow_commands)
            if keeper.lacks_background and dispensable:
                group = {name: system for name, system in group.items() if name not in dispensable}
                notes.append(f"{', '.join(dispensable)} is left out: the corpus has too few speakers to train it on.")
            preparations.append(
                Preparation(
                    systems=group, options=options, needs=needs, workspace=workspace, executor=executor,
                    own_options=chosen.own_options, new_planner=new_planner, lists=keeper,
                    has_given_background=bool(lists.background), skip_bad=skip_bad, allow_overlap=allow_overlap,
                )
            )  # fmt: skip
        source.require_speakers()  # after the lists are read, whose labels may show the cause better
        workspace.record(RUN, RunRecord(state="checking the audio"))
        progress.remaining.is_whole = False
        with executor:
            tracks = [_settled(each, progress) for each in preparations]
            notes = list(dict.fromkeys([*notes, *(line for each in preparations for line in each.lists.notes)]))
            for line in notes:
                progress.say(line)
            yield Job(workspace, executor, new_planner, attempts, tracks, notes)
        last = workspace.recall(RUN)
        workspace.record(RUN, RunRecord(state="finished", systems=last.systems if last else {}))
