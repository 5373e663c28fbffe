"""What tasks are expected to cost, from what each stage says of itself. No result depends on this."""

import time
import timeit
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy import fft

from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine.applying import listening, require_audio
from bbfdask.engine.keys import ModelSpec
from bbfdask.engine.sizing import seconds_of
from bbfdask.errors import InputError
from bbfdask.frontend.vad import marked
from bbfdask.stages.data import Utterance
from bbfdask.stages.kinds import (
    Derived,
    Fit,
    FromAudio,
    InPasses,
    PerModel,
    PerUtterance,
    Resource,
    Scorer,
    Stepwise,
    front_end,
    upstream,
)
from bbfdask.stages.recognizers import Recognizer
from bbfdask.stages.workload import Workload
from bbfdask.usage import COMPILING, Cost

_TASK_SECONDS = 0.012  # to open the inputs and commit a group
_BYTE_SECONDS = 1.2e-9  # to read or write a byte of the store
_GROUP_BYTES, _KEY_BYTES = 1000, 45  # of a group's metadata, and for each matrix in it
_TRIAL_BYTES = 16
_ROUNDED_SHARE = 0.11  # of their bytes that matrices with a `step` take on disk
_HEARING, _ALTERING = 0.002, 0.002  # seconds to decode a second of audio and find its speech, and to alter it
_USUAL_SPEECH_SHARE = 0.85
_YARDSTICK_SECONDS = 0.02
_SAMPLE_CLIPS, _SAMPLE_SECONDS = 24, 15


class FrontEndRates(NamedTuple):
    """For a second of audio: the `seconds` that a front end takes, and the share of it that it `keeps`."""

    seconds: float
    keeps: float


def _stored(seconds: float, nbytes: float, n_keys: int, read: float = 0) -> Cost:
    """Return the cost of computing for so many `seconds`, and storing `nbytes` of results under `n_keys`."""
    total = seconds + _TASK_SECONDS + (read + nbytes) * _BYTE_SECONDS
    return Cost(total, nbytes + _GROUP_BYTES + n_keys * _KEY_BYTES, held=2 * nbytes)


class Estimator:
    """Gives the cost of each kind of task, for usual speech on the core that the stages' figures come from."""

    slowness = 1.0  # of this machine, against that core
    silent: frozenset[str] = frozenset()  # the contents of any clips that it has found to hold no speech

    def observe(self, stage: FromAudio, clips: Sequence[Clip]) -> None:
        """Called with all the clips that `stage` is wanted for, before any cost of it is asked."""

    def rates(self, stage: FromAudio) -> FrontEndRates:
        return FrontEndRates(stage.work(100 * _USUAL_SPEECH_SHARE) / 100 * self.slowness, _USUAL_SPEECH_SHARE)

    def speech(self, stage: PerUtterance, seconds: float) -> float:
        """Return how much of so many `seconds` of audio reaches `stage`."""
        front = front_end(stage)
        return seconds * self.rates(front).keeps if isinstance(front, FromAudio) else seconds

    def nbytes(self, stage: PerUtterance, seconds: np.ndarray) -> float:
        """Return the size of the matrices that `stage` makes of clips of these lengths."""
        return len(seconds) * stage.nbytes(self.speech(stage, float(seconds.mean())))

    def _computing(self, stage: PerUtterance, seconds: np.ndarray) -> float:
        """Return how long `stage` itself takes on clips of these lengths."""
        if isinstance(stage, FromAudio):
            return seconds.sum() * self.rates(stage).seconds
        return len(seconds) * stage.work(self.speech(stage, float(seconds.mean()))) * self.slowness

    def reading(self, wanted: Sequence[tuple[PerUtterance, Sequence[Clip]]]) -> Cost:
        """Of making the matrices of each stage from the audio of its clips."""
        heard = {(require_audio(stage).rate, clip.content): clip for stage, clips in wanted for clip in clips}.values()
        work = self.slowness * sum(clip.seconds * (_ALTERING if clip.alterations else _HEARING) for clip in heard)
        nbytes = 0.0
        for stage, clips in wanted:
            nbytes += self.nbytes(stage, seconds := seconds_of(clips)) * (_ROUNDED_SHARE if stage.step else 1)
            work += self._computing(stage, seconds)
            while isinstance(stage, Derived):
                work += self._computing(stage := stage.source, seconds)
        return _stored(work, nbytes, sum(len(clips) for _, clips in wanted))

    def deriving(self, stage: Derived, clips: Sequence[Clip]) -> Cost:
        seconds = seconds_of(clips)
        work = self._computing(stage, seconds)
        return _stored(work, self.nbytes(stage, seconds), len(clips), read=self.nbytes(stage.source, seconds))

    def copying(self, stage: PerUtterance | PerModel, seconds: np.ndarray) -> Cost:
        """Of storing the matrices or the models of utterances of these lengths, which are at hand."""
        source = stage.source if isinstance(stage, PerModel) else stage
        nbytes = len(seconds) * stage.nbytes(self.speech(source, float(seconds.mean())))
        return _stored(0, nbytes, len(seconds), read=nbytes)

    def importing(self, nbytes: int) -> Cost:
        return _stored(0, nbytes, 0)

    def fitting(self, stage: Fit, utterances: Sequence[Utterance], seconds: np.ndarray) -> tuple[Cost, Cost]:
        """Of a fit on `utterances` of these lengths: all that workers can share, and all that one does alone."""
        source, n = stage.source, len(utterances)
        each = self.speech(source, float(seconds.mean())) if n else 0
        n_speakers, n_sessions = len({one.speaker for one in utterances}), n * front_end(source).n_pieces(each)
        given = Workload(n_speakers, n_sessions, n * source.n_frames(each), n * source.nbytes(each))
        cost, n_passes = stage.cost(given), len(stage.passes({})) if isinstance(stage, InPasses) else 0
        shared = cost.shared * self.slowness + max(n_passes / 2, 1) * given.nbytes * _BYTE_SECONDS
        alone = cost.alone * self.slowness + cost.nbytes * _BYTE_SECONDS + max(n_passes, 1) * _TASK_SECONDS
        remembered = given.nbytes if n_passes else 0
        return Cost(shared, remembered=remembered), Cost(alone, cost.nbytes + _GROUP_BYTES, cost.held, cost.nbytes)

    def training(self, stage: PerModel, specs: Sequence[ModelSpec], n_background_speakers: int) -> Cost:
        each = self.speech(stage.source, sum(spec.seconds for spec in specs) / len(specs))
        work = len(specs) * stage.work(each, n_background_speakers) * self.slowness
        read = len(specs) * stage.source.nbytes(each)
        cost = _stored(work, len(specs) * stage.nbytes(each), len(specs), read=read)
        return cost._replace(held=cost.held + (4 if isinstance(stage, Stepwise) else 1) * read)

    def _scores(self, scorer: Scorer, trials: np.ndarray, tests: np.ndarray, models_bytes: np.ndarray) -> Cost:
        speech, held = tests * self.speech(scorer.source, 1), float(models_bytes.sum())
        work = float(scorer.trial_seconds(speech) @ trials) * scorer.model_factor(held / len(models_bytes))
        work += len(tests) * scorer.test_seconds(float(speech.mean()))
        read = self.nbytes(scorer.source, tests) + held
        return Cost(work * self.slowness + _TASK_SECONDS + read * _BYTE_SECONDS, held=3 * held)

    def scoring(self, scorer: Scorer, trials: np.ndarray, tests: np.ndarray, models_bytes: np.ndarray) -> Cost:
        """Of the scores of tests whose lengths are `tests`, each in so many `trials`, on models of these sizes."""
        written = _GROUP_BYTES + _TRIAL_BYTES * trials.sum() + _KEY_BYTES * (len(tests) + len(models_bytes))
        return self._scores(scorer, trials, tests, models_bytes)._replace(written=written)

    def moments(self, scorer: Scorer, tests: np.ndarray, models_bytes: np.ndarray, n_kept: int) -> Cost:
        """Of scoring all `tests` on all models, and storing the moments of `n_kept` of either."""
        cost = self._scores(scorer, np.full(len(tests), len(models_bytes)), tests, models_bytes)
        return cost._replace(written=_GROUP_BYTES + n_kept * (_KEY_BYTES + _TRIAL_BYTES))


