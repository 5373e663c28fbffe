"""The small network of `bbf-net`, in NumPy. `voice_net_torch` trains it, and gives the weights that are used here.

1. `plane` layers: 3 x 3 convolutions over time and frequency, which leave a quarter of each.
2. `first`, and the residual `block` layers, which look along time. A `gate` scales each block's channels by their
   means (Hu et al., 2018).
3. `wide`, over the last three outputs; then the mean and the deviation over time, weighted by `attention` (Okabe et
   al., 2018).
4. `output`, which is linear.

Each layer is a matrix (n_inputs, n_outputs) under its name, and a bias under its name and ".bias".
"""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d
from scipy.special import expit

from bbfdask.usage import IS_BRIEF

PLANE_STRIDES = (2, 1, 2, 1)  # the layers that keep the size are residual
FRAMES_A_STEP = 4
DILATIONS = (1, 2, 3)
LEAST_VARIANCE = 1e-4


class Sizes(NamedTuple):
    """`n_planes` are the first layers' channels; with none, the frames go straight to the layers along time."""

    n_mels: int
    n_planes: int
    n_channels: int
    n_dims: int
    has_attention: bool

    @property
    def n_multiplications(self) -> float:
        """About how many a frame takes."""
        planes = 9 * self.n_planes**2 * self.n_mels * (1 / 4 + 2 / 16 + 4 / 16)
        return planes + self.n_channels * (self.n_planes * self.n_mels / 2 + 18 * self.n_channels) / FRAMES_A_STEP


def _tiled(matrix: np.ndarray, bias: np.ndarray, *, is_residual: bool) -> np.ndarray:
    """Return a plane layer as `convolved` takes it. Adding the input is one more weight, at the centre."""
    from bbfdask.models.voice_net_kernels import TILE_CHANNELS

    rows, n = np.vstack([matrix, bias]), len(bias)
    if is_residual:
        rows[4 * n : 5 * n] += np.eye(n, dtype=np.float32)
    padded = np.pad(rows, ((0, 0), (0, -n % TILE_CHANNELS)))
    return np.ascontiguousarray(padded.reshape(len(rows), -1, TILE_CHANNELS).transpose(1, 0, 2))


def _with_neighbours(steps: np.ndarray, dilation: int) -> np.ndarray:
    """Return each of `steps` (n, n_channels) between those that lie `dilation` before and after it."""
    rows = np.zeros((len(steps), 3, steps.shape[1]), np.float32)
    rows[dilation:, 0], rows[:, 1], rows[:-dilation, 2] = steps[:-dilation], steps, steps[dilation:]
    return rows.reshape(len(steps), -1)


def _rectified(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, 0, out=values)


