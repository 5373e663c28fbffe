"""A whole experiment: from a corpus to scores, metrics and a report."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from bbfdask.cluster.choosing import Placement, cluster_of
from bbfdask.commands.inspect import feature_maps
from bbfdask.commands.results import Results
from bbfdask.errors import InputError, listing
from bbfdask.experiment.choosing import RunSettings, resolve
from bbfdask.experiment.conducting import Study
from bbfdask.experiment.fusing import Fused
from bbfdask.experiment.in_memory import Table, as_files
from bbfdask.experiment.job import Job, open_job
from bbfdask.experiment.keeping import keep_run
from bbfdask.experiment.labels import Choices
from bbfdask.experiment.records import FUSION
from bbfdask.experiment.repeating import command_line
from bbfdask.experiment.superseding import supersede
from bbfdask.experiment.trained.portable import Portable
from bbfdask.experiment.trial_lists import ListNames, TrackLists
from bbfdask.experiment.variants import names_by_seed, of_first_seed, with_variants
from bbfdask.files import File, optional_path


def _settle_lists(job: Job, chosen: RunSettings, seeds: Sequence[int]) -> list[TrackLists]:
    """Return each track's lists under their names, with its systems under all `seeds`."""
    names = ListNames(job.workspace)
    tracks = [TrackLists.of(with_variants(track, chosen.own_options, seeds), names) for track in job.tracks]
    names.save()
    return tracks


def _fusions(lists: TrackLists, model: Portable | None, seeds: Sequence[int]) -> list[Fused]:
    """Return for each seed the fusion that `model` is, or else that of several systems with a development list."""
    members = list(of_first_seed(lists.track.systems))
    if model and model.fusion:
        fused = Fused(model.name, model.member_names, model.fusion)
    elif len(members) > 1 and lists.dev_name:
        fused = Fused(FUSION, members)
    else:
        return []
    return [
        Fused(name, [names_by_seed(member, seeds)[seed] for member in fused.members], fused.given)
        for seed, name in names_by_seed(fused.name, seeds).items()
    ]


def _refuse_heard(job: Job, model: Portable, *, allowed: bool) -> None:
    """Refuse to evaluate on whole recordings of the background that a workspace's `model` has learnt from."""
    experiment = job.tracks[0].shared
    if not model.heard:
        return
    is_whole = experiment.utterances.loc[experiment.evaluated, ["start", "end"]].isna().all(axis=1)
    if heard := [
        name for name in is_whole.index[is_whole] if not model.heard.isdisjoint(experiment.clips[name].hashes)
    ]:
        fault = f"{model.name} has learnt from {len(heard):,} of the evaluated recordings, so its figures are too good"
        if not allowed:
            raise InputError(f"{fault}. Give lists without them, or add --allow-overlap:{listing(heard, len(heard))}")
        job.note(f"{fault}.")


def _conduct(job: Job, chosen: RunSettings, seeds: Sequence[int], given: Mapping[str, Any]) -> dict[str, Any]:
    """Do the work of a run whose audio is checked. Return its forecast, or its metrics after what it was `given`."""
    tracks, options, workspace = _settle_lists(job, chosen, seeds), chosen.options, job.workspace
    study, fusions = Study(job, chosen, tracks, seeds), _fusions(tracks[0], chosen.model, seeds)
    if job.executor.is_dry:
        return study.forecast()
    earlier = supersede(workspace, tracks, fusions, {"by": options.by, "costs": options.costs, "note": given["note"]})
    if workspace.superseded.exists():
        job.note(f"Results that this run displaces are kept in {workspace.superseded}.")

    scores = study.score()
    measured, outcomes = study.measure(scores, fusions, workspace.root), of_first_seed(scores.outcomes)
    keep_run(job, outcomes, of_first_seed(measured.calibrated), next(iter(fusions), None), chosen.model)

    metrics = Results({**given, **study.metrics(scores, measured, fusions)}, workspace.root)
    for name, found in metrics["lists"].items():
        found["from_earlier_runs"] = earlier.get(name, [])
    maps = feature_maps(workspace, {name: each.record for name, each in outcomes.items()})
    study.publish(workspace.root, metrics, measured, maps)
    return metrics