def _yardstick() -> float:
    """Return the seconds that this machine takes for a fixed piece of arithmetic."""
    square = np.random.default_rng(0).random((768, 768), np.float32)

    def work() -> None:
        np.log(np.abs(fft.rfft(np.tile(square @ square, (4, 1)))) + 1)

    return min(timeit.repeat(work, timer=time.thread_time, number=1, repeat=5))


class SamplingEstimator(Estimator):
    """Tries each front end on a few clips, and so learns how much of them is speech, and how fast this machine is."""

    def __init__(self) -> None:
        self._measured: dict[FromAudio, FrontEndRates] = {}
        self.slowness = _yardstick() / _YARDSTICK_SECONDS

    def _measure(self, stage: FromAudio, clips: Sequence[Clip]) -> FrontEndRates | None:
        spent, n_bytes, lengths = 0.0, 0, []
        for position in np.unique(np.linspace(0, len(clips) - 1, _SAMPLE_CLIPS).astype(int)).tolist():
            clip = clips[position].head(_SAMPLE_SECONDS)
            with suppress(InputError), listening(clip, stage.rate) as waveform:  # the run names bad files
                if not marked(waveform).regions:  # which decodes it too, as all front ends share that
                    self.silent |= {clip.content}
                began = time.thread_time() - COMPILING.seconds
                n_bytes += stage.compute(waveform, clip.content, {}).nbytes
                spent += time.thread_time() - COMPILING.seconds - began
                lengths.append(clip.seconds)
        if not lengths:
            return None
        return FrontEndRates(spent / sum(lengths), n_bytes / sum(map(stage.nbytes, lengths)))

    def observe(self, stage: FromAudio, clips: Sequence[Clip]) -> None:
        is_slow = any(isinstance(each, Recognizer | Resource) for each in upstream(stage))
        if stage in self._measured or is_slow or not clips:
            return
        self._measure(stage, clips[:1])  # which imports and loads all that it needs
        if rates := self._measure(stage, clips):
            self._measured[stage] = rates

    def rates(self, stage: FromAudio) -> FrontEndRates:
        return self._measured.get(stage) or super().rates(stage)
