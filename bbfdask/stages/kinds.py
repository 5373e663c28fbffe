"""What a system is made of: stages of four kinds, each a frozen dataclass.

A stage's fields are its settings and the stages that it reads. Its cache key is made of those, its `name` and its
`version`, so equal stages are shared between systems. Raise `version` when the way a stage is trained changes: new
runs then train again, and stored systems go on with what they learnt. A change to how a stage is applied would alter
their scores, so it must be a new setting, to which a migration gives the old value.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np
from cachetools import LRUCache

from bbfdask.errors import InputError
from bbfdask.frontend.waveform import Waveform
from bbfdask.keys import number
from bbfdask.models import Arrays as Arrays

Fitted = Mapping["Resource", Arrays]  # the arrays of the resources among a stage's fields, and among theirs
Tests = Iterable[tuple[np.ndarray, np.ndarray]]  # each test's matrix, and the positions of its models
T = TypeVar("T")


class Utterance(NamedTuple):
    """A background utterance. Both `content` and `speaker` derive from the audio, never from names."""

    content: str
    speaker: int

    def lots(self, seed: int, n: int) -> np.ndarray:
        """A random number in [0, 1) for each of its `n` rows."""
        return np.random.default_rng(number(seed, self.content)).random(n)


class Enrolment(NamedTuple):
    """What a model is trained on. `own` are the background speakers who are this client; `key` stands for it all."""

    key: str
    data: list[np.ndarray]
    own: tuple[int, ...]

    def others(self, speaker: np.ndarray) -> np.ndarray:
        """The positions of the background's rows that are not this client's own."""
        if not len(kept := np.flatnonzero(~np.isin(speaker, self.own))):
            raise InputError("The background has no speaker besides the client. Add other speakers to it.")
        return kept


class Background(Protocol):
    """The background utterances that a fit selected, as its source stage has them, speaker by speaker."""

    @property
    def utterances(self) -> Sequence[Utterance]: ...

    @property
    def n_rows(self) -> int: ...

    def part(self, positions: Iterable[int]) -> "Background": ...

    def __iter__(self) -> Iterator[tuple[Utterance, np.ndarray]]: ...


@dataclass(frozen=True)
class Stage(ABC):
    name: ClassVar[str]  # names the folder and the tasks
    version: ClassVar[int] = 1

    def keyed_fields(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.metadata.get("keyed", True)}

    def fits(self) -> list["Resource"]:
        """The resources that this stage is handed."""
        direct = [value for value in self.keyed_fields().values() if isinstance(value, Resource)]
        return list(dict.fromkeys([*direct, *(inner for fit in direct for inner in fit.fits())]))


@dataclass(frozen=True)
class PerUtterance(Stage):
    """Turns each utterance into a matrix. No rows means no speech."""

    dims: ClassVar[tuple[str, str]] = ("frame", "feature")

    @abstractmethod
    def compute(self, data: Any, content: str, fitted: Fitted) -> np.ndarray:
        """`data` is a `Waveform` or the source's matrix. Seed any randomness from `content`."""

    def nbytes(self, seconds: float) -> float:
        """About how much one utterance takes on disk."""
        return 0

    def frames(self, rows: np.ndarray) -> np.ndarray:
        """One utterance's matrix without any bookkeeping columns."""
        return rows

    def pieces(self, rows: np.ndarray) -> list[np.ndarray]:
        """The sessions that one utterance's matrix holds."""
        return [rows] if len(rows) else []

    def n_pieces(self, seconds: float) -> float:
        return 1


@dataclass(frozen=True)
class FromAudio(PerUtterance):
    rate: int

    def marked(self, data: Waveform) -> Waveform:
        """`data` with the regions that this stage takes for speech, if it has a way to find any."""
        return data


@dataclass(frozen=True)
class Derived(PerUtterance):
    source: PerUtterance


@dataclass(frozen=True)
class Supplied(PerUtterance):
    """Each utterance's vector, from the user's file. `content` stands for them all."""

    name = "supplied"
    dims = ("session", "feature")

    path: str = field(metadata={"keyed": False})
    content: str

    def compute(self, data: Any, content: str, fitted: Fitted) -> np.ndarray:
        raise InputError(f"This system takes the vectors in {self.path}, not audio. Score new vectors with `run`.")


@dataclass(frozen=True)
class Resource(Stage):
    """Arrays that are made once for all models."""


@dataclass(frozen=True)
class Imported(Resource):
    """Arrays from the user's file, whose hash is `content`. The workspace keeps them, so the file may go."""

    path: str = field(metadata={"keyed": False})
    content: str

    @abstractmethod
    def parse(self, data: bytes) -> Arrays: ...


@dataclass(frozen=True)
class Fit(Resource):
    """Learns arrays from the background, once for all models."""

    source: PerUtterance

    @property
    def learns(self) -> bool:
        """False where its settings leave nothing to learn."""
        return True

    def select(self, background: Sequence[Utterance]) -> Sequence[Utterance]:
        """The utterances that `fit` is given. It may take a sample of their rows, drawn over all their speakers."""
        return background

    def learnt_from(self, background: Sequence[Utterance]) -> dict[str, list[Utterance]]:
        """What a run reports of this fit: its utterances under its name, and those of any part that takes others."""
        return {self.name: list(self.select(background))} if self.learns else {}

    @abstractmethod
    def fit(self, data: Background, fitted: Fitted) -> Arrays: ...


