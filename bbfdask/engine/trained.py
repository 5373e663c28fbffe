"""A trained system, applied to audio in this process. It needs no cluster, no corpus and no workspace."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.audio.phones import with_vowels
from bbfdask.engine.alterations import Alteration, Decoy, WithoutPauses, altered
from bbfdask.engine.applying import all_scores, decoding_once, moments_of_models, moments_of_tests, rows_of
from bbfdask.engine.keys import ModelSpec, distinct
from bbfdask.errors import InputError
from bbfdask.evaluation.calibrated import Calibrated
from bbfdask.evaluation.evidence import Doubt, Evidence, Ratios
from bbfdask.evaluation.normalization import Moments, normalize
from bbfdask.frontend.description import WIDTH, Descriptions, pooled
from bbfdask.keys import arrays_key, digest
from bbfdask.matrices import Matrices
from bbfdask.stages.data import Enrolment, Pairs
from bbfdask.stages.describing import Describe
from bbfdask.stages.kinds import Fitted, PerUtterance, Resource, Scorer
from bbfdask.stages.system import Context, System
from bbfdask.stages.vectors import Similarity


class SpeakerModel(NamedTuple):
    """One person's model, and the background speakers who are the same person.

    The `description` of its enrolment is None for a run's own model of format 1.
    """

    matrix: np.ndarray
    own: Sequence[int] = ()
    description: np.ndarray | None = None


class ModelSet(NamedTuple):
    """Several people's models, with all of them that an answer needs.

    `moments` are those against the cohort, if the normalization has any. The `matrices` may be `condensed`.
    """

    matrices: Matrices
    descriptions: np.ndarray
    moments: Moments | None
    condensed: bool = False


class Answer(NamedTuple):
    """A recording's scores against some models, their `ratios` if the system is calibrated, and its speech.

    `doubt` is one that holds for all its trials, whatever the calibration says.
    """

    scores: np.ndarray
    ratios: Ratios | None
    speech_seconds: float
    doubt: Doubt = Doubt.NONE

    def doubting(self, doubt: Doubt) -> "Answer":
        ratios = self.ratios and self.ratios.doubting(np.ones(len(self.scores), bool), doubt)
        return self._replace(ratios=ratios, doubt=max(self.doubt, doubt))


class ScoreGrid(NamedTuple):
    """Scores (n_versions, n_tests, n_models), before and after normalization. Later versions are altered copies."""

    raw: np.ndarray
    normalized: np.ndarray

    @property
    def of_tests(self) -> np.ndarray:
        """The normalized scores (n_tests, n_models) of the tests as they are."""
        return self.normalized[0]


class Cohort(NamedTuple):
    """A segment and a model of each of the cohort's `speakers`, as far as the normalization needs them.

    `moments` are those of the models, for ZT-norm.
    """

    speakers: Sequence[int]
    segments: Matrices
    models: Matrices
    moments: Moments | None

    @classmethod
    def empty(cls) -> "Cohort":
        return cls([], Matrices.of([]), Matrices.of([]), None)

    @staticmethod
    def strangers(n_speakers: int) -> list[int]:
        """Return numbers for speakers who came with a trained system, and whom no enrolment is taken for."""
        return list(range(-n_speakers, 0))

    @property
    def key(self) -> str:
        """Stands for its segments and models."""
        return arrays_key(
            {"segments": self.segments.rows, "offsets": self.segments.offsets, "models": self.models.rows}
        )

    @property
    def speaker_keys(self) -> list[str]:
        """What each speaker's segment and model are stored under, where they come with a pretrained system."""
        key = self.key
        return [f"{key}-{position}" for position in range(len(self.speakers))]


