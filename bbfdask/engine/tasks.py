"""What tasks do, apart from fits and boosting. Most read from the store, commit to it, and return nothing.

When a worker dies, Dask runs again what it had finished. So a task whose result is stored returns at once.
"""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.audio.probe import Probe, probe
from bbfdask.corpus.audio.sources import AudioError, MissingError, Source
from bbfdask.engine.applying import decoding_once, moments_of_models, moments_of_tests, rows_of, scores_of, vector_of
from bbfdask.engine.stored import FitPaths, Readable, StoredFits, require_speech
from bbfdask.errors import UnseenFileError
from bbfdask.evaluation.normalization import Moments
from bbfdask.matrices import Matrices
from bbfdask.stages.data import Pairs, TrialBlock
from bbfdask.stages.kinds import Derived, Fitted, PerUtterance, Scorer, Supplied, front_end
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


class PackOfAudio(NamedTuple):
    """The pack at `path`: what `stage`, with its `fits`, makes of a task's clips at these `positions`.

    `recognized` are its recognizer's matrices of those clips that need any.
    """

    path: Path
    stage: PerUtterance
    fits: FitPaths
    positions: Sequence[int]
    recognized: Places | None = None

    @property
    def reads(self) -> list[Path]:
        return [*self.fits.values(), *(self.recognized.packs if self.recognized else [])]

    def recognitions(self) -> dict[tuple[PerUtterance, str], np.ndarray]:
        """Return the `recognized` matrices, by its front end and each clip's content."""
        places, front = self.recognized, front_end(self.stage)
        return {(front, places.key_of(i)): rows for i, rows in enumerate(places)} if places else {}


def _from_front_end(stage: PerUtterance, rows: list[np.ndarray], contents: Sequence[str], fitted: Fitted) -> Matrices:
    """Return what `stage` makes of the `rows` that its front end has given."""
    if not isinstance(stage, Derived):
        return Matrices.of(rows)
    return stage.compute_all(_from_front_end(stage.source, rows, contents, fitted), contents, fitted)


def read_clips(packs: Sequence[PackOfAudio], clips: Sequence[Clip]) -> None:
    """Write `packs`. They share each clip's decoding, its speech detection, and any front end."""
    packs = [pack for pack in packs if not pack.path.exists()]
    fronts_of: list[dict[PerUtterance, Fitted]] = [{} for _ in clips]
    fits_of_packs = [StoredFits(pack.fits) for pack in packs]
    for pack, fitted in zip(packs, fits_of_packs, strict=True):
        for position in pack.positions:
            fronts_of[position][front_end(pack.stage)] = fitted
    recognized = {key: rows for pack in packs for key, rows in pack.recognitions().items()}
    with decoding_once():
        rows = [
            {
                front: rows_of(front, clip, fitted, recognized.get((front, clip.content)))
                for front, fitted in own.items()
            }
            for clip, own in zip(clips, fronts_of, strict=True)
        ]
    for (path, stage, _, positions, _), fitted in zip(packs, fits_of_packs, strict=True):
        own, contents = [rows[i][front_end(stage)] for i in positions], [clips[i].content for i in positions]
        write_pack(path, contents, _from_front_end(stage, own, contents, fitted), stage.dims, step=stage.step)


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
        matrices = (require_speech(source) if isinstance(source, Places) else source).read()
        write_pack(path, keys, matrices, dims, time.monotonic() - began)


def score(path: Path, trials: KeyedTrials, scorer: Scorer, fits: FitPaths, models: Readable, tests: Places) -> None:
    if not path.exists():
        block = TrialBlock(require_speech(tests).batches(), len(models), Pairs(trials.model, trials.test))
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
        models, batches = cohort_models.read(keep=True), require_speech(tests).batches()
        of_cohort = read_moments(cohort_moments) if cohort_moments else None
        _write_moments(
            path, keys, moments_of_tests(scorer, models, batches, StoredFits(fits), top=top, of_cohort=of_cohort)
        )
