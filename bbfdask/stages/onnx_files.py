"""Opening an ONNX extractor, and finding out which filterbanks it was trained on.

The keys of the metadata are those that sherpa-onnx's export scripts write.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bbfdask.errors import InputError
from bbfdask.stages.networks import METADATA, N_MELS, PRESETS, SHIFT_MS, USUAL_RATE, WINDOW_MS, Convention

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

LEAST_RATE, MOST_RATE = 8000, 48000
_WANTED = f"one self-contained ONNX file that turns filterbanks (1, any length, {N_MELS}) into a vector"
_FIXED = {"feat_dim": N_MELS, "window_size_ms": WINDOW_MS, "window_stride_ms": SHIFT_MS}

# How each family's own exporter names the input, its two free axes and the output. The first and the last alone say
# nothing, since people copy them for networks of any family.
_EXPORTERS = {
    ("feats", "B", "T", "embs"): "wespeaker",
    ("feature", "batch_size", "frame_num", "embedding"): "3d-speaker",
}
_XVECTOR_WEIGHTS = (b"frames.12.weight", b"segment.1.weight")  # release 0.1.0's exports have no metadata


class Declared(NamedTuple):
    """What a file says of itself: its `metadata`, and the family whose `exporter` named its parts, if any did."""

    metadata: Mapping[str, str]
    exporter: str | None


def _session(data: bytes) -> "InferenceSession":
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])


def _embed(session: "InferenceSession") -> Callable[[np.ndarray], np.ndarray]:
    names = [output.name for output in session.get_outputs()]
    wanted, given = ["embs" if "embs" in names else names[-1]], session.get_inputs()[0].name
    return lambda frames: np.asarray(session.run(wanted, {given: frames[None]})[0], np.float32).ravel()


def extractor(data: bytes) -> Callable[[np.ndarray], np.ndarray]:
    """The network in an ONNX file's `data`, as a function from filterbanks (n, N_MELS) to a vector."""
    return _embed(_session(data))


def _refuse_other_features(path: str, metadata: Mapping[str, str]) -> None:
    remedy = "Make its vectors with its own toolkit, and score them with --system embeddings."
    if metadata.get("framework") == "nemo":
        raise InputError(f"{path} is a NeMo model, which takes other features than Kaldi's filterbanks. {remedy}")
    for key, ours in _FIXED.items():
        if metadata.get(key, str(ours)) != str(ours):
            raise InputError(f"{path} has {key}={metadata[key][:40]} in its metadata; onnx gives {ours}. {remedy}")


def examine(path: str, data: bytes) -> Declared:
    """What the file at `path`, which holds `data`, says of itself. One that cannot be fed or run is refused."""
    frames = np.random.default_rng(0).standard_normal((300, N_MELS), np.float32)
    try:
        session = _session(data)
        metadata = {key: text.strip().lower() for key, text in session.get_modelmeta().custom_metadata_map.items()}
        _refuse_other_features(path, metadata)
        short, long = (_embed(session)(frames[:n]) for n in (100, 300))
    except InputError:
        raise
    except Exception as error:  # those of onnxruntime share no other base
        raise InputError(f"{path} cannot be run. Give {_WANTED}. onnxruntime says: {str(error)[:300]}") from None
    if len(short) != len(long) or len(short) < 2:
        raise InputError(f"{path} gives no vector of a fixed length. Give {_WANTED}.")
    given, made = session.get_inputs()[0], session.get_outputs()[-1]
    if (given.name, made.name) == ("feats", "embs") and all(name in data for name in _XVECTOR_WEIGHTS):
        return Declared(metadata, "wespeaker")
    return Declared(metadata, _EXPORTERS.get((given.name, *given.shape[:2], made.name)))


@lru_cache(8)
def declared(path: str, content: str) -> Declared:
    """`examine`, once for a file whose hash is `content`. Hashing it has shown that it can be read."""
    return examine(path, Path(path).read_bytes())


def _family(path: str, said: Declared, preset: str | None) -> str:
    framework = said.metadata.get("framework")
    if framework in PRESETS and preset not in (None, framework):
        raise InputError(f"{path} is a {framework} model by its metadata, but preset is {preset}. Leave preset out.")
    family = preset or framework or said.exporter
    if family is None or family not in PRESETS:
        fault = f"is a model of {family[:40]!r}, which onnx does not know" if family else "does not name its family"
        choices = " or ".join(f"--set preset={name}" for name in PRESETS)
        raise InputError(
            f"{path} {fault}, and the wrong filterbanks would spoil its vectors. "
            f"Add {choices}, after the toolkit whose features it was trained on."
        )
    return family


def _rate(path: str, text: str) -> int:
    if not (text.isdecimal() and LEAST_RATE <= float(text) <= MOST_RATE):
        raise InputError(
            f"{path} has sample_rate={text[:40]} in its metadata. Set model_rate, from {LEAST_RATE} to {MOST_RATE}."
        )
    return int(text)


def convention(path: str, said: Declared, preset: str | None, chosen: Mapping[str, Any]) -> Convention:
    """The filterbanks for a file. Each part is as the user has `chosen`, or else the metadata, or else the family."""
    parts = dict(chosen)
    if "rate" not in parts and "sample_rate" in said.metadata:
        parts["rate"] = _rate(path, said.metadata["sample_rate"])
    for part, (key, meanings) in METADATA.items():
        if part in parts or key not in said.metadata:
            continue
        if (text := said.metadata[key]) not in meanings:
            raise InputError(
                f"{path} has {key}={text[:40]} in its metadata, which onnx cannot give it. Make its vectors with its "
                f"own toolkit for --system embeddings or, if the metadata is wrong, set model_{part}."
            )
        parts[part] = meanings[text]
    if parts.keys() >= METADATA.keys() and not preset and "framework" not in said.metadata:
        parts.setdefault("rate", USUAL_RATE)
        return Convention(**parts)  # nothing is left for a family to settle
    return PRESETS[_family(path, said, preset)]._replace(**parts)
