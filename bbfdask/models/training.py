"""Training a network to tell voices apart, in PyTorch. Its state is a dict of arrays, so nothing is pickled.

The loss is a softmax with an additive margin (Wang et al., 2018). Matrices move by Muon (Jordan et al., 2024), and all
else by AdamW.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bbfdask.models import Arrays
from bbfdask.models.crops import Crops, Speech

_PEAK_LEARNING_RATE, _WEIGHT_DECAY, _MOMENTUM = 8e-3, 0.3, 0.95
_WARM_UP, _MARGIN_RISE = 0.03, 0.3  # the shares of the training in which the learning rate and the margin rise
_MARGIN, _SCALE = 0.2, 30
_LEAST_MUON_COLUMNS = 10  # a first layer of 3 x 3 has too few to be made orthogonal
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_EAGER_STEPS = 2  # before a GPU records the step
_CENTRING_BATCHES = 8


class Stretch(NamedTuple):
    """Some steps of a training: from `begin` to `end` of the whole, which runs from 0 to 1."""

    begin: float
    end: float
    n_steps: int
    batch_size: int
    seed: int
    uses_muon: bool = True


def device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


@contextmanager
def threads(n: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(n)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng([torch.cuda.current_device()] if device() == "cuda" else []):
        torch.manual_seed(seed % 2**63)
        yield


def _arrays_of(network: nn.Module) -> Arrays:
    return {name: np.ascontiguousarray(value.cpu().numpy()) for name, value in network.state_dict().items()}


def load(network: nn.Module, state: Arrays) -> None:
    """Give `network` its weights from `state`."""
    shapes = {name: value.shape for name, value in network.state_dict().items()}  # scalars are stored as (1,)
    network.load_state_dict({name: torch.tensor(state[name]).reshape(shape) for name, shape in shapes.items()})


def start(make_network: Callable[[], nn.Module], n_classes: int, n_dims: int, seed: int) -> Arrays:
    """Return the state of an untrained network, with a direction under `speakers` for each of the classes."""
    with _seeded(seed):
        untrained = _arrays_of(make_network())
        return untrained | {"speakers": 0.05 * torch.randn(n_classes, n_dims).numpy(), "centre": np.zeros(n_dims, "f4")}


def _orthogonal(gradient: Tensor) -> Tensor:
    """Return about the nearest orthogonal matrix to `gradient`, in its shape and at the size of a step of AdamW."""
    matrix = gradient.flatten(1).to(torch.bfloat16 if gradient.is_cuda else torch.float32)
    is_tall, (first, second, third) = matrix.shape[0] > matrix.shape[1], _NEWTON_SCHULZ
    wide = (matrix.T if is_tall else matrix) / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = wide @ wide.T
        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=second, alpha=third), wide, beta=first)
    return (wide.T if is_tall else wide).reshape(gradient.shape).float() * (0.2 * math.sqrt(max(matrix.shape)))


class _Optimizer:
    """Moves `weights` and `classes` along their gradients, by the tensor `rate`. `memory` is all that it keeps."""

    def __init__(self, weights: list[nn.Parameter], classes: nn.Parameter, uses_muon: bool) -> None:
        def is_muon(each: Tensor) -> bool:
            return uses_muon and each[0].numel() >= _LEAST_MUON_COLUMNS

        self.rate = torch.zeros((), device=classes.device)
        self._momenta = {each: torch.zeros_like(each) for each in weights if is_muon(each)}
        decayed = [classes, *(each for each in weights if each.dim() > 1 and not is_muon(each))]
        groups: list[dict[str, Any]] = [
            {"params": decayed},
            {"params": [each for each in weights if each.dim() == 1], "weight_decay": 0},
        ]
        self._adam = torch.optim.AdamW(
            groups, lr=self.rate, betas=(0.9, 0.98), weight_decay=_WEIGHT_DECAY, fused=True, capturable=classes.is_cuda
        )
        self.memory = list(self._momenta.values())
        for each in (each for group in self._adam.param_groups for each in group["params"]):
            moments = {name: torch.zeros_like(each) for name in ("exp_avg", "exp_avg_sq")}
            self._adam.state[each] = moments | {"step": torch.zeros((), device=each.device)}
            self.memory += self._adam.state[each].values()

    def recall(self, flat: np.ndarray) -> None:
        for own, values in zip(
            self.memory, torch.tensor(flat).split([each.numel() for each in self.memory]), strict=True
        ):
            own.copy_(values.reshape(own.shape))

    @torch.no_grad()
    def step(self) -> None:
        self._adam.step()
        for weights, momentum in self._momenta.items():
            assert weights.grad is not None
            momentum.lerp_(weights.grad, 1 - _MOMENTUM)
            direction = _orthogonal(weights.grad.lerp(momentum, _MOMENTUM))
            weights.mul_(1 - self.rate * _WEIGHT_DECAY).sub_(self.rate * direction)


class _Trainer:
    def __init__(self, network: nn.Module, state: Arrays, speech: Speech, stretch: Stretch) -> None:
        self._device, self._batch_size = device(), stretch.batch_size
        load(network, state)
        self._network = network.to(self._device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self._classes = nn.Parameter(torch.tensor(state["speakers"], device=self._device))
        self._crops, self._margin = Crops(speech, self._device), torch.zeros((), device=self._device)
        self._optimizer = _Optimizer(list(self._network.parameters()), self._classes, stretch.uses_muon)
        if "optimizer" in state:
            self._optimizer.recall(state["optimizer"])

    def _vectors(self, crops: Tensor) -> Tensor:
        with torch.autocast(self._device, torch.bfloat16, enabled=self._device == "cuda", cache_enabled=False):
            return self._network(crops).float()

    def _step(self) -> None:
        self._network.zero_grad()
        self._classes.grad = None
        crops, labels = self._crops.batch(self._batch_size)
        cosines = functional.normalize(self._vectors(crops)) @ functional.normalize(self._classes).T
        own = cosines.gather(1, labels[:, None]) - self._margin
        functional.cross_entropy(_SCALE * cosines.scatter(1, labels[:, None], own), labels).backward()
        self._optimizer.step()

    def _set_pace(self, progress: float) -> None:
        """The learning rate rises in a line and falls along a cosine, as `progress` goes from 0 to 1."""
        share = min(progress / _WARM_UP, 1) * (1 + math.cos(math.pi * progress)) / 2
        self._optimizer.rate.fill_(_PEAK_LEARNING_RATE * share)
        self._margin.fill_(_MARGIN * min(progress / _MARGIN_RISE, 1))

    def _take(self, moments: np.ndarray, step: Callable[[], None]) -> None:
        for progress in moments.tolist():
            self._set_pace(progress)
            step()

    def run(self, moments: np.ndarray) -> None:
        """Take a step at each of these `moments` of the whole training."""
        if self._device != "cuda":
            return self._take(moments, self._step)
        # A step is a thousand small kernels. Launching them one by one would leave the GPU idle most of the time.
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            self._take(moments[:_EAGER_STEPS], self._step)
        with torch.cuda.graph(graph, stream=stream):
            self._step()
        self._take(moments[_EAGER_STEPS:], graph.replay)
        torch.cuda.synchronize()

    @torch.no_grad()
    def state(self, *, is_last: bool) -> Arrays:
        arrays = _arrays_of(self._network) | {"speakers": self._classes.detach().cpu().numpy()}
        if not is_last:
            return arrays | {
                "optimizer": torch.cat([each.reshape(-1) for each in self._optimizer.memory]).cpu().numpy()
            }
        self._network.eval()
        vectors = [self._vectors(self._crops.as_recorded(self._batch_size)) for _ in range(_CENTRING_BATCHES)]
        return arrays | {"centre": torch.cat(vectors).mean(dim=0).cpu().numpy()}


def train(network: nn.Module, state: Arrays, speech: Speech, stretch: Stretch, n_threads: int) -> Arrays:
    """Train for one `stretch`, on the GPU if there is one.

    Parameters
    ----------
    network : torch.nn.Module
        Turns crops (n, n_frames, n_mels) into vectors (n, n_dims). Its weights come from `state`.
    state : dict of ndarray
        What `start` or the last stretch returned.
    speech : Speech
    stretch : Stretch
    n_threads : int

    Returns
    -------
    dict of ndarray
        The next state, with the optimizer's. The last has the `centre` of the speech's own vectors in place of that.
    """
    with threads(n_threads), _seeded(stretch.seed):
        trainer = _Trainer(network, state, speech, stretch)
        trainer.run(np.linspace(stretch.begin, stretch.end, 2 * stretch.n_steps + 1)[1::2])
        return trainer.state(is_last=stretch.end >= 1)
