"""The kinds of stage that systems are made of. Each stage is a frozen dataclass.

A stage's fields are its settings and the stages that it reads. Its cache key is made of those, its `name` and its
`version`, so equal stages are shared between systems. Raise `version` when the way a stage is trained changes: new
runs then train again, and stored systems go on with what they learnt. A change to how a stage is applied would alter
their scores, so it must be a new setting, to which a migration gives the old value.

The methods that say about how long or how large something is serve to size tasks, and to forecast a run.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Protocol, SupportsIndex

import numpy as np

from bbfdask.code import Code, code_of
from bbfdask.errors import InputError
from bbfdask.frontend.waveform import Waveform
from bbfdask.matrices import Matrices
from bbfdask.models import Arrays
from bbfdask.models.passes import Pass, run_passes
from bbfdask.stages.data import Background, Enrolment, Enrolments, Learnt, TrialBlock, Utterance
from bbfdask.stages.workload import FitCost, Workload

Fitted = Mapping["Resource", Learnt]  # the arrays of the resources among a stage's fields, and among theirs


def _blank_stage(code: Code) -> "Stage":
    return object.__new__(code.load())


@dataclass(frozen=True)
class Stage(ABC):
    name: ClassVar[str]  # of its folder and its tasks
    version: ClassVar[int] = 1
    kept_under: ClassVar[str]  # the part of the store that has that folder

    def __post_init__(self) -> None:
        if "name" not in vars(type(self)):  # it would be handed the stored results of the stage that it extends
            raise TypeError(f'The stage {type(self).__name__} needs a name of its own: add name = "..." to the class.')

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Let a stage of the user's take its code along, since a worker may lack that or have an earlier one."""
        code = code_of(type(self))
        return (_blank_stage, (code,), vars(self)) if code else super().__reduce_ex__(protocol)

    def keyed_fields(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.metadata.get("keyed", True)}

    def fits(self) -> list["Resource"]:
        """Return the resources that this stage is handed."""
        direct = [value for value in self.keyed_fields().values() if isinstance(value, Resource)]
        return list(dict.fromkeys([*direct, *(inner for fit in direct for inner in fit.fits())]))


