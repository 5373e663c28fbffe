"""A grid of settings as one job. Its points share one plan, and every stage that they have in common."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import xarray as xr

from bbfdask.cluster.choosing import Placement, cluster_of
from bbfdask.corpus.lists.sides import Sides
from bbfdask.corpus.lists.trials import Trials
from bbfdask.errors import InputError
from bbfdask.experiment.forecast import DriverWork
from bbfdask.experiment.grid import UNNAMED, Grid, read_grid
from bbfdask.experiment.hearing import Hearing
from bbfdask.experiment.in_memory import Table, as_files
from bbfdask.experiment.job import Job, open_job, refuse_shortened_vectors
from bbfdask.experiment.pairing import Pairing
from bbfdask.experiment.several_voices import Folding, by_voice
from bbfdask.experiment.sweep_table import SweepTable
from bbfdask.experiment.system_run import Request, plan_systems
from bbfdask.experiment.training import naming_silent_clips
from bbfdask.experiment.trial_lists import ListNames, TrackLists, TrialList, spans
from bbfdask.experiment.variants import under
from bbfdask.files import File, replacing, write_csv
from bbfdask.keys import number
from bbfdask.report.summary import as_rows
from bbfdask.store.records import RUN, RunRecord
from bbfdask.store.workspace import Workspace


def _labelled_lists(job: Job, n_clients: int | None) -> list[TrialList]:
    """The labelled trials that every point can score.

    With `n_clients`, each list keeps so many of its models, first those that have targets in the most lists.
    """
    (track,), names = job.tracks, ListNames(job.workspace)
    whole, experiment = TrackLists.of(track, names), track.shared
    usable = [whole.usable(each) for each in {id(each): each for each in track.experiments.values()}.values()]
    lists = whole.keeping([np.all(rows, axis=0) for rows in zip(*usable, strict=True)], experiment, "all points")
    names.save()
    kept: list[Trials] = [each.sides.trials for each in lists]
    if unfit := [trials.path for trials in kept if not trials.measurable]:
        raise InputError(f"{unfit[0]}: a sweep needs labelled target and nontarget trials. Give --key.")
    if n_clients:
        targeted = [set(trials.model[trials.label]) for trials in kept]
        keys = {name: spec.key for name, spec in experiment.specs.items()}

        def place(name: str) -> tuple[int, int]:
            return -sum(name in each for each in targeted), number(experiment.options.seed, keys.get(name, name))

        kept = [
            trials[trials.model.isin(sorted(own, key=place)[:n_clients])]
            for trials, own in zip(kept, targeted, strict=True)
        ]
        if unfit := [trials.path for trials in kept if not trials.measurable]:
            raise InputError(f"{unfit[0]} has no nontarget trial among {n_clients} models. Raise --clients.")
    return [
        replace(each, trials=trials, sides=Sides.of(trials, experiment.utterances, experiment.enrolment))
        for each, trials in zip(lists, kept, strict=True)
    ]


def _label(i: int) -> str:
    """What a grid's point is called among the job's systems."""
    return f"point {i + 1}"


def _requests(job: Job, grid: Grid, lists: Sequence[TrialList]) -> tuple[list[Request], list[Folding | None]]:
    """Return what each point scores, and how to fold that if its tests are taken apart by voice."""
    requests, foldings, pairings = [], [], dict[tuple, tuple[Pairing, Folding | None]]()
    for position, point in enumerate(grid.points):
        experiment = under(base := job.tracks[0].experiments[_label(position)], point.options)
        if (likeness := (id(base), point.options.model_dump_json())) not in pairings:
            pairing = Pairing.of([each.trials for each in lists], experiment)
            splits = point.options.splits_tests and not (experiment.vectors or job.executor.is_dry)
            pairings[likeness] = by_voice(Hearing(job.workspace, job.executor), pairing) if splits else (pairing, None)
        pairing, folding = pairings[likeness]
        requests.append(Request(_label(position), experiment.with_feasible_norm(point.system), experiment, pairing))
        foldings.append(folding)
    return requests, foldings


def _forecast(job: Job, requests: Sequence[Request]) -> dict[str, Any]:
    runs = dict(zip((each.name for each in requests), plan_systems(job.planner(), requests), strict=True))
    return job.forecast(runs, DriverWork.of((each.pairing for each in requests), line_bytes=0))


def _measure(job: Job, grid: Grid, lists: Sequence[TrialList]) -> xr.Dataset:
    """Plan all the points as one job, run it, and measure each."""
    requests, foldings = _requests(job, grid, lists)
    job.progress.remaining.expect(0, DriverWork.of(each.pairing for each in requests).seconds)
    with job.progress.timing("plan"):
        runs = plan_systems(planner := job.planner(), requests)
    groups = {_label(position): run.groups() for position, run in enumerate(runs)}
    job.workspace.record(RUN, RunRecord(state=f"at a sweep of {len(runs)} points", systems=groups))

    with naming_silent_clips(each.pairing for each in requests):
        job.executor.run(planner.plan)

    table = SweepTable(grid, lists)
    for position, (run, folding) in enumerate(zip(runs, foldings, strict=True)):
        scores = folding.scores(run.scores().normalized) if folding else run.scores().normalized
        table.add(position, [scores[span] for span in spans(lists)], run.costs())
    return table.dataset()


def _write(table: xr.Dataset, workspace: Workspace, name: str, say: Callable[[str], None]) -> None:
    from bbfdask.report.sweeps import write_plots  # Matplotlib is slow to import

    folder = workspace.root / "sweeps" / name
    is_repeat = False
    with suppress(OSError, ValueError, TypeError):  # there is no readable table yet
        is_repeat = xr.load_dataset(folder / "table.nc", engine="scipy").equals(table)
    if not is_repeat:
        workspace.supersede([folder])
    if workspace.superseded.exists():
        say(f"Results that this sweep displaces are kept in {workspace.superseded}.")
    write_csv(folder / "table.csv", as_rows(table))
    with replacing(folder / "table.nc") as scratch:
        table.to_netcdf(scratch, engine="scipy")
    write_plots(table, folder)


def sweep(
    grid: File | Mapping[str, Any],
    corpus: Table,
    out: File,
    *,
    clients: int | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    pattern: str | None = None,
    background: Table | None = None,
    enroll: Table | None = None,
    trials: Sequence[Table] | Mapping[str, Table] | Table = (),
    key: Table | None = None,
    columns: Sequence[str] | str = (),
    skip_bad: bool = False,
    allow_overlap: bool = False,
    allow_commands: bool = False,
    quiet: bool = False,
    dry_run: bool = False,
    **place: Unpack[Placement],
) -> Any:
    """Measure every point of a grid of settings, and write the table and its plots to `out`/sweeps/<the grid's stem>.

    Parameters
    ----------
    grid : path or dict
        A TOML file of settings and the values to try, such as those in sweeps/; its content; or those values alone.
    corpus, out : path
        As for `run`.
    clients : int, optional
        Keep only so many speaker models of each list, where all would be too slow.
    settings : mapping, optional
        Values for ``[SYSTEM.]KEY`` that hold at every point.
    seed, pattern, background, enroll, trials, key, columns
        As for `run`.
    skip_bad, allow_overlap, allow_commands, quiet, dry_run, **place
        Likewise.

    Returns
    -------
    xarray.Dataset
        The metrics, with a dimension for each axis of the grid and one for the lists. A dry run gives a dict, as
        that of `run` does.

    Examples
    --------
    >>> table = bbfdask.sweep("rounds.toml", "recordings", "work")  # doctest: +SKIP
    >>> table["eer"].sel(list="trials").to_series()  # doctest: +SKIP
    """
    if clients is not None and clients < 2:
        raise InputError("--clients must be at least 2.")
    source = grid if isinstance(grid, Mapping) else Path(grid)
    with ExitStack() as stack:
        in_memory = stack.enter_context(as_files(None if dry_run else out))
        chosen = read_grid(source, in_memory.settings(settings, seed=seed, pattern=pattern))
        for point in chosen.points:
            refuse_shortened_vectors(point.options, point.system)
        systems = {_label(i): point.system for i, point in enumerate(chosen.points)}
        lists = in_memory.lists(background, enroll, trials, None, key, columns)
        opened = open_job(
            in_memory.corpus(corpus), out, systems, chosen.options, lists, one_track=True, dry_run=dry_run, quiet=quiet,
            cluster=cluster_of(place, out), skip_bad=skip_bad, allow_overlap=allow_overlap,
            allow_commands=allow_commands,
        )  # fmt: skip
        job = stack.enter_context(opened)
        measured = _labelled_lists(job, clients)
        if dry_run:
            return _forecast(job, _requests(job, chosen, measured)[0])
        table = job.retrying(partial(_measure, job, chosen, measured))
        job.executor.close()
        experiments = {id(each): each for each in job.tracks[0].experiments.values()}.values()
        table.attrs |= {
            "skipped_utterances": len({name for each in experiments for name in each.problems}),
            "skipped_trials": sum(int(np.count_nonzero(~each.kept)) for each in measured),
            "overlap": int(any(each.leaks(allowed=True) for each in experiments)),
        }
        _write(table, job.workspace, source.stem if isinstance(source, Path) else UNNAMED, job.progress.say)
    return table
