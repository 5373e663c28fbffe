"""The x-vector network (Snyder et al., 2018) in PyTorch. Its state is a dict of arrays, so nothing is pickled."""

import logging
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from bbfdask.models import Arrays

_LAYERS = ((5, 1), (3, 2), (3, 3), (1, 1), (1, 1))  # the width and dilation of each frame layer
_BATCH_SIZE, _PEAK_LEARNING_RATE, _WEIGHT_DECAY = 64, 3e-3, 0.05
_WARM_UP = 0.1  # the share of the training in which the learning rate rises
_MARGIN, _SCALE = 0.2, 30  # of the softmax
_MOMENTS = ("exp_avg", "exp_avg_sq")  # what AdamW keeps for each weight


class Tdnn(nn.Module):
    """A time-delay network that turns filterbanks (batch, frames, n_mels) into vectors (batch, n_dims)."""

    def __init__(self, n_mels: int, n_channels: int, n_dims: int, n_speakers: int) -> None:
        super().__init__()
        sizes = [n_mels, n_channels, n_channels, n_channels, n_channels, 3 * n_channels]
        layers: list[nn.Module] = []
        for (n_in, n_out), (width, dilation) in zip(pairwise(sizes), _LAYERS, strict=True):
            layers += [nn.Conv1d(n_in, n_out, width, dilation=dilation), nn.ReLU(), nn.BatchNorm1d(n_out)]
        self.frames = nn.Sequential(*layers)
        self.segment = nn.Sequential(nn.BatchNorm1d(2 * sizes[-1]), nn.Linear(2 * sizes[-1], n_dims))
        self.speakers = nn.Parameter(0.05 * torch.randn(n_speakers, n_dims))

    def forward(self, feats: torch.Tensor) -> torch.Tensor:
        hidden = self.frames(feats.transpose(1, 2))
        mean = hidden.mean(dim=2)
        deviation = ((hidden * hidden).mean(dim=2) - mean * mean).clamp(min=1e-5).sqrt()
        return self.segment(torch.cat([mean, deviation], dim=1))

    def loss(self, feats: torch.Tensor, speaker: torch.Tensor) -> torch.Tensor:
        """Return the cross-entropy of a softmax with an additive margin, on the cosines with the training speakers."""
        cosines = nn.functional.normalize(self(feats)) @ nn.functional.normalize(self.speakers).T
        margins = _MARGIN * nn.functional.one_hot(speaker, len(self.speakers))
        return nn.functional.cross_entropy(_SCALE * (cosines - margins), speaker)


def _device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


@contextmanager
def _threads(n: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(n)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _arrays(network: Tdnn) -> Arrays:
    return {name: np.atleast_1d(value.cpu().numpy()) for name, value in network.state_dict().items()}


def _load(state: Arrays) -> Tdnn:
    n_channels, n_mels, _ = state["frames.0.weight"].shape
    n_speakers, n_dims = state["speakers"].shape
    network = Tdnn(n_mels, n_channels, n_dims, n_speakers)
    shapes = {name: value.shape for name, value in network.state_dict().items()}  # scalars were stored as (1,)
    network.load_state_dict({name: torch.tensor(state[name]).reshape(shape) for name, shape in shapes.items()})
    return network


def start(n_mels: int, n_channels: int, n_dims: int, n_speakers: int, seed: int) -> Arrays:
    """Return the state of an untrained network, for `n_speakers` training speakers."""
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        return _arrays(Tdnn(n_mels, n_channels, n_dims, n_speakers))


def _masked(crops: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blank a random range of bands in each of `crops`, so that no voice is known by one region alone."""
    n_crops, _, n_mels = crops.shape
    first = rng.integers(n_mels, size=(n_crops, 1, 1))
    width = rng.integers(n_mels // 6, size=(n_crops, 1, 1))
    bands = np.arange(n_mels)
    return np.where((first <= bands) & (bands < first + width), 0, crops)


def _optimizer(network: Tdnn, state: Arrays) -> torch.optim.AdamW:
    """Return an optimizer that goes on from `state`, if that holds what `_optimizer_arrays` gave."""
    parameters = list(network.parameters())
    optimizer = torch.optim.AdamW(parameters, weight_decay=_WEIGHT_DECAY)
    if "step" in state:
        sizes = [parameter.numel() for parameter in parameters]
        pieces = {name: torch.tensor(state[name]).split(sizes) for name in _MOMENTS}
        by_parameter = {
            i: {"step": float(state["step"][0])} | {name: pieces[name][i].view_as(parameter) for name in _MOMENTS}
            for i, parameter in enumerate(parameters)
        }
        optimizer.load_state_dict(optimizer.state_dict() | {"state": by_parameter})
    return optimizer


def _optimizer_arrays(optimizer: torch.optim.AdamW, network: Tdnn) -> Arrays:
    """Return the optimizer's count of steps and its moments, each as one flat array over all parameters."""
    states = [optimizer.state[parameter] for parameter in network.parameters()]
    return {name: torch.cat([each[name].ravel() for each in states]).cpu().numpy() for name in ("step", *_MOMENTS)}


def _learning_rate(progress: float) -> float:
    """Rise linearly, and fall along a cosine, as `progress` goes from 0 to 1."""
    return _PEAK_LEARNING_RATE * min(progress / _WARM_UP, 1) * (1 + math.cos(math.pi * progress)) / 2


def train(
    state: Arrays, crops: np.ndarray, speaker: np.ndarray, span: tuple[float, float], seed: int, n_threads: int
) -> Arrays:
    """Train for one pass over `crops`.

    Parameters
    ----------
    state : dict of ndarray
        What `start` or the last pass returned.
    crops : ndarray (n_crops, n_frames, n_mels)
    speaker : ndarray (n_crops,)
        The number of each crop's speaker, from 0.
    span : (float, float)
        Where this pass starts and ends in the whole training, which runs from 0 to 1. It sets the learning rate.
    seed, n_threads : int

    Returns
    -------
    dict of ndarray
        The network's next state, with the optimizer's unless the training is over.
    """
    device, rng = _device(), np.random.default_rng(seed)
    network = _load(state).to(device).train()
    optimizer = _optimizer(network, state)
    order = rng.permutation(max(len(crops), 2)) % len(crops)  # batch normalization needs two, so a lone crop goes twice
    batches = np.array_split(order, max(len(crops) // _BATCH_SIZE, 1))
    begin, end = span
    midpoints = np.linspace(begin, end, 2 * len(batches) + 1)[1::2]
    with _threads(n_threads):
        for rows, progress in zip(batches, midpoints, strict=True):
            optimizer.param_groups[0]["lr"] = _learning_rate(progress)
            feats = torch.tensor(_masked(crops[rows], rng), device=device).float()
            optimizer.zero_grad()
            network.loss(feats, torch.tensor(speaker[rows], device=device)).backward()
            optimizer.step()
    if end < 1:
        return _arrays(network) | _optimizer_arrays(optimizer, network)
    return _arrays(network)


def extractor(state: Arrays) -> Callable[[np.ndarray], np.ndarray]:
    """Return the network as a function from filterbanks (n_frames, n_mels) to a vector (n_dims,)."""
    network = _load(state).to(_device()).eval()

    def extract(frames: np.ndarray) -> np.ndarray:
        with torch.inference_mode(), _threads(1):
            return network(torch.tensor(frames[None], device=_device()))[0].cpu().numpy()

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
