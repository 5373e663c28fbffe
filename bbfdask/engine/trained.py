"""A trained system, used in this process: the stages of a batch run, with no cluster and no corpus."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bbfdask.corpus.audio.clips import Clip, open_clip
from bbfdask.corpus.audio.phones import with_vowels
from bbfdask.engine import tasks
from bbfdask.engine.alterations import Decoy, WithoutPauses, altered
from bbfdask.engine.planner import Enrollee
from bbfdask.errors import InputError, WorkspaceError
from bbfdask.evaluation.evidence import Evidence, Ratios
from bbfdask.evaluation.normalization import NEEDS, normalize
from bbfdask.experiment.records import Calibrated, trained_systems
from bbfdask.frontend.description import Descriptions, pooled
from bbfdask.stages.describing import Describe
from bbfdask.stages.kinds import (
    Enrolment,
    Fitted,
    PerUtterance,
    Resource,
    Stepwise,
    resources,
)
from bbfdask.stages.system import Context
from bbfdask.store.groups import DamagedError, discard, discarding_damage, read_group, write_group
from bbfdask.store.packs import find_items, read_items
from bbfdask.store.records import DamagedRecordError
from bbfdask.store.voices import Voice, Voices
from bbfdask.store.workspace import Workspace
from bbfdask.systems import system_class


class Model(NamedTuple):
    """A speaker model's `matrix`, and the background speakers who are the same person.

    The `description` of its enrolment is None for a run's own model of format 1.
    """

    matrix: np.ndarray
    own: Sequence[int] = ()
    description: np.ndarray | None = None


class Answer(NamedTuple):
    """A recording's scores against some models, their `ratios` if the system is calibrated, and its speech."""

    scores: np.ndarray
    ratios: Ratios | None
    speech_seconds: float