def run(
    corpus: Table,
    out: File,
    *,
    systems: Choices = (),
    model: File | None = None,
    settings: Mapping[str, Any] | None = None,
    config: File | None = None,
    seed: int | None = None,
    seeds: int = 1,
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
    performance_report: File | None = None,
    note: str | None = None,
    quiet: bool = False,
    dry_run: bool = False,
    **place: Unpack[Placement],
) -> dict[str, Any]:
    """Train speaker-verification systems, score trials, and write scores, metrics.json and report.html.

    Parameters
    ----------
    corpus : path or DataFrame
        A folder of audio, a manifest, a Kaldi directory, or any other format that the manual lists. The `path` of a
        DataFrame may hold (samples, rate) in place of a file.
    out : path
        The workspace. A second run in it computes only what has changed.
    systems : sequence or mapping
        The systems to run; by default, builtin and bbf-vector. Several are also compared and fused. Each is a name,
        ``MODULE:NAME`` or a class, and ``LABEL=`` before it, or its key in a mapping, names a variant.
    model : str or path, optional
        A trained system to score with, as `compare` takes it. It needs no background, and is only calibrated: if it
        has no calibration yet, or if `dev_trials` are given.
    settings : mapping, optional
        Values for ``[SYSTEM.]KEY``, as `bbfdask settings` lists them. They override those of `config`. An
        ``extractor`` may be a function, and ``vectors`` a dict.
    config : path, optional
        A TOML file of settings.
    seed, pattern : optional
        Short for those settings.
    seeds : int
        How many times to train each system on the same lists, with the seed and those that follow it.
    background, enroll, trials, dev_trials : paths or DataFrames, optional
        The lists. Any that is left out is made from the corpus. `background` may be another corpus, `trials` may be
        several lists, and `dev_trials` are those of other speakers that calibration and fusion learn from.
    key : path or DataFrame, optional
        The labels of trial lists that have none.
    columns : str or sequence of str
        The columns of a list whose layout is not known, as ``[FILE=]model,test,-,label``.
    skip_bad : bool
        Whether to leave out unusable files and count them. Otherwise they are an error.
    allow_overlap : bool
        Whether to accept and record a leak between the lists. Otherwise it is an error.
    allow_commands : bool
        Whether to run the shell commands that a corpus gives in place of files.
    performance_report : path, optional
        Where to save Dask's performance report.
    note : str, optional
        A line to head the report.
    quiet : bool
        Whether to keep the progress off standard error.
    dry_run : bool
        Whether only to check all this and to forecast its cost. Nothing is then trained or written.
    **place
        Where the work runs; by default, on local workers that are started and stopped. `workers` is their number. A
        `cluster` is the profile of a batch system, or your own client, which stays open. A `scheduler` is an address,
        with any `tls_ca_file`, `tls_cert` and `tls_key`.

    Returns
    -------
    Results
        A dict of what metrics.json holds, which also has the `scores`, the `metrics` and their `table`.
        A dry run gives a plain dict: the `seconds` of one core, the `bytes` of disk that would be added,
        the `memory` in bytes that a worker needs, a fitting number of `jobs`, the `tasks` of each stage and their cost
        (`stages`), the models and scores that are `stored` already, any job `script`, and `notes`.

    Examples
    --------
    >>> metrics = bbfdask.run("recordings", "work", systems=["bbf-vector", "ivector"])  # doctest: +SKIP
    >>> metrics["lists"]["trials"]["systems"]["fusion"]["eer"]  # doctest: +SKIP
    """
    if seeds < 1:
        raise InputError("--seeds must be at least 1.")
    with as_files(None if dry_run else out) as in_memory:
        given = in_memory.settings(settings, seed=seed, pattern=pattern)
        chosen, cluster = resolve(systems, given, optional_path(config), model), cluster_of(place, out)
        corpus, lists = in_memory.corpus(corpus), in_memory.lists(background, enroll, trials, dev_trials, key, columns)
        flags = {"skip_bad": skip_bad, "allow_overlap": allow_overlap, "allow_commands": allow_commands}
        inputs = lists.named() | {"model": [str(model)] if model else []}
        others = {"config": config, "seeds": seeds if seeds > 1 else None, "columns": lists.columns}
        command = command_line(["run", corpus], out, systems, given, inputs | others | flags)
        with open_job(
            corpus, out, chosen, lists, cluster=cluster, quiet=quiet, dry_run=dry_run,
            performance_report=performance_report, **flags,
        ) as job:  # fmt: skip
            if chosen.model:
                _refuse_heard(job, chosen.model, allowed=allow_overlap)
            facts = {"corpus": str(corpus), "inputs": inputs, "command": command, "note": note}
            return _conduct(job, chosen, range(chosen.options.seed, chosen.options.seed + seeds), facts)
