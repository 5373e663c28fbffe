"""A grid of settings as one job. Its points share every stage that they have in common, through the store."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bbfdask.corpus.sides import Sides
from bbfdask.corpus.trials import Trials
from bbfdask.errors import InputError
from bbfdask.evaluation import bootstrap
from bbfdask.evaluation.assessment import detection, speaker_draws
from bbfdask.evaluation.costs import operating_points
from bbfdask.files import File, replacing, write_csv
from bbfdask.keys import number
from bbfdask.pipeline import results
from bbfdask.pipeline.audio import choose_rate
from bbfdask.pipeline.clusters import Cluster
from bbfdask.pipeline.experiment import Experiment
from bbfdask.pipeline.grid import COSTS, MEASURES, Grid, Point, read_grid
from bbfdask.pipeline.job import Job, open_job, persist, refuse_shortened_vectors
from bbfdask.pipeline.pairing import Pairing
from bbfdask.pipeline.protocols import Lists
from bbfdask.pipeline.system_run import SystemRun
from bbfdask.pipeline.version import build_id
from bbfdask.systems.stages import Stepwise, upstream

if TYPE_CHECKING:
    from distributed import Client


def _labelled_lists(job: Job, n_clients: int | None) -> list[results.TrialList]:
    """With `n_clients`, each keeps so many of its models, first those that have targets in the most lists."""
    experiment = job.experiment
    lists = results.prepare_lists(experiment, job.planner.key, job.workspace)
    kept: list[Trials] = [each.sides.trials for each in lists]
    if unfit := [trials.path for trials in kept if not trials.measurable]:
        raise InputError(f"{unfit[0]}: a sweep needs labelled target and nontarget trials. Give --key.")
    if n_clients:
        targeted = [set(trials.model[trials.label]) for trials in kept]
        keys = {name: client.key for name, client in experiment.clients.items()}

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


def _under(experiment: Experiment, point: Point) -> Experiment:
    if point.options == experiment.options:
        return experiment
    return replace(experiment, options=point.options, rate=choose_rate(experiment.clips, point.options.sample_rate))


def _score(job: Job, point: Point, lists: Sequence[results.TrialList]) -> tuple[list[np.ndarray], dict[str, float]]:
    experiment = _under(job.experiment, point)
    pairing = Pairing.of([each.trials for each in lists], experiment)
    run = SystemRun(experiment.suited(point.system), experiment, pairing, job.workspace, job.runner)
    scores = run.scores().normalized
    return [scores[span] for span in results.spans(lists)], run.costs()


def _n_steps(job: Job, point: Point) -> int:
    stages = upstream(point.system.recipe(job.experiment.context))
    return sum(stage.n_steps for stage in stages if isinstance(stage, Stepwise))


def _measure(job: Job, grid: Grid, lists: Sequence[results.TrialList]) -> xr.Dataset:
    progress, seed = job.runner.progress, grid.options.seed
    cost = dict([[*operating_points(grid.options.costs).items()][-1 if grid.options.costs else 0]])
    values = {name: np.full((len(grid.points), len(lists)), np.nan) for name in (*MEASURES, *COSTS)}
    draws: dict[tuple[int, int], np.ndarray] = {}
    # The longest models go first, so that the shorter ones are their prefixes.
    for done, i in enumerate(sorted(range(len(grid.points)), key=lambda i: -_n_steps(job, grid.points[i]))):
        named = ", ".join(f"{axis} = {label}" for axis, label in zip(grid.axes, grid.points[i].labels, strict=True))
        job.workspace.record("run", {"state": f"at point {done + 1} of {len(grid.points)} of a sweep"})
        progress.say(f"Point {done + 1} of {len(grid.points)}: {named}")
        scores, costs = persist(partial(_score, job, grid.points[i], lists), job.workspace, progress)
        for j, (each, column) in enumerate(zip(lists, scores, strict=True)):
            assert each.trials.label is not None
            found = detection(column, each.trials.label, cost)
            for name, value in (costs | found | {"min_dcf": next(iter(found["min_dcf"].values()))}).items():
                if name in values:
                    values[name][i, j] = value
            if drawn := speaker_draws(each.sides, column, {}, seed):
                draws[i, j] = drawn["eer"]
    values["eer_change"] = values["eer"] - values["eer"][0]
    for (i, j), mine in draws.items():
        values["eer_low"][i, j], values["eer_high"][i, j] = bootstrap.interval(mine)
        values["change_low"][i, j], values["change_high"][i, j] = bootstrap.interval(mine - draws[0, j])
    coords = grid.axes | {"list": [each.name for each in lists]}
    shape, n_models = (
        [len(labels) for labels in coords.values()],
        len({m for e in lists for m in e.trials.model.categories}),
    )
    return xr.Dataset(
        {name: (list(coords), array.reshape(shape)) for name, array in values.items()},
        coords,
        {"title": grid.title, "models": n_models, "operating_point": next(iter(cost)), "bbfdask": build_id()},
    )


def sweep(
    grid: File,
    corpus: File,
    out: File,
    *,
    clients: int | None = None,
    settings: Mapping[str, Any] | None = None,
    background: File | None = None,
    enroll: File | None = None,
    trials: Sequence[File] | File = (),
    key: File | None = None,
    columns: Sequence[str] | str = (),
    cluster: "Cluster | Client | None" = None,
    skip_bad: bool = False,
    allow_overlap: bool = False,
    allow_commands: bool = False,
    quiet: bool = False,
) -> xr.Dataset:
    """Measure every point of the TOML file `grid`, and write the table and its plots to `out`/sweeps/<its stem>.

    `clients` keeps only so many models, where all would be too slow. The other arguments are those of `run`. Returns
    the table, with a dimension for each axis and one for the lists.
    """
    from bbfdask.report.sweeps import write_plots  # Matplotlib is slow to import

    chosen, lists = read_grid(Path(grid), settings or {}), Lists.of(background, enroll, trials, None, key, columns)
    with open_job(
        corpus, out, [point.system for point in chosen.points], chosen.options, lists,
        cluster=cluster, skip_bad=skip_bad, allow_overlap=allow_overlap, allow_commands=allow_commands, quiet=quiet,
    ) as job:  # fmt: skip
        for point in chosen.points:
            refuse_shortened_vectors(point.options, job.needs)
        table = _measure(job, chosen, _labelled_lists(job, clients))
        job.runner.close()
        table.attrs |= {
            "skipped_utterances": len(job.experiment.problems),
            "overlap": int(bool(job.experiment.leaks(True))),
        }
        folder = job.workspace.root / "sweeps" / Path(grid).stem
        write_csv(folder / "table.csv", table.to_dataframe([*chosen.axes, "list"]).reset_index())
        with replacing(folder / "table.nc") as scratch:
            table.to_netcdf(scratch, engine="scipy")
        write_plots(table, folder)
    return table
