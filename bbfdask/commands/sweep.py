"""A grid of settings as one job. Its points share one plan, and every stage that they have in common."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import xarray as xr

from bbfdask.cluster.choosing import Placement, cluster_of
from bbfdask.corpus.lists.sides import Sides
from bbfdask.corpus.lists.trials import Trials
from bbfdask.errors import InputError
from bbfdask.experiment.choosing import RunSettings
from bbfdask.experiment.conducting import Study, StudyOutcomes
from bbfdask.experiment.grid import UNNAMED, Grid, read_grid
from bbfdask.experiment.in_memory import Table, as_files
from bbfdask.experiment.job import Job, open_job
from bbfdask.experiment.repeating import command_line
from bbfdask.experiment.sweep_table import SweepTable
from bbfdask.experiment.trial_lists import ListNames, TrackLists, TrialList, spans
from bbfdask.experiment.variants import with_variants
from bbfdask.files import File, replacing, write_csv
from bbfdask.keys import number
from bbfdask.report.sweep_summary import as_rows
from bbfdask.store.workspace import Workspace


def _labelled_lists(job: Job, chosen: RunSettings, n_clients: int | None) -> tuple[TrackLists, list[TrialList]]:
    """Return the labelled trials that every point can score: as lists for a study, and as the table measures them.

    With `n_clients`, each list keeps so many of its models, first those that have targets in the most lists.
    """
    track, names = with_variants(job.tracks[0], chosen.own_options, [chosen.options.seed]), ListNames(job.workspace)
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
    return replace(whole, whole=dict(zip(whole.whole, kept, strict=True))), [
        replace(each, trials=trials, sides=Sides.of(trials, experiment.utterances, experiment.enrolment))
        for each, trials in zip(lists, kept, strict=True)
    ]


def _table(grid: Grid, lists: Sequence[TrialList], scores: StudyOutcomes) -> xr.Dataset:
    table, (entries,) = SweepTable(grid, lists), scores.entries
    foldings = {name: entry.folding for entry in entries for name in entry.systems}
    for position, (name, outcome) in enumerate(scores.outcomes.items()):
        own = folding.scores(outcome.evidence.score) if (folding := foldings[name]) else outcome.evidence.score
        table.add(position, [own[span] for span in spans(lists)], outcome.costs())
    facts = {
        "skipped_utterances": len({name for each in entries for name in each.experiment.problems}),
        "skipped_trials": sum(int(np.count_nonzero(~each.kept)) for each in lists),
        "overlap": int(any(each.experiment.leaks(allowed=True) for each in entries)),
    }
    return table.dataset().assign_attrs(facts)


def _write(table: xr.Dataset, workspace: Workspace, folder: Path, say: Callable[[str], None]) -> None:
    from bbfdask.report.sweeps import write_plots  # Matplotlib is slow to import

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
    dev_trials: Table | None = None,
    columns: Sequence[str] | str = (),
    skip_bad: bool = False,
    allow_overlap: bool = False,
    allow_commands: bool = False,
    quiet: bool = False,
    dry_run: bool = False,
    **place: Unpack[Placement],
) -> Any:
    """Measure every point of a grid of settings, each as a variant of one run.

    The table and its plots go to `out`/sweeps/<the grid's stem>, with that run's scores, results and report.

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
    seed, pattern, background, enroll, trials, key, dev_trials, columns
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
        points = read_grid(source, given := in_memory.settings(settings, seed=seed, pattern=pattern))
        corpus, lists = in_memory.corpus(corpus), in_memory.lists(background, enroll, trials, dev_trials, key, columns)
        flags = {"skip_bad": skip_bad, "allow_overlap": allow_overlap, "allow_commands": allow_commands}
        chosen, name = points.chosen, source.stem if isinstance(source, Path) else UNNAMED
        opened = open_job(
            corpus, out, chosen, lists, one_track=True, dry_run=dry_run, quiet=quiet,
            cluster=cluster_of(place, out), performance_report=None, **flags,
        )  # fmt: skip
        job = stack.enter_context(opened)
        track, measured_lists = _labelled_lists(job, chosen, clients)
        study, folder = Study(job, chosen, [track], [chosen.options.seed]), job.workspace.root / "sweeps" / name
        if dry_run:
            return study.forecast()
        scores = study.score()
        _write(table := _table(points, measured_lists, scores), job.workspace, folder, job.progress.say)
        measured = study.measure(scores, [], folder)
        options = lists.named() | {"clients": clients, "columns": lists.columns} | flags
        command = command_line(
            ["sweep", source if isinstance(source, Path) else "GRID", corpus], out, (), given, options
        )
        facts = {"corpus": str(corpus), "inputs": lists.named(), "command": command, "note": None}
        study.publish(folder, facts | study.metrics(scores, measured, []), measured, {})
    return table
