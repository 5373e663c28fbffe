"""A trained system as a workspace keeps it, with the speaker models of its run and of those who were enrolled since."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from bbfdask.corpus.audio.clips import Clip, open_clip
from bbfdask.engine.stored import StoredFits, read_learnt
from bbfdask.engine.trained import Cohort, SpeakerModel, TrainedSystem
from bbfdask.errors import InputError, WorkspaceError
from bbfdask.evaluation.normalization import Moments
from bbfdask.experiment.records import read_calibration, trained_systems
from bbfdask.keys import digest
from bbfdask.matrices import Matrices
from bbfdask.stages.data import Learnt
from bbfdask.stages.kinds import finished_rows, resources
from bbfdask.stages.system import Context
from bbfdask.store.groups import DamagedError, discard, discarding_damage, read_group, write_group
from bbfdask.store.model_names import ModelNames
from bbfdask.store.packs import PackIndex
from bbfdask.store.records import BACKGROUND, SYSTEMS, DamagedRecordError, FusionRecord, SystemRecord
from bbfdask.store.voices import EnrolledSpeaker, EnrolledSpeakers
from bbfdask.store.workspace import Workspace
from bbfdask.systems import system_class


def _read_or_discard(path: Path) -> Learnt:
    with discarding_damage():
        return read_learnt(path)


class StoredSystem:
    """The system `name` of `workspace`, as the last run that had it left it. Its arrays are read when needed."""

    def __init__(self, workspace: Workspace, name: str, record: SystemRecord | FusionRecord) -> None:
        if isinstance(record, FusionRecord):
            raise InputError(f"This takes one system, not their fusion. Choose from: {', '.join(record.members)}.")
        self.name, self.channel, self._workspace, self._record = name, record.channel, workspace, record
        self.run_names = ModelNames(workspace, record.models)
        try:
            self._system, self._context = system_class(record.kind)(**record.settings), Context(**dict(record.context))
            self.scorer = self._system.recipe(self._context)
            paths = map(workspace.path_of, record.fits)
            self.fit_paths = dict(zip(resources(self.scorer), paths, strict=True))
        except (KeyError, TypeError, ValueError):
            raise DamagedRecordError(
                f"{SYSTEMS.path_in(workspace.store)} is damaged where it describes {name}. Restore it from a copy, or "
                "run the experiment again; enrolled speakers are kept."
            ) from None

    @classmethod
    def open(cls, workspace: Workspace, system: str | None) -> "StoredSystem":
        name, records = trained_systems(workspace, system)
        return cls(workspace, name, records[name])

    @property
    def rate(self) -> int:
        return self._context.rate

    @property
    def key(self) -> str:
        """Changes whenever a speaker's model, or its moments against the cohort, would."""
        record = self._record
        return digest(record.enrolment_key, record.cohort.folder, record.cohort.segments, record.settings)

    @cached_property
    def versions(self) -> list["StoredSystem"]:
        """This system, and any that takes its place for audio of the other bandwidth."""
        other = self._record.other_band
        return [self, StoredSystem(self._workspace, self.name, other)] if other else [self]

    def _matrices(self, folder: str, keys: Sequence[str], n_rows: int | None = None) -> Matrices:
        if not keys:
            return Matrices.of([])
        path = self._workspace.path_of(folder)
        index = PackIndex(path, only=keys[0] if len(keys) == 1 else None)
        if index.lacking(keys, n_rows or 0):
            raise WorkspaceError(f"Something is missing from {path}. Run the experiment again; speakers are kept.")
        with discarding_damage():
            return index.places(keys, n_rows).read()

    def _models(self, folder: str, keys: Sequence[str]) -> Matrices:
        return self._matrices(folder, keys, finished_rows(self.scorer.models))

    def _cohort(self) -> Cohort:
        record = self._record.cohort
        return Cohort(
            speakers=record.speakers,
            segments=self._matrices(record.folder, record.segments),
            models=self._models(record.models_folder, record.models),
            moments=Moments(np.array(record.means), np.array(record.spreads)) if record.means else None,
        )

    @cached_property
    def trained(self) -> TrainedSystem:
        record = self._record
        return TrainedSystem(
            name=self.name,
            system=self._system,
            context=self._context,
            fitted=StoredFits(self.fit_paths, _read_or_discard),
            read_cohort=self._cohort,
            calibrated=read_calibration(self._workspace, record.calibration) if record.calibration else None,
            wideband=record.wideband,
            origin=record.origin,
        )

    def models_of_run(self, keys: Sequence[str]) -> list[SpeakerModel]:
        """Return the run's own models that have these `keys`, which `run_names` gives."""
        folder, matrices = self._record.descriptions_folder, self._models(self._record.models_folder, keys)
        descriptions = self._matrices(folder, keys) if folder else [None] * len(keys)
        return [SpeakerModel(matrix, (), row) for matrix, row in zip(matrices, descriptions, strict=True)]

    @cached_property
    def background(self) -> dict[str, list[int]]:
        """For each hash of audio in its background, the speakers."""
        kind = BACKGROUND.named(self._record.background)
        if (by_audio := self._workspace.recall(kind)) is None:
            missing = kind.path_in(self._workspace.store)
            raise WorkspaceError(f"{missing} is missing. Run the experiment again; speakers are kept.")
        return by_audio

    def enrol(self, clips: Sequence[Clip]) -> SpeakerModel:
        """Make a speaker's model. Any background speaker who has the same audio is taken for the same person."""
        own = {speaker for clip in clips for each in clip.hashes for speaker in self.background.get(each, ())}
        return self.trained.enrol(clips, sorted(own))

    def _model_path(self, voice: EnrolledSpeaker) -> Path:
        return voice.folder / f"{self.name}-{self._record.enrolment_key}.zarr"

    def keep(self, voice: EnrolledSpeaker, model: SpeakerModel) -> None:
        assert model.description is not None
        arrays = {"model": model.matrix, "own": np.array(model.own, np.int64), "description": model.description}
        write_group(self._model_path(voice), arrays)

    def _kept_model(self, voice: EnrolledSpeaker) -> SpeakerModel:
        stored = read_group(self._model_path(voice))
        if "description" not in stored:  # format 1 kept none, and enrolled recordings that have no speech
            stored["description"] = self.trained.describe_enrolment(_clips_of(voice))
        return SpeakerModel(stored["model"], stored["own"].tolist(), stored["description"])

    def _remade_model(self, voice: EnrolledSpeaker) -> SpeakerModel:
        with EnrolledSpeakers(self._workspace.root).holding(voice) as may_store:
            with suppress(DamagedError):  # another process may have made it while this one waited
                return self._kept_model(voice)
            model = self.enrol(_clips_of(voice))
            if may_store:
                with suppress(OSError):  # the answer needs no cache
                    discard(self._model_path(voice))
                    self.keep(voice, model)
        return model

    def model_of(self, voice: EnrolledSpeaker) -> SpeakerModel:
        """Return an enrolled speaker's model, made anew from their recordings if it is outdated or damaged."""
        try:
            with suppress(DamagedError):
                return self._kept_model(voice)
            return self._remade_model(voice)
        except InputError as error:
            remedy = "Enrol them again with --replace, or use `bbfdask remove`."
            raise InputError(f"The enrolment of {voice.name!r} does not suit {self.name}. {error} {remedy}") from None


def is_narrowband(voice: EnrolledSpeaker) -> bool:
    """Say whether any of an enrolled speaker's recordings is telephone speech."""
    return any(clip.narrowband for clip in _clips_of(voice)) if voice.narrowband is None else voice.narrowband


def _clips_of(voice: EnrolledSpeaker) -> list[Clip]:
    return [open_clip(path, voice.channel) for path in voice.recordings]
