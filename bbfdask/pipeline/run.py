"""A whole experiment: from a corpus to scores, metrics and a report."""

import platform
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from bbfdask.corpus.leaks import Overlaps
from bbfdask.corpus.reading import read_corpus
from bbfdask.errors import InputError, listing
from bbfdask.files import write_json
from bbfdask.pipeline import results
from bbfdask.pipeline.audio import choose_rate, find_clips, no_speech
from bbfdask.pipeline.clusters import Cluster, as_cluster
from bbfdask.pipeline.engine import Engine
from bbfdask.pipeline.experiment import Experiment
from bbfdask.pipeline.progress import Progress
from bbfdask.pipeline.protocols import Lists, Planner
from bbfdask.pipeline.runner import Runner, WorkersLostError
from bbfdask.pipeline.settings import RunSettings, resolve, unknown
from bbfdask.pipeline.system_run import SystemRun
from bbfdask.pipeline.version import build_id
from bbfdask.store.groups import DamagedError, discard
from bbfdask.store.workspace import Workspace
from bbfdask.systems.stages import PerUtterance, front_end, upstream

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
File = str | PathLike[str]
_FRUITLESS_TRIES = 3
_LIBRARIES = ("numpy", "scipy", "numba", "dask", "distributed", "zarr", "soundfile", "soxr")


def _persist(attempt: Callable[[], T], workspace: Workspace, progress: Progress) -> T:
    """Try again after lost workers or damaged files, for as long as the tries add something to the store."""
    seen, n_fruitless = set[Path](), 0
    while True:
        try:
            return attempt()
        except (DamagedError, WorkersLostError) as error:
            stored = set(workspace.store.glob("*/*/*.zarr"))
            n_fruitless, seen = 0 if stored - seen else n_fruitless + 1, seen | stored
            if n_fruitless >= _FRUITLESS_TRIES:
                raise
            if isinstance(error, DamagedError):
                discard(error.path)
                progress.say(f"{error.path} is damaged; computing it again.")


def _state_disk(experiment: Experiment, settings: RunSettings, workspace: Workspace, progress: Progress) -> None:
    recipes = [system.recipe(experiment.context) for system in settings.systems.values()]
    stages = {stage for recipe in recipes for stage in upstream(recipe) if isinstance(stage, PerUtterance)}
    seconds = [experiment.clips[name].seconds for name in {*experiment.evaluated, *experiment.background}]
    n_trials = sum(len(each) for each in experiment.protocol.lists)
    needed = sum(stage.nbytes(float(np.mean(seconds))) for stage in stages) * len(seconds) + 100 * n_trials * len(
        recipes
    )
    progress.say(
        f"{len(seconds):,} utterances ({sum(seconds) / 3600:.2f} h at {experiment.rate} Hz), "
        f"{len(experiment.clients):,} models, {n_trials:,} trials, "
        f"{experiment.context.n_speakers:,} background speakers."
    )
    progress.say(
        f"Disk: needs up to about {needed / 1e9:.2f} GB in all; "
        f"{shutil.disk_usage(workspace.root).free / 1e9:.1f} GB is free."
    )


def _refuse_bad(problems: Mapping[str, str]) -> None:
    if lines := sorted(set(problems.values())):
        raise InputError(
            f"{len(lines):,} recording(s) cannot be used. Mend or remove them, or add --skip-bad to leave them out; "
            f"the work done so far is kept:{listing(lines, len(lines), most=len(lines))}"
        )


def _prepare(
    planner: Planner, settings: RunSettings, workspace: Workspace, runner: Runner, skip_bad: bool, allow_overlap: bool
) -> Experiment:
    """Look at all the audio, and stop at whatever is wrong with it or with the protocol."""
    options = settings.options
    clips, problems = find_clips(workspace, runner, planner.needed, options)
    try:
        _refuse_bad({} if clips else problems)
        protocol = planner.complete(Overlaps(clips))
        experiment = Experiment(
            planner.utterances, protocol, clips, problems, choose_rate(clips, options.sample_rate), options.seed
        )
        experiment.leaks(allow_overlap)
        for system in settings.systems.values():
            experiment.divide(system)
    except InputError:
        _refuse_bad({} if skip_bad else problems)  # the likelier cause
        raise
    _state_disk(experiment, settings, workspace, runner.progress)
    names, engine, silent = (
        sorted({*experiment.evaluated, *experiment.background}),
        Engine(workspace, runner, options, {}),
        dict[str, str](),
    )
    for stage in dict.fromkeys(
        front_end(system.recipe(experiment.context).source) for system in settings.systems.values()
    ):
        items = engine.utterances(stage, [clips[name] for name in names])
        silent |= {
            name: no_speech(name, clips[name]) for name, item in zip(names, items, strict=True) if not item.n_rows
        }
    _refuse_bad({} if skip_bad else problems | silent)
    return experiment.without(silent) if silent else experiment


