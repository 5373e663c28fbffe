"""A whole experiment: from a corpus to scores, metrics and a report."""

import platform
import time
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from bbfdask.evaluation.evidence import Ratios
from bbfdask.files import File, optional_path, write_json
from bbfdask.pipeline import results
from bbfdask.pipeline.calibrating import Development, blind_notes, calibrate
from bbfdask.pipeline.clusters import Cluster
from bbfdask.pipeline.job import open_job, persist
from bbfdask.pipeline.pairing import Pairing
from bbfdask.pipeline.protocols import Lists
from bbfdask.pipeline.records import Calibrated, keep_trained
from bbfdask.pipeline.settings import resolve
from bbfdask.pipeline.training import in_conditions, train_and_score
from bbfdask.pipeline.version import build_id

if TYPE_CHECKING:
    from distributed import Client

_LIBRARIES = ("numpy", "scipy", "numba", "dask", "distributed", "zarr", "soundfile", "soxr")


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
    began = time.monotonic()
    options, chosen = resolve([systems] if isinstance(systems, str) else systems, settings, optional_path(config))
    lists = Lists.of(background, enroll, trials, dev_trials, key, columns)
    with open_job(
        corpus, out, chosen.values(), options, lists, cluster=cluster, skip_bad=skip_bad, allow_overlap=allow_overlap,
        allow_commands=allow_commands, quiet=quiet, performance_report=performance_report,
    ) as job:  # fmt: skip
        workspace, experiment, progress = job.workspace, job.experiment, job.runner.progress
        chosen = {name: experiment.suited(system) for name, system in chosen.items()}
        ready = results.prepare_lists(experiment, job.planner.key, workspace)
        listed = Pairing.of([each.trials for each in ready], experiment)
        dev = Development.of(ready, listed)
        whole, lessons = (
            persist(lambda: in_conditions(job, chosen, listed, dev), workspace, progress) if dev else (listed, None)
        )
        outcome = persist(lambda: train_and_score(job, chosen, listed, whole), workspace, progress)
        job.runner.close()
        with progress.timing("metrics"):
            scores = {name: each.score for name, each in outcome.evidence.items()}
            calibrated: dict[str, Calibrated] = {}
            ratios: dict[str, Ratios] = {}
            if dev and lessons:
                calibrated, scores, ratios = calibrate(
                    chosen, outcome.evidence, dev, lessons, outcome.background, options
                )
            measured, drawn = results.write_lists(workspace, ready, scores, ratios, options)
        if blind := blind_notes(calibrated):
            progress.say(blind[0])
        keep_trained(workspace, experiment, outcome.records, calibrated, options.channel)
        metrics: dict[str, Any] = {
            "corpus": str(corpus),
            "inputs": lists.named(),
            "note": note,
            "notes": job.planner.notes + blind,
            "seed": options.seed,
            "sample_rate": experiment.rate if job.needs.audio else None,
            "lists": measured,
            "calibration": {name: each.summary() for name, each in calibrated.items()},
            "skipped": {
                "files": sorted(set(experiment.problems.values())),
                "trials": sum(each.facts["skipped_trials"] for each in ready),
            },
            "allowed_overlap": experiment.leaks(True),
            "options": options.model_dump(mode="json"),
            "systems": {name: system.model_dump(mode="json") for name, system in chosen.items()},
            "versions": {"bbfdask": build_id(), "python": platform.python_version()}
            | {name: version(name) for name in _LIBRARIES},
            "stages": progress.stages,
        }
        with progress.timing("report"):
            from bbfdask.report.page import write_report  # Matplotlib is slow to import

            write_report(workspace.root, metrics, drawn, outcome.maps)
        metrics["seconds"] = round(time.monotonic() - began, 3)
        write_json(workspace.root / "metrics.json", metrics)
    return metrics
