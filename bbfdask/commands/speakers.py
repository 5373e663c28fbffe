"""Enrolling, verifying and identifying speakers with the systems that a run has trained."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from bbfdask.corpus.audio.clips import Clip, open_clip
from bbfdask.corpus.audio.phones import label_file
from bbfdask.corpus.audio.sources import Recording, file_of, is_samples
from bbfdask.engine.applying import decoding_once
from bbfdask.engine.trained import SpeakerModel
from bbfdask.errors import InputError, WorkspaceError, listing
from bbfdask.evaluation.evidence import Doubt
from bbfdask.experiment.options import checked_channel, corpus_options
from bbfdask.experiment.records import trained_systems
from bbfdask.experiment.trained.deciding import Rule, note_on
from bbfdask.experiment.trained.gallery import Gallery
from bbfdask.experiment.trained.mixed import has_several_voices
from bbfdask.experiment.trained.stored_panel import StoredPanel
from bbfdask.experiment.trained.stored_system import StoredSystem
from bbfdask.files import File
from bbfdask.store.model_names import ModelNames
from bbfdask.store.records import DamagedRecordError, SystemRecord, TrainedSystems
from bbfdask.store.voices import EnrolledSpeakers
from bbfdask.store.workspace import Workspace, explaining_disk_errors
from bbfdask.threads import in_threads

if TYPE_CHECKING:
    from bbfdask.experiment.in_memory import Table

_Models = list[tuple[StoredSystem, SpeakerModel]]


@contextmanager
def _noting(faults: list[str]) -> Iterator[None]:
    """Add what is wrong with the input of the block to `faults`, and go on."""
    try:
        yield
    except InputError as error:
        faults.append(str(error))


def _refuse_several_voices(clip: Clip) -> None:
    if has_several_voices(clip):
        raise InputError(
            f"{clip.source} holds more than one voice, so a model of it would match other people too. "
            "Cut out the one person's speech or, if it is all theirs, add --allow-several-voices."
        )


class Speakers:
    """The enrolled speakers of a workspace, as one of its trained systems hears them.

    Parameters
    ----------
    folder : path
        A workspace that `init` or a finished run has made.
    system : str, optional
        A trained system, or fusion; by default, the last run's first.
    channel : str, optional
        A, B or mix: which side of a two-channel recording to use. By default, the run's.

    Examples
    --------
    >>> speakers = bbfdask.Speakers("work")  # doctest: +SKIP
    >>> speakers.enroll("ann", ["ann1.wav", "ann2.wav"])  # doctest: +SKIP
    >>> speakers.verify("ann", "call.wav")["decision"]  # doctest: +SKIP
    'accept'
    """

    def __init__(self, folder: File, system: str | None = None, *, channel: str | None = None) -> None:
        self._root, self._asked_system = Path(folder).absolute(), system
        self._voices, self._asked_channel = EnrolledSpeakers(self._root), checked_channel(channel)
        # Speakers can be listed and removed even if no system loads. The other calls meet the same error again.
        with suppress(DamagedRecordError):
            self._workspace  # noqa: B018
            if system:
                self._records  # noqa: B018

    @cached_property
    def _workspace(self) -> Workspace:
        return Workspace.open(self._root)

    @cached_property
    def _records(self) -> TrainedSystems:
        """Of all trained systems, with the chosen one's first."""
        name, records = trained_systems(self._workspace, self._asked_system)
        return {name: records[name]} | records

    @property
    def system(self) -> str:
        """The name of the system in use."""
        return next(iter(self._records))

    @cached_property
    def _stored(self) -> StoredPanel:
        return StoredPanel.open(self._workspace, self.system)

    @property
    def _channel(self) -> str | None:
        return self._asked_channel or self._stored.members[0].channel

    def names(self) -> list[str]:
        """The enrolled speakers."""
        return [voice.name for voice in self._voices.all()]

    def _refuse_name(self, name: str, *, replace: bool) -> None:
        if not name.strip() or not name.isprintable() or name == "unknown":
            raise InputError(f"{name!r} cannot be a speaker's name. Use printable text other than 'unknown'.")
        self._voices.refuse_taken(name, replace=replace)

    @decoding_once()
    def _models(self, clips: Sequence[Clip], *, allow_several_voices: bool) -> _Models:
        """Return a model for each system that may be asked about the speaker of `clips`."""
        if not allow_several_voices:
            for clip in clips:
                _refuse_several_voices(clip)
        narrowband = any(clip.narrowband for clip in clips)
        systems = [*self._stored.for_band(narrowband=narrowband), *self._stored.for_band(narrowband=True)]
        return [(system, system.enrol(clips)) for system in dict.fromkeys(systems)]

    def _add(
        self, name: str, clips: Sequence[Clip], models: _Models, channel: str | None, replace: bool
    ) -> dict[str, Any]:
        files, labels = [file_of(clip.source) for clip in clips], [label_file(clip) for clip in clips]
        narrowband = any(clip.narrowband for clip in clips)
        with (
            explaining_disk_errors(self._root),
            self._voices.adding(name, files, labels, channel, narrowband=narrowband, replace=replace) as voice,
        ):
            for system, model in models:
                system.keep(voice, model)
        seconds = round(sum(clip.seconds for clip in clips), 2)
        return {"name": name, "system": self.system, "recordings": len(clips), "seconds": seconds}

    def enroll(
        self,
        name: str,
        audio: Recording | Sequence[Recording],
        *,
        replace: bool = False,
        allow_several_voices: bool = False,
    ) -> dict[str, Any]:
        """Make a speaker's model, and keep a copy of the recordings so that later systems can make theirs.

        Parameters
        ----------
        name : str
            Any printable text but "unknown".
        audio : path, (samples, rate), or a sequence of those
            Recordings of that person alone.
        replace : bool
            Whether to replace an enrolment of that name. Otherwise there must be none.
        allow_several_voices : bool
            Whether to take a recording that plainly holds more than one voice. Otherwise it is an error.

        Returns
        -------
        dict
            The `name`, the `system`, and how many `recordings` and `seconds` were taken.
        """
        self._refuse_name(name, replace=replace)
        recordings: Any = [audio] if isinstance(audio, str | PathLike) or is_samples(audio) else audio
        if not (clips := [open_clip(each, self._channel) for each in recordings]):
            raise InputError(f"Give at least one recording of {name!r}.")
        with threadpool_limits(1):  # as on a worker, so that sums round alike
            models = self._models(clips, allow_several_voices=allow_several_voices)
        return self._add(name, clips, models, self._channel, replace)

    def _usable(self, clips: Sequence[Clip], faults: list[str], *, allow_several_voices: bool) -> list[Clip]:
        """Return those of `clips` that can be enrolled, and add what is wrong with the others to `faults`."""
        usable = []
        for clip in clips:
            with _noting(faults), decoding_once():
                self._stored.for_band(narrowband=clip.narrowband)[0].trained.describe(clip)
                if not allow_several_voices:
                    _refuse_several_voices(clip)
                usable.append(clip)
        return usable

    def _prepared(
        self,
        open_row: Callable[[Any], Clip],
        speaker: tuple[str, list[Any]],
        *,
        replace: bool,
        allow_several_voices: bool,
    ) -> tuple[list[str], tuple[list[Clip], _Models] | None]:
        """Return what is wrong with a speaker's name and rows of a corpus, and any clips and models that are left."""
        (name, rows), faults, clips = speaker, list[str](), list[Clip]()
        with _noting(faults):
            self._refuse_name(name, replace=replace)
            for row in rows:
                with _noting(faults):
                    clips.append(open_row(row))
            with suppress(InputError):  # most speakers have no bad recording, and need not be heard twice
                if clips:
                    return faults, (clips, self._models(clips, allow_several_voices=allow_several_voices))
            if not (usable := self._usable(clips, faults, allow_several_voices=allow_several_voices)):
                raise InputError(f"{name!r} has no usable recording.")
            return faults, (usable, self._models(usable, allow_several_voices=True))
        return faults, None

    def enroll_from(
        self,
        corpus: "Table",
        *,
        replace: bool = False,
        allow_several_voices: bool = False,
        skip_bad: bool = False,
        settings: Mapping[str, Any] | None = None,
        pattern: str | None = None,
        allow_commands: bool = False,
    ) -> dict[str, Any]:
        """Enrol every speaker of a corpus on all their utterances. All is checked before anyone is enrolled.

        Parameters
        ----------
        corpus : path or DataFrame
            A folder with a folder for each speaker, a manifest, or any other corpus that `run` takes.
        replace : bool
            Whether to replace enrolments of the same names. Otherwise there must be none.
        allow_several_voices : bool
            As for `enroll`.
        skip_bad : bool
            Whether to leave out unusable recordings, and speakers who cannot be enrolled. Otherwise they are an error.
        settings : mapping, optional
            Settings for reading the corpus, such as ``pattern``.
        pattern, allow_commands
            As for `run`.

        Returns
        -------
        dict
            Under `enrolled`, what `enroll` gives for each speaker; and a line about each fault that was `skipped`.
        """
        from bbfdask.corpus.audio.gathering import by_speaker  # pandas is slow to import
        from bbfdask.corpus.reading import read_corpus
        from bbfdask.experiment.in_memory import as_files

        with as_files() as in_memory:  # not in the store, where `remove` would not reach the audio
            options = corpus_options({"channel": self._channel, **in_memory.settings(settings, pattern=pattern)})
            if options.speech_labels:
                raise InputError("An enrolment keeps recordings, and no speech_labels. Give the spans in a manifest.")
            source = read_corpus(Path(in_memory.corpus(corpus)), allow_commands=allow_commands, **options.selection)
            source.require_speakers()
            if not (speakers := by_speaker(source.utterances)):
                raise InputError(f"{corpus} names no speaker. Give it a column speaker, or a folder for each.")
            allowed = {"replace": replace, "allow_several_voices": allow_several_voices, "skip_bad": skip_bad}
            return self._enrol_all(speakers, options.channel, **allowed)

    def _enrol_all(
        self,
        speakers: Mapping[str, list[Any]],
        channel: str | None,
        *,
        replace: bool,
        allow_several_voices: bool,
        skip_bad: bool,
    ) -> dict[str, Any]:
        from bbfdask.corpus.audio.gathering import Gatherer

        gatherer, faults, ready = Gatherer(channel), list[str](), dict[str, tuple[list[Clip], _Models]]()
        prepare = partial(self._prepared, gatherer.clip, replace=replace, allow_several_voices=allow_several_voices)
        with threadpool_limits(1):  # not inside the threads, where it could deadlock with an import
            for name, (own_faults, made) in zip(speakers, in_threads(prepare, speakers.items()), strict=True):
                faults += own_faults
                ready |= {name: made} if made else {}
        if faults and not (skip_bad and ready):
            remedy = "Mend this, or add --skip-bad to enrol the rest" if ready else "Mend this"
            raise InputError(f"No one was enrolled. {remedy}:{listing(faults, len(faults), most=len(faults))}")
        enrolled = [self._add(name, *each, channel, replace) for name, each in ready.items()]
        return {"enrolled": enrolled, "skipped": faults}

    def remove(self, name: str) -> str | None:
        """Delete an enrolled speaker's recordings, models and inspections.

        Parameters
        ----------
        name : str
            The speaker.

        Returns
        -------
        str or None
            A note if the run has a model of that name too, which comes from its corpus and stays.
        """
        with explaining_disk_errors(self._root):
            self._voices.remove(name)
        with suppress(WorkspaceError):
            systems = [record for record in self._records.values() if isinstance(record, SystemRecord)]
            if any(ModelNames(self._workspace, record.models).key_of(name) for record in systems):
                return (
                    f"The run's corpus has a model named {name!r} too, which `verify` still knows. "
                    "To be rid of that, take them out of the corpus and run in a new workspace."
                )
        return None

    def _basis(self, gallery: Gallery, speech_seconds: float, rule: Rule) -> dict[str, Any]:
        models = "enrolled" if gallery.enrolled else "run"
        return {"speech_seconds": round(speech_seconds, 2), "system": self.system, "models": models, **rule.facts}

    def verify(
        self, name: str, audio: Recording, *, cost: str | None = None, far: float | None = None
    ) -> dict[str, Any]:
        """Decide whether a recording is of a given speaker.

        Parameters
        ----------
        name : str
            An enrolled speaker or, failing one, a model of the run.
        audio : path or (samples, rate)
            The recording.
        cost : str, optional
            The operating point ``Ptarget:Cmiss:Cfa`` of the Bayes decision; by default, 0.5:1:1.
        far : float, optional
            A false-alarm rate to decide at, in place of `cost`.

        Returns
        -------
        dict
            The `score`, the `llr` and the `decision`. Where no decision can be trusted, it and the `llr` are None, and
            `note` says why.
        """
        clip = open_clip(audio, self._channel)
        gallery = Gallery.of_enrolled(self._stored, self._voices, clip, name)
        if not gallery.names:
            gallery = Gallery.of_run(self._stored, clip, name)
        if not gallery.names:
            raise InputError(f"{name!r} is not enrolled. Use `bbfdask enroll`; `bbfdask speakers` lists who is.")
        (rule,) = gallery.rules(cost, far)
        answer = gallery.answer()
        return {"name": name} | rule.verdict(answer) | self._basis(gallery, answer.speech_seconds, rule)

    def identify(
        self,
        audio: Recording,
        *,
        cost: str | None = None,
        far: float | None = None,
        top: int = 5,
        run_models: bool = False,
    ) -> dict[str, Any]:
        """Decide which of the enrolled speakers a recording is of, if any.

        Parameters
        ----------
        audio : path or (samples, rate)
            The recording.
        cost : str, optional
            As for `verify`. The prior is that of being any of the speakers, shared evenly. The best one is named if
            that costs less than answering "unknown"; a wrong name costs as much as a false alarm.
        far : float, optional
            The chance that a stranger gets any name, in place of `cost`.
        top : int
            How many candidates to list.
        run_models : bool
            Whether to search the run's own models in place of the enrolled speakers.

        Returns
        -------
        dict
            The `identity`, its `posterior`, and the best `candidates`. Where no decision can be trusted, the `identity`
            is None, and `note` says why.
        """
        if top < 1:
            raise InputError("--top must be at least 1.")
        clip = open_clip(audio, self._channel)
        gallery = (
            Gallery.of_run(self._stored, clip) if run_models else Gallery.of_enrolled(self._stored, self._voices, clip)
        )
        if not (names := gallery.names):
            raise InputError(
                "No one is enrolled. Use `bbfdask enroll`, or add --run-models to search the run's models."
            )
        rules, answer = gallery.rules(cost, far), gallery.answer()
        ratios, doubt = answer.ratios, Doubt.NONE
        # A doubted ratio cannot speak for a speaker, but may still rule them out.
        llr = np.where(ratios.doubt, np.minimum(ratios.llr, 0), ratios.llr) if ratios else answer.scores
        order = np.lexsort((-answer.scores, -llr))
        rule = rules[order[0]]
        candidates = [
            {
                "name": names[i],
                "score": float(answer.scores[i]),
                "llr": float(ratios.llr[i]) if ratios and not ratios.doubt[i] else None,
            }
            for i in order[:top]
        ]
        found: dict[str, Any] = {"identity": None, "posterior": None, "candidates": candidates, "gallery": len(names)}
        # A speaker about whom nothing can be said matters only if they might be the one.
        if ratios and not (doubt := max(ratios.doubt[[order[0], answer.scores.argmax()]])):
            best, point = order[0], rule.point
            posterior = softmax(np.append(llr + math.log(point.p_target / len(names)), math.log(1 - point.p_target)))
            is_cheaper = point.c_fa * (1 - posterior[best]) <= point.c_miss * (1 - posterior[-1])
            named = llr[best] >= rule.far["threshold"] if rule.far else is_cheaper
            found |= {
                "identity": names[best] if named else "unknown",
                "posterior": float(posterior[best if named else -1]),
            }
        return found | self._basis(gallery, answer.speech_seconds, rule) | {"note": note_on(answer, doubt)}
