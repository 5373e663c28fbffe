"""A whole experiment: from a corpus to scores, metrics and a report."""

import platform
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple, Unpack

from bbfdask.cluster.choosing import Placement, cluster_of
from bbfdask.commands.inspect import feature_maps
from bbfdask.commands.repeating import command_line
from bbfdask.commands.results import Results
from bbfdask.errors import InputError, listing
from bbfdask.evaluation.assessment import Scored
from bbfdask.experiment.calibrating import blind_notes
from bbfdask.experiment.choosing import OWN_OPTIONS, RunSettings, resolve
from bbfdask.experiment.conditioning import in_conditions
from bbfdask.experiment.entries import Entry, entries_of, skipped
from bbfdask.experiment.fusing import Fused
from bbfdask.experiment.in_memory import Table, as_files
from bbfdask.experiment.job import Job, open_job
from bbfdask.experiment.keeping import keep_run
from bbfdask.experiment.labels import Choices
from bbfdask.experiment.options import Options
from bbfdask.experiment.portable import Portable
from bbfdask.experiment.records import FUSION
from bbfdask.experiment.results import measure
from bbfdask.experiment.superseding import supersede
from bbfdask.experiment.training import Outcome, plan_entries, train_and_score
from bbfdask.experiment.trial_lists import ListNames, TrackLists
from bbfdask.experiment.variants import names_by_seed, of_first_seed, with_variants
from bbfdask.files import File, optional_path, write_json
from bbfdask.report.tables import write_results
from bbfdask.store.records import SystemRecord
from bbfdask.version import build_id

_LIBRARIES = ("numpy", "scipy", "numba", "dask", "distributed", "zarr", "soundfile", "av", "soxr")


class _Conducted(NamedTuple):
    """Most of a run's `metrics`, the scores that its report draws, and its systems' `records`."""

    metrics: dict[str, Any]
    drawn: Mapping[str, Scored]
    records: Mapping[str, SystemRecord]


def _versions() -> dict[str, str]:
    return {"bbfdask": build_id(), "python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def _settle_lists(
    job: Job, own_options: Mapping[str, Options], seeds: Sequence[int]
) -> tuple[list[TrackLists], list[list[Entry]]]:
    """Name each track's lists, and return them with the trials that each of the track's systems can score."""
    names = ListNames(job.workspace)
    tracks = [TrackLists.of(with_variants(track, own_options, seeds), names) for track in job.tracks]
    entries = [entries_of(each) for each in tracks]
    names.save()
    return tracks, entries


def _use_of_corpus(entries: Sequence[Entry], lists: Mapping[str, Any]) -> dict[str, Any]:
    """Return, for metrics.json, the rate, the background's size, and what was skipped or overlaps."""
    entries = [entry for entry in entries if of_first_seed(entry.systems)]
    by_system, leaks = skipped(entries), [found for entry in entries if (found := entry.experiment.leaks(allowed=True))]
    return {
        "sample_rate": next((entry.experiment.rate for entry in entries if entry.reads_audio), None),
        "background_speakers": {name: e.experiment.context.n_speakers for e in entries for name in e.systems},
        "skipped": {
            "files": sorted({line for each in by_system.values() for line in each["files"]}),
            "trials": sum(each["skipped_trials"] for each in lists.values()),
            "by_system": by_system,
        },
        "allowed_overlap": {kind: max(each[kind] for each in leaks) for kind in leaks[0]} if leaks else None,
    }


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


def _origins(outcomes: Mapping[str, Outcome], fused: Fused | None) -> dict[str, str]:
    """Return where each system that has a pretrained part got it from."""
    origins = {name: each.record.origin for name, each in outcomes.items() if each.record.origin}
    if fused and (members := [name for name in fused.members if name in origins]):
        origins[fused.name] = f"its member {' and '.join(members)}"
    return origins


