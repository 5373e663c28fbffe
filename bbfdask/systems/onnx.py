"""A pretrained extractor in an ONNX file, in WeSpeaker's convention."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import Field

from bbfdask.errors import InputError
from bbfdask.systems.base import Context
from bbfdask.systems.features import VadSettings
from bbfdask.systems.networks import N_MELS, Embed, Filterbanks
from bbfdask.systems.stages import Arrays, Fitted, Imported, Scorer, prepared
from bbfdask.systems.variants import VariantSettings
from bbfdask.systems.vectors import CosineSystem


def _extractor(arrays: Arrays) -> Callable[[np.ndarray], np.ndarray]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(arrays["model"].tobytes(), options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    wanted, given = ["embs" if "embs" in names else names[-1]], session.get_inputs()[0].name
    return lambda frames: np.asarray(session.run(wanted, {given: frames[None]})[0], np.float32).ravel()


@dataclass(frozen=True)
class OnnxModel(Imported):
    name = "onnx-model"

    def parse(self, data: bytes) -> Arrays:
        arrays, frames = {"model": np.frombuffer(data, np.uint8)}, np.random.default_rng(0).normal(size=(300, N_MELS))
        wanted = f"one self-contained ONNX file that turns filterbanks (1, any length, {N_MELS}) into a vector"
        try:
            extractor = _extractor(arrays)
            short, long = (extractor(frames[:n].astype(np.float32)) for n in (100, 300))
        except Exception as error:  # those of onnxruntime share no other base
            raise InputError(f"{self.path} cannot be run. Give {wanted}. onnxruntime says: {error}") from None
        if len(short) != len(long) or len(short) < 2:
            raise InputError(f"{self.path} gives no vector of a fixed length. Give {wanted}.")
        return arrays


@dataclass(frozen=True)
class OnnxVectors(Embed):
    name = "onnx-vectors"

    model: OnnxModel

    def network(self, fitted: Fitted) -> Callable[[np.ndarray], np.ndarray]:
        return prepared(_extractor, fitted[self.model])


class Onnx(CosineSystem, VadSettings, VariantSettings):
    """The vectors of a pretrained network, through the shared back end."""

    extra = ("onnxruntime", "onnx")

    model: Path = Field(description="The ONNX file.")
    model_rate: int = Field(16000, ge=8000, le=48000, description="The sample rate that it was trained at.")

    @property
    def learns(self) -> bool:
        return self.steps.learns

    def recipe(self, context: Context) -> Scorer:
        frames, model = Filterbanks.at(context.rate, self.model_rate, self.vad), OnnxModel(*context.file(self.model))
        training = self.variants(frames, context) if self.steps.needs_sessions else frames
        return self.compared(OnnxVectors(frames, model), OnnxVectors(training, model))
