"""One system on one experiment: its models, its normalized scores, and what is kept to use it later."""

from typing import Any, NamedTuple

import numpy as np

from bbfdask.cluster.runner import Runner
from bbfdask.engine import tasks
from bbfdask.engine.alterations import Decoy, altered
from bbfdask.engine.planner import Engine, Enrollee, batches
from bbfdask.engine.scoring import Sheet, score
from bbfdask.evaluation.normalization import NEEDS, normalize
from bbfdask.experiment.experiment import Experiment
from bbfdask.experiment.pairing import Pairing
from bbfdask.keys import digest
from bbfdask.stages.coverage import learnt_from
from bbfdask.stages.describing import Describe
from bbfdask.stages.kinds import PerModel, Stepwise, resources, upstream
from bbfdask.stages.system import System
from bbfdask.store.groups import intact_groups
from bbfdask.store.packs import find_items
from bbfdask.store.workspace import Workspace


def _grid(rows: np.ndarray, columns: np.ndarray, wanted: bool) -> tuple[np.ndarray, np.ndarray]:
    return np.repeat(rows, len(columns) * wanted), np.tile(columns, len(rows) * wanted)


class Scores(NamedTuple):
    """Of each trial. `decoy` is NaN where no decoys were asked for."""

    normalized: np.ndarray
    raw: np.ndarray
    decoy: np.ndarray


