"""The inputs of tasks, as the plan knows them: by where they lie in the store. Workers read them there."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from bbfdask.errors import InputError
from bbfdask.matrices import Matrices, offsets_of, ranges
from bbfdask.stages.data import Enrolments, Learnt, Utterance
from bbfdask.stages.kinds import PerModel, Refined, Resource
from bbfdask.store.groups import read_group
from bbfdask.store.memory import remembered
from bbfdask.store.packs import Places

FitPaths = Mapping[Resource, Path]


def read_learnt(path: Path) -> Learnt:
    """Return the arrays of a fit, or of its state after some pass."""
    return remembered(path, "all", lambda: Learnt(read_group(path)))


class StoredFits(Mapping[Resource, Learnt]):
    """The arrays at `paths`, each of which is read when it is first needed."""

    def __init__(self, paths: FitPaths, read: Callable[[Path], Learnt] = read_learnt) -> None:
        self._paths, self._read, self._held = paths, read, dict[Resource, Learnt]()

    def __getitem__(self, stage: Resource) -> Learnt:
        if stage not in self._held:
            self._held[stage] = self._read(self._paths[stage])
        return self._held[stage]

    def __iter__(self) -> Iterator[Resource]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)


class NoSpeechError(InputError):
    """The clip whose key is `content` gave no rows. Only the driver knows its file."""

    def __init__(self, content: str) -> None:
        super().__init__(content)
        self.content = content


def require_speech(places: Places) -> Places:
    """Return `places`, none of which may be empty. Whole utterances are known not to be, but a shortened one can."""
    if len(empty := np.flatnonzero(places.spans.n_rows == 0)):
        raise NoSpeechError(places.key_of(empty[0]))
    return places


@dataclass(frozen=True)
class StoredBackground:
    """Background utterances, as the columns `contents` and `speakers`, which travel faster than objects do.

    With `keep`, a worker remembers their rows for the next pass.
    """

    contents: np.ndarray
    speakers: np.ndarray
    places: Places
    keep: bool = False

    @classmethod
    def of(cls, utterances: Sequence[Utterance], places: Places, *, keep: bool) -> "StoredBackground":
        contents = np.array([each.content for each in utterances], bytes)
        return cls(contents, np.array([each.speaker for each in utterances], np.int64), places, keep)

    @property
    def utterances(self) -> list[Utterance]:
        return list(map(Utterance, self.contents.astype(str).tolist(), self.speakers.tolist()))

    @property
    def sizes(self) -> np.ndarray:
        return self.places.spans.n_rows

    def part(self, positions: np.ndarray | slice) -> "StoredBackground":
        places = self.places.part(positions)
        return StoredBackground(self.contents[positions], self.speakers[positions], places, self.keep)

    def __iter__(self) -> Iterator[tuple[Utterance, np.ndarray]]:
        matrices = (matrix for batch in self.places.batches(keep=self.keep) for matrix in batch)
        return zip(self.utterances, matrices, strict=True)


@dataclass(frozen=True)
class StoredEnrolments:
    """`Enrolments` whose matrices lie at `places`."""

    keys: Sequence[str]
    places: Places
    counts: np.ndarray
    own: Sequence[tuple[int, ...]]

    @cached_property
    def _firsts(self) -> np.ndarray:
        return offsets_of(self.counts)

    def part(self, positions: np.ndarray | slice) -> "StoredEnrolments":
        numbers = np.arange(*positions.indices(len(self.keys))) if isinstance(positions, slice) else positions
        places = self.places.part(ranges(self._firsts[numbers], self.counts[numbers]))
        keys, own = [self.keys[i] for i in numbers.tolist()], [self.own[i] for i in numbers.tolist()]
        return StoredEnrolments(keys, places, self.counts[numbers], own)

    def read(self) -> Enrolments:
        return Enrolments(self.keys, require_speech(self.places).read(), self.counts, self.own)


@dataclass(frozen=True)
class ModelsToMake:
    """Speaker models that are made as they are read. Like `Places`, it has `packs`, `part` and `read`.

    `bases` are the models that a `Refined` stage starts from.
    """

    stage: PerModel
    fits: FitPaths
    enrolments: StoredEnrolments
    bases: "Places | ModelsToMake | None" = None

    def __len__(self) -> int:
        return len(self.enrolments.keys)

    @property
    def packs(self) -> list[Path]:
        """All the groups that are read."""
        return [*self.fits.values(), *self.enrolments.places.packs, *(self.bases.packs if self.bases else [])]

    def part(self, positions: np.ndarray | slice) -> "ModelsToMake":
        bases = self.bases.part(positions) if self.bases else None
        return ModelsToMake(self.stage, self.fits, self.enrolments.part(positions), bases)

    def read(self, *, keep: bool = False) -> Matrices:
        enrolments, fitted = self.enrolments.read(), StoredFits(self.fits)
        if isinstance(self.stage, Refined) and self.bases:
            pairs = zip(self.bases.read(), enrolments, strict=True)
            return Matrices.of(self.stage.refine(base, enrolment, fitted) for base, enrolment in pairs)
        return self.stage.train_all(enrolments, fitted)


Readable = Places | ModelsToMake
