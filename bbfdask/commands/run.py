"""A whole experiment: from a corpus to scores, metrics and a report."""

import platform
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

from bbfdask.cluster.clusters import Workers
from bbfdask.commands.inspect import feature_maps
from bbfdask.errors import InputError, listing
from bbfdask.experiment.calibrating import blind_notes
from bbfdask.experiment.choosing import resolve
from bbfdask.experiment.conditioning import in_conditions
from bbfdask.experiment.entries import Entry, entries_of, skipped
from bbfdask.experiment.fusing import Fused
from bbfdask.experiment.job import Job, open_job
from bbfdask.experiment.keeping import keep_run
from bbfdask.experiment.portable import Portable
from bbfdask.experiment.protocols import Lists
from bbfdask.experiment.records import FUSION
from bbfdask.experiment.results import measure
from bbfdask.experiment.superseding import supersede
from bbfdask.experiment.training import Outcome, plan_entries, train_and_score
from bbfdask.experiment.trial_lists import ListNames, TrackLists
from bbfdask.files import File, optional_path, write_json
from bbfdask.version import build_id

_LIBRARIES = ("numpy", "scipy", "numba", "dask", "distributed", "zarr", "soundfile", "av", "soxr")


def _versions() -> dict[str, str]:
    return {"bbfdask": build_id(), "python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def _settle_lists(job: Job) -> tuple[list[TrackLists], list[list[Entry]]]:
    """Name each track's lists, and return them with the trials that each of the track's systems can score."""
    names = ListNames(job.workspace)
    tracks = [TrackLists.of(track, names) for track in job.tracks]
    entries = [entries_of(each) for each in tracks]
    names.save()
    return tracks, entries


def _use_of_corpus(entries: Sequence[Entry], lists: Mapping[str, Any]) -> dict[str, Any]:
    """Return, for metrics.json, the rate, the background's size, and what was skipped or overlaps."""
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


def _fusion(lists: TrackLists, model: Portable | None) -> Fused | None:
    """Return the fusion that `model` is, or else that of several systems which have a development list."""
    if model and model.fusion:
        return Fused(model.name, model.member_names, model.fusion)
    return Fused(FUSION, list(lists.track.systems)) if len(lists.track.systems) > 1 and lists.dev_name else None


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


def run(
    corpus: File,
    out: File,
    *,
    systems: Sequence[str] = (),
    model: File | None = None,
    settings: Mapping[str, Any] | None = None,
    config: File | None = None,
    background: File | None = None,
    enroll: File | None = None,
    trials: Sequence[File] | File = (),
    key: File | None = None,
    dev_trials: File | None = None,
    columns: Sequence[str] | str = (),
    cluster: Workers = None,
    skip_bad: bool = False,
    allow_overlap: bool = False,
    allow_commands: bool = False,
    performance_report: File | None = None,
    note: str | None = None,
    quiet: bool = False,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Train speaker-verification systems, score trials, and write scores, metrics.json and report.html.

    Parameters
    ----------
    corpus : path
        A folder of audio, a manifest, a Kaldi directory, or any other format that the manual lists.
    out : path
        The workspace. A second run in it computes only what has changed.
    systems : sequence of str
        The systems to run; by default, builtin and bbf-vector. Several are also compared and fused.
    model : str or path, optional
        A trained system to score with, as `compare` takes it. It needs no background, and is only calibrated: if it
        has no calibration yet, or if `dev_trials` are given.
    settings : mapping, optional
        Values for ``[SYSTEM.]KEY``, as `bbfdask settings` lists them. They override those of `config`.
    config : path, optional
        A TOML file of settings.
    background, enroll, trials, dev_trials : paths, optional
        The lists. Any that is left out is made from the corpus. `background` may be another corpus, `trials` may be
        several lists, and `dev_trials` are those of other speakers that calibration and fusion learn from.
    key : path, optional
        The labels of trial lists that have none.
    columns : str or sequence of str
        The columns of a list whose layout is not known, as ``[FILE=]model,test,-,label``.
    cluster : distributed.Client, optional
        Your own client, which stays open. By default, local workers are started and stopped.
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

    Returns
    -------
    dict
        What metrics.json holds. A dry run gives the `seconds` of one core, the `bytes` of disk that would be added,
        the `memory` in bytes that a worker needs, a fitting number of `jobs`, the `tasks` of each stage and their cost
        (`stages`), the models and scores that are `stored` already, any job `script`, and `notes`.

    Examples
    --------
    >>> metrics = bbfdask.run("recordings", "work", systems=["bbf-vector", "ivector"])  # doctest: +SKIP
    >>> metrics["lists"]["trials"]["systems"]["fusion"]["eer"]  # doctest: +SKIP
    """
    names = [systems] if isinstance(systems, str) else systems
    options, chosen, dispensable, portable = resolve(names, settings, optional_path(config), model)
    lists = Lists.of(background, enroll, trials, dev_trials, key, columns)
    with open_job(
        corpus, out, chosen, options, lists, dispensable=dispensable, cluster=cluster, skip_bad=skip_bad,
        allow_overlap=allow_overlap, allow_commands=allow_commands, quiet=quiet, dry_run=dry_run,
        performance_report=performance_report,
    ) as job:  # fmt: skip
        if portable:
            _refuse_heard(job, portable, allowed=allow_overlap)
        tracks, entries = _settle_lists(job)
        if dry_run:
            planned = plan_entries(job.planner(), [entry for own in entries for entry in in_conditions(job, own)])
            return job.forecast(planned.runs, planned.after)

        fused = _fusion(tracks[0], portable)
        earlier = supersede(job.workspace, tracks, fused, {"by": options.by, "costs": options.costs, "note": note})
        if job.workspace.superseded.exists():
            job.note(f"Results that this run displaces are kept in {job.workspace.superseded}.")

        entries = [job.retrying(partial(in_conditions, job, own)) for own in entries]
        every_entry = [entry for own in entries for entry in own]
        outcomes = job.retrying(partial(train_and_score, job, every_entry))
        outcomes = {name: outcomes[name] for name in chosen if name in outcomes}
        job.executor.close()

        with job.progress.timing("metrics"):
            measured = measure(job.workspace, list(zip(tracks, entries, strict=True)), outcomes, options, fused)
        for line in blind_notes(measured.calibrated):
            job.note(line)
        keep_run(job, outcomes, measured.calibrated, fused, portable)
        records = {name: each.record for name, each in outcomes.items()}

        origins = _origins(outcomes, fused)
        for found in measured.lists.values():
            for name, figures in found["systems"].items():
                figures["pretrained"] = name in origins
        metrics: dict[str, Any] = {
            "corpus": str(corpus),
            "inputs": lists.named() | {"model": [str(model)] if model else []},
            "note": note,
            "notes": job.notes,
            "seed": options.seed,
            "lists": {
                name: each | {"from_earlier_runs": earlier.get(name, [])} for name, each in measured.lists.items()
            },
            "calibration": {name: each.summary() for name, each in measured.calibrated.items()},
            "pretrained": origins,
            "learnt_from": {name: each.learnt_from for name, each in outcomes.items()},
            **_use_of_corpus(every_entry, measured.lists),
            "options": options.model_dump(mode="json"),
            "systems": {name: each.system.model_dump(mode="json") for name, each in outcomes.items()},
            "versions": _versions(),
        }
        with job.progress.timing("report"):
            from bbfdask.report.page import write_report  # Matplotlib is slow to import

            write_report(job.workspace.root, metrics, measured.drawn, feature_maps(job.workspace, records))
        metrics |= job.attempts.totals()
        write_json(job.workspace.root / "metrics.json", metrics)
    return metrics
