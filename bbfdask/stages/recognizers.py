"""The speech recognizer that several systems share, and the setting that names it."""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field
from scipy.special import softmax

from bbfdask import hub
from bbfdask.errors import InputError, require_extra
from bbfdask.frontend.parts import FRAME, RATE, in_parts
from bbfdask.frontend.recognition import MOST_UNITS, Recognition, as_rows
from bbfdask.frontend.vad import speech_regions
from bbfdask.frontend.waveform import Waveform, inside
from bbfdask.models import Arrays
from bbfdask.stages.kinds import Fitted, FromAudio, Resource, upstream
from bbfdask.stages.system import Context, System

if TYPE_CHECKING:
    from bbfdask.models.ctc import CtcNetwork

SPHINX, WAV2VEC2, NO_RECOGNIZER = "pocketsphinx", "hf:facebook/wav2vec2-base-960h", "none"
USUAL_LAYER = 4
_USUAL_ROW_BYTES = 1560


@dataclass(frozen=True)
class Recognizer(FromAudio):
    """The rows of a `Recognition` of the whole recording, pauses included.

    It is slow, so it is run once and stored. A front end that has it among its fields finds it in its `Waveform`.
    """

    frame: ClassVar[int] = FRAME

    @abstractmethod
    def of_part(self, samples: np.ndarray, fitted: Fitted) -> np.ndarray:
        """Return the rows for up to 20 s of `samples` at 16 kHz."""

    def compute(self, data: Waveform, content: str, fitted: Fitted) -> np.ndarray:
        parts = [self.of_part(samples, fitted) for samples in in_parts(data.resampled(RATE).blocks())]
        return np.concatenate(parts) if parts else self.of_part(np.zeros(FRAME, np.float32), fitted)

    def recognition(self, rows: np.ndarray) -> Recognition:
        return Recognition(rows, (np.arange(len(rows)) + 0.5) * self.frame / RATE)

    def of(self, data: Waveform, fitted: Fitted) -> Recognition:
        """Return the recognition that has come with `data`, or else a new one."""
        return data.recognition or self.recognition(self.compute(data, "", fitted))

    def in_speech(self, data: Waveform, fitted: Fitted) -> Recognition:
        """Return the recognition of `data` without its pauses."""
        rows, times = self.of(data, fitted)
        is_speech = inside(speech_regions(data), times)
        return Recognition(rows[is_speech], times[is_speech])

    def n_frames(self, seconds: float) -> float:
        return seconds * RATE / self.frame


@dataclass(frozen=True)
class Sphinx(Recognizer):
    """PocketSphinx, of some `release`. It finds either phones or `words`, and is sure of each."""

    name = "pocketsphinx"
    frame = FRAME // 2

    release: str
    words: bool

    def of_part(self, samples: np.ndarray, fitted: Fitted) -> np.ndarray:
        from bbfdask.models import sphinx

        n_frames = len(samples) // self.frame
        starts, units = np.full(n_frames, -1), np.zeros(n_frames, int)
        words = {}
        if self.words:
            words = {frame: name for name, frame in sphinx.words(samples)}
        else:
            for name, frame in sphinx.phones(samples):
                starts[frame] = units[frame:] = sphinx.PHONES.index(name)
        return as_rows(sphinx.PHONES, np.eye(len(sphinx.PHONES))[units], starts, words, np.empty((n_frames, 0)))

    def nbytes(self, seconds: float) -> float:
        return 24 * self.n_frames(seconds)

    def work(self, seconds: float) -> float:
        return seconds * (0.2 if self.words else 0.04)


@dataclass(frozen=True)
class RecognizerWeights(Resource):
    """The network in a folder or on the hub, for which `content` stands. The workspace keeps it."""

    name = "recognizer-weights"
    holds = "the recognizer as it came, which keeps its makers' licence"

    source: str | Path = field(metadata={"keyed": False})
    content: str

    @property
    def folder(self) -> Path:
        return self.source if isinstance(self.source, Path) else hub.download_folder(self.source).path

    def read(self) -> Arrays:
        from bbfdask.models import ctc  # Transformers is slow to import

        return ctc.read(self.folder, str(self.source), ctc.Requirements(RATE, FRAME, MOST_UNITS))


