"""The network of `voice_net` as it is trained, with batch normalization, and its weights as that module takes them."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bbfdask.models import Arrays
from bbfdask.models.voice_net import DILATIONS, FRAMES_A_STEP, LEAST_VARIANCE, PLANE_STRIDES, Sizes

_GATE_SIZE, _ATTENTION_SIZE = 48, 64


def _along_time(n_inputs: int, n_outputs: int, dilation: int | None = None) -> nn.Sequential:
    """A layer over one step or, with a `dilation`, three. It is two-dimensional, since GPUs are quicker at those."""
    shape = (
        {"kernel_size": (3, 1), "padding": (dilation, 0), "dilation": (dilation, 1)} if dilation else {"kernel_size": 1}
    )
    return nn.Sequential(nn.Conv2d(n_inputs, n_outputs, bias=False, **shape), nn.BatchNorm2d(n_outputs), nn.ReLU())


class TrainableVoiceNet(nn.Module):
    """Turns log mel bands (batch, n_frames, n_mels) into vectors (batch, n_dims)."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        n_mels, n_planes, n_channels, n_dims, has_attention = sizes
        depths, n_wide = [1, n_planes, n_planes, 2 * n_planes, 2 * n_planes], len(DILATIONS) * n_channels
        self.planes = nn.ModuleList(
            nn.Sequential(nn.Conv2d(depths[i], depths[i + 1], 3, stride, 1, bias=False), nn.BatchNorm2d(depths[i + 1]))
            for i, stride in enumerate(PLANE_STRIDES if n_planes else ())
        )
        n_inputs = depths[-1] * math.ceil(n_mels / 4) if n_planes else FRAMES_A_STEP * n_mels
        self.first = _along_time(n_inputs, n_channels)
        self.blocks = nn.ModuleList(_along_time(n_channels, n_channels, dilation) for dilation in DILATIONS)
        self.wide = _along_time(n_wide, n_wide)
        self.output = nn.Sequential(
            nn.BatchNorm1d(2 * n_wide), nn.Linear(2 * n_wide, n_dims), nn.BatchNorm1d(n_dims, affine=False)
        )
        self.gates, self.attention = nn.ModuleList(), nn.Sequential()
        if has_attention:
            self.gates.extend(
                nn.Sequential(
                    nn.Linear(n_channels, _GATE_SIZE), nn.ReLU(), nn.Linear(_GATE_SIZE, n_channels), nn.Sigmoid()
                )
                for _ in DILATIONS
            )
            self.attention.extend([nn.Linear(n_wide, _ATTENTION_SIZE), nn.Tanh(), nn.Linear(_ATTENTION_SIZE, n_wide)])

    def _steps(self, bands: Tensor) -> Tensor:
        """Return (batch, n_steps, n_values)."""
        if not self.planes:
            padded = functional.pad(bands, (0, 0, 0, -bands.shape[1] % FRAMES_A_STEP))
            return padded.reshape(len(bands), -1, FRAMES_A_STEP * bands.shape[2])
        planes = bands[..., None].permute(0, 3, 1, 2)
        for layer, stride in zip(self.planes, PLANE_STRIDES, strict=True):
            planes = functional.relu(layer(planes) + planes if stride == 1 else layer(planes))
        return planes.permute(0, 2, 3, 1).flatten(2)

    def forward(self, bands: Tensor) -> Tensor:
        steps, outputs = self.first(self._steps(bands)[:, :, None].permute(0, 3, 1, 2)), []
        for layer, block in enumerate(self.blocks):
            change = block(steps)
            if self.gates:
                change = change * self.gates[layer](change.mean(dim=(2, 3)))[..., None, None]
            outputs.append(steps := steps + change)
        wide = self.wide(torch.cat(outputs, dim=1))[..., 0].transpose(1, 2)
        weighted = wide * self.attention(wide).softmax(dim=1) if self.attention else wide.float() / wide.shape[1]
        mean = weighted.sum(dim=1)
        deviation = ((weighted * wide).sum(dim=1) - mean * mean).clamp(min=LEAST_VARIANCE).sqrt()
        return self.output(torch.cat([mean, deviation], dim=1))


def _scale_and_shift(norm: nn.BatchNorm1d | nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    assert norm.running_var is not None and norm.running_mean is not None
    scale = (norm.weight if norm.affine else 1) / (norm.running_var + norm.eps).sqrt()
    return scale, (norm.bias if norm.affine else 0) - norm.running_mean * scale


@torch.no_grad()
def folded(network: Any, centre: np.ndarray) -> Arrays:
    """Return the weights of a `TrainableVoiceNet` for `VoiceNet`. Its normalizations and `centre` are folded in."""
    layers: dict[str, tuple[Tensor, Tensor]] = {}
    convolutions = {"first": network.first, "wide": network.wide}
    convolutions |= {f"plane{i}": each for i, each in enumerate(network.planes)}
    convolutions |= {f"block{i}": each for i, each in enumerate(network.blocks)}
    for name, (convolution, norm, *_) in convolutions.items():
        scale, shift = _scale_and_shift(norm)
        layers[name] = convolution.weight.permute(2, 3, 1, 0).flatten(0, 2) * scale, shift
    plain = {f"attention{i}": each for i, each in enumerate(list(network.attention)[::2])}
    for i, (squeeze, _, gate, _) in enumerate(network.gates):
        plain |= {f"squeeze{i}": squeeze, f"gate{i}": gate}
    layers |= {name: (linear.weight.T, linear.bias) for name, linear in plain.items()}
    before, linear, after = network.output
    (in_scale, in_shift), (out_scale, out_shift) = _scale_and_shift(before), _scale_and_shift(after)
    bias = linear(in_shift) * out_scale + out_shift - torch.tensor(centre)
    layers["output"] = in_scale[:, None] * linear.weight.T * out_scale, bias
    return {
        key: np.ascontiguousarray(values.detach().numpy())
        for name, (matrix, bias) in layers.items()
        for key, values in ((name, matrix), (f"{name}.bias", bias))
    }
