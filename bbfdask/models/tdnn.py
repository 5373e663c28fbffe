"""The x-vector network (Snyder et al., 2018) in PyTorch. Its state is a dict of arrays, so nothing is pickled."""

import logging
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from bbfdask.models import Arrays

_LAYERS = ((5, 1), (3, 2), (3, 3), (1, 1), (1, 1))  # the width and dilation of each frame layer
_BATCH, _PEAK_RATE, _DECAY = 64, 3e-3, 0.05
_MARGIN, _SCALE = 0.2, 30
_MOMENTS = ("exp_avg", "exp_avg_sq")


class Tdnn(nn.Module):
    """From filterbanks (batch, frames, n_mels) to vectors (batch, n_dims)."""

    def __init__(self, n_mels: int, n_channels: int, n_dims: int, n_speakers: int) -> None:
        super().__init__()
        sizes, layers = [n_mels, *[n_channels] * 4, 3 * n_channels], list[nn.Module]()
        for n_in, n_out, (width, dilation) in zip(sizes, sizes[1:], _LAYERS, strict=False):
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
        """Softmax with an additive margin."""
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
    network = Tdnn(n_mels, n_channels, *state["speakers"].shape[::-1])
    network.load_state_dict(
        {name: torch.tensor(state[name]).reshape(value.shape) for name, value in network.state_dict().items()}
    )
    return network


def start(n_mels: int, n_channels: int, n_dims: int, n_speakers: int, seed: int) -> Arrays:
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        return _arrays(Tdnn(n_mels, n_channels, n_dims, n_speakers))


def _masked(crops: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`crops`, each with a random range of bands blanked, so that no voice is known by one region alone."""
    bands = np.arange(crops.shape[2]) - rng.integers(crops.shape[2], size=(len(crops), 1, 1))
    return crops * ((bands < 0) | (bands >= rng.integers(crops.shape[2] // 6, size=(len(crops), 1, 1))))


def train(
    state: Arrays, crops: np.ndarray, speaker: np.ndarray, span: tuple[float, float], seed: int, n_threads: int
) -> Arrays:
    """One pass over `crops` (n, frames, n_mels), as the part `span` of a whole training, which runs from 0 to 1."""
    network, rng = _load(state).to(_device()).train(), np.random.default_rng(seed)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=_DECAY)
    if "step" in state:
        sizes = [p.numel() for p in network.parameters()]
        parts = {name: torch.tensor(state[name]).split(sizes) for name in _MOMENTS}
        moments = {
            i: {"step": float(state["step"][0])} | {name: parts[name][i].view_as(p) for name in _MOMENTS}
            for i, p in enumerate(network.parameters())
        }
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    batches = np.array_split(rng.permutation(max(len(crops), 2)) % len(crops), max(len(crops) // _BATCH, 1))
    with _threads(n_threads):
        for rows, done in zip(batches, np.linspace(*span, 2 * len(batches) + 1)[1::2], strict=True):
            optimizer.param_groups[0]["lr"] = _PEAK_RATE * min(done / 0.1, 1) * (1 + math.cos(math.pi * done)) / 2
            feats, labels = (torch.tensor(a, device=_device()) for a in (_masked(crops[rows], rng), speaker[rows]))
            optimizer.zero_grad()
            network.loss(feats.float(), labels).backward()
            optimizer.step()
    kept = [optimizer.state[p] for p in network.parameters()]
    names = ("step", *_MOMENTS) if span[1] < 1 else ()
    return _arrays(network) | {name: torch.cat([each[name].ravel() for each in kept]).cpu().numpy() for name in names}


def extractor(state: Arrays) -> Callable[[np.ndarray], np.ndarray]:
    """From filterbanks (n, n_mels) to a vector."""
    network = _load(state).to(_device()).eval()

    def extract(frames: np.ndarray) -> np.ndarray:
        with torch.inference_mode(), _threads(1):
            return network(torch.tensor(frames[None], device=_device()))[0].cpu().numpy()

    return extract


def to_onnx(state: Arrays, metadata: dict[str, str]) -> bytes:
    """The network with WeSpeaker's names: `feats` (batch, frames, n_mels) in, and `embs` out."""
    example, free = torch.zeros(2, 200, state["frames.0.weight"].shape[1]), torch.export.Dim.DYNAMIC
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