class VoiceNet:
    """The network with these `weights`, as a function from log mel bands (n_frames, n_mels) to a vector (n_dims,)."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self._weights = {name: np.ascontiguousarray(array, np.float32) for name, array in weights.items()}

    def _linear(self, name: str, inputs: np.ndarray) -> np.ndarray:
        outputs = inputs.reshape(-1, inputs.shape[-1]) @ self._weights[name]
        outputs += self._weights[f"{name}.bias"]
        return outputs.reshape(*inputs.shape[:-1], -1)

    @cached_property
    def _tiles(self) -> list[np.ndarray]:
        return [
            _tiled(self._weights[f"plane{layer}"], self._weights[f"plane{layer}.bias"], is_residual=stride == 1)
            for layer, stride in enumerate(PLANE_STRIDES)
        ]

    def _plane_by_kernel(self, layer: int, planes: np.ndarray) -> np.ndarray:
        from bbfdask.models.voice_net_kernels import convolved  # Numba is slow to import

        outputs = convolved(np.ascontiguousarray(planes, np.float32), self._tiles[layer], PLANE_STRIDES[layer])
        return outputs[:, :, : len(self._weights[f"plane{layer}.bias"])]

    def _plane(self, layer: int, planes: np.ndarray) -> np.ndarray:
        stride, padded = PLANE_STRIDES[layer], np.pad(planes, ((1, 1), (1, 1), (0, 0)))
        patches = sliding_window_view(padded, (3, 3, planes.shape[2]))[::stride, ::stride]
        outputs = self._linear(f"plane{layer}", patches.reshape(*patches.shape[:2], -1))
        return _rectified(outputs + planes if stride == 1 else outputs)

    def _steps(self, bands: np.ndarray) -> np.ndarray:
        if "plane0" not in self._weights:
            padded = np.pad(bands, ((0, -len(bands) % FRAMES_A_STEP), (0, 0)))
            return padded.reshape(-1, FRAMES_A_STEP * bands.shape[1])
        planes, plane = bands[:, :, None], self._plane if IS_BRIEF.get() else self._plane_by_kernel
        for layer in range(len(PLANE_STRIDES)):
            planes = plane(layer, planes)
        return planes.reshape(len(planes), -1)

    def _block(self, layer: int, steps: np.ndarray, mean_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        outputs = _rectified(self._linear(f"block{layer}", _with_neighbours(steps, DILATIONS[layer])))
        if "attention0" in self._weights:
            squeezed = _rectified(self._linear(f"squeeze{layer}", mean_of(outputs)))
            outputs *= expit(self._linear(f"gate{layer}", squeezed))
        return steps + outputs

    def _wide(self, bands: np.ndarray, mean_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        steps, outputs = _rectified(self._linear("first", self._steps(bands))), []
        for layer in range(len(DILATIONS)):
            outputs.append(steps := self._block(layer, steps, mean_of))
        return _rectified(self._linear("wide", np.hstack(outputs)))

    def _shares(self, wide: np.ndarray) -> np.ndarray:
        """Return how much each value of `wide` counts in the mean and the deviation."""
        if "attention0" not in self._weights:
            return np.ones_like(wide)
        logits = self._linear("attention1", np.tanh(self._linear("attention0", wide)))
        return np.exp(logits - logits.max(axis=0))

    def _output(self, total: np.ndarray, sums: np.ndarray, sums_of_squares: np.ndarray) -> np.ndarray:
        mean = sums / total
        deviation = np.sqrt(np.maximum(sums_of_squares / total - mean**2, LEAST_VARIANCE))
        return self._linear("output", np.concatenate([mean, deviation], axis=-1))

    def __call__(self, bands: np.ndarray) -> np.ndarray:
        wide = self._wide(bands, lambda outputs: outputs.mean(axis=0))
        weighted = (shares := self._shares(wide)) * wide
        return self._output(shares.sum(axis=0), weighted.sum(axis=0), np.einsum("ij,ij->j", weighted, wide))

    def in_windows(self, bands: np.ndarray, hop_frames: int, n_hops: int) -> np.ndarray:
        """Return a vector for each hop: about that of the window of `n_hops` around it, at the cost of one pass.

        `bands` must hold whole hops, a hop whole steps, and `n_hops` must be odd.
        """
        hop_steps = hop_frames // FRAMES_A_STEP

        def by_hop(values: np.ndarray) -> np.ndarray:
            return values.reshape(-1, hop_steps, values.shape[1])

        def in_window(sums_of_hops: np.ndarray) -> np.ndarray:
            padded = np.pad(sums_of_hops, ((n_hops // 2, n_hops // 2), (0, 0)))
            return sliding_window_view(padded, n_hops, axis=0).sum(axis=2)

        wide = by_hop(self._wide(bands, partial(uniform_filter1d, size=n_hops * hop_steps, axis=0)))
        shares = by_hop(self._shares(wide.reshape(-1, wide.shape[2])))
        weighted = shares * wide
        sums = shares.sum(axis=1), weighted.sum(axis=1), np.einsum("hij,hij->hj", weighted, wide)
        return self._output(*map(in_window, sums))