def _train_and_score(
    experiment: Experiment,
    lists: Sequence[results.TrialList],
    settings: RunSettings,
    workspace: Workspace,
    runner: Runner,
) -> tuple[dict[str, list[np.ndarray]], dict[str, Any]]:
    trials = [each.trials for each in lists]
    runs = {
        name: SystemRun(system, experiment, trials, workspace, runner, settings.options)
        for name, system in settings.systems.items()
    }
    workspace.record(
        "run", {"state": "training and scoring", "systems": {name: each.plan() for name, each in runs.items()}}
    )
    return {name: each.scores() for name, each in runs.items()}, {name: each.trained() for name, each in runs.items()}


def run(
    corpus: File,
    out: File,
    *,
    systems: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    config: File | None = None,
    background: File | None = None,
    enroll: File | None = None,
    trials: Sequence[File] | File = (),
    key: File | None = None,
    dev_trials: File | None = None,
    cluster: "Cluster | Client | None" = None,
    skip_bad: bool = False,
    allow_overlap: bool = False,
    allow_commands: bool = False,
    performance_report: File | None = None,
    note: str | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Train `systems`, score the trials, and write scores, metrics.json and report.html under `out`.

    The arguments are those of `bbfdask run`; `settings` maps ``[SYSTEM.]KEY`` to values. `cluster` may be your own
    `distributed.Client`; by default a local one is started. `note` heads the report. Returns what metrics.json holds.
    """
    began, progress = time.monotonic(), Progress(quiet=quiet)
    chosen = resolve([systems] if isinstance(systems, str) else systems, settings, _path(config))
    options = chosen.options
    listed = [Path(each) for each in ([trials] if isinstance(trials, str | PathLike) else trials)]
    lists = Lists(_path(background), _path(enroll), listed, _path(dev_trials), _path(key))
    source = read_corpus(Path(corpus), allow_commands=allow_commands, **options.selection)
    if strange := [column for column in options.by if column not in source.utterances or column in ("start", "end")]:
        raise unknown("text column in the corpus named", strange[0], source.utterances.columns.drop(["start", "end"]))
    workers = as_cluster(cluster)
    workspace = Workspace.open(Path(out), create=True)
    with workspace.locked(progress.say):
        planner = Planner(source, lists, options, workspace, allow_commands)
        workspace.record("run", {"state": "checking the audio"})
        with Runner(
            workers, workspace.marker, progress, timeout=options.worker_timeout, report=_path(performance_report)
        ) as runner:
            experiment = _persist(
                lambda: _prepare(planner, chosen, workspace, runner, skip_bad, allow_overlap), workspace, progress
            )
            experiment = experiment.on(planner.save(experiment.protocol, list(experiment.problems)))
            for line in planner.notes:
                progress.say(line)
            ready = results.prepare_lists(experiment, planner.key, workspace, key_selects=bool(options.condition))

            scores, trained = _persist(
                lambda: _train_and_score(experiment, ready, chosen, workspace, runner), workspace, progress
            )
        with progress.timing("metrics"):
            calibrations = results.calibrate(ready, scores, options.calibration_prior)
            measured, drawn = results.write_lists(workspace, ready, scores, calibrations, options)
        results.keep_trained(workspace, experiment, trained, calibrations, options.channel)
        metrics: dict[str, Any] = {
            "corpus": str(corpus),
            "inputs": {
                name: [str(p) for p in (v if name == "trials" else [v]) if p] for name, v in vars(lists).items()
            },
            "note": note,
            "notes": planner.notes,
            "seed": options.seed,
            "sample_rate": experiment.rate,
            "lists": measured,
            "calibration": {name: each._asdict() for name, each in calibrations.items()},
            "skipped": {
                "files": sorted(set(experiment.problems.values())),
                "trials": sum(each.facts["skipped_trials"] for each in ready),
            },
            "allowed_overlap": experiment.leaks(True),
            "options": options.model_dump(mode="json"),
            "systems": {name: system.model_dump(mode="json") for name, system in chosen.systems.items()},
            "versions": {"bbfdask": build_id(), "python": platform.python_version()}
            | {name: version(name) for name in _LIBRARIES},
            "stages": progress.stages,
        }
        with progress.timing("report"):
            from bbfdask.report.page import write_report  # Matplotlib is slow to import

            write_report(workspace.root, metrics, drawn)
        metrics["seconds"] = round(time.monotonic() - began, 3)
        write_json(workspace.root / "metrics.json", metrics)
        workspace.record("run", workspace.recall("run") | {"state": "finished"})
    return metrics


def _path(file: File | None) -> Path | None:
    return None if file is None else Path(file)