class Trained:
    """One system as the last run that had it left it."""

    def __init__(self, workspace: Workspace, name: str, record: dict[str, Any]) -> None:
        self.name, self._workspace, self._record, self._cohort = name, workspace, record, record["cohort"]
        try:
            self.system, self._context = system_class(name)(**record["settings"]), Context(**record["context"])
            self.scorer = self.system.recipe(self._context)
            paths = (workspace.root / path for path in record["fits"])
            self.fits = dict(zip(resources(self.scorer), paths, strict=True))
        except (KeyError, TypeError, ValueError):
            raise DamagedRecordError(
                f"{workspace.store / 'systems.json'} is damaged where it describes {name}. Restore it from a copy, or "
                "run the experiment again; enrolled speakers are kept."
            ) from None

    @classmethod
    def open(cls, workspace: Workspace, system: str | None) -> "Trained":
        name, records = trained_systems(workspace, system)
        if members := records[name].get("members"):
            raise InputError(f"This takes one system, not their fusion. Choose from: {', '.join(members)}.")
        return cls(workspace, name, records[name])

    @property
    def channel(self) -> str | None:
        """The run's setting."""
        return self._record["channel"]

    def fitted(self, wanted: Iterable[Resource]) -> Fitted:
        with discarding_damage():
            return tasks.load_fits({fit: self.fits[fit] for fit in wanted})

    def labelled(self, clip: Clip) -> Clip:
        return with_vowels(clip) if self._context.phones and self.system.reads_phones else clip

    def apply(self, stage: PerUtterance, clip: Clip) -> np.ndarray:
        if not len(rows := tasks.apply(stage, self.labelled(clip), self.fitted(resources(stage)))):
            raise InputError(f"{clip.source} has no speech: it is silent or too short.")
        return rows

    def fault(self, clip: Clip) -> str | None:
        """Why this system cannot take `clip`, if it cannot."""
        if clip.narrowband and self._record["wideband"]:
            return (
                f"{clip.source} is narrowband (telephone) audio, but {self.name} was trained on wideband. "
                "Use a wideband recording, or run the experiment with --set sample_rate=8000."
            )
        if clip.seconds > self.system.max_seconds:
            return f"{clip.source} is over the {self.system.max_seconds:g} s that {self.name} takes. Cut it."
        return None

    def describe(self, clip: Clip) -> np.ndarray:
        """The description of `clip`. Refuses audio for which this system's score would mean nothing."""
        if fault := self.fault(clip):
            raise InputError(fault)
        row = tasks.apply(Describe(self._context.rate), clip, {})
        if not Descriptions(row).seconds[0]:
            raise InputError(f"{clip.source} has no speech: it is silent, too short, or holds only other sounds.")
        return row

    def train(self, clips: Sequence[Clip]) -> Model:
        description = pooled([self.describe(clip) for clip in Enrollee("", tuple(clips)).ordered])
        if (seconds := Descriptions(description).seconds[0]) < (least := self.system.min_enrolment_seconds):
            names = ", ".join(str(clip.source) for clip in clips)
            raise InputError(f"Too little speech in {names}: {seconds:.2f} s, where {self.name} needs {least:g} s.")
        by_audio, stage = self._workspace.recall(self._record["background"]), self.scorer.models
        if self._context.n_speakers and not by_audio:
            missing = self._workspace.store / f"{self._record['background']}.json"
            raise WorkspaceError(f"{missing} is missing. Run the experiment again; speakers are kept.")
        own = {speaker for clip in clips for each in clip.hashes for speaker in by_audio.get(each, ())}
        client = Enrollee("", tuple(clips), tuple(sorted(own)))
        enrolment = Enrolment(client.key, [self.apply(stage.source, clip) for clip in client.ordered], client.own)
        return Model(stage.train(enrolment, self.fitted(stage.fits())), client.own, description)

    def _cache(self, voice: Voice) -> Path:
        return voice.folder / f"{self.name}-{self._record['enrolment_key']}.zarr"

    def keep(self, voice: Voice, model: Model) -> None:
        assert model.description is not None
        arrays = {"model": model.matrix, "own": np.array(model.own, np.int64), "description": model.description}
        write_group(self._cache(voice), arrays)

    def _kept_model(self, voice: Voice) -> Model:
        stored = read_group(self._cache(voice))
        if "description" not in stored:  # format 1 kept none, and enrolled recordings that have no speech
            stored["description"] = pooled([self.describe(open_clip(path, voice.channel)) for path in voice.recordings])
        return Model(stored["model"], stored["own"].tolist(), stored["description"])

    def _remade_model(self, voice: Voice) -> Model:
        with Voices(self._workspace.root).holding(voice) as may_store:
            with suppress(DamagedError):  # another process may have made it while this one waited
                return self._kept_model(voice)
            model = self.train([open_clip(path, voice.channel) for path in voice.recordings])
            if may_store:
                with suppress(OSError):  # the answer needs no cache
                    discard(self._cache(voice))
                    self.keep(voice, model)
        return model

    def model_of(self, voice: Voice) -> Model:
        """An enrolled speaker's model, made anew from their recordings if the system has changed or it is damaged."""
        try:
            with suppress(DamagedError):
                return self._kept_model(voice)
            return self._remade_model(voice)
        except InputError as error:
            remedy = "Enrol them again with --replace, or use `bbfdask remove`."
            raise InputError(f"The enrolment of {voice.name!r} does not suit {self.name}. {error} {remedy}") from None

    def _stored(self, folder: str, keys: Sequence[str], n_rows: int | None = None) -> list[np.ndarray]:
        path = self._workspace.root / folder
        items = (find_items(path, alone=keys[0]) if len(keys) == 1 else {}) or (find_items(path) if keys else {})
        if any(key not in items or items[key].n_rows < (n_rows or 0) for key in keys):
            raise WorkspaceError(f"Something is missing from {path}. Run the experiment again; speakers are kept.")
        with discarding_damage():
            return [matrix[:n_rows] for matrix in read_items(items[key] for key in keys)]

    def _stored_models(self, keys: Sequence[str]) -> list[np.ndarray]:
        stage = self.scorer.models
        return self._stored(self._record["models_folder"], keys, stage.n_steps if isinstance(stage, Stepwise) else None)

    @property
    def run_models(self) -> list[str]:
        """The names of the models that the run itself trained."""
        return sorted(self._record["models"])

    def models_of_run(self, names: Sequence[str]) -> list[Model]:
        keys, folder = [self._record["models"][name] for name in names], self._record.get("descriptions_folder")
        descriptions = self._stored(folder, keys) if folder else [None] * len(keys)
        return [Model(matrix, (), row) for matrix, row in zip(self._stored_models(keys), descriptions, strict=True)]

    @cached_property
    def calibrated(self) -> Calibrated | None:
        return Calibrated.read(self._workspace, record) if (record := self._record["calibration"]) else None

    def _scores(self, models: Sequence[Model], clips: Sequence[Clip]) -> tuple[np.ndarray, np.ndarray]:
        """The raw scores (n_clips, n_models), and the same after the normalization that the first clip gets."""
        n, own_models = len(models), np.arange(len(models))
        matrices = [model.matrix for model in models] + self._stored_models(self._cohort["models"])
        first, *others = (self.apply(self.scorer.source, clip) for clip in clips)
        segments = self._stored(self._cohort["folder"], self._cohort["segments"])
        tests = [(first, np.arange(len(matrices))), *((each, own_models) for each in others + segments)]
        by_test, *rest = self.scorer.score(matrices, tests, self.fitted(self.scorer.fits()))
        raw, by_model = np.array([by_test[:n], *rest[: len(others)]]), np.reshape(rest[len(others) :], (-1, n)).T.copy()
        if NEEDS[self.system.norm].models:
            by_model[[np.isin(self._cohort["speakers"], model.own) for model in models]] = np.nan
        normalized = normalize(
            self.system.norm, raw.ravel(), np.tile(own_models, len(raw)), np.zeros(raw.size, int), by_model=by_model,
            by_test=by_test[None, n:], within=np.array(self._cohort["within"]), top=self.system.cohort_top,
        )  # fmt: skip
        return raw.astype(np.float64), normalized.reshape(raw.shape)

    def answer(self, models: Sequence[Model], clip: Clip) -> Answer:
        """What this system says of `clip` against each of `models`."""
        test, calibrated = Descriptions(self.describe(clip)), self.calibrated
        controls: list[Decoy | WithoutPauses] = []
        if calibrated and calibrated.judge.conditional:
            controls = [Decoy.against(self.scorer)]
        elif calibrated and calibrated.checks_decoy:
            controls = [WithoutPauses(), Decoy(keeps_pauses=False)]
        # A row for the recording, then one for each control. A decoy comes last.
        raw, scores = self._scores(models, [clip, *(altered(clip, each) for each in controls)])
        if not calibrated:
            return Answer(scores[0], None, float(test.seconds[0]))
        long_enough = np.full_like(test.rows, np.inf)  # for a model without a description
        enrolled = Descriptions(
            np.concatenate([long_enough if m.description is None else m.description for m in models])
        )
        evidence = Evidence(
            scores[0], raw[0], raw[-1], np.arange(len(models)), np.zeros(len(models), int), enrolled, test
        )
        ratios = calibrated.judge.ratios(evidence, self.system.min_enrolment_seconds, self.system.min_test_seconds)
        if calibrated.checks_decoy:
            _, without_pauses, decoy = scores
            ratios = calibrated.judge.checked(ratios, without_pauses=without_pauses, decoy=decoy)
        return Answer(scores[0], ratios, float(test.seconds[0]))
