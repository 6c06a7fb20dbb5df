"""The networks of the federated microgrid method. All take [days, hours, features], for any day's length."""

import numpy as np
import torch
from torch import Tensor, nn

from gridagent.core.models.optimiser import Adam, flatten
from gridagent.core.models.weights import Architecture, Weights
from gridagent.core.models.weights import Tensor as Parameter

FEATURES = 9

Momentum = tuple[float, int, bytes]


class StandIn(nn.Module):
    """A site's operating cost in each hour, and where its marginal cost lies between the tariff's prices."""

    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(FEATURES, 64, num_layers=2, batch_first=True)
        self.head = nn.Linear(64 + FEATURES, 2)

    def forward(self, features: Tensor) -> Tensor:
        found: Tensor = self.head(torch.cat([self.gru(features)[0], features], dim=2))
        return found


class Bottom(nn.Module):
    """A site's part of the vertical network. The sum of all sites' outputs is the joining layer's."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gru = nn.GRU(FEATURES, 32, batch_first=True)
        self.join = nn.Linear(32 + FEATURES, width, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        part: Tensor = self.join(torch.cat([self.gru(features)[0], features], dim=2))
        return part


class Top(nn.Module):
    """From the joining layer to a trade for each site. In each hour they add up to zero."""

    def __init__(self, width: int, sites: int) -> None:
        super().__init__()
        hidden = max(64, 2 * width)
        self.layers = nn.Sequential(
            nn.Linear(width, hidden),
            nn.ReLU(),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Linear(hidden, sites),
        )
        self.direct = nn.Linear(width, sites)

    def forward(self, joined: Tensor) -> Tensor:
        trades: Tensor = self.layers(joined) + self.direct(joined)
        return trades - trades.mean(dim=2, keepdim=True)


def architecture_of(module: nn.Module) -> Architecture:
    """Weights start within 1 / sqrt(inputs) of zero, and biases close to it."""
    tensors = (
        Parameter(name, tuple(values.shape), values.shape[-1] ** -0.5 if values.dim() > 1 else 0.1)
        for name, values in module.named_parameters()
    )
    return Architecture(f"microgrid-{type(module).__name__.lower()}/1", tuple(tensors))


class Part:
    """One party's part of a network that is split, and so is trained a step at a time."""

    def __init__(self, module: nn.Module, weights: Weights | None, seed: int = 0) -> None:
        torch.set_num_threads(1)
        self.module, architecture = module, architecture_of(module)
        self._flat, self._gradient = flatten(module, architecture)
        self._flat.numpy()[:] = architecture.initial(seed) if weights is None else weights
        self._adam = Adam(self._flat, 0.0)

    @property
    def weights(self) -> Weights:
        return self._flat.numpy().copy()

    @property
    def momentum(self) -> Momentum:
        """With the weights, all that the next step depends on."""
        return self._adam.rate, self._adam.steps, self._adam.moments.numpy().astype("<f4").tobytes()

    @momentum.setter
    def momentum(self, kept: Momentum) -> None:
        self._adam.rate, self._adam.steps, moments = kept
        self._adam.moments.numpy()[:] = np.frombuffer(moments, "<f4").reshape(2, -1)

    def predict(self, inputs: Weights) -> Weights:
        with torch.no_grad():
            outputs: Weights = self.module(torch.from_numpy(inputs)).numpy()
        return outputs

    def step(self, output: Tensor, gradient: Tensor | None, rate: float) -> None:
        """`gradient` is the loss's with respect to `output`; None if that is the loss."""
        if rate != self._adam.rate:
            self._adam = Adam(self._flat, rate)
        self._gradient.zero_()
        torch.autograd.backward(output, gradient)
        self._adam.step(self._gradient)
