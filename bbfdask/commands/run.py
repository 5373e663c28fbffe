"""A whole experiment: from a corpus to scores, metrics and a report."""

import platform
import time
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

from bbfdask.cluster.clusters import Workers
from bbfdask.commands.inspect import feature_maps
from bbfdask.evaluation.assessment import Scored
from bbfdask.evaluation.calibrated import Calibrated
from bbfdask.experiment.calibrating import blind_notes
from bbfdask.experiment.entries import Entry, entries_of, in_conditions, scored_by_any, skipped
from bbfdask.experiment.job import open_job, retry_while_progressing
from bbfdask.experiment.options import resolve
from bbfdask.experiment.protocols import Lists
from bbfdask.experiment.records import keep_trained
from bbfdask.experiment.results import columns_of, write_lists
from bbfdask.experiment.superseding import supersede
from bbfdask.experiment.training import train_and_score
from bbfdask.experiment.trial_lists import ListNames, TrackLists
from bbfdask.files import File, optional_path, write_json
from bbfdask.version import build_id

_LIBRARIES = ("numpy", "scipy", "numba", "dask", "distributed", "zarr", "soundfile", "av", "soxr")


def _use_of_corpus(entries: Sequence[Entry], lists: Mapping[str, Any]) -> dict[str, Any]:
    """For metrics.json: the rate, the background's size, and what was skipped or overlaps."""
    by_system, leaks = skipped(entries), [found for entry in entries if (found := entry.experiment.leaks(True))]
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
    columns: Sequence[str] | str = (),
    cluster: Workers = None,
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
    began = time.monotonic()
    options, chosen = resolve([systems] if isinstance(systems, str) else systems, settings, optional_path(config))
    lists = Lists.of(background, enroll, trials, dev_trials, key, columns)
    with open_job(
        corpus, out, chosen, options, lists, cluster=cluster, skip_bad=skip_bad, allow_overlap=allow_overlap,
        allow_commands=allow_commands, quiet=quiet, performance_report=performance_report,
    ) as job:  # fmt: skip
        workspace, progress, names = job.workspace, job.progress, ListNames(job.workspace)
        tracks = [TrackLists.of(track, names) for track in job.tracks]
        entries = [entries_of(each) for each in tracks]
        names.save()
        fused = list(job.tracks[0].systems) if len(job.tracks[0].systems) > 1 and tracks[0].dev_name else []
        earlier = supersede(workspace, tracks, fused, {"by": options.by, "costs": options.costs, "note": note})
        if workspace.superseded.exists():
            job.notes.append(f"Results that this run displaces are kept in {workspace.superseded}.")
            progress.say(job.notes[-1])

        entries = [retry_while_progressing(partial(in_conditions, job, own), workspace, progress) for own in entries]
        every = [entry for own in entries for entry in own]
        outcomes = retry_while_progressing(partial(train_and_score, job, every), workspace, progress)
        outcomes = {name: outcomes[name] for name in chosen}
        records = {name: each.record for name, each in outcomes.items()}
        job.executor.close()

        measured, drawn, calibrated = {}, dict[str, Scored](), dict[str, Calibrated]()
        with progress.timing("metrics"):
            for track, own in zip(tracks, entries, strict=True):
                scored = scored_by_any(track, own)
                by_system = columns_of(scored, own, outcomes, options, fused if track is tracks[0] else [])
                found, pictures = write_lists(workspace, scored, by_system, options)
                for name, each in found.items():
                    measured[name] = each | track.key_facts | {"from_earlier_runs": earlier.get(name, [])}
                drawn |= pictures
                calibrated |= {name: each.calibrated for name, each in by_system.items() if each.calibrated}
        for line in blind_notes(calibrated):
            job.notes.append(line)
            progress.say(line)
        experiments = {name: each for track in job.tracks for name, each in track.experiments.items()}
        keep_trained(workspace, records, calibrated, fused)

        metrics: dict[str, Any] = {
            "corpus": str(corpus),
            "inputs": lists.named(),
            "note": note,
            "notes": job.notes,
            "seed": options.seed,
            "lists": measured,
            "calibration": {name: each.summary() for name, each in calibrated.items()},
            "learnt_from": {name: each.learnt_from for name, each in outcomes.items()},
            **_use_of_corpus(every, measured),
            "options": options.model_dump(mode="json"),
            "systems": {
                name: experiments[name].with_feasible_norm(each).model_dump(mode="json")
                for name, each in chosen.items()
            },
            "versions": {"bbfdask": build_id(), "python": platform.python_version()}
            | {name: version(name) for name in _LIBRARIES},
            "stages": progress.stages,
        }
        with progress.timing("report"):
            from bbfdask.report.page import write_report  # Matplotlib is slow to import

            write_report(workspace.root, metrics, drawn, feature_maps(workspace, records))
        metrics["seconds"] = round(time.monotonic() - began, 3)
        write_json(workspace.root / "metrics.json", metrics)
    return metrics
