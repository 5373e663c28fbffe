"""What tasks do, apart from fits and boosting. Most read from the store, commit to it, and return nothing.

When a worker dies, Dask runs again what it had finished. So a task whose result is stored returns at once.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.audio.probe import Probe, probe
from bbfdask.corpus.audio.sources import AudioError, MissingError, Source
from bbfdask.engine.applying import listening, moments_of_models, moments_of_tests, scores_of, vector_of
from bbfdask.engine.stored import FitPaths, Readable, StoredFits, with_speech
from bbfdask.errors import UnseenFileError
from bbfdask.evaluation.normalization import Moments
from bbfdask.matrices import Matrices
from bbfdask.stages.data import Pairs, TrialBlock
from bbfdask.stages.kinds import Derived, FromAudio, Scorer, Supplied
from bbfdask.stages.vectors import Similarity
from bbfdask.store.packs import Places, write_pack
from bbfdask.store.scores import KeyedTrials, write_scores


def probe_files(
    sources: Sequence[Source], look: Callable[[Source], Probe] = probe
) -> list[Probe | str | UnseenFileError]:
    """Return each source's facts, as `look` finds them, or what is wrong with it."""
    found: list[Probe | str | UnseenFileError] = []
    for source in sources:
        try:
            found.append(look(source))
        except MissingError:
            found.append(UnseenFileError.here(str(source)))
        except AudioError as error:
            found.append(str(error))
    return found


def extract_vectors(scorer: Similarity, fits: FitPaths, clips: Sequence[Clip], raw: bool) -> dict[str, np.ndarray]:
    """Return the vector of each clip that has speech, by its content."""
    fitted = StoredFits(fits)
    vectors = {clip.content: vector_of(scorer, clip, fitted, raw=raw) for clip in clips}
    return {content: vector for content, vector in vectors.items() if vector is not None}


def read_clips(paths: Mapping[FromAudio, Path], fits: FitPaths, clips: Sequence[Clip]) -> None:
    """Write a pack for each of several stages of one rate, which share the decoding and the speech detection."""
    made = {stage: list[np.ndarray]() for stage, path in paths.items() if not path.exists()}
    if not made:
        return
    fitted, rate = StoredFits(fits), next(iter(made)).rate
    for clip in clips:
        with listening(clip, rate) as waveform:
            for stage, matrices in made.items():
                matrices.append(stage.compute(waveform, clip.content, fitted))
    for stage, matrices in made.items():
        write_pack(paths[stage], [clip.content for clip in clips], Matrices.of(matrices), stage.dims)


def derive(path: Path, contents: Sequence[str], stage: Derived, fits: FitPaths, sources: Places) -> None:
    if not path.exists():
        write_pack(path, contents, stage.compute_all(sources, contents, StoredFits(fits)), stage.dims)


def supply(path: Path, contents: Sequence[str], read_vectors: Callable[[Sequence[str]], np.ndarray]) -> None:
    """Store the user's vectors, where workers can read them."""
    write_pack(path, contents, Matrices.of_rows(read_vectors(contents)), Supplied.dims)


def keep(path: Path, keys: Sequence[str], source: Readable, dims: Sequence[str]) -> None:
    """Store what `source` gives: speaker models that are made now, or copies of what lies elsewhere."""
    if not path.exists():
        began = time.monotonic()
        matrices = (with_speech(source) if isinstance(source, Places) else source).read()
        write_pack(path, keys, matrices, dims, time.monotonic() - began)


def score(path: Path, trials: KeyedTrials, scorer: Scorer, fits: FitPaths, models: Readable, tests: Places) -> None:
    if not path.exists():
        block = TrialBlock(with_speech(tests).batches(), len(models), Pairs(trials.model, trials.test))
        write_scores(path, trials, scores_of(scorer, models.read(keep=True), block, StoredFits(fits)))


def _write_moments(path: Path, keys: Sequence[str], moments: Moments) -> None:
    write_pack(path, keys, Matrices.of_rows(np.column_stack(moments)), ("item", "mean_spread"))


def read_moments(places: Places) -> Moments:
    return Moments(*places.read().rows.T)


def score_models_on_cohort(
    path: Path,
    keys: Sequence[str],
    scorer: Scorer,
    fits: FitPaths,
    models: Readable,
    segments: Places,
    top: int | None,
    own_segment: np.ndarray | None,
) -> None:
    """Write the models' moments. The cohort's own models each have an `own_segment`, which is left out."""
    if not path.exists():
        is_own = None if own_segment is None else own_segment[:, None] == np.arange(len(segments))
        batches, fitted = segments.batches(keep=True), StoredFits(fits)
        _write_moments(path, keys, moments_of_models(scorer, models.read(), batches, fitted, top=top, is_own=is_own))


def score_tests_on_cohort(
    path: Path,
    keys: Sequence[str],
    scorer: Scorer,
    fits: FitPaths,
    tests: Places,
    cohort_models: Places,
    top: int | None,
    cohort_moments: Places | None,
) -> None:
    """Write the tests' moments."""
    if not path.exists():
        models, batches = cohort_models.read(keep=True), with_speech(tests).batches()
        of_cohort = read_moments(cohort_moments) if cohort_moments else None
        _write_moments(
            path, keys, moments_of_tests(scorer, models, batches, StoredFits(fits), top=top, of_cohort=of_cohort)
        )
