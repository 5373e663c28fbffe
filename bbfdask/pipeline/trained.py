"""A trained system, used in this process: the stages of a batch run, with no cluster and no corpus."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bbfdask.corpus.clips import Clip
from bbfdask.corpus.decode import AudioError, stamp
from bbfdask.corpus.phones import with_vowels
from bbfdask.corpus.probe import probe
from bbfdask.errors import InputError, WorkspaceError
from bbfdask.evaluation.normalization import NEEDS, normalize
from bbfdask.frontend.vad import speech_mask
from bbfdask.frontend.waveform import Waveform
from bbfdask.pipeline import tasks
from bbfdask.pipeline.engine import Enrollee
from bbfdask.pipeline.records import trained_systems
from bbfdask.store.groups import DamagedError, discard, intact_groups, read_group, write_group
from bbfdask.store.packs import find_items, read_items
from bbfdask.store.voices import Voice
from bbfdask.store.workspace import Workspace
from bbfdask.systems import system_class
from bbfdask.systems.base import Context
from bbfdask.systems.stages import (
    Enrolment,
    Fitted,
    PerUtterance,
    Resource,
    Stepwise,
    resources,
)

Model = tuple[np.ndarray, Sequence[int]]  # the matrix, and the background speakers who are the same person


@contextmanager
def _discarding_damage() -> Iterator[None]:
    """So that running again, as the error advises, rebuilds it."""
    try:
        yield
    except DamagedError as error:
        discard(error.path)
        raise


def open_clip(path: Path, channel: str | None) -> Clip:
    try:
        facts = probe(path)
        return Clip.cut(path, stamp(path), facts, channel=channel if len(facts.hashes) > 1 else None)
    except AudioError as error:
        raise InputError(f"{path} {error}.") from None


class Trained:
    """One system as the last run that had it left it."""

    def __init__(self, workspace: Workspace, name: str, record: dict[str, Any]) -> None:
        self.name, self._workspace, self._record, self._cohort = name, workspace, record, record["cohort"]
        self.system, self._context = system_class(name)(**record["settings"]), Context(**record["context"])
        self.scorer = self.system.recipe(self._context)
        paths = (workspace.root / path for path in record["fits"])
        self.fits = dict(zip(resources(self.scorer), paths, strict=True))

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
        with _discarding_damage():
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

    def accept(self, clips: Sequence[Clip], least_seconds: float) -> None:
        """Refuse audio for which this system's answer would mean nothing."""
        seconds = 0.0
        for clip in clips:
            if fault := self.fault(clip):
                raise InputError(fault)
            waveform = Waveform(clip.rate, partial(clip.read, clip.rate))
            if not (n_frames := speech_mask(waveform, waveform.n_samples(20), waveform.n_samples(10), 30).sum()):
                raise InputError(f"{clip.source} has no speech: it is silent or too short.")
            seconds += n_frames / 100
        if seconds < least_seconds:
            names = ", ".join(str(clip.source) for clip in clips)
            raise InputError(
                f"Too little speech in {names}: {seconds:.2f} s, where {self.name} needs {least_seconds:g} s."
            )

    def accept_test(self, clip: Clip) -> None:
        self.accept([clip], self.system.min_test_seconds)

    def train(self, clips: Sequence[Clip]) -> Model:
        self.accept(Enrollee("", tuple(clips)).ordered, self.system.min_enrolment_seconds)
        by_audio, stage = self._workspace.recall(self._record["background"]), self.scorer.models
        own = {speaker for clip in clips for each in clip.hashes for speaker in by_audio.get(each, ())}
        client = Enrollee("", tuple(clips), tuple(sorted(own)))
        enrolment = Enrolment(client.key, [self.apply(stage.source, clip) for clip in client.ordered], client.own)
        return stage.train(enrolment, self.fitted(stage.fits())), client.own

    def _cache(self, voice: Voice) -> Path:
        return voice.folder / f"{self.name}-{self._record['enrolment_key']}.zarr"

    def keep(self, voice: Voice, model: Model) -> None:
        write_group(self._cache(voice), {"model": model[0], "own": np.array(model[1], np.int64)})

    def model_of(self, voice: Voice) -> Model:
        """An enrolled speaker's model, made anew from their recordings if the system has changed."""
        if not list(intact_groups(voice.folder, self._cache(voice).stem)):
            try:
                self.keep(voice, self.train([open_clip(path, voice.channel) for path in voice.recordings]))
            except InputError as error:
                raise InputError(f"The enrolment of {voice.name!r} does not suit {self.name}. {error}") from None
        with _discarding_damage():
            stored = read_group(self._cache(voice))
        return stored["model"], stored["own"].tolist()

    def _stored(self, folder: str, keys: Sequence[str], n_rows: int | None = None) -> list[np.ndarray]:
        path = self._workspace.root / folder
        items = (find_items(path, alone=keys[0]) if len(keys) == 1 else {}) or (find_items(path) if keys else {})
        if any(key not in items or items[key].n_rows < (n_rows or 0) for key in keys):
            raise WorkspaceError(f"Something is missing from {path}. Run the experiment again; speakers are kept.")
        with _discarding_damage():
            return [matrix[:n_rows] for matrix in read_items(items[key] for key in keys)]

    def _stored_models(self, keys: Sequence[str]) -> list[np.ndarray]:
        stage = self.scorer.models
        return self._stored(self._record["models_folder"], keys, stage.n_steps if isinstance(stage, Stepwise) else None)

    @property
    def run_models(self) -> list[str]:
        """The names of the models that the run itself trained."""
        return sorted(self._record["models"])

    def models_of_run(self, names: Sequence[str]) -> list[Model]:
        return [(matrix, ()) for matrix in self._stored_models([self._record["models"][name] for name in names])]

    def score(self, models: Sequence[Model], clip: Clip) -> np.ndarray:
        """The normalized score of `clip` against each of `models`."""
        n, needs = len(models), NEEDS[self.system.norm]
        matrices = [matrix for matrix, _ in models] + self._stored_models(self._cohort["models"])
        segments = self._stored(self._cohort["folder"], self._cohort["segments"])
        tests = [
            (self.apply(self.scorer.source, clip), np.arange(len(matrices))),
            *((each, np.arange(n)) for each in segments),
        ]
        first, *rest = self.scorer.score(matrices, tests, self.fitted(self.scorer.fits()))
        by_model = np.reshape(rest, (-1, n)).T.copy()
        if needs.models:
            by_model[[np.isin(self._cohort["speakers"], own) for _, own in models]] = np.nan
        return normalize(
            self.system.norm, first[:n], np.arange(n), np.zeros(n, int), by_model=by_model, by_test=first[None, n:],
            within=np.array(self._cohort["within"]), top=self.system.cohort_top,
        )  # fmt: skip
