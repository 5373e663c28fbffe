"""A pretrained extractor in an ONNX file, on the filterbanks that it was trained on."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from bbfdask.auto import Auto
from bbfdask.models import Arrays
from bbfdask.stages import onnx_files
from bbfdask.stages.features import VadSettings
from bbfdask.stages.kinds import Fitted, Imported, Scorer
from bbfdask.stages.networks import Convention, Embed, FeatureNorm, Filterbanks, Scale, Window
from bbfdask.stages.system import Context
from bbfdask.stages.variants import VariantSettings
from bbfdask.stages.vectors import CosineSystem


def _extractor(arrays: Arrays) -> Callable[[np.ndarray], np.ndarray]:
    return onnx_files.extractor(arrays["model"].tobytes())


@dataclass(frozen=True)
class OnnxModel(Imported):
    name = "onnx-model"

    def parse(self, data: bytes) -> Arrays:
        onnx_files.examine(self.path, data)
        return {"model": np.frombuffer(data, np.uint8)}


@dataclass(frozen=True)
class OnnxVectors(Embed):
    name = "onnx-vectors"

    model: OnnxModel

    def network(self, fitted: Fitted) -> Callable[[np.ndarray], np.ndarray]:
        return fitted[self.model].prepared(_extractor)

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

    @property
    def learns(self) -> bool:
        return self.steps.learns

    def convention(self, context: Context) -> Convention:
        parts = {part: getattr(self, f"model_{part}") for part in Convention._fields}
        chosen = {part: value for part, value in parts.items() if value is not None}
        if chosen == parts:  # as in a stored system, whose file may be gone
            return Convention(**chosen)
        path, content = context.file(self.model)
        return onnx_files.convention(path, onnx_files.declared(path, content), self.preset, chosen)

    def in_effect(self, context: Context) -> dict[str, Any]:
        parts = self.convention(context)._asdict()
        return super().in_effect(context) | {f"model_{part}": value for part, value in parts.items()}

    def recipe(self, context: Context) -> Scorer:
        frames = Filterbanks.at(context.rate, self.convention(context), self.vad)
        model = OnnxModel(*context.file(self.model))
        training = self.variants(frames, context) if self.steps.needs_sessions else frames
        return self.vector_scorer(OnnxVectors(frames, model), OnnxVectors(training, model))