@dataclass(frozen=True)
class Checkpointed(Fit):
    """A fit whose state is stored after every iteration. `fit` gives the first state."""

    n_iterations: int


@dataclass(frozen=True)
class Sequential(Checkpointed):
    """Each iteration is one task, as gradient descent needs."""

    @abstractmethod
    def advance(self, state: Arrays, iteration: int, data: Background, fitted: Fitted) -> Arrays: ...


@dataclass(frozen=True)
class Iterative(Checkpointed):
    """A fit by EM: each iteration adds up `expect` over blocks of whole speakers."""

    @property
    def sums_bytes(self) -> int:
        """The size of what `expect` returns, where that is large. Blocks are made large enough to be worth it."""
        return 0

    @abstractmethod
    def expect(self, state: Arrays, data: Background, fitted: Fitted) -> Arrays: ...

    @abstractmethod
    def maximize(self, state: Arrays, sums: Arrays) -> Arrays: ...


@dataclass(frozen=True)
class PerModel(Stage):
    """Makes a matrix for each enrolled speaker."""

    source: PerUtterance
    dims: ClassVar[tuple[str, str]] = ("row", "column")

    @abstractmethod
    def train(self, enrolment: Enrolment, fitted: Fitted) -> np.ndarray:
        """Unless the stage is `Stepwise`, this should be quick: one task makes many models."""


@dataclass(frozen=True)
class Refined(PerModel):
    """A model made from the same speaker's `base` model."""

    base: PerModel

    def fits(self) -> list["Resource"]:
        return list(dict.fromkeys([*super().fits(), *self.base.fits()]))

    @abstractmethod
    def refine(self, model: np.ndarray, enrolment: Enrolment, fitted: Fitted) -> np.ndarray: ...

    def train(self, enrolment: Enrolment, fitted: Fitted) -> np.ndarray:
        return self.refine(self.base.train(enrolment, fitted), enrolment, fitted)


class Stepper(Protocol):
    """A model in training. Steppers that are given the same rows propose the same next step."""

    def propose(self) -> Any:
        """The best candidate in this stepper's part of the search. The least of all parts' candidates wins."""

    def weigh(self, candidate: Any) -> np.ndarray:
        """The row for the winning candidate."""

    def add(self, row: np.ndarray) -> None: ...


@dataclass(frozen=True)
class Stepwise(PerModel):
    """A model that grows by a row a step. It can be checkpointed, continued later, and searched by several workers."""

    n_steps: int = field(metadata={"keyed": False})

    @abstractmethod
    def start(self, enrolment: Enrolment, fitted: Fitted, part: tuple[int, int]) -> Stepper: ...

    def steps(self, enrolment: Enrolment, fitted: Fitted, earlier: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        """The rows that follow `earlier`, with the whole search in this process."""
        stepper = self.start(enrolment, fitted, (0, 1))
        for row in earlier:
            stepper.add(row)
        for _ in range(len(earlier), self.n_steps):
            yield (row := stepper.weigh(stepper.propose()))
            stepper.add(row)

    def train(self, enrolment: Enrolment, fitted: Fitted) -> np.ndarray:
        return np.array(list(self.steps(enrolment, fitted, [])))

    @abstractmethod
    def step_seconds(self, n_rows: int, shapes: Callable[[Resource, str], tuple[int, ...]]) -> float:
        """About how long the divisible work of a step takes, for an enrolment of `n_rows` and the fits' `shapes`."""


@dataclass(frozen=True)
class Scorer(Stage):
    """Scores tests, as `source` has them, against `models`. Higher means more likely the same speaker."""

    source: PerUtterance
    models: PerModel

    @abstractmethod
    def score(self, models: Sequence[np.ndarray], tests: Tests, fitted: Fitted) -> Iterator[np.ndarray]:
        """For each test, its scores against its `models`. None may depend on the other trials."""


_prepared: LRUCache[tuple, tuple[object, Any]] = LRUCache(3)
_prepared_lock = threading.Lock()


def prepared(make: Callable[..., T], fitted: object, *args: object) -> T:
    """``make(fitted, *args)``, remembered for a fit's arrays, so that it is not redone for each utterance."""
    with _prepared_lock:
        if (key := (make, id(fitted), args)) not in _prepared:
            _prepared[key] = fitted, make(fitted, *args)  # holding `fitted` keeps its id from being reused
        return _prepared[key][1]


def upstream(stage: Stage) -> list[Stage]:
    """`stage` and all that it reads, directly or not."""
    inputs = [value for value in stage.keyed_fields().values() if isinstance(value, Stage)]
    return list(dict.fromkeys([stage, *(found for value in inputs for found in upstream(value))]))


def front_end(stage: PerUtterance) -> PerUtterance:
    """The stage that reads the audio, or the user's vectors, for `stage`."""
    while isinstance(stage, Derived):
        stage = stage.source
    return stage


def resources(stage: Stage) -> list[Resource]:
    return [each for each in upstream(stage) if isinstance(each, Resource)]
