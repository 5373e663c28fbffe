"""Opening an ONNX extractor, and finding out which filterbanks it was trained on.

The keys of the metadata are those that sherpa-onnx's export scripts write.
"""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bbfdask.errors import InputError
from bbfdask.stages.networks import METADATA, N_MELS, PRESETS, SHIFT_MS, USUAL_RATE, WINDOW_MS, Convention

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

LEAST_RATE, MOST_RATE = 8000, 48000
_GPU_PROVIDERS = ("CUDAExecutionProvider", "MIGraphXExecutionProvider", "DmlExecutionProvider")
_BATCH_FRAMES = 2**15
_WANTED = f"one self-contained ONNX file that turns filterbanks (1, any length, {N_MELS}) into a vector"
_REQUIRED_METADATA = {"feat_dim": N_MELS, "window_size_ms": WINDOW_MS, "window_stride_ms": SHIFT_MS}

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


def has_gpu() -> bool:
    """Say whether the installed onnxruntime is one for GPUs."""
    import onnxruntime

    return bool(set(_GPU_PROVIDERS) & set(onnxruntime.get_available_providers()))


def _session(data: bytes) -> "InferenceSession":
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    # A network may name other files that hold its weights. None can be found there.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    providers = [name for name in _GPU_PROVIDERS if name in onnxruntime.get_available_providers()]
    return onnxruntime.InferenceSession(data, options, [*providers, "CPUExecutionProvider"])


class Extractor:
    """The network of an ONNX `session`, as a function from filterbanks (n_frames, N_MELS) to a vector."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session, self._input = session, session.get_inputs()[0]
        output_names = [output.name for output in session.get_outputs()]
        self._output_name = "embs" if "embs" in output_names else output_names[-1]

    def _run(self, batch: np.ndarray) -> np.ndarray:
        (vectors,) = self._session.run([self._output_name], {self._input.name: batch})
        return np.asarray(vectors, np.float32).reshape(len(batch), -1)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        return self._run(frames[None])[0]

    def in_batches(self, utterances: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the vector of each of `utterances`. Those of equal length go through the network together."""
        by_length, vectors = defaultdict[int, list[int]](list), dict[int, np.ndarray]()
        for position, frames in enumerate(utterances):
            by_length[len(frames)].append(position)
        for length, positions in by_length.items():
            size = 1 if isinstance(self._input.shape[0], int) else max(_BATCH_FRAMES // length, 1)
            for some in (positions[first : first + size] for first in range(0, len(positions), size)):
                vectors.update(zip(some, self._run(np.stack([utterances[i] for i in some])), strict=True))
        return [vectors[position] for position in range(len(utterances))]


def extractor(data: bytes) -> Extractor:
    """Return the network in an ONNX file's `data`, on the GPU if onnxruntime has one."""
    return Extractor(_session(data))


def _refuse_other_features(path: str, metadata: Mapping[str, str]) -> None:
    remedy = "Make its vectors with its own toolkit, and score them with --system embeddings."
    if metadata.get("framework") == "nemo":
        raise InputError(f"{path} is a NeMo model, which takes other features than Kaldi's filterbanks. {remedy}")
    for key, ours in _REQUIRED_METADATA.items():
        if metadata.get(key, str(ours)) != str(ours):
            raise InputError(f"{path} has {key}={metadata[key][:40]} in its metadata; onnx gives {ours}. {remedy}")


def _exporter(session: "InferenceSession", data: bytes) -> str | None:
    """Return the family whose exporter names a network's parts as this one's are named, if there is one."""
    features, vectors = session.get_inputs()[0], session.get_outputs()[-1]
    if (features.name, vectors.name) == ("feats", "embs") and all(name in data for name in _XVECTOR_WEIGHTS):
        return "wespeaker"
    return _EXPORTERS.get((features.name, *features.shape[:2], vectors.name))


def examine(path: str, data: bytes) -> Declared:
    """Try an ONNX file on random filterbanks, and read what it says of itself.

    Parameters
    ----------
    path : str
        Names the file in messages.
    data : bytes
        Its content.

    Returns
    -------
    Declared

    Raises
    ------
    InputError
        If it takes other features, cannot be run, or gives no vector of a fixed length.
    """
    frames = np.random.default_rng(0).standard_normal((300, N_MELS), np.float32)
    try:
        session = _session(data)
        metadata = {key: text.strip().lower() for key, text in session.get_modelmeta().custom_metadata_map.items()}
        _refuse_other_features(path, metadata)
        short, long = (Extractor(session)(frames[:n]) for n in (100, 300))
    except InputError:
        raise
    except Exception as error:  # those of onnxruntime share no other base
        raise InputError(f"{path} cannot be run. Give {_WANTED}. onnxruntime says: {str(error)[:300]}") from None
    if len(short) != len(long) or len(short) < 2:
        raise InputError(f"{path} gives no vector of a fixed length. Give {_WANTED}.")
    return Declared(metadata, _exporter(session, data))


@lru_cache(8)
def declared(path: str, content: str) -> Declared:
    """Read and `examine` the file at `path`. Its hash `content` keys the cache, and shows that it can be read."""
    return examine(path, Path(path).read_bytes())


def _family(path: str, declaration: Declared, preset: str | None) -> str:
    """Return the name of the file's preset: the user's choice, or else its metadata's, or else its exporter's."""
    framework = declaration.metadata.get("framework")
    if framework in PRESETS and preset not in (None, framework):
        raise InputError(f"{path} is a {framework} model by its metadata, but preset is {preset}. Leave preset out.")
    family = preset or framework or declaration.exporter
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


def convention(path: str, declaration: Declared, preset: str | None, chosen: Mapping[str, Any]) -> Convention:
    """Work out which filterbanks an ONNX file was trained on.

    Parameters
    ----------
    path : str
        Names the file in messages.
    declaration : Declared
        What the file says of itself.
    preset : str, optional
        The family that the user named.
    chosen : mapping
        The fields of a `Convention` that the user set.

    Returns
    -------
    Convention
        Each field is as the user chose, or else as the metadata says, or else as is usual in the family.
    """
    parts = dict(chosen)
    if "rate" not in parts and "sample_rate" in declaration.metadata:
        parts["rate"] = _rate(path, declaration.metadata["sample_rate"])
    for part, (key, meanings) in METADATA.items():
        if part in parts or key not in declaration.metadata:
            continue
        if (text := declaration.metadata[key]) not in meanings:
            raise InputError(
                f"{path} has {key}={text[:40]} in its metadata, which onnx cannot give it. Make its vectors with its "
                f"own toolkit for --system embeddings or, if the metadata is wrong, set model_{part}."
            )
        parts[part] = meanings[text]
    if parts.keys() >= METADATA.keys() and not preset and "framework" not in declaration.metadata:
        parts.setdefault("rate", USUAL_RATE)
        return Convention(**parts)  # nothing is left for a family to settle
    return PRESETS[_family(path, declaration, preset)]._replace(**parts)
