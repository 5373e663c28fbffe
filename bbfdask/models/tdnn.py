"""The x-vector network (Snyder et al., 2018) in PyTorch."""

import logging
import warnings
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from bbfdask.models import Arrays, training

_LAYERS = ((5, 1), (3, 2), (3, 3), (1, 1), (1, 1))  # the width and dilation of each frame layer


class Tdnn(nn.Module):
    """A time-delay network that turns filterbanks (batch, frames, n_mels) into vectors (batch, n_dims)."""

    def __init__(self, n_mels: int, n_channels: int, n_dims: int) -> None:
        super().__init__()
        sizes = [n_mels, n_channels, n_channels, n_channels, n_channels, 3 * n_channels]
        layers: list[nn.Module] = []
        for (n_in, n_out), (width, dilation) in zip(pairwise(sizes), _LAYERS, strict=True):
            layers += [nn.Conv1d(n_in, n_out, width, dilation=dilation), nn.ReLU(), nn.BatchNorm1d(n_out)]
        self.frames = nn.Sequential(*layers)
        self.segment = nn.Sequential(nn.BatchNorm1d(2 * sizes[-1]), nn.Linear(2 * sizes[-1], n_dims))

    def forward(self, feats: torch.Tensor) -> torch.Tensor:
        hidden = self.frames(feats.transpose(1, 2)).float()
        mean = hidden.mean(dim=2)
        deviation = ((hidden * hidden).mean(dim=2) - mean * mean).clamp(min=1e-5).sqrt()
        return self.segment(torch.cat([mean, deviation], dim=1))


def _load(state: Arrays) -> Tdnn:
    (n_channels, n_mels, _), n_dims = state["frames.0.weight"].shape, len(state["segment.1.bias"])
    training.load(network := Tdnn(n_mels, n_channels, n_dims), state)
    return network


def extractor(state: Arrays) -> Callable[[np.ndarray], np.ndarray]:
    """Return the network as a function from filterbanks (n_frames, n_mels) to a vector (n_dims,)."""
    network = _load(state).to(training.device()).eval()

    def extract(frames: np.ndarray) -> np.ndarray:
        with torch.inference_mode(), training.threads(1):
            return network(torch.tensor(frames[None], device=training.device()))[0].cpu().numpy()

    return extract


def to_onnx(state: Arrays, metadata: dict[str, str]) -> bytes:
    """Return an ONNX file with `metadata` and WeSpeaker's names: `feats` (batch, frames, n_mels) in, `embs` out."""
    _, n_mels, _ = state["frames.0.weight"].shape
    example, free = torch.zeros(2, 200, n_mels), torch.export.Dim.DYNAMIC
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the optional packages that it does not find
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _load(state).eval(), (example,), input_names=["feats"], output_names=["embs"],
            dynamic_shapes=({0: free, 1: free},), dynamo=True, verbose=False,
        )  # fmt: skip
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props.update(metadata)
    return program.model_proto.SerializeToString()
