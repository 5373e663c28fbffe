"""Enrolling, verifying and identifying speakers with the systems that a run has trained."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from bbfdask.config import build
from bbfdask.corpus.audio.clips import open_clip
from bbfdask.corpus.audio.phones import label_file
from bbfdask.corpus.audio.sources import file_of
from bbfdask.engine.applying import require_audio
from bbfdask.engine.trained import Answer, SpeakerModel
from bbfdask.errors import InputError, WorkspaceError
from bbfdask.evaluation.calibrated import Calibrated
from bbfdask.evaluation.costs import OperatingPoint, operating_point
from bbfdask.evaluation.evidence import Doubt
from bbfdask.experiment.options import Options
from bbfdask.experiment.records import read_calibration, trained_systems
from bbfdask.experiment.stored_system import StoredSystem
from bbfdask.files import File, paths
from bbfdask.store.model_names import ModelNames
from bbfdask.store.records import DamagedRecordError, FusionRecord, SystemRecord, TrainedSystems
from bbfdask.store.voices import Voice, Voices
from bbfdask.store.workspace import Workspace, explaining_disk_errors

DEFAULT_COST = "0.5:1:1"
_NO_CALIBRATION = (
    "This system has no calibration, so there is no decision: a raw score has no threshold of its own. "
    "Run the experiment again with --dev-trials, or on a corpus of 20 or more speakers without lists."
)
_REMEDY = "Record again in a quieter place, or run the experiment on recordings like these."
_REASONS = {
    Doubt.HEARS_CONDITIONS: (
        f"the match may come from the conditions of the two recordings, and not from the voice. {_REMEDY}"
    ),
    Doubt.SHARED_CONDITIONS: (
        "this recording and the enrolment share conditions so marked that a stranger's voice would match too. "
        + _REMEDY
    ),
    Doubt.STRANGE_ENROLMENT: f"the enrolment sounds unlike anything that the system was calibrated on. {_REMEDY}",
    Doubt.STRANGE_TEST: f"this recording sounds unlike anything that the system was calibrated on. {_REMEDY}",
    Doubt.SHORT_ENROLMENT: "the enrolment has too little speech. Enrol on more.",
    Doubt.SHORT_TEST: "this recording has too little speech. Give a longer one.",
}


class _Rule(NamedTuple):
    """How to decide: at the threshold in `far` if there is one, or else at the operating `point`."""

    point: OperatingPoint
    far: dict[str, Any] | None


class _Gallery(NamedTuple):
    """Speakers' `names`, and for each member of the system their `models`. Those not `enrolled` are the run's own."""

    names: list[str]
    models: list[Sequence[SpeakerModel]]
    enrolled: bool


class Speakers:
    """The enrolled speakers of a workspace, as one of its trained systems hears them.

    Parameters
    ----------
    folder : path
        The workspace of a finished run.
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
        self._voices, self._asked_channel = Voices(self._root), build(Options, {"channel": channel or None}).channel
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
    def _members(self) -> list[StoredSystem]:
        record = self._records[self.system]
        names = record.members if isinstance(record, FusionRecord) else [self.system]
        members = [StoredSystem(self._workspace, name, self._records[name]) for name in names]
        for member in members:
            require_audio(member.scorer.source)
        return members

    @property
    def _channel(self) -> str | None:
        return self._asked_channel or self._members[0].channel

    @cached_property
    def _calibrated(self) -> Calibrated | None:
        if isinstance(record := self._records[self.system], FusionRecord):
            return read_calibration(self._workspace, record.calibration)
        return self._members[0].trained.calibrated

    def names(self) -> list[str]:
        """The enrolled speakers."""
        return [voice.name for voice in self._voices.all()]

    def enroll(self, name: str, audio: File | Sequence[File], *, replace: bool = False) -> dict[str, Any]:
        """Make a speaker's model, and keep a copy of the recordings so that later systems can make theirs.

        Parameters
        ----------
        name : str
            Any printable text but "unknown".
        audio : path or sequence of paths
            Recordings of that person alone.
        replace : bool
            Whether to replace an enrolment of that name. Otherwise there must be none.

        Returns
        -------
        dict
            The `name`, the `system`, and how many `recordings` and `seconds` were taken.
        """
        if not name.strip() or not name.isprintable() or name == "unknown":
            raise InputError(f"{name!r} cannot be a speaker's name. Use printable text other than 'unknown'.")
        self._voices.refuse_taken(name, replace=replace)
        if not (recordings := paths(audio)):
            raise InputError(f"Give at least one recording of {name!r}.")
        clips = [open_clip(path, self._channel) for path in recordings]
        with threadpool_limits(1):  # as on a worker, so that sums round alike
            models = [member.enrol(clips) for member in self._members]
        files, labels = [file_of(clip.source) for clip in clips], [label_file(clip) for clip in clips]
        with (
            explaining_disk_errors(self._root),
            self._voices.adding(name, files, labels, self._channel, replace=replace) as voice,
        ):
            for member, model in zip(self._members, models, strict=True):
                member.keep(voice, model)
        return {
            "name": name,
            "system": self.system,
            "recordings": len(clips),
            "seconds": round(sum(c.seconds for c in clips), 2),
        }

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

    def _enrolled(self, name: str | None = None) -> _Gallery:
        """All who are enrolled now, or only `name`."""

        def load(voice: Voice) -> list[SpeakerModel]:
            return [member.model_of(voice) for member in members]

        members = self._members
        with threadpool_limits(1):
            found = self._voices.snapshot(load, name)
        return _Gallery([voice.name for voice in found], list(zip(*found.values(), strict=True)), enrolled=True)

    def _of_run(self, name: str | None = None) -> _Gallery:
        """Return the run's own models that every member has, or only the one called `name`."""
        keys = [member.run_names.all() if name is None else member.run_names.only(name) for member in self._members]
        names = sorted(set.intersection(*map(set, keys)))
        models = [
            member.models_of_run([own[each] for each in names]) for member, own in zip(self._members, keys, strict=True)
        ]
        return _Gallery(names, [*models], enrolled=False)

    def _ask(self, gallery: _Gallery, audio: File) -> Answer:
        clip = open_clip(Path(audio), self._channel)
        with threadpool_limits(1):
            answers = [
                member.trained.answer(models, clip)
                for member, models in zip(self._members, gallery.models, strict=True)
            ]
        if len(answers) == 1 or not self._calibrated:
            return answers[0]
        scores, ratios = [each.scores for each in answers], [each.ratios for each in answers if each.ratios]
        return Answer(*self._calibrated.fusion.apply(scores, ratios), answers[0].speech_seconds)

    def _rule(self, cost: str | None, far: float | None, n_compared: int) -> _Rule:
        if far is None:
            return _Rule(operating_point(cost or DEFAULT_COST), None)
        if cost is not None:
            raise InputError("--cost and --far are two ways to set one threshold. Give one of them.")
        if not self._calibrated or not self._calibrated.false_alarms:
            raise InputError(
                f"--far needs the impostors of a development list, and {self.system} has none stored. "
                "Run the experiment again, with --dev-trials or on 20 or more speakers; speakers are kept."
            )
        return _Rule(operating_point(DEFAULT_COST), self._calibrated.false_alarms.at(far, n_compared))

    def _basis(self, answer: Answer, doubt: int, enrolled: bool, rule: _Rule) -> dict[str, Any]:
        note = f"No decision: {_REASONS[Doubt(doubt)]}" if doubt else None
        return {
            "speech_seconds": round(answer.speech_seconds, 2),
            "system": self.system,
            "models": "enrolled" if enrolled else "run",
            "cost": None if rule.far else rule.point._asdict(),
            "far": rule.far,
            "note": note if answer.ratios else _NO_CALIBRATION,
        }

    def verify(self, name: str, audio: File, *, cost: str | None = None, far: float | None = None) -> dict[str, Any]:
        """Decide whether a recording is of a given speaker.

        Parameters
        ----------
        name : str
            An enrolled speaker or, failing one, a model of the run.
        audio : path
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
        rule, gallery = self._rule(cost, far, 1), self._enrolled(name)
        if not gallery.names:
            gallery = self._of_run(name)
        if not gallery.names:
            raise InputError(f"{name!r} is not enrolled. Use `bbfdask enroll`; `bbfdask speakers` lists who is.")
        answer = self._ask(gallery, audio)
        found = {"name": name, "score": float(answer.scores[0]), "llr": None, "threshold": None, "decision": None}
        doubt = answer.ratios.doubt[0] if answer.ratios else Doubt.NONE
        if answer.ratios and not doubt:
            llr, threshold = float(answer.ratios.llr[0]), rule.far["threshold"] if rule.far else rule.point.threshold
            found |= {"llr": llr, "threshold": threshold, "decision": "accept" if llr >= threshold else "reject"}
        return found | self._basis(answer, doubt, gallery.enrolled, rule)

    def identify(
        self, audio: File, *, cost: str | None = None, far: float | None = None, top: int = 5, run_models: bool = False
    ) -> dict[str, Any]:
        """Decide which of the enrolled speakers a recording is of, if any.

        Parameters
        ----------
        audio : path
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
        gallery = self._of_run() if run_models else self._enrolled()
        if not (names := gallery.names):
            raise InputError(
                "No one is enrolled. Use `bbfdask enroll`, or add --run-models to search the run's models."
            )
        rule = self._rule(cost, far, len(names))
        answer = self._ask(gallery, audio)
        ratios, point, doubt = answer.ratios, rule.point, Doubt.NONE
        # A doubted ratio cannot speak for a speaker, but may still rule them out.
        llr = np.where(ratios.doubt, np.minimum(ratios.llr, 0), ratios.llr) if ratios else answer.scores
        order = np.lexsort((-answer.scores, -llr))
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
            best = order[0]
            posterior = softmax(np.append(llr + math.log(point.p_target / len(names)), math.log(1 - point.p_target)))
            is_cheaper = point.c_fa * (1 - posterior[best]) <= point.c_miss * (1 - posterior[-1])
            named = llr[best] >= rule.far["threshold"] if rule.far else is_cheaper
            found |= {
                "identity": names[best] if named else "unknown",
                "posterior": float(posterior[best if named else -1]),
            }
        return found | self._basis(answer, doubt, gallery.enrolled, rule)
