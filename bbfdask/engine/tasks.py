"""What runs on the workers. Each task reads from the store, commits to it, and returns only where things lie."""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from bbfdask.cluster.runner import UnseenFileError
from bbfdask.corpus.audio.clips import Clip
from bbfdask.corpus.audio.probe import Probe, probe
from bbfdask.corpus.audio.sources import AudioError, MissingError, Source
from bbfdask.engine.alterations import as_altered
from bbfdask.errors import InputError
from bbfdask.frontend.waveform import Waveform
from bbfdask.stages.kinds import (
    Arrays,
    Derived,
    Enrolment,
    Fit,
    Fitted,
    FromAudio,
    Iterative,
    PerModel,
    PerUtterance,
    Refined,
    Resource,
    Scorer,
    Sequential,
    Stepwise,
    Utterance,
    front_end,
)
from bbfdask.store.groups import discard, read_group, write_group
from bbfdask.store.packs import Item, find_items, read_items, write_pack
from bbfdask.store.scores import write_scores

Fits = Mapping[Resource, Path]
MODEL_BYTES = 2**27  # of models in one scoring task
_KEEP_SECONDS = 900  # a clip up to this long is decoded once, however often the front end passes over it
_kept: LRUCache[Item, np.ndarray] = LRUCache(3 * MODEL_BYTES, getsizeof=lambda matrix: matrix.nbytes)
_kept_lock = threading.Lock()


def keeping(items: Sequence[Item]) -> Iterator[np.ndarray]:
    """The matrices of items that later tasks will want again: models, and the blocks of EM."""
    with _kept_lock:
        found = {item: _kept[item] for item in items if item in _kept}
    fresh = read_items(item for item in items if item not in found)
    for item in items:
        matrix = found[item] if item in found else next(fresh)
        if item not in found and matrix.nbytes <= MODEL_BYTES:
            with _kept_lock:
                matrix = _kept[item] = matrix.copy()  # a view would hold on to all that was read with it
        yield matrix


class StoredEnrolment(NamedTuple):
    key: str
    items: list[Item]
    own: tuple[int, ...]
    base: Item | None = None  # the model that is to be refined

    def load(self) -> Enrolment:
        return Enrolment(self.key, list(read_items(self.items)), self.own)


@dataclass(frozen=True)
class StoredBackground:
    utterances: Sequence[Utterance]
    items: Sequence[Item]
    keep: bool = False

    @property
    def n_rows(self) -> int:
        return sum(item.n_rows for item in self.items)

    def part(self, positions: Iterable[int]) -> "StoredBackground":
        positions = list(positions)
        return StoredBackground([self.utterances[i] for i in positions], [self.items[i] for i in positions], self.keep)

    def __iter__(self) -> Iterator[tuple[Utterance, np.ndarray]]:
        return zip(self.utterances, (keeping if self.keep else read_items)(self.items), strict=True)


def _nbytes(arrays: Arrays) -> int:
    return sum(array.nbytes for array in arrays.values())


@cached(LRUCache(2**29, getsizeof=_nbytes), lock=threading.Lock())
def _read_fit(path: Path) -> Arrays:
    return read_group(path)


def load_fits(fits: Fits) -> Fitted:
    return {stage: _read_fit(path) for stage, path in fits.items()}


def probe_files(sources: Sequence[Source]) -> list[Probe | str | UnseenFileError]:
    """Each source's facts, or what is wrong with it."""
    found: list[Probe | str | UnseenFileError] = []
    for source in sources:
        try:
            found.append(probe(source))
        except MissingError:
            found.append(UnseenFileError.here(str(source)))
        except AudioError as error:
            found.append(str(error))
    return found


@contextmanager
def listening(clip: Clip, rate: int) -> Iterator[Waveform]:
    """The waveform of `clip`. A failure to read it, inside the block, names the file."""
    blocks = cache(lambda: list(clip.read(rate))) if clip.seconds <= _KEEP_SECONDS else lambda: clip.read(rate)
    try:
        yield as_altered(Waveform(rate, blocks, clip.regions, clip.vowels), clip)
    except MissingError:
        raise UnseenFileError.here(str(clip.source)) from None
    except AudioError as error:
        raise InputError(f"{clip.source} {error}.") from None


def through(stage: PerUtterance, waveform: Waveform, content: str, fitted: Fitted) -> np.ndarray:
    """`stage` and all before it on a waveform of its rate, with nothing stored."""
    data = through(stage.source, waveform, content, fitted) if isinstance(stage, Derived) else waveform
    return stage.compute(data, content, fitted)


def rate_of(stage: PerUtterance) -> int:
    """The rate at which audio is read for `stage`."""
    front = front_end(stage)
    return front.rate if isinstance(front, FromAudio) else 16000  # any will do: supplied vectors refuse audio


