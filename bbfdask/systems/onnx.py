"""A pretrained extractor in an ONNX file, on the filterbanks that it was trained on."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from bbfdask.auto import Auto
from bbfdask.matrices import Matrices, offsets_of
from bbfdask.models import Arrays
from bbfdask.stages import onnx_files
from bbfdask.stages.features import VadSettings
from bbfdask.stages.kinds import Fitted, Imported, Scorer
from bbfdask.stages.networks import Convention, Embed, FeatureNorm, Filterbanks, Scale, Window, parts_of, usual_length
from bbfdask.stages.system import Context
from bbfdask.stages.variants import VariantSettings
from bbfdask.stages.vectors import CosineSystem

_GPU_TOLERANCE = 0.05


def _extractor(arrays: Arrays) -> onnx_files.Extractor:
    return onnx_files.extractor(arrays["model"].tobytes())


@dataclass(frozen=True)
class OnnxModel(Imported):
    name = "onnx-model"
    holds = "the ONNX file as it came, which keeps its makers' licence"

    def parse(self, data: bytes) -> Arrays:
        onnx_files.examine(self.path, data)
        return {"model": np.frombuffer(data, np.uint8)}


@dataclass(frozen=True)
class OnnxVectors(Embed):
    """With a `length_tolerance`, each utterance loses its end, down to one of few lengths that can share a batch.

    Padding in its place would make a vector depend on the others of its batch.
    """

    name = "onnx-vectors"

    model: OnnxModel
    length_tolerance: float

    def _cut(self, frames: np.ndarray) -> np.ndarray:
        return frames[: usual_length(len(frames), self.length_tolerance)] if self.length_tolerance else frames

    def network(self, fitted: Fitted) -> Callable[[np.ndarray], np.ndarray]:
        extractor = fitted[self.model].prepared(_extractor)
        return lambda frames: extractor(self._cut(frames))

    def compute_all(self, sources: Iterable[np.ndarray], contents: Sequence[str], fitted: Fitted) -> Matrices:
        if not self.length_tolerance:
            return super().compute_all(sources, contents, fitted)
        pieces = [self.source.pieces(data) for data in sources]
        parts = [parts_of(piece) for own in pieces for piece in own]
        if not parts:
            return Matrices.of([self.no_vectors(fitted)] * len(pieces))
        vectors = fitted[self.model].prepared(_extractor).in_batches([self._cut(each) for own in parts for each in own])
        of_pieces = [own.mean(axis=0) for own in Matrices(np.array(vectors), offsets_of([len(own) for own in parts]))]
        return Matrices(np.array(of_pieces), offsets_of([len(own) for own in pieces]))

    def work(self, seconds: float) -> float:
        return 2e-4 * self.n_frames(seconds)  # as CAM++ takes


class Onnx(CosineSystem, VadSettings, VariantSettings):
    """The vectors of a pretrained network, through the shared back end."""

    extra = ("onnxruntime", "onnx")

    model: Path = Field(description="The ONNX file.")
    preset: Literal["wespeaker", "3d-speaker"] | None = Field(
        None, description="The toolkit whose filterbanks it was trained on, for a file that does not say."
    )
    model_rate: Auto[int] = Field(
        None, ge=onnx_files.LEAST_RATE, le=onnx_files.MOST_RATE,
        description="The sample rate that it was trained at; auto means as its metadata says, or 16000.",
    )  # fmt: skip
    model_window: Auto[Window] = Field(None, description="Its window; auto means by its metadata or family.")
    model_scale: Auto[Scale] = Field(None, description="Samples as 16-bit values or within 1; auto means likewise.")
    model_norm: Auto[FeatureNorm] = Field(None, description="Subtract the bands' mean or not; auto means likewise.")
    length_tolerance: Auto[float] = Field(
        None, ge=0, le=0.5,
        description="The share of an utterance that may be cut off to share a batch; auto means 0.05 on a GPU, or 0.",
    )  # fmt: skip

    @property
    def _tolerance(self) -> float:
        if self.length_tolerance is None:
            return _GPU_TOLERANCE if onnx_files.has_gpu() else 0.0
        return self.length_tolerance

    @property
    def learns(self) -> bool:
        return self.steps.learns

    @property
    def origin(self) -> str | None:
        return "from an ONNX file"

    def convention(self, context: Context) -> Convention:
        parts = {part: getattr(self, f"model_{part}") for part in Convention._fields}
        chosen = {part: value for part, value in parts.items() if value is not None}
        if chosen == parts:  # as in a stored system, whose file may be gone
            return Convention(**chosen)
        path, content = context.file(self.model)
        return onnx_files.convention(path, onnx_files.declared(path, content), self.preset, chosen)

    def in_effect(self, context: Context) -> dict[str, Any]:
        parts = self.convention(context)._asdict()
        own = {f"model_{part}": value for part, value in parts.items()} | {"length_tolerance": self._tolerance}
        return super().in_effect(context) | own

    def recipe(self, context: Context) -> Scorer:
        frames = Filterbanks.at(context.rate, self.convention(context), self.vad)
        model = OnnxModel(*context.file(self.model))
        training = self.variants(frames, context) if self.steps.needs_sessions else frames
        return self.vector_scorer(
            OnnxVectors(frames, model, self._tolerance), OnnxVectors(training, model, self._tolerance)
        )