@dataclass(frozen=True, kw_only=True)
class TrainedSystem:
    """A `system`, with all that it learnt in a run whose `context` it keeps.

    `wideband` says that it heard only wideband audio, and so cannot judge telephone speech. `origin` says where it
    comes from, if it is pretrained.
    """

    name: str
    system: System
    context: Context
    fitted: Fitted
    read_cohort: Callable[[], Cohort]
    calibrated: Calibrated | None
    wideband: bool
    origin: str | None

    @cached_property
    def cohort(self) -> Cohort:
        cohort = self.read_cohort()
        return cohort._replace(segments=cohort.segments.lasting(), models=cohort.models.lasting())

    @property
    def rate(self) -> int:
        return self.context.rate

    @cached_property
    def scorer(self) -> Scorer:
        return self.system.recipe(self.context)

    @property
    def is_symmetric(self) -> bool:
        """Whether two recordings get the same score whichever of them is enrolled."""
        return isinstance(self.scorer, Similarity) and self.system.norm in ("none", "s", "as")

    @cached_property
    def fit_keys(self) -> dict[Resource, str]:
        """A key of the arrays of each resource."""
        return {stage: arrays_key(arrays) for stage, arrays in self.fitted.items()}

    @property
    def enrolment_key(self) -> str:
        """Changes whenever speaker models would."""
        paths = {key: self.context.file(value)[1] for key, value in self.system if isinstance(value, Path)}
        settings = self.system.model_dump(mode="json") | paths
        return digest(self.scorer.models.name, settings, self.rate, self.context.seed, list(self.fit_keys.values()))

    @property
    def key(self) -> str:
        """Changes whenever scores would."""
        return digest(self.enrolment_key, self.cohort.key)

    def rows(self, stage: PerUtterance, clip: Clip) -> np.ndarray:
        """Return the matrix that one of the system's stages makes of `clip`, which must have speech."""
        if self.context.phones and self.system.reads_phones:
            clip = with_vowels(clip)
        if not len(rows := rows_of(stage, clip, self.fitted)):
            raise InputError(f"{clip.source} has no speech: it is silent or too short.")
        return rows

    def fault(self, clip: Clip) -> str | None:
        """Return why this system cannot take `clip`, or None if it can."""
        if clip.narrowband and self.wideband:
            return (
                f"{clip.source} is narrowband (telephone) audio, but {self.name} was trained on wideband. "
                "Use a wideband recording, or run the experiment with --set sample_rate=8000."
            )
        if clip.seconds > self.system.max_seconds:
            return f"{clip.source} is over the {self.system.max_seconds:g} s that {self.name} takes. Cut it."
        return None

    def describe(self, clip: Clip) -> np.ndarray:
        """Return the description of `clip`. Refuse audio for which this system's score would mean nothing."""
        if fault := self.fault(clip):
            raise InputError(fault)
        row = rows_of(Describe(self.rate), clip, {})
        if not Descriptions(row).seconds[0]:
            raise InputError(f"{clip.source} has no speech: it is silent, too short, or holds only other sounds.")
        return row

    def describe_enrolment(self, clips: Sequence[Clip]) -> np.ndarray:
        return pooled([self.describe(clip) for clip in distinct(clips)])

    def model_of(self, clips: Sequence[Clip], own: Sequence[int] = ()) -> SpeakerModel:
        """Return what `enrol` does, even of too little speech. Such a model gets scores, but no decisions."""
        stage, spec = self.scorer.models, ModelSpec("", tuple(clips), tuple(sorted(own)))
        with decoding_once():
            descriptions, rows = zip(
                *((self.describe(clip), self.rows(stage.source, clip)) for clip in spec.ordered), strict=True
            )
        model = stage.train(Enrolment(spec.key, list(rows), spec.own), self.fitted)
        return SpeakerModel(model, spec.own, pooled(descriptions))

    def enrol(self, clips: Sequence[Clip], own: Sequence[int] = ()) -> SpeakerModel:
        """Make a speaker's model.

        Parameters
        ----------
        clips
            The speaker's recordings.
        own
            The background speakers who are the same person, and so are no impostors.

        Returns
        -------
        The model that a batch run makes of the same recordings.
        """
        model = self.model_of(clips, own)
        assert model.description is not None
        if (seconds := Descriptions(model.description).seconds[0]) < (least := self.system.min_enrolment_seconds):
            names = ", ".join(str(clip.source) for clip in clips)
            raise InputError(f"Too little speech in {names}: {seconds:.2f} s, where {self.name} needs {least:g} s.")
        return model

    def set_of(self, models: Sequence[SpeakerModel], *, condensed: bool = False) -> ModelSet:
        """Make `models` ready to be compared with any recording."""
        scorer, cohort, moments = self.scorer, self.cohort, None
        matrices = Matrices.of(model.matrix for model in models).lasting()
        if len(cohort.segments):
            is_own, top = np.array([np.isin(cohort.speakers, model.own) for model in models]), self.system.adaptive_top
            moments = moments_of_models(scorer, matrices, [cohort.segments], self.fitted, top=top, is_own=is_own)
        long_enough = np.full((1, WIDTH), np.inf, np.float32)  # for a model without a description
        descriptions = np.concatenate(
            [long_enough if each.description is None else each.description for each in models]
        )
        return ModelSet(
            scorer.condensed(matrices, self.fitted) if condensed else matrices, descriptions, moments, condensed
        )

    def controls(self) -> list[Alteration]:
        """Return the altered copies of a test that the calibration wants scored too. A decoy comes last."""
        if self.calibrated and self.calibrated.judge.sees_conditions:
            return [Decoy.against(self.scorer)]
        if self.calibrated and self.calibrated.checks_decoy:
            return [WithoutPauses(), Decoy(keeps_pauses=False)]
        return []

    def moments_of(self, tests: Matrices) -> Moments | None:
        """Return the moments of `tests` against the cohort, if the normalization has any."""
        cohort, top = self.cohort, self.system.adaptive_top
        if not len(cohort.models):
            return None
        return moments_of_tests(self.scorer, cohort.models, [tests], self.fitted, top=top, of_cohort=cohort.moments)

    def scores(self, models: ModelSet, versions: Sequence[Matrices]) -> ScoreGrid:
        """Score some tests against all `models`.

        `versions` are the tests' matrices, then those of each of their `controls`, which get their normalization.
        """
        if models.condensed:
            raw = np.stack([self.scorer.score_condensed(models.matrices, tests, self.fitted) for tests in versions])
        else:
            raw = np.stack([all_scores(self.scorer, models.matrices, [tests], self.fitted) for tests in versions])
        of_tests = self.moments_of(versions[0])
        as_column = of_tests and Moments(of_tests.mean[:, None], of_tests.spread[:, None])
        return ScoreGrid(raw, normalize(self.system.norm, raw, models.moments, as_column))

    def ratios(self, models: ModelSet, tests: Descriptions, scored: ScoreGrid, trials: Pairs) -> Ratios | None:
        """Return the likelihood ratios of some of the `scored` trials, or None if the system is not calibrated."""
        if not (calibrated := self.calibrated):
            return None
        raw, scores = (each[:, trials.test, trials.model] for each in scored)
        used, model = np.unique(trials.model, return_inverse=True)
        evidence = Evidence(
            score=scores[0],
            raw=raw[0],
            decoy=raw[-1],
            model=model,
            test=trials.test,
            models=Descriptions(models.descriptions[used]),
            tests=tests,
        )
        ratios = calibrated.judge.ratios(evidence, self.system.min_enrolment_seconds, self.system.min_test_seconds)
        if calibrated.checks_decoy:
            _, without_pauses, decoy = scores
            ratios = calibrated.judge.checked(ratios, without_pauses=without_pauses, decoy=decoy)
        return ratios

    def answer(self, models: ModelSet, clip: Clip) -> Answer:
        """Compare a recording with some speakers.

        Parameters
        ----------
        models
            The `set_of` the speakers' models, which are from `enrol` or from a run.
        clip
            The recording.

        Returns
        -------
        The scores that a batch run gives the same trials and, if the system is calibrated, their likelihood ratios.
        """
        test, n_models = Descriptions(self.describe(clip)), len(models.matrices)
        versions = [clip, *(altered(clip, control) for control in self.controls())]
        scored = self.scores(models, [Matrices.of([self.rows(self.scorer.source, each)]) for each in versions])
        ratios = self.ratios(models, test, scored, Pairs(np.arange(n_models), np.zeros(n_models, int)))
        return Answer(scored.of_tests[0], ratios, float(test.seconds[0]))
