"""What stages are handed: the background, enrolments, blocks of trials, and what earlier stages learnt."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from bbfdask.errors import InputError
from bbfdask.keys import number
from bbfdask.matrices import Matrices, offsets_of

T = TypeVar("T")


class Learnt(dict[str, np.ndarray]):
    """The arrays of one resource, by name."""

    def __init__(self, *arrays: Any, **named: np.ndarray) -> None:
        super().__init__(*arrays, **named)
        self._prepared: dict[Hashable, Any] = {}

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.values())

    def prepared(self, make: Callable[..., T], *arguments: Hashable) -> T:
        """Return ``make(self, *arguments)``, which is worked out only once for as long as the arrays are held."""
        if (make, arguments) not in self._prepared:
            self._prepared[make, arguments] = make(self, *arguments)
        return self._prepared[make, arguments]


class Utterance(NamedTuple):
    """A background utterance. Both `content` and `speaker` derive from the audio, never from names."""

    content: str
    speaker: int

    def random_keys(self, seed: int, n_rows: int) -> np.ndarray:
        """Return a random number in [0, 1) for each of its rows. Those with the lowest numbers are a fair sample."""
        return np.random.default_rng(number(seed, self.content)).random(n_rows)


class Background(Protocol):
    """Background utterances, speaker by speaker, each with its matrix from a fit's source stage."""

    @property
    def utterances(self) -> Sequence[Utterance]: ...

    @property
    def speakers(self) -> np.ndarray:
        """The speaker of each utterance."""

    @property
    def sizes(self) -> np.ndarray:
        """The number of rows of each utterance, which is known without reading them."""

    def part(self, positions: np.ndarray) -> "Background": ...

    def __iter__(self) -> Iterator[tuple[Utterance, np.ndarray]]: ...


class Enrolment(NamedTuple):
    """What a speaker model is trained on: a matrix for each utterance.

    `own` are the background speakers who are the same person, and `key` stands for it all.
    """

    key: str
    data: list[np.ndarray]
    own: tuple[int, ...]

    def others(self, speaker: np.ndarray) -> np.ndarray:
        """Given the `speaker` of each background row, return the positions of those that are someone else's."""
        if not len(kept := np.flatnonzero(~np.isin(speaker, self.own))):
            raise InputError("The background has no speaker besides the one who is enrolled. Add other speakers to it.")
        return kept


@dataclass(frozen=True)
class Enrolments:
    """Several enrolments. `data` has the matrices of all their utterances, of which enrolment i has ``counts[i]``."""

    keys: Sequence[str]
    data: Matrices
    counts: np.ndarray
    own: Sequence[tuple[int, ...]]

    @classmethod
    def of(cls, enrolment: Enrolment) -> "Enrolments":
        return cls([enrolment.key], Matrices.of(enrolment.data), np.array([len(enrolment.data)]), [enrolment.own])

    @property
    def pooled(self) -> Matrices:
        """For each enrolment, the rows of all its utterances."""
        return Matrices(self.data.rows, self.data.offsets[offsets_of(self.counts)])

    def __iter__(self) -> Iterator[Enrolment]:
        spans = pairwise(offsets_of(self.counts).tolist())
        for key, (first, stop), own in zip(self.keys, spans, self.own, strict=True):
            yield Enrolment(key, [self.data[position] for position in range(first, stop)], own)


class Pairs(NamedTuple):
    """Trial i sets model number ``model[i]`` against test number ``test[i]``. The tests are in rising order."""

    model: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class TrialBlock:
    """Tests, which come in `batches`, and their trials: the `pairs`, or else each test against all `n_models`."""

    batches: Iterable[Matrices]
    n_models: int
    pairs: Pairs | None = None

    def in_batches(self) -> Iterator[tuple[Matrices, Pairs | None]]:
        """Yield each batch with its own trials, whose tests are numbered within the batch."""
        first = 0
        for batch in self.batches:
            if self.pairs is None:
                yield batch, None
            else:
                own = slice(*np.searchsorted(self.pairs.test, [first, first + len(batch)]))
                yield batch, Pairs(self.pairs.model[own], self.pairs.test[own] - first)
            first += len(batch)

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each test's matrix, and the numbers of the models that it is scored against."""
        for batch, pairs in self.in_batches():
            if pairs is None:
                chosen = [np.arange(self.n_models)] * len(batch)
            else:
                chosen = np.split(pairs.model, np.searchsorted(pairs.test, np.arange(1, len(batch))))
            yield from zip(batch, chosen, strict=True)