def _network(arrays: Arrays) -> "CtcNetwork":
    from bbfdask.models.ctc import CtcNetwork

    return CtcNetwork(arrays)


@dataclass(frozen=True)
class CtcRecognizer(Recognizer):
    """A network's units, words and posteriors, and its features after so many layers."""

    name = "recognizer"

    weights: RecognizerWeights
    layer: int

    def of_part(self, samples: np.ndarray, fitted: Fitted) -> np.ndarray:
        from bbfdask.models.ctc import starts_of

        network = fitted[self.weights].prepared(_network)
        logits, hidden = network(samples, self.layer)
        starts = starts_of(logits, network.blank)
        logits[:, network.blank] = -np.inf  # most frames are blanks, and the next best unit still tells their sound
        return as_rows(network.units, softmax(logits, axis=1), starts, network.words(starts), hidden)

    def nbytes(self, seconds: float) -> float:
        return _USUAL_ROW_BYTES * self.n_frames(seconds)

    def work(self, seconds: float) -> float:
        return 0.22 * seconds


@cache
def recognizer_of(stage: FromAudio) -> Recognizer | None:
    """Return the recognizer whose findings a front end needs with its audio, if it needs any."""
    return next((each for each in upstream(stage)[1:] if isinstance(each, Recognizer)), None)


def _as_source(value: object) -> object:
    is_name = isinstance(value, str) and (value in (SPHINX, NO_RECOGNIZER) or value.startswith(hub.PREFIX))
    return Path(value) if isinstance(value, str) and not is_name else value


Source = Annotated[str | Path, BeforeValidator(_as_source)]


def require_installed(source: str | Path) -> None:
    if source == SPHINX:
        require_extra("pocketsphinx", "pocketsphinx")
    elif source != NO_RECOGNIZER:
        require_extra("transformers", "recognizer")
        require_extra("torch", "recognizer")


def pinned(source: str | Path) -> str:
    """Return the recognizer's name as a trained system stores it. That of a model on the hub has its commit."""
    require_installed(source)
    return hub.with_commit(source) if isinstance(source, str) and source.startswith(hub.PREFIX) else str(source)


def origin_of(source: str | Path) -> str | None:
    """Return the words with which results are marked as resting on this recognizer."""
    if source == NO_RECOGNIZER:
        return None
    return "with a recognizer from a folder" if isinstance(source, Path) else f"with the recognizer {source}"


def recognizer_for(
    source: str | Path, context: Context, *, layer: int = USUAL_LAYER, words: bool = False
) -> Recognizer:
    """Return the stage that runs the recognizer which `source` names. With `words`, PocketSphinx looks for those."""
    name = pinned(source)
    if source == SPHINX:
        return Sphinx(context.rate, version("pocketsphinx"), words)
    if isinstance(source, Path):
        return CtcRecognizer(context.rate, RecognizerWeights(source, context.file(source)[1]), layer)
    return CtcRecognizer(context.rate, RecognizerWeights(name, name), layer)


class RecognizingSystem(System):
    """A system that cannot do without a recognizer."""

    recognizer: Source = Field(
        WAV2VEC2, description="pocketsphinx; or a CTC model, as hf:OWNER/REPO[@REVISION] or a folder."
    )

    def require_trainable(self) -> None:
        if self.recognizer == NO_RECOGNIZER:
            raise InputError(f"This system needs a recognizer. Set it to {SPHINX}, or to a model such as {WAV2VEC2}.")
        require_installed(self.recognizer)

    @property
    def origin(self) -> str | None:
        return origin_of(self.recognizer)

    def in_effect(self, context: Context) -> dict[str, Any]:
        return super().in_effect(context) | {"recognizer": pinned(self.recognizer)}