def apply(stage: PerUtterance, clip: Clip, fitted: Fitted) -> np.ndarray:
    with listening(clip, rate_of(stage)) as waveform:
        return through(stage, waveform, clip.content, fitted)


def read_clips(folders: Mapping[FromAudio, Path], fits: Fits, clips: Sequence[Clip]) -> list[dict[str, Item]]:
    """Several stages of one rate, which share the decoding and the speech detection."""
    fitted, made = load_fits(fits), {stage: dict[str, np.ndarray]() for stage in folders}
    for clip in clips:
        with listening(clip, next(iter(folders)).rate) as waveform:
            for stage, matrices in made.items():
                matrices[clip.content] = stage.compute(waveform, clip.content, fitted)
    return [write_pack(folders[stage], matrices, stage.dims) for stage, matrices in made.items()]


def derive(stage: Derived, folder: Path, fits: Fits, items: Mapping[str, Item]) -> dict[str, Item]:
    fitted, sources = load_fits(fits), zip(items, read_items(items.values()), strict=True)
    return write_pack(folder, {key: stage.compute(data, key, fitted) for key, data in sources}, stage.dims)


def fit(stage: Fit, path: Path, fits: Fits, background: StoredBackground) -> None:
    write_group(path, stage.fit(background, load_fits(fits)))


def expect(stage: Iterative, state: Path, fits: Fits, block: StoredBackground) -> Arrays:
    return stage.expect(_read_fit(state), block, load_fits(fits))


def advance(stage: Sequential, iteration: int, state: Path, path: Path, fits: Fits, data: StoredBackground) -> None:
    write_group(path, stage.advance(read_group(state), iteration, data, load_fits(fits)))


def train(stage: PerModel, folder: Path, fits: Fits, enrolments: Sequence[StoredEnrolment]) -> dict[str, Item]:
    fitted, began, models = load_fits(fits), time.monotonic(), {}
    for each in enrolments:
        if isinstance(stage, Refined) and each.base:
            models[each.key] = stage.refine(next(read_items([each.base])), each.load(), fitted)
        else:
            models[each.key] = stage.train(each.load(), fitted)
    return write_pack(folder, models, stage.dims, time.monotonic() - began)


class Checkpoints:
    """The rows of one model in training. A checkpoint is simply the shorter model, which the next one replaces."""

    def __init__(self, stage: PerModel, folder: Path, key: str, seconds: float) -> None:
        self._stage, self._folder, self._key, self._seconds = stage, folder, key, seconds
        self._stored = find_items(folder, alone=key).get(key)
        self.rows = list(next(read_items([self._stored]))) if self._stored else []
        self._saved = time.monotonic()

    def add(self, row: np.ndarray) -> None:
        self.rows.append(row)
        if time.monotonic() - self._saved >= self._seconds:
            self.commit()

    def commit(self) -> dict[str, Item]:
        earlier = self._stored
        if earlier is None or earlier.n_rows < len(self.rows):
            spent = (earlier.seconds if earlier else 0) + time.monotonic() - self._saved
            self._stored = write_pack(self._folder, {self._key: np.array(self.rows)}, self._stage.dims, spent)[
                self._key
            ]
            self._saved = time.monotonic()
            if earlier:
                discard(earlier.pack)
        assert self._stored
        return {self._key: self._stored}


def grow(stage: Stepwise, folder: Path, fits: Fits, enrolment: StoredEnrolment, seconds: float) -> dict[str, Item]:
    model = Checkpoints(stage, folder, enrolment.key, seconds)
    for row in stage.steps(enrolment.load(), load_fits(fits), model.rows[:]):
        model.add(row)
    return model.commit()


def score(
    stage: Scorer, folder: Path, fits: Fits, models: Mapping[str, Item], tests: Mapping[str, Item], pairs: np.ndarray
) -> Path:
    """Score `pairs` (n, 2) of positions in `models` and `tests`, which are grouped by test."""
    chosen = np.split(pairs[:, 0], np.flatnonzero(np.diff(pairs[:, 1])) + 1)
    trials = zip(read_items(tests.values()), chosen, strict=True)
    scores = np.concatenate(list(stage.score(list(keeping(list(models.values()))), trials, load_fits(fits))))
    if not np.isfinite(scores).all():
        raise InputError(f"The stage {stage.name} gave scores that are not finite. Check its settings.")
    return write_scores(folder, list(models), list(tests), pairs, scores.astype(np.float64))


def copy_items(folder: Path, items: Mapping[str, Item], dims: Sequence[str]) -> None:
    write_pack(folder, dict(zip(items, read_items(items.values()), strict=True)), dims)
