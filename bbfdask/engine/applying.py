"""Applying stages to audio and to each other's results. Batch runs and single answers both go through here."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np

from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.audio.sources import AudioError, MissingError
from bbfdask.errors import InputError, UnseenFileError
from bbfdask.evaluation.normalization import Moments
from bbfdask.frontend.vad import marked
from bbfdask.frontend.waveform import Waveform, within
from bbfdask.matrices import Matrices
from bbfdask.stages.data import TrialBlock
from bbfdask.stages.kinds import Derived, Fitted, FromAudio, PerUtterance, Scorer, Supplied, front_end
from bbfdask.stages.recognizers import Recognizer, recognizer_of
from bbfdask.stages.vectors import Similarity

_KEEP_SECONDS = 900  # a clip up to this long is decoded once, however often the front end passes over it


def _waveform_of(clip: Clip, rate: int) -> Waveform:
    if clip.alterations:
        before = replace(clip, alterations=clip.alterations[:-1])
        after = clip.alterations[-1](_WAVEFORM_OF.get()(before, rate), before.content)
        return replace(after, transcript=clip.transcript)
    blocks = cache(lambda: list(clip.read(rate))) if clip.seconds <= _KEEP_SECONDS else lambda: clip.read(rate)
    regions = clip.regions and within(clip.regions, clip.seconds)
    return Waveform(rate, blocks, regions, clip.vowels, transcript=clip.transcript)


_WAVEFORM_OF = ContextVar[Callable[[Clip, int], Waveform]]("waveform_of", default=_waveform_of)


@contextmanager
def decoding_once() -> Iterator[None]:
    """In this block, the last few clips stay decoded, so that their stages and altered copies need not start again."""
    token = _WAVEFORM_OF.set(lru_cache(4)(_WAVEFORM_OF.get()))
    try:
        yield
    finally:
        _WAVEFORM_OF.reset(token)


@contextmanager
def listening(clip: Clip, rate: int) -> Iterator[Waveform]:
    """Yield the waveform of `clip` at `rate` Hz. A failure to read it, inside the block, names the file."""
    try:
        yield _WAVEFORM_OF.get()(clip, rate)
    except MissingError:
        raise UnseenFileError.here(str(clip.source)) from None
    except AudioError as error:
        raise InputError(f"{clip.source} {error}.") from None


def _through(stage: PerUtterance, waveform: Waveform, content: str, fitted: Fitted) -> np.ndarray:
    data = _through(stage.source, waveform, content, fitted) if isinstance(stage, Derived) else waveform
    return stage.compute(data, content, fitted)


def require_audio(stage: PerUtterance) -> FromAudio:
    """Return the front end of `stage`, or raise `InputError` if it takes supplied vectors in place of audio."""
    front = front_end(stage)
    if isinstance(front, Supplied):
        raise front.refusal()
    assert isinstance(front, FromAudio)
    return front


def recognizer_needed(front: FromAudio, clip: Clip) -> Recognizer | None:
    """Return the recognizer that must hear `clip` before the `front` end can, if any must."""
    return None if clip.transcript is not None and front.reads_transcripts else recognizer_of(front)


def rows_of(stage: PerUtterance, clip: Clip, fitted: Fitted, recognized: np.ndarray | None = None) -> np.ndarray:
    """Return the matrix that `stage`, after all the stages before it, makes of `clip`. Nothing is stored.

    `recognized` is the matrix of its recognizer, if that is known already.
    """
    with listening(clip, (front := require_audio(stage)).rate) as waveform:
        if recognizer := recognizer_needed(front, clip):
            rows = recognizer.compute(waveform, clip.content, fitted) if recognized is None else recognized
            waveform = replace(waveform, recognition=recognizer.recognition(rows))
        return _through(stage, waveform, clip.content, fitted)


def vector_of(scorer: Similarity, clip: Clip, fitted: Fitted, *, raw: bool) -> np.ndarray | None:
    """Return the vector of `clip` as `scorer` compares it or, if `raw`, as it enters the back end.

    A clip without speech has none.
    """
    with decoding_once(), listening(clip, require_audio(scorer.source).rate) as waveform:
        rows = rows_of(scorer.source, clip, fitted)
        if not (len(rows) and marked(waveform).regions):
            return None
    (vector,) = rows if raw else scorer.backend.transform(fitted).apply(rows)
    return vector.astype(np.float32)


def scores_of(scorer: Scorer, models: Matrices, tests: TrialBlock, fitted: Fitted) -> np.ndarray:
    """Return the raw scores of the trials of `tests`, test by test."""
    scores = np.concatenate(list(scorer.score(models, tests, fitted)), dtype=np.float64)
    if not np.isfinite(scores).all():
        raise InputError(f"The stage {scorer.name} gave scores that are not finite. Check its settings.")
    return scores


def all_scores(scorer: Scorer, models: Matrices, tests: Iterable[Matrices], fitted: Fitted) -> np.ndarray:
    """Return the raw scores (n_tests, n_models) of every test, in these batches, against every model."""
    return scores_of(scorer, models, TrialBlock(tests, len(models)), fitted).reshape(-1, len(models))


def moments_of_models(
    scorer: Scorer,
    models: Matrices,
    segments: Iterable[Matrices],
    fitted: Fitted,
    *,
    top: int | None,
    is_own: np.ndarray | None = None,
) -> Moments:
    """Return the moments of each model's `top` scores against the cohort's `segments`.

    `is_own` (n_models, n_segments) marks the segments that a model's own speaker spoke, which are left out.
    """
    scores = all_scores(scorer, models, segments, fitted).T
    return Moments.of(scores if is_own is None else np.where(is_own, np.nan, scores), top)


def moments_of_tests(
    scorer: Scorer,
    cohort_models: Matrices,
    tests: Iterable[Matrices],
    fitted: Fitted,
    *,
    top: int | None,
    of_cohort: Moments | None,
) -> Moments:
    """Return the moments of each test's `top` scores against `cohort_models`.

    For ZT-norm, those scores are first standardized by the moments `of_cohort`.
    """
    scores = all_scores(scorer, cohort_models, tests, fitted)
    return Moments.of(of_cohort.standardize(scores) if of_cohort else scores, top)
