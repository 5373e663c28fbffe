"""The steps that a run and a sweep share, once their lists are settled: scoring, measuring and writing the results."""

import platform
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from bbfdask.experiment.calibrating import blind_notes
from bbfdask.experiment.choosing import FREE_OPTIONS, RunSettings
from bbfdask.experiment.conditioning import in_conditions
from bbfdask.experiment.entries import Entry, entries_of, skipped
from bbfdask.experiment.fusing import Fused
from bbfdask.experiment.job import Job
from bbfdask.experiment.results import Measured, measure
from bbfdask.experiment.training import Outcome, plan_entries, train_and_score
from bbfdask.experiment.trial_lists import TrackLists
from bbfdask.experiment.variants import names_by_seed, of_first_seed
from bbfdask.files import write_csv, write_json, write_text
from bbfdask.report.latex import latex_tables
from bbfdask.report.tables import long_table
from bbfdask.report.views import FeatureMaps
from bbfdask.version import build_id

_LIBRARIES = ("numpy", "scipy", "numba", "dask", "distributed", "zarr", "soundfile", "av", "soxr")


def _versions() -> dict[str, str]:
    return {"bbfdask": build_id(), "python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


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


def _origins(outcomes: Mapping[str, Outcome], fusions: Sequence[Fused]) -> dict[str, str]:
    """Return where each system that has a pretrained part got it from."""
    origins = {name: each.record.origin for name, each in outcomes.items() if each.record.origin}
    if fusions and (members := [name for name in fusions[0].members if name in origins]):
        origins[fusions[0].name] = f"its member {' and '.join(members)}"
    return origins


class StudyOutcomes(NamedTuple):
    """Each track's `entries` as they were scored, and the `outcomes` of all systems under all seeds, in their order."""

    entries: list[list[Entry]]
    outcomes: dict[str, Outcome]


class Study:
    """The `chosen` systems of a `job`, under some `seeds`, on the lists of each of its `tracks`."""

    def __init__(self, job: Job, chosen: RunSettings, tracks: Sequence[TrackLists], seeds: Sequence[int]) -> None:
        self._job, self._chosen, self._tracks, self._seeds = job, chosen, tracks, seeds
        self._entries = [entries_of(each) for each in tracks]

    def forecast(self) -> dict[str, Any]:
        job = self._job
        planned = plan_entries(job.planner(), [entry for own in self._entries for entry in in_conditions(job, own)])
        return job.forecast(planned.runs, planned.after)

    def score(self) -> StudyOutcomes:
        """Do all the work that takes workers, and let them go."""
        job = self._job
        entries = [job.retrying(partial(in_conditions, job, own)) for own in self._entries]
        found = job.retrying(partial(train_and_score, job, [entry for own in entries for entry in own]))
        job.executor.close()
        names = (name for label in self._chosen.systems for name in names_by_seed(label, self._seeds).values())
        return StudyOutcomes(entries, {name: found[name] for name in names if name in found})

    def measure(self, scores: StudyOutcomes, fusions: Sequence[Fused], folder: Path) -> Measured:
        """Calibrate and fuse, write the score files under `folder`, and measure them."""
        with self._job.progress.timing("metrics"):
            tracks = list(zip(self._tracks, scores.entries, strict=True))
            measured = measure(folder, tracks, scores.outcomes, self._chosen.options, fusions, self._seeds)
        for line in blind_notes(of_first_seed(measured.calibrated)):
            self._job.note(line)
        return measured

    def _resolved(self, name: str, outcome: Outcome) -> dict[str, Any]:
        """Return a system's settings with none left to "auto", and any options in which it differs from the run."""
        common, own = self._chosen.options, self._chosen.own_options.get(name, self._chosen.options)
        options = {key: getattr(own, key) for key in FREE_OPTIONS if getattr(own, key) != getattr(common, key)}
        return {"system": outcome.record.kind, **outcome.record.settings, **options}

    def metrics(self, scores: StudyOutcomes, measured: Measured, fusions: Sequence[Fused]) -> dict[str, Any]:
        """Return what metrics.json holds, but for what the command was given and the times."""
        outcomes, options = of_first_seed(scores.outcomes), self._chosen.options
        origins = _origins(outcomes, fusions)
        for found in measured.lists.values():
            for name, figures in found["systems"].items():
                figures["pretrained"] = name in origins
        return {
            "notes": self._job.notes,
            "seed": options.seed,
            "seeds": list(self._seeds),
            "lists": measured.lists,
            "calibration": {name: each.summary() for name, each in of_first_seed(measured.calibrated).items()},
            "pretrained": origins,
            "learnt_from": {name: each.learnt_from for name, each in outcomes.items()},
            **_use_of_corpus([entry for own in scores.entries for entry in own], measured.lists),
            "options": options.model_dump(mode="json"),
            "systems": {name: each.system.model_dump(mode="json") for name, each in outcomes.items()},
            "resolved": {name: self._resolved(name, each) for name, each in outcomes.items()},
            "versions": _versions(),
        }

    def publish(
        self, folder: Path, metrics: dict[str, Any], measured: Measured, maps: Mapping[str, FeatureMaps]
    ) -> None:
        """Write the tables, the report and, with the times added, the `metrics`."""
        with self._job.progress.timing("report"):
            from bbfdask.report.page import write_report  # Matplotlib is slow to import

            write_csv(folder / "results.csv", long_table(metrics))
            write_text(folder / "results.tex", latex_tables(metrics))
            write_report(folder, metrics, measured.drawn, maps)
        metrics |= self._job.attempts.totals()
        write_json(folder / "metrics.json", metrics)