class SystemRun:
    """With `decoys`, each trial's model is also scored against the decoy of its test."""

    def __init__(
        self,
        system: System,
        experiment: Experiment,
        pairing: Pairing,
        workspace: Workspace,
        runner: Runner,
        *,
        decoys: bool = False,
    ) -> None:
        self._system, self._experiment, self._workspace, self.pairing = system, experiment, workspace, pairing
        self._scorer = system.recipe(experiment.context)
        self._training, self._cohort = experiment.divide(system)
        self._engine = Engine(workspace, runner, experiment.options, self._training, experiment.supplied)
        self._n_models, self._n_tests = len(pairing.clients), len(pairing.tests)
        # The cohort's models and segments are ordinary ones, after the lists' own.
        self._needs = NEEDS[system.norm]
        self._cohort_clients = [
            Enrollee(f"cohort-{i}", (clip,), (each.speaker,) * (not system.cohort_apart))
            for i, (each, clip) in enumerate(self._cohort.items())
        ] * self._needs.tests
        self._clients = pairing.clients + self._cohort_clients
        self._clips = pairing.tests + list(self._cohort.values())
        self._within: np.ndarray = np.empty(0)
        n = len(self._cohort)
        models, tests, cohort = (np.arange(size, dtype=np.int32) for size in (self._n_models, self._n_tests, n))
        parts = [
            (pairing.model, pairing.test),
            (pairing.model, len(self._clips) + pairing.test) if decoys else (models[:0], tests[:0]),
            _grid(models, self._n_tests + cohort, self._needs.models),
            _grid(tests, self._n_models + cohort, self._needs.tests)[::-1],
            _grid(self._n_models + cohort, self._n_tests + cohort, self._needs.cohort),
        ]
        if decoys:
            decoy = Decoy.against(self._scorer)
            self._clips += [altered(clip, decoy) for clip in pairing.tests]
        model, test = (np.concatenate(side) for side in zip(*parts, strict=True))
        self._scored = (model < self._n_models) | (
            model - self._n_models != test - self._n_tests
        )  # no cohort model on itself
        self._sheet = Sheet(self._clients, self._clips, model[self._scored], test[self._scored])
        self._edges = np.cumsum([len(part[0]) for part in parts[:-1]])

    def plan(self) -> dict[str, Any]:
        """What this system will have stored when it is done, for `status`."""
        stage, folder = self._scorer.models, self._engine.folder
        return {
            "models": {
                "folder": self._workspace.relative(folder(stage)),
                "keys": sorted({client.key for client in self._clients}),
                "rows": stage.n_steps if isinstance(stage, Stepwise) else 0,
            },
            "scores": {
                "folder": self._workspace.relative(folder(self._scorer)),
                "total": len(self._sheet.codes),
                "done": len(self._sheet.codes) - len(self._sheet.fill(folder(self._scorer))),
                "stored": sum(attributes["n_trials"] for _, attributes in intact_groups(folder(self._scorer))),
            },
        }

    def scores(self) -> Scores:
        values = np.full(len(self._scored), np.nan)
        values[self._scored] = score(self._engine, self._scorer, self._sheet)
        raw, decoy, *rest = np.split(values, self._edges)
        by_model, by_test, self._within = (part.reshape(-1, max(len(self._cohort), 1)) for part in rest)
        cohort_scores = {"by_model": by_model, "by_test": by_test, "within": self._within}
        normalized = normalize(
            self._system.norm, raw, self.pairing.model, self.pairing.test, top=self._system.cohort_top, **cohort_scores
        )
        return Scores(normalized, raw, decoy if len(decoy) else np.broadcast_to(np.nan, raw.shape))

    def learnt_from(self) -> dict[str, dict[str, Any]]:
        """For each fit, the speakers, utterances and hours that it learns from. Vectors have no hours."""
        background = sorted(self._training, key=lambda each: (each.speaker, each.content))
        return {
            name: {
                "speakers": len({each.speaker for each in chosen}),
                "utterances": len(chosen),
                "hours": None if self._system.supplied else sum(self._training[u].seconds for u in chosen) / 3600,
            }
            for name, chosen in learnt_from(self._scorer, background).items()
        }

    def costs(self) -> dict[str, float]:
        """What a client's model took when it was trained, in the median: seconds on one worker, and bytes."""
        stage, clients = self._scorer.models, self.pairing.clients
        steps = [self._engine.models(each, clients) for each in upstream(stage) if isinstance(each, PerModel)]
        return {
            "train_seconds": float(np.median(np.sum([[item.seconds for item in step] for step in steps], axis=0))),
            "model_bytes": float(np.median([item.nbytes for item in steps[0]])),
        }

    def trained(self) -> dict[str, Any]:
        """What `enroll`, `verify` and `identify` need, with neither the corpus nor the stored features."""
        engine, relative = self._engine, self._workspace.relative
        engine.models(self._scorer.models, self._clients)  # a lost model is not missed while its scores are stored
        segments = list(self._cohort.values()) * self._needs.models
        kept = self._workspace.folder("cohorts", self._scorer.source.name, engine.key(self._scorer.source))
        stored = find_items(kept)
        if missing := [clip for clip in segments if clip.content not in stored]:
            items = engine.utterances(self._scorer.source, missing)
            pairs = [(clip.content, item) for clip, item in zip(missing, items, strict=True)]
            packs = batches(pairs, [item.nbytes for item in items], tasks.MODEL_BYTES, 1)
            jobs = [(i, (kept, dict(pack), self._scorer.source.dims)) for i, pack in enumerate(packs)]
            list(engine.runner.map("keep-cohort", tasks.copy_items, jobs, len(jobs)))
        return {
            "wideband": self._experiment.rate >= 16000
            and not any(c.narrowband for c in self._experiment.clips.values()),
            "settings": self._system.resolved(self._experiment.context),
            "context": self._experiment.context._asdict(),
            "enrolment_key": digest(engine.whole_key(self._scorer.models), engine.key(Describe(self._experiment.rate))),
            "fits": [relative(engine.fit(stage)) for stage in resources(self._scorer)],
            "models_folder": relative(engine.folder(self._scorer.models)),
            "models": {client.name: client.key for client in self.pairing.clients if client.name},
            "cohort": {
                "folder": relative(kept),
                "speakers": [each.speaker for each in self._cohort],
                "segments": [clip.content for clip in segments],
                "models": [client.key for client in self._cohort_clients],
                "within": np.nan_to_num(self._within).tolist(),
            },
        }
