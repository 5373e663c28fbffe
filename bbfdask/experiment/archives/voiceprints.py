"""A model's vectors of many recordings, for the commands that compare recordings with each other."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from bbfdask.corpus.audio.clips import Clip
from bbfdask.engine.applying import require_audio
from bbfdask.engine.panel import for_band
from bbfdask.engine.trained import TrainedSystem
from bbfdask.errors import InputError
from bbfdask.evaluation.normalization import Moments
from bbfdask.experiment.hearing import Hearing, Wanted
from bbfdask.experiment.trained.portable import Portable
from bbfdask.files import File
from bbfdask.matrices import Matrices
from bbfdask.models import linear
from bbfdask.models.voiceprints import Voiceprints
from bbfdask.stages.describing import FindSpeech
from bbfdask.stages.vectors import Similarity
from bbfdask.store.packs import Places
from bbfdask.store.workspace import Workspace
from bbfdask.threads import in_threads


class Band(NamedTuple):
    """The `prints` of the recordings at some `rows`, by one version of a system."""

    rows: np.ndarray
    prints: Voiceprints


class Printed(NamedTuple):
    """The voiceprints of some recordings, the `seconds` of speech in each, and the places of what was `also` wanted."""

    bands: list[Band]
    seconds: np.ndarray
    also: list[Places]


def work_folder(work: File | None, out: Path | None) -> Path | None:
    """Return where a command without a workspace of its own keeps its vectors: in `work`, or else beside `out`."""
    folder = Path(work) if work else out and out.with_suffix(".work")
    if folder and folder.is_dir() and not Workspace(folder).marker.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} holds other files. Give --work a new folder, or a workspace.")
    return folder


@contextmanager
def open_work(folder: Path | None) -> Iterator[Workspace]:
    """Yield the workspace in `folder`, which is made if need be, or else one that lasts for the block."""
    with ExitStack() as stack:
        yield Workspace.open(folder or Path(stack.enter_context(TemporaryDirectory(prefix="bbfdask-"))), create=True)


def read_voiceprints(trained: TrainedSystem, places: Places) -> Voiceprints:
    """Return the voiceprints of the vectors at `places`. If the system `gives_ratios`, their scores are about LLRs."""
    scorer, calibrated = trained.scorer, trained.calibrated
    assert isinstance(scorer, Similarity)
    transform, is_own = scorer.backend.transform(trained.fitted), _has_own_scores(trained)
    (slope,), offset = calibrated.judge.overall_linear if calibrated and is_own else ([1.0], 0.0)

    def of_batch(batch: Matrices) -> Voiceprints:
        mean, spread = (is_own and trained.moments_of(batch)) or Moments(np.zeros(len(batch)), np.ones(len(batch)))
        return Voiceprints(linear.unit(transform.apply(batch.rows)), slope / spread, offset - slope * mean / spread)

    whole, first = None, 0
    for some in in_threads(of_batch, places.batches()):
        vectors = np.empty((len(places), some.vectors.shape[1]), np.float16) if whole is None else whole.vectors
        whole = whole or Voiceprints(vectors, *np.empty((2, len(places)), np.float32))
        for column, values in zip(whole, some, strict=True):
            column[first : first + some.size] = values
        first += some.size
    assert whole
    return whole


def _has_own_scores(trained: TrainedSystem) -> bool:
    """Say whether voiceprints can score as the system does. Otherwise they give the plain cosine of its vectors."""
    scorer = trained.scorer
    return isinstance(scorer, Similarity) and scorer.backend.recipe.scoring == "cosine" and trained.is_symmetric


class Extractor:
    """The first system of a `model` that makes vectors, in its versions for each bandwidth."""

    def __init__(self, model: Portable) -> None:
        able = [versions for versions in model.members if isinstance(versions[0].scorer, Similarity)]
        if not able:
            raise InputError(f"{model.name} makes no vectors. Choose a --model that does, such as builtin.")
        self._versions = able[0]
        require_audio(self._versions[0].scorer.source)

    @property
    def gives_ratios(self) -> bool:
        return all(each.calibrated and _has_own_scores(each) for each in self._versions)

    def fault(self, clip: Clip) -> str | None:
        return for_band(self._versions, narrowband=clip.narrowband).fault(clip)

    @property
    def least_seconds(self) -> float:
        """The speech that it takes to stand for a speaker."""
        return self._versions[0].system.min_enrolment_seconds

    def hear(self, hearing: Hearing, clips: Sequence[Clip], *also: Wanted, least_seconds: float = 0) -> Printed:
        """Make the voiceprints of those `clips` that have over `least_seconds` of speech, and what is `also` wanted.

        The first band has them all. If that takes the telephone version, a second has the wideband clips alone.
        """
        is_wide = np.array([not clip.narrowband for clip in clips], bool)
        first = for_band(self._versions, narrowband=not is_wide.all())
        jobs = [(first, np.arange(len(clips)))]
        if is_wide.any() and (wide := for_band(self._versions, narrowband=False)) is not first:
            jobs.append((wide, np.flatnonzero(is_wide)))
        vectors = [
            Wanted(trained.scorer.source, [clips[row] for row in rows.tolist()], trained) for trained, rows in jobs
        ]
        speech, *places = hearing.store([Wanted(FindSpeech(first.rate), clips), *vectors, *also])
        has_speech = (seconds := speech.read().rows.ravel()) > least_seconds
        for (_, rows), own in zip(jobs, places, strict=False):
            has_speech[rows] &= own.spans.n_rows > 0
        bands = [
            Band(rows[kept], read_voiceprints(trained, own.part(kept)))
            for (trained, rows), own in zip(jobs, places, strict=False)
            if len(kept := np.flatnonzero(has_speech[rows]))
        ]
        return Printed(bands, seconds, places[len(jobs) :])