def _conduct(job: Job, chosen: RunSettings, seeds: Sequence[int], note: str | None) -> _Conducted:
    """Do the work of a run whose audio is checked. Return its metrics, and write all its results but the report."""
    options, portable = chosen.options, chosen.model
    tracks, entries = _settle_lists(job, chosen.own_options, seeds)
    fusions = _fusions(tracks[0], portable, seeds)
    earlier = supersede(job.workspace, tracks, fusions, {"by": options.by, "costs": options.costs, "note": note})
    if job.workspace.superseded.exists():
        job.note(f"Results that this run displaces are kept in {job.workspace.superseded}.")

    entries = [job.retrying(partial(in_conditions, job, own)) for own in entries]
    every_entry = [entry for own in entries for entry in own]
    found = job.retrying(partial(train_and_score, job, every_entry))
    names = [name for label in chosen.systems for name in names_by_seed(label, seeds).values() if name in found]
    job.executor.close()

    with job.progress.timing("metrics"):
        every_outcome, with_entries = {name: found[name] for name in names}, list(zip(tracks, entries, strict=True))
        measured = measure(job.workspace, with_entries, every_outcome, options, fusions, seeds)
    outcomes, calibrated = of_first_seed(every_outcome), of_first_seed(measured.calibrated)
    for line in blind_notes(calibrated):
        job.note(line)
    keep_run(job, outcomes, calibrated, fused := next(iter(fusions), None), portable)

    origins = _origins(outcomes, fused)
    for of_list in measured.lists.values():
        for name, figures in of_list["systems"].items():
            figures["pretrained"] = name in origins
    own_options = {name: each.model_dump(include=set(OWN_OPTIONS)) for name, each in chosen.own_options.items()}
    metrics = {
        "note": note,
        "notes": job.notes,
        "seed": options.seed,
        "seeds": list(seeds),
        "lists": {name: each | {"from_earlier_runs": earlier.get(name, [])} for name, each in measured.lists.items()},
        "calibration": {name: each.summary() for name, each in calibrated.items()},
        "pretrained": origins,
        "learnt_from": {name: each.learnt_from for name, each in outcomes.items()},
        **_use_of_corpus(every_entry, measured.lists),
        "options": options.model_dump(mode="json"),
        "systems": {name: each.system.model_dump(mode="json") for name, each in outcomes.items()},
        "resolved": {
            name: {"system": each.record.kind, **each.record.settings, **own_options.get(name, {})}
            for name, each in outcomes.items()
        },
        "versions": _versions(),
    }
    return _Conducted(metrics, measured.drawn, {name: each.record for name, each in outcomes.items()})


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
        all_seeds = range(chosen.options.seed, chosen.options.seed + seeds)
        flags = {"skip_bad": skip_bad, "allow_overlap": allow_overlap, "allow_commands": allow_commands}
        with open_job(
            corpus, out, chosen.systems, chosen.options, lists, dispensable=chosen.dispensable, cluster=cluster,
            quiet=quiet, dry_run=dry_run, performance_report=performance_report, **flags,
        ) as job:  # fmt: skip
            if chosen.model:
                _refuse_heard(job, chosen.model, allowed=allow_overlap)
            if dry_run:
                _, entries = _settle_lists(job, chosen.own_options, all_seeds)
                planned = plan_entries(job.planner(), [entry for own in entries for entry in in_conditions(job, own)])
                return job.forecast(planned.runs, planned.after)
            found, drawn, records = _conduct(job, chosen, all_seeds, note)
            inputs = lists.named() | {"model": [str(model)] if model else []}
            others = {"config": config, "seeds": seeds if seeds > 1 else None, "columns": lists.columns}
            command = command_line(corpus, out, systems, given, inputs | others | flags)
            metrics = {"corpus": str(corpus), "inputs": inputs, "command": command} | found
            with job.progress.timing("report"):
                from bbfdask.report.page import write_report  # Matplotlib is slow to import

                write_results(job.workspace.root, metrics)
                write_report(job.workspace.root, metrics, drawn, feature_maps(job.workspace, records))
            metrics |= job.attempts.totals()
            write_json(job.workspace.root / "metrics.json", metrics)
    return Results(metrics, job.workspace.root)