@dataclass(frozen=True)
class PerUtterance(Stage):
    """Turns each utterance into a matrix. No rows means no speech."""

    kept_under = "features"
    dims: ClassVar[tuple[str, str]] = ("frame", "feature")
    takes_whole_files: ClassVar[bool] = False  # it reads all of long files, and makes little of them

    @abstractmethod
    def compute(self, data: Any, content: str, fitted: Fitted) -> np.ndarray:
        """Return the matrix for `data`, a `Waveform` or the source's matrix. Seed any randomness from `content`."""

    @property
    def step(self) -> float | None:
        """A power of two, if all its values are from -127 to 127 times that. They then take far less disk."""
        return None

    def nbytes(self, seconds: float) -> float:
        """Return about how much the matrix of an utterance of so many `seconds` takes."""
        return 2**10

    def work(self, seconds: float) -> float:
        """Return about how long `compute` takes on so many `seconds` of speech."""
        return 1e-3 * seconds

    def n_frames(self, seconds: float) -> float:
        """Return about how many frames of so many `seconds` of speech go into the matrix."""
        return 100 * seconds

    def frames(self, rows: np.ndarray) -> np.ndarray:
        """Return one utterance's matrix without any bookkeeping columns."""
        return rows

    def pieces(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return the sessions that one utterance's matrix holds."""
        return [rows] if len(rows) else []

    def n_pieces(self, seconds: float) -> float:
        """Return about how many `pieces` an utterance of so many `seconds` has."""
        return 1


@dataclass(frozen=True)
class FromAudio(PerUtterance):
    rate: int

    @property
    def reads_transcripts(self) -> bool:
        """Whether it does without its recognizer for a recording that has a transcript."""
        return False

    @property
    def recognizes_copies(self) -> bool:
        """Whether its recognizer must hear an altered copy too, and not only the recording that it was made from."""
        return False

    def marked(self, data: Waveform) -> Waveform:
        """Return `data` with the regions that this stage takes for speech, if it has a way to find any."""
        return data


@dataclass(frozen=True)
class Derived(PerUtterance):
    source: PerUtterance

    def compute_all(self, sources: Iterable[np.ndarray], contents: Sequence[str], fitted: Fitted) -> Matrices:
        """Return what `compute` gives for each of `sources`. A stage may have a quicker way."""
        return Matrices.of(self.compute(data, content, fitted) for data, content in zip(sources, contents, strict=True))

    def nbytes(self, seconds: float) -> float:
        return self.source.nbytes(seconds)

    def n_frames(self, seconds: float) -> float:
        return self.source.n_frames(seconds)


@dataclass(frozen=True)
class Supplied(PerUtterance):
    """Each utterance's vector, from the user's file. `content` keeps vectors of different lengths apart."""

    name = "supplied"
    dims = ("session", "feature")

    path: str = field(metadata={"keyed": False})
    content: str
    width: int = field(metadata={"keyed": False})

    def compute(self, data: Any, content: str, fitted: Fitted) -> np.ndarray:
        raise self.refusal()

    def refusal(self) -> InputError:
        """Return the error for someone who gives it audio."""
        return InputError(f"This system takes the vectors in {self.path}, not audio. Score new vectors with `run`.")

    def nbytes(self, seconds: float) -> float:
        return 4 * self.width


@dataclass(frozen=True)
class Resource(Stage):
    """Arrays that are made once for all speaker models."""

    kept_under = "fits"
    # What someone who is handed the arrays has of the background's voices. A model file says so.
    holds: ClassVar[str] = "weights or statistics that were learnt from many voices together"


@dataclass(frozen=True)
class Imported(Resource):
    """Arrays from the user's file, whose hash is `content`. The workspace keeps them, so the file may go."""

    path: str = field(metadata={"keyed": False})
    content: str

    @abstractmethod
    def parse(self, data: bytes) -> Arrays: ...


@dataclass(frozen=True)
class Fit(Resource):
    """Learns arrays from the background, in one task."""

    source: PerUtterance

    @property
    def learns(self) -> bool:
        """False where its settings leave nothing to learn."""
        return True

    def select(self, background: Sequence[Utterance]) -> Sequence[Utterance]:
        """Return the utterances that `fit` is given. It may take a sample of their rows, over all their speakers."""
        return background

    def learnt_from(self, background: Sequence[Utterance]) -> dict[str, list[Utterance]]:
        """Return what a run reports: the fit's utterances under its name, and those of any part that takes others."""
        return {self.name: list(self.select(background))} if self.learns else {}

    @abstractmethod
    def fit(self, data: Background, fitted: Fitted) -> Arrays: ...

    def cost(self, given: Workload) -> FitCost:
        """Return about what `fit` takes, apart from reading what it is `given`."""
        return FitCost()


@dataclass(frozen=True)
class InPasses(Fit):
    """A fit that passes over the background, as EM does. Each pass is a map over blocks of whole speakers, and a sum.

    The state is stored after each pass, and the last state is the fit.
    """

    def start(self, data: Background, fitted: Fitted) -> Arrays:
        """Return the first state. This is one task, so it should read no rows."""
        return {}

    @abstractmethod
    def passes(self, fitted: Fitted) -> list[Pass[Background]]:
        """Return the passes. They are counted before anything is fitted, so only their functions may read `fitted`."""

    @property
    def sums_bytes(self) -> int:
        """The size of one block's sums, where that is large. Blocks are made large enough to be worth it."""
        return 0

    def fit(self, data: Background, fitted: Fitted) -> Arrays:
        return run_passes(self.start(data, fitted), self.passes(fitted), [data])


@dataclass(frozen=True)
class Sequential(Fit):
    """A fit whose iterations are one task each, as gradient descent needs. The state is stored after each."""

    n_iterations: int

    @abstractmethod
    def start(self, data: Background, fitted: Fitted) -> Arrays: ...

    @abstractmethod
    def advance(self, state: Arrays, iteration: int, data: Background, fitted: Fitted) -> Arrays: ...

    def fit(self, data: Background, fitted: Fitted) -> Arrays:
        """Return what its tasks would make, in this process."""
        state = self.start(data, fitted)
        for iteration in range(self.n_iterations):
            state = self.advance(state, iteration, data, fitted)
        return state


@dataclass(frozen=True)
class PerModel(Stage):
    """Makes a speaker model, which is a matrix, from each enrolment."""

    kept_under = "models"
    dims: ClassVar[tuple[str, str]] = ("row", "column")

    source: PerUtterance

    @abstractmethod
    def train(self, enrolment: Enrolment, fitted: Fitted) -> np.ndarray:
        """Return the model. Unless the stage is `Stepwise`, this should be quick: one task makes many models."""

    def train_all(self, enrolments: Enrolments, fitted: Fitted) -> Matrices:
        """Return what `train` gives for each of `enrolments`. A stage may have a quicker way."""
        return Matrices.of(self.train(enrolment, fitted) for enrolment in enrolments)

    @property
    def of_one_utterance(self) -> "PerModel":
        """The stage that makes this one's model of a single utterance with the least work."""
        return self

    def nbytes(self, seconds: float) -> float:
        """Return about how much the model of an enrolment of so many `seconds` takes."""
        return 2 * self.source.nbytes(seconds)

    def work(self, seconds: float, n_background_speakers: int) -> float:
        """Return about how long `train` takes on so many `seconds` of speech."""
        return 2e-5 + 2e-9 * self.source.nbytes(seconds)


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

    def nbytes(self, seconds: float) -> float:
        return 2 * self.base.nbytes(seconds)


class Stepper(Protocol):
    """A model in training. Steppers that are given the same rows propose the same next step."""

    def propose(self) -> Any:
        """Return the best candidate in this stepper's part of the search. The least of all parts' candidates wins."""

    def weigh(self, candidate: Any) -> np.ndarray:
        """Return the row for the winning candidate."""

    def add(self, row: np.ndarray) -> None: ...


@dataclass(frozen=True)
class Stepwise(PerModel):
    """A model that grows by a row a step. It can be checkpointed, continued later, and searched by several workers."""

    n_steps: int = field(metadata={"keyed": False})

    @abstractmethod
    def start(self, enrolment: Enrolment, fitted: Fitted, part: tuple[int, int]) -> Stepper:
        """Return a stepper for one `part` of the search: its number, and how many there are."""

    def steps(self, enrolment: Enrolment, fitted: Fitted, earlier: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the rows that follow `earlier`, with the whole search in this process."""
        stepper = self.start(enrolment, fitted, (0, 1))
        for row in earlier:
            stepper.add(row)
        for _ in range(len(earlier), self.n_steps):
            row = stepper.weigh(stepper.propose())
            yield row
            stepper.add(row)

    def train(self, enrolment: Enrolment, fitted: Fitted) -> np.ndarray:
        return np.array(list(self.steps(enrolment, fitted, [])))

    @abstractmethod
    def step_seconds(self, enrolment_seconds: float, n_background_speakers: int) -> float:
        """Return about how long the part of a step takes that several workers could share."""


@dataclass(frozen=True)
class Scorer(Stage):
    """Scores tests, as `source` has them, against `models`. Higher means more likely the same speaker."""

    kept_under = "scores"

    source: PerUtterance
    models: PerModel

    @abstractmethod
    def score(self, models: Matrices, tests: TrialBlock, fitted: Fitted) -> Iterator[np.ndarray]:
        """Yield the scores of the trials of `tests`, test by test, in any pieces. None may depend on the others."""

    def condensed(self, models: Matrices, fitted: Fitted) -> Matrices:
        """Return `models` in the form that is quickest to read and to score, to the precision of float32."""
        return models

    def score_condensed(self, condensed: Matrices, tests: Matrices, fitted: Fitted) -> np.ndarray:
        """Return the scores (n_tests, n_models) of `condensed` models."""
        scores = self.score(condensed, TrialBlock([tests], len(condensed)), fitted)
        return np.concatenate(list(scores), dtype=np.float64).reshape(len(tests), -1)

    def trial_seconds(self, test_seconds: np.ndarray) -> np.ndarray:
        """Return about how long a trial takes, for tests of these lengths."""
        return 1e-5 * (test_seconds + 1)

    def model_factor(self, model_bytes: float) -> float:
        """Return how many times as long as `trial_seconds` says a trial takes, on a model of this size."""
        return 1

    def test_seconds(self, seconds: float) -> float:
        """Return about how long a test of so many `seconds` takes to prepare, for all its trials."""
        return 0


def finished_rows(stage: PerModel) -> int | None:
    """Return how many rows a finished model has, if the stage grows it a row at a time."""
    return stage.n_steps if isinstance(stage, Stepwise) else None


def upstream(stage: Stage) -> list[Stage]:
    """Return `stage` and all that it reads, directly or not."""
    inputs = [value for value in stage.keyed_fields().values() if isinstance(value, Stage)]
    return list(dict.fromkeys([stage, *(found for value in inputs for found in upstream(value))]))


def front_end(stage: PerUtterance) -> PerUtterance:
    """Return the stage that reads the audio, or the user's vectors, for `stage`."""
    while isinstance(stage, Derived):
        stage = stage.source
    return stage


def resources(stage: Stage) -> list[Resource]:
    """Return the resources among `stage` and all that it reads."""
    return [each for each in upstream(stage) if isinstance(each, Resource)]
